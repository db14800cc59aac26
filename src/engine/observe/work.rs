//! A call as the tools see it: which memory it reads and writes, and which handles it takes.

use std::ops::Range;

use ferrule_datatype::{Cursor, Datatype, Predefined};

use super::event::{Blocks, Typed, Unit};
use crate::handle::{CommHandle, OpHandle, TypeHandle};
use crate::{types, with};

/// A buffer that keeps its type.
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
            None => with(|engine| engine.committed_datatype(handle)).ok()?,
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

    pub(super) fn typed(&self) -> Typed {
        match self.datatype.uniform().filter(|unit| unit.size() > 0) {
            Some(unit) => Typed { unit: Unit::Predefined(unit as u32), count: self.bytes() / unit.size() },
            None => {
                let mut encoded = Vec::new();
                self.datatype.encode(&mut encoded);
                Typed { unit: Unit::Derived(encoded), count: self.count }
            }
        }
    }
}

/// What the members of a collective must agree on.
pub struct Terms {
    pub root: Option<i32>,
    pub op: Option<OpHandle>,
    pub gives: Blocks<Items>,
    pub takes: Blocks<Items>,
}

#[derive(Default)]
pub enum Nature {
    /// At most one message each way.
    Messages,
    Collective(Box<Terms>),
    /// Its parts become ready one by one.
    Partitioned,
    #[default]
    Other,
}

#[derive(Default)]
pub struct Work {
    pub nature: Nature,
    pub reads: Vec<Items>,
    pub writes: Vec<Items>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Does its work, if it has any, before it returns.
    Blocking,
    Nonblocking,
    /// Makes a request whose work `Start` does.
    Persistent,
    Start,
    MatchedProbe,
    /// Lets the program see that requests have ended, and leaves them as they are.
    Inspect,
    Cancel,
    Revoke,
}

pub struct Call {
    pub name: &'static str,
    pub role: Role,
    /// Its first communicator.
    pub comm: Option<CommHandle>,
    pub work: Work,
    /// The numbers of the handles that it may start, complete or free.
    pub given: Vec<u32>,
}

/// What came of a call.
#[derive(Default)]
pub struct Outcome {
    pub succeeded: bool,
    /// The given handles that are now null.
    pub freed: Vec<u32>,
    pub made: Vec<u32>,
}
