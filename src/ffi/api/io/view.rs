//! Views, the file pointers within them, and data representations.

use ferrule_engine::{Result, io, require};

use crate::arg::io::*;
use crate::arg::*;

pub fn file_set_view(fh: File, disp: ViewStart, etype: Type, filetype: Type, datarep: Text, info: Hints) -> Result<()> {
    io::file(fh)?.set_view(disp.0, etype, filetype, &datarep, &info)
}

pub fn file_get_view(
    limits: Limits,
    fh: File,
    disp: Out<Offset>,
    etype: Out<Type>,
    filetype: Out<Type>,
    datarep: OutText,
) -> Result<()> {
    require!(!datarep.is_null(), Arg, "datarep is a null pointer");
    let (displacement, [element, tile], name) = io::file(fh)?.describe_view();
    datarep.set(&name, limits.datarep)?;
    disp.set(displacement).and(etype.set(element)).and(filetype.set(tile))
}

pub fn file_seek(fh: File, offset: Offset, whence: Whence) -> Result<()> {
    io::file(fh)?.seek(offset, whence)
}

pub fn file_seek_shared(fh: File, offset: Offset, whence: Whence) -> Result<()> {
    io::file(fh)?.seek_shared(offset, whence)
}

pub fn file_get_position(fh: File, offset: Out<Offset>) -> Result<()> {
    offset.set(io::file(fh)?.position()?)
}

pub fn file_get_position_shared(fh: File, offset: Out<Offset>) -> Result<()> {
    offset.set(io::file(fh)?.shared_position()?)
}

pub fn file_get_byte_offset(fh: File, offset: Offset, disp: Out<Offset>) -> Result<()> {
    disp.set(io::file(fh)?.byte_offset(offset)?)
}

pub fn file_get_type_extent(fh: File, datatype: Type, extent: Out<Extent>) -> Result<()> {
    extent.set(io::file(fh)?.type_extent(datatype)?)
}

pub fn register_datarep(limits: Limits, datarep: Text, functions: DatarepFunctions) -> Result<()> {
    let (len, longest) = (c_bytes(&datarep).len(), limits.datarep - 1);
    require!((1..=longest).contains(&len), Arg, "datarep has {len} characters, but must have 1 to {longest}");
    let DatarepFunctions { read, write, extent } = functions;
    io::register_datarep(io::UserDatarep { name: datarep, read, write, extent })
}
