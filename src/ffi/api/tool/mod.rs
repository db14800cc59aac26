//! The calls of the tool interface. Any result of a query may be declined with a null pointer.

pub mod category;
pub mod control;
pub mod event;
pub mod performance;

use ferrule_datatype::Predefined;
use ferrule_engine::Result;
use ferrule_engine::handle::TypeHandle;
use ferrule_engine::tool::{self, Entry};

use crate::arg::tool::*;
use crate::arg::*;

/// Every level is provided.
pub fn t_init_thread(required: ThreadLevel, provided: MaybeOut<ThreadLevel>) -> Result<()> {
    tool::init()?;
    provided.set(required)
}

pub fn t_finalize() -> Result<()> {
    tool::finalize()
}

/// Stores an entry's name and description, and gives the rest of it.
fn describe<T>(entry: &Entry<T>, name: ToolText, desc: ToolText) -> Result<&T> {
    name.set(&entry.name)?;
    desc.set(&entry.help)?;
    Ok(&entry.item)
}

fn handle_of(predefined: Predefined) -> Type {
    TypeHandle(predefined as u32)
}
