//! Categories.

use ferrule_engine::Result;
use ferrule_engine::tool::{Category, catalogue};

use super::describe;
use crate::arg::tool::*;
use crate::arg::*;

fn category(index: Int) -> Result<&'static Category> {
    Ok(&catalogue()?.categories.get(index)?.item)
}

fn list(members: &[usize], len: usize, indices: OutArray<Natural>) -> Result<()> {
    indices.write(members.iter().copied().take(len))
}

pub fn t_category_get_num(num_cat: Out<Natural>) -> Result<()> {
    num_cat.set(catalogue()?.categories.count())
}

pub fn t_category_get_index(name: Text, cat_index: Out<Natural>) -> Result<()> {
    cat_index.set(catalogue()?.categories.find(&name, |_| true)?)
}

pub fn t_category_get_info(
    cat_index: Int,
    name: ToolText,
    desc: ToolText,
    num_cvars: MaybeOut<Natural>,
    num_pvars: MaybeOut<Natural>,
    num_categories: MaybeOut<Natural>,
) -> Result<()> {
    let category = describe(catalogue()?.categories.get(cat_index)?, name, desc)?;
    num_cvars.set(category.controls.len())?;
    num_pvars.set(category.variables.len())?;
    num_categories.set(category.categories.len())
}

pub fn t_category_get_num_events(cat_index: Int, num_events: Out<Natural>) -> Result<()> {
    num_events.set(category(cat_index)?.events.len())
}

pub fn t_category_get_cvars(cat_index: Int, len: Natural, indices: OutArray<Natural>) -> Result<()> {
    list(&category(cat_index)?.controls, len, indices)
}

pub fn t_category_get_pvars(cat_index: Int, len: Natural, indices: OutArray<Natural>) -> Result<()> {
    list(&category(cat_index)?.variables, len, indices)
}

pub fn t_category_get_events(cat_index: Int, len: Natural, indices: OutArray<Natural>) -> Result<()> {
    list(&category(cat_index)?.events, len, indices)
}

pub fn t_category_get_categories(cat_index: Int, len: Natural, indices: OutArray<Natural>) -> Result<()> {
    list(&category(cat_index)?.categories, len, indices)
}

/// Categories never change, so neither does this number.
pub fn t_category_changed(update_number: Out<Natural>) -> Result<()> {
    t_category_get_num(update_number)
}
