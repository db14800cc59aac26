//! Reading and editing statuses.

use ferrule_datatype::Datatype;
use ferrule_engine::types::measure;
use ferrule_engine::{Result, error};

use crate::arg::*;
use crate::{Abi, CStatus};

fn datatype_of(handle: Type) -> Result<Datatype> {
    ferrule_engine::types::datatype(handle)
}

/// Shortcut: query::get_count.
pub fn get_count(status: InStatus, datatype: Type, count: Out<MaybeCount>) -> Result<()> {
    let size = measure(datatype, Datatype::size)?;
    count.set(status.bytes.is_multiple_of(size).then(|| status.bytes / size.max(1)))
}

pub fn get_elements(status: InStatus, datatype: Type, count: Out<MaybeCount>) -> Result<()> {
    count.set(datatype_of(datatype)?.elements_in(status.bytes))
}

pub fn get_elements_x(status: InStatus, datatype: Type, count: Out<MaybeLarge>) -> Result<()> {
    get_elements(status, datatype, count)
}

pub fn status_set_elements<A: Abi>(status: EditStatus<A>, datatype: Type, count: Count) -> Result<()> {
    let bytes = datatype_of(datatype)?.bytes_of_elements(count.0);
    let bytes =
        bytes.ok_or_else(|| error!(Count, "count is {}, which is more than the datatype can describe", count.0))?;
    status.0.set_hidden(bytes, status.0.hidden().1);
    Ok(())
}

pub fn status_set_elements_x<A: Abi>(status: EditStatus<A>, datatype: Type, count: LargeCount) -> Result<()> {
    status_set_elements(status, datatype, count)
}

pub fn test_cancelled(status: InStatus, flag: Out<Flag>) -> Result<()> {
    flag.set(status.cancelled)
}

pub fn status_set_cancelled<A: Abi>(status: EditStatus<A>, flag: Flag) -> Result<()> {
    status.0.set_hidden(status.0.hidden().0, flag);
    Ok(())
}

pub fn status_get_source<A: Abi>(mut status: RawStatus<A>, source: Out<Int>) -> Result<()> {
    source.set(*status.0.source())
}

pub fn status_get_tag<A: Abi>(mut status: RawStatus<A>, tag: Out<Int>) -> Result<()> {
    tag.set(*status.0.tag())
}

pub fn status_get_error<A: Abi>(mut status: RawStatus<A>, error: Out<Int>) -> Result<()> {
    error.set(*status.0.error())
}

pub fn status_set_source<A: Abi>(status: EditStatus<A>, source: Int) -> Result<()> {
    *status.0.source() = source;
    Ok(())
}

pub fn status_set_tag<A: Abi>(status: EditStatus<A>, tag: Int) -> Result<()> {
    *status.0.tag() = tag;
    Ok(())
}

pub fn status_set_error<A: Abi>(status: EditStatus<A>, error: Int) -> Result<()> {
    *status.0.error() = error;
    Ok(())
}
