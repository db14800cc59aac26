//! A call's arguments, by their names in C. A bad one sends `None`, and is left to the call itself to refuse.

use std::ffi::{c_int, c_void};

use ferrule_engine::handle::{CommHandle, Handle, Kind, TypeHandle};
use ferrule_engine::observe::Items;
use ferrule_engine::{PROC_NULL, ROOT};

use super::description::{Access, Name, Parameter};
use crate::Abi;

/// The names of an address, a count and a datatype.
pub(super) const BUFFER: [Name; 3] = [Name::Buf, Name::Count, Name::Datatype];
pub(super) const SEND: [Name; 3] = [Name::SendBuf, Name::SendCount, Name::SendType];
pub(super) const RECV: [Name; 3] = [Name::RecvBuf, Name::RecvCount, Name::RecvType];

/// What the observer needs to know of an ABI.
pub struct AbiInfo {
    decode: fn(Kind, usize) -> Result<u32, u64>,
    decode_file: fn(*mut c_void) -> Result<u32, u64>,
    has_wide_handles: bool,
    in_place: isize,
    proc_null: c_int,
    root: c_int,
}

impl AbiInfo {
    /// `decode` is the ABI's own, for a handle that was cast to a word.
    pub const fn new<A: Abi>(decode: fn(Kind, usize) -> Result<u32, u64>) -> Self {
        Self {
            decode,
            decode_file: A::decode_file,
            has_wide_handles: size_of::<A::Handle>() > size_of::<c_int>(),
            in_place: A::MPI_IN_PLACE,
            proc_null: A::MPI_PROC_NULL,
            root: A::MPI_ROOT,
        }
    }
}

pub(super) struct Arguments<'a> {
    abi: &'a AbiInfo,
    parameters: &'a [Parameter],
    words: &'a [usize],
}

impl<'a> Arguments<'a> {
    /// # Safety
    /// Pointers among the words must be null or good for what MPI says of them. Users of this value must ask only for
    /// the entries that MPI says an array has.
    pub(super) unsafe fn new(abi: &'a AbiInfo, parameters: &'a [Parameter], words: &'a [usize]) -> Self {
        Self { abi, parameters, words }
    }

    fn by_access(&self) -> impl Iterator<Item = (Access, usize)> {
        self.parameters.iter().map(|(_, access)| *access).zip(self.words.iter().copied())
    }

    fn find(&self, name: Name) -> Option<(Access, usize)> {
        let index = self.parameters.iter().position(|(known, _)| *known == name)?;
        Some((self.parameters[index].1, self.words[index]))
    }

    pub(super) fn word(&self, name: Name) -> Option<usize> {
        self.find(name).map(|(_, word)| word)
    }

    pub(super) fn count(&self, name: Name) -> Option<usize> {
        self.word(name).filter(|&word| word as isize >= 0)
    }

    /// In the engine's numbering. Any other negative value, such as a wildcard, is -1.
    pub(super) fn rank(&self, name: Name) -> Option<i32> {
        Some(match self.word(name)? as c_int {
            rank if rank == self.abi.proc_null => PROC_NULL,
            rank if rank == self.abi.root => ROOT,
            rank => rank.max(-1),
        })
    }

    pub(super) fn is_in_place(&self, name: Name) -> bool {
        self.word(name) == Some(self.abi.in_place as usize)
    }

    /// Items that lie `offset` bytes into the buffer `name`.
    pub(super) fn items_at(&self, name: Name, offset: isize, count: usize, datatype: TypeHandle) -> Option<Items> {
        let address = self.word(name).filter(|_| !self.is_in_place(name) || crate::arg::is_empty(count, datatype))?;
        Items::new(address.wrapping_add_signed(offset), count, datatype)
    }

    fn decode(&self, kind: Kind, word: usize) -> Option<u32> {
        let number = if kind == Kind::File { (self.abi.decode_file)(word as _) } else { (self.abi.decode)(kind, word) };
        number.ok().filter(|&number| kind.covers(number))
    }

    pub(super) fn handle<H: Handle>(&self, name: Name) -> Option<H> {
        self.decode(H::KIND, self.word(name)?).map(H::from_number)
    }

    pub(super) fn comm(&self) -> Option<CommHandle> {
        let (_, word) = self.by_access().find(|(access, _)| *access == Access::Comm)?;
        self.decode(Kind::Comm, word).map(CommHandle)
    }

    fn load(&self, array: usize, index: usize, is_wide: bool) -> Option<isize> {
        // SAFETY: the caller of `new` guarantees it.
        (array != 0).then(|| unsafe {
            if is_wide { *(array as *const isize).add(index) } else { *(array as *const c_int).add(index) as isize }
        })
    }

    pub(super) fn entry(&self, name: Name, index: usize) -> Option<isize> {
        let (access, array) = self.find(name)?;
        self.load(array, index, access == Access::WideArray)
    }

    /// The address that the call has stored through a parameter.
    pub(super) fn stored_address(&self, name: Name) -> Option<usize> {
        self.load(self.word(name)?, 0, true).map(|address| address as usize)
    }

    pub(super) fn handle_at(&self, kind: Kind, array: usize, index: usize) -> Option<u32> {
        self.decode(kind, self.load(array, index, self.abi.has_wide_handles || kind == Kind::File)? as usize)
    }

    /// The handles that the call may start, complete or free. A bad one in memory is 0, so that the lists from before
    /// and after the call line up.
    pub(super) fn given_handles(&self) -> Vec<u32> {
        let mut handles = Vec::new();
        for (position, (access, word)) in self.by_access().enumerate() {
            if access == Access::Inspected {
                handles.extend(self.decode(Kind::Request, word));
            } else if let Access::InOut(kind) = access {
                let count = if kind == Kind::Request && position > 0 { self.words[position - 1] as isize } else { 1 };
                let count = if word == 0 { 0 } else { count.max(0) as usize };
                handles.extend((0..count).map(|index| self.handle_at(kind, word, index).unwrap_or(0)));
            }
        }
        handles
    }

    /// The new handles, after the call has succeeded.
    pub(super) fn made_handles(&self) -> Vec<u32> {
        let made = |(access, word)| if let Access::Out(kind) = access { self.handle_at(kind, word, 0) } else { None };
        self.by_access().filter_map(made).collect()
    }

    /// From the names of an address, a count and a datatype.
    pub(super) fn items(&self, [address, count, datatype]: [Name; 3]) -> Option<Items> {
        self.items_with_count(address, self.count(count)?, datatype)
    }

    pub(super) fn items_with_count(&self, address: Name, count: usize, datatype: Name) -> Option<Items> {
        self.items_at(address, 0, count, self.handle(datatype).unwrap_or(TypeHandle::NULL))
    }
}
