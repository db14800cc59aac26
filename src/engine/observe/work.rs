//! A call as the tools see it: which memory it reads and writes, and which handles it takes.

use std::ops::Range;

use ferrule_datatype::{Cursor, Datatype, Predefined};
use ferrule_protocol::observe::{Blocks, Root, Signature, Unit};

use crate::handle::{CommHandle, OpHandle, TypeHandle};
use crate::types;

/// A buffer, with a reference that keeps its datatype alive.
#[derive(Clone)]
pub struct Items {
    pub address: usize,
    pub count: usize,
    pub datatype: Datatype,
}

impl Items {
    /// `None` if the call will refuse them.
    pub fn new(address: usize, count: usize, handle: TypeHandle) -> Option<Self> {
        let datatype = match Predefined::from_code(handle.0) {
            Some(predefined) => predefined.datatype(),
            None if count == 0 => Predefined::Byte.datatype(),
            None => crate::types::committed_datatype(handle).ok()?,
        };
        types::check_extent(address as *const u8, count, &datatype, "").ok()?;
        Some(Self { address, count, datatype })
    }

    pub(super) fn bytes(&self) -> usize {
        self.count * self.datatype.size()
    }

    /// The addresses of the first `limit` packed bytes.
    pub(super) fn runs(&self, limit: usize) -> impl Iterator<Item = Range<usize>> {
        let (mut cursor, base) = (Cursor::new(&self.datatype, self.count), self.address);
        std::iter::from_fn(move || {
            let (offset, len) = cursor.next_run(limit - cursor.position())?;
            let start = base.wrapping_add_signed(offset);
            Some(start..start.wrapping_add(len))
        })
    }

    pub(super) fn signature(&self) -> Signature {
        match self.datatype.uniform().filter(|unit| unit.size() > 0) {
            Some(unit) => Signature { unit: Unit::Predefined(unit as u32), count: self.bytes() / unit.size() },
            None => {
                let mut encoded = Vec::new();
                self.datatype.encode(&mut encoded);
                Signature { unit: Unit::Derived(encoded), count: self.count }
            }
        }
    }
}

/// What the members of a collective must agree on.
pub struct Collective {
    pub root: Option<Root>,
    pub op: Option<OpHandle>,
    pub sends: Blocks<Items>,
    pub receives: Blocks<Items>,
}

#[derive(Default)]
pub enum Transfer {
    /// At most one message each way.
    Messages,
    Collective(Box<Collective>),
    /// Its parts become ready one by one.
    Partitioned,
    #[default]
    Other,
}

#[derive(Default)]
pub struct Work {
    pub transfer: Transfer,
    pub reads: Vec<Items>,
    pub writes: Vec<Items>,
}

/// What a call does with its work and its handles.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Does its work, if it has any, before it returns.
    Blocking,
    Nonblocking,
    /// Makes a request whose work `Start` does.
    Persistent,
    Start,
    MatchedProbe,
    /// Reports whether requests are complete, and does not free them.
    Inspect,
    Cancel,
    Revoke,
    /// Returns a handle that exists already, which the program need not free.
    Lookup,
}

/// Whether polling is the purpose of a call. Other calls poll only to make progress.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Polling {
    #[default]
    None,
    /// It tests and returns, so a program waits by calling it in a loop.
    Once,
    /// It polls for something outside the job.
    UntilDone,
}

pub struct Call {
    pub name: &'static str,
    /// Without the `_c` of a large-count form.
    pub base_name: &'static str,
    pub effect: Effect,
    pub polling: Polling,
    /// Its first communicator.
    pub comm: Option<CommHandle>,
    pub work: Work,
    /// The numbers of the handles that it may start, complete or free.
    pub given: Vec<u32>,
}

/// The result of a call.
#[derive(Default)]
pub struct Outcome {
    pub succeeded: bool,
    /// The given handles that are now null.
    pub freed: Vec<u32>,
    pub made: Vec<u32>,
}
