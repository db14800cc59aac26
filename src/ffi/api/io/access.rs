//! Reads and writes. The name of each call spells out its direction, position, collectivity and way of completing.

use ferrule_engine::Result;
use ferrule_engine::io::Access;
use ferrule_engine::io::Direction::{self, Read, Write};
use ferrule_engine::io::Position::{self, At, Individual, Shared};

use crate::arg::io::*;
use crate::arg::*;

fn independent(direction: Direction, position: Position) -> Access {
    Access { direction, position, collective: false }
}

fn collective(direction: Direction, position: Position) -> Access {
    Access { direction, position, collective: true }
}

pub fn file_read_at(fh: File, offset: Offset, data: ReadItems, status: OutStatus) -> Result<()> {
    independent(Read, At(offset)).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iread_at(fh: File, offset: Offset, data: ReadItems, request: Out<Request>) -> Result<()> {
    request.set(independent(Read, At(offset)).nonblocking(fh, data)?)
}

pub fn file_write_at(fh: File, offset: Offset, data: WriteItems, status: OutStatus) -> Result<()> {
    independent(Write, At(offset)).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iwrite_at(fh: File, offset: Offset, data: WriteItems, request: Out<Request>) -> Result<()> {
    request.set(independent(Write, At(offset)).nonblocking(fh, data)?)
}

pub fn file_read_at_all(fh: File, offset: Offset, data: ReadItems, status: OutStatus) -> Result<()> {
    collective(Read, At(offset)).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iread_at_all(fh: File, offset: Offset, data: ReadItems, request: Out<Request>) -> Result<()> {
    request.set(collective(Read, At(offset)).nonblocking(fh, data)?)
}

pub fn file_read_at_all_begin(fh: File, offset: Offset, data: ReadItems) -> Result<()> {
    collective(Read, At(offset)).begin(fh, data)
}

pub fn file_read_at_all_end(fh: File, _buf: Address, status: OutStatus) -> Result<()> {
    collective(Read, At(0)).end(fh).map(|done| status.set(done))
}

pub fn file_write_at_all(fh: File, offset: Offset, data: WriteItems, status: OutStatus) -> Result<()> {
    collective(Write, At(offset)).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iwrite_at_all(fh: File, offset: Offset, data: WriteItems, request: Out<Request>) -> Result<()> {
    request.set(collective(Write, At(offset)).nonblocking(fh, data)?)
}

pub fn file_write_at_all_begin(fh: File, offset: Offset, data: WriteItems) -> Result<()> {
    collective(Write, At(offset)).begin(fh, data)
}

pub fn file_write_at_all_end(fh: File, _buf: ConstAddress, status: OutStatus) -> Result<()> {
    collective(Write, At(0)).end(fh).map(|done| status.set(done))
}

pub fn file_read(fh: File, data: ReadItems, status: OutStatus) -> Result<()> {
    independent(Read, Individual).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iread(fh: File, data: ReadItems, request: Out<Request>) -> Result<()> {
    request.set(independent(Read, Individual).nonblocking(fh, data)?)
}

pub fn file_write(fh: File, data: WriteItems, status: OutStatus) -> Result<()> {
    independent(Write, Individual).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iwrite(fh: File, data: WriteItems, request: Out<Request>) -> Result<()> {
    request.set(independent(Write, Individual).nonblocking(fh, data)?)
}

pub fn file_read_all(fh: File, data: ReadItems, status: OutStatus) -> Result<()> {
    collective(Read, Individual).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iread_all(fh: File, data: ReadItems, request: Out<Request>) -> Result<()> {
    request.set(collective(Read, Individual).nonblocking(fh, data)?)
}

pub fn file_read_all_begin(fh: File, data: ReadItems) -> Result<()> {
    collective(Read, Individual).begin(fh, data)
}

pub fn file_read_all_end(fh: File, _buf: Address, status: OutStatus) -> Result<()> {
    collective(Read, Individual).end(fh).map(|done| status.set(done))
}

pub fn file_write_all(fh: File, data: WriteItems, status: OutStatus) -> Result<()> {
    collective(Write, Individual).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iwrite_all(fh: File, data: WriteItems, request: Out<Request>) -> Result<()> {
    request.set(collective(Write, Individual).nonblocking(fh, data)?)
}

pub fn file_write_all_begin(fh: File, data: WriteItems) -> Result<()> {
    collective(Write, Individual).begin(fh, data)
}

pub fn file_write_all_end(fh: File, _buf: ConstAddress, status: OutStatus) -> Result<()> {
    collective(Write, Individual).end(fh).map(|done| status.set(done))
}

pub fn file_read_shared(fh: File, data: ReadItems, status: OutStatus) -> Result<()> {
    independent(Read, Shared).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iread_shared(fh: File, data: ReadItems, request: Out<Request>) -> Result<()> {
    request.set(independent(Read, Shared).nonblocking(fh, data)?)
}

pub fn file_write_shared(fh: File, data: WriteItems, status: OutStatus) -> Result<()> {
    independent(Write, Shared).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_iwrite_shared(fh: File, data: WriteItems, request: Out<Request>) -> Result<()> {
    request.set(independent(Write, Shared).nonblocking(fh, data)?)
}

pub fn file_read_ordered(fh: File, data: ReadItems, status: OutStatus) -> Result<()> {
    collective(Read, Shared).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_read_ordered_begin(fh: File, data: ReadItems) -> Result<()> {
    collective(Read, Shared).begin(fh, data)
}

pub fn file_read_ordered_end(fh: File, _buf: Address, status: OutStatus) -> Result<()> {
    collective(Read, Shared).end(fh).map(|done| status.set(done))
}

pub fn file_write_ordered(fh: File, data: WriteItems, status: OutStatus) -> Result<()> {
    collective(Write, Shared).blocking(fh, data).map(|done| status.set(done))
}

pub fn file_write_ordered_begin(fh: File, data: WriteItems) -> Result<()> {
    collective(Write, Shared).begin(fh, data)
}

pub fn file_write_ordered_end(fh: File, _buf: ConstAddress, status: OutStatus) -> Result<()> {
    collective(Write, Shared).end(fh).map(|done| status.set(done))
}
