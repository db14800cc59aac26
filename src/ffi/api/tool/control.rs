//! Control variables and enumerations.

use ferrule_engine::tool::control::{self, Shape};
use ferrule_engine::tool::{ToolHandle, catalogue};
use ferrule_engine::{Result, error};

use super::{describe, handle_of};
use crate::arg::tool::*;
use crate::arg::*;

pub fn t_cvar_get_num(num_cvar: Out<Natural>) -> Result<()> {
    num_cvar.set(catalogue()?.controls.count())
}

pub fn t_cvar_get_index(name: Text, cvar_index: Out<Natural>) -> Result<()> {
    cvar_index.set(catalogue()?.controls.find(&name, |_| true)?)
}

pub fn t_cvar_get_info(
    cvar_index: Int,
    name: ToolText,
    verbosity: MaybeOut<Verbosity>,
    datatype: MaybeOut<Type>,
    enumtype: MaybeOut<Enumeration>,
    desc: ToolText,
    bind: MaybeOut<Binding>,
    scope: MaybeOut<CvarScope>,
) -> Result<()> {
    let catalogue = catalogue()?;
    let tunable = describe(catalogue.controls.get(cvar_index)?, name, desc)?;
    verbosity.set(Verbosity::TunerBasic)?;
    datatype.set(handle_of(Shape::of(tunable).datatype()))?;
    enumtype.set(catalogue.enumeration_of(tunable.name))?;
    bind.set(Binding::NoObject)?;
    scope.set(control::scope(tunable)?)
}

pub fn t_cvar_handle_alloc(
    cvar_index: Int,
    _obj_handle: Address,
    handle: Out<CvarHandle>,
    count: Out<Natural>,
) -> Result<()> {
    let (new, shape) = control::allocate(cvar_index)?;
    handle.set(new)?;
    count.set(shape.count())
}

pub fn t_cvar_handle_free(handle: InOut<CvarHandle>) -> Result<()> {
    control::free(handle.value)?;
    handle.set(ToolHandle::NULL)
}

pub fn t_cvar_read(handle: CvarHandle, buf: ToolBuffer) -> Result<()> {
    control::access(handle).map(|access| buf.store_value(access.read(), access.shape))
}

pub fn t_cvar_write(handle: CvarHandle, buf: ConstToolBuffer) -> Result<()> {
    let access = control::access(handle)?;
    access.write(buf.value(access.shape)?)
}

pub fn t_enum_get_info(enumtype: Enumeration, num: MaybeOut<Natural>, name: ToolText) -> Result<()> {
    let enumeration = catalogue()?.enumeration(enumtype)?;
    num.set(enumeration.item.len())?;
    name.set(&enumeration.name)
}

pub fn t_enum_get_item(enumtype: Enumeration, index: Int, value: MaybeOut<Int>, name: ToolText) -> Result<()> {
    let words = catalogue()?.enumeration(enumtype)?.item;
    name.set(words.get(index as usize).ok_or_else(|| error!(ToolInvalidIndex, "{words:?} has no item {index}"))?)?;
    value.set(index)
}
