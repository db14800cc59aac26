//! The buffers of buffered sends.

use ferrule_engine::handle::Handle;
use ferrule_engine::p2p::buffered::{self, Holder, Space};
use ferrule_engine::request::Status;
use ferrule_engine::{Result, require, wait};

use crate::Abi;
use crate::arg::*;

/// A handle that a buffer can be attached to.
pub trait HoldsBuffer: Handle {
    fn holder(self) -> Holder;
}

impl HoldsBuffer for Comm {
    fn holder(self) -> Holder {
        Holder::Comm(self)
    }
}

impl HoldsBuffer for Session {
    fn holder(self) -> Holder {
        Holder::Session(self)
    }
}

fn attach<A: Abi>(holder: Holder, Address(address): Address, size: Signed) -> Result<()> {
    if address as isize == A::MPI_BUFFER_AUTOMATIC {
        return buffered::attach(holder, Space::Automatic);
    }
    require!(size >= 0, Arg, "size is {size}, but must not be negative");
    require!(address != 0 || size == 0, Buffer, "buffer is a null pointer, but must hold {size} bytes");
    buffered::attach(holder, Space::Given { address, len: size as usize })
}

fn detach<A: Abi>(holder: Holder, buffer_addr: OutAddress, size: Out<MaybeCount>) -> Result<()> {
    let (address, len) = match buffered::detach(holder)? {
        Some(Space::Given { address, len }) => (address, len),
        Some(Space::Automatic) => (A::MPI_BUFFER_AUTOMATIC as usize, 0),
        None => (0, 0),
    };
    buffer_addr.set(address);
    size.set(Some(len))
}

fn start_flush(holder: Holder, owner: u32, request: Out<Request>) -> Result<()> {
    let flushed = buffered::flush(holder)?;
    request.set(wait::start(owner, async {
        flushed.await;
        Ok(Status::EMPTY)
    }))
}

pub fn buffer_attach<A: Abi>(buffer: Address, size: Signed) -> Result<()> {
    attach::<A>(Holder::Process, buffer, size)
}

/// For: Comm, Session.
pub fn attach_buffer<A: Abi, H: HoldsBuffer>(handle: H, buffer: Address, size: Signed) -> Result<()> {
    attach::<A>(handle.holder(), buffer, size)
}

pub fn buffer_detach<A: Abi>(buffer_addr: OutAddress, size: Out<MaybeCount>) -> Result<()> {
    detach::<A>(Holder::Process, buffer_addr, size)
}

/// For: Comm, Session.
pub fn detach_buffer<A: Abi, H: HoldsBuffer>(handle: H, buffer_addr: OutAddress, size: Out<MaybeCount>) -> Result<()> {
    detach::<A>(handle.holder(), buffer_addr, size)
}

pub fn buffer_flush() -> Result<()> {
    buffered::flush(Holder::Process).map(wait::block_on)
}

/// For: Comm, Session.
pub fn flush_buffer<H: HoldsBuffer>(handle: H) -> Result<()> {
    buffered::flush(handle.holder()).map(wait::block_on)
}

pub fn buffer_iflush(request: Out<Request>) -> Result<()> {
    start_flush(Holder::Process, 0, request)
}

/// For: Comm, Session.
pub fn iflush_buffer<H: HoldsBuffer>(handle: H, request: Out<Request>) -> Result<()> {
    start_flush(handle.holder(), handle.number(), request)
}
