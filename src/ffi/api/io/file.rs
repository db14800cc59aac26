//! Files as a whole.

use ferrule_engine::handle::Handle;
use ferrule_engine::{Result, io, with};

use crate::arg::io::*;
use crate::arg::*;

pub fn file_open(comm: Comm, filename: Text, amode: Deferred<Amode>, info: Hints, fh: Out<File>) -> Result<()> {
    fh.set(File::NULL)?;
    fh.set(io::open(comm, &os_string(&filename), amode.0, &info)?)
}

pub fn file_close(fh: InOut<File>) -> Result<()> {
    io::file(fh.value)?;
    io::close(fh.value).and(fh.set(File::NULL))
}

pub fn file_delete(filename: Text, _info: Hints) -> Result<()> {
    io::delete(&os_string(&filename))
}

pub fn file_set_size(fh: File, size: Offset) -> Result<()> {
    io::file(fh)?.set_size(size)
}

pub fn file_preallocate(fh: File, size: Offset) -> Result<()> {
    io::file(fh)?.preallocate(size)
}

pub fn file_get_size(fh: File, size: Out<Offset>) -> Result<()> {
    size.set(io::file(fh)?.size()?)
}

pub fn file_get_group(fh: File, group: Out<Group>) -> Result<()> {
    let members = io::file(fh)?.group.clone();
    group.set(with(|engine| engine.add_group(members)))
}

pub fn file_get_amode(fh: File, amode: Out<Amode>) -> Result<()> {
    amode.set(io::file(fh)?.amode)
}

pub fn file_set_info(fh: File, info: Hints) -> Result<()> {
    io::file(fh).map(|file| file.take_hints(&info))
}

pub fn file_get_info(fh: File, info_used: Out<Hints>) -> Result<()> {
    info_used.set(io::file(fh)?.info())
}

pub fn file_set_atomicity(fh: File, flag: Flag) -> Result<()> {
    io::file(fh)?.set_atomic(flag)
}

pub fn file_get_atomicity(fh: File, flag: Out<Flag>) -> Result<()> {
    flag.set(io::file(fh)?.is_atomic())
}

pub fn file_sync(fh: File) -> Result<()> {
    io::file(fh)?.sync()
}
