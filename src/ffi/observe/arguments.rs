//! A call's arguments, by their names in C. A bad one gives `None`, and is left to the call itself to refuse.

use std::ffi::{c_int, c_void};

use ferrule_engine::handle::{CommHandle, Handle, Kind, TypeHandle};
use ferrule_engine::observe::Items;
use ferrule_engine::{PROC_NULL, ROOT};

use super::site::{Mark, Site};
use crate::Abi;

/// All that observing needs of a face.
pub struct Face {
    decode: fn(Kind, usize) -> Result<u32, u64>,
    decode_file: fn(*mut c_void) -> Result<u32, u64>,
    has_wide_handles: bool,
    in_place: isize,
    proc_null: c_int,
    root: c_int,
}

impl Face {
    /// `decode` is the face's own, for a handle that has become a word.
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
    face: &'a Face,
    pub(super) site: &'static Site,
    words: &'a [usize],
}

impl<'a> Arguments<'a> {
    /// # Safety
    /// Pointers among the words must be null or good for what MPI says of them. Users of this value must ask only for
    /// the entries that MPI says an array has.
    pub(super) unsafe fn new(face: &'a Face, site: &'static Site, words: &'a [usize]) -> Self {
        Self { face, site, words }
    }

    pub(super) fn marked(&self) -> impl Iterator<Item = (Mark, usize)> {
        self.site.parameters.iter().map(|(_, mark)| *mark).zip(self.words.iter().copied())
    }

    fn find(&self, name: &str) -> Option<(Mark, usize)> {
        let index = self.site.parameters.iter().position(|(known, _)| *known == name)?;
        Some((self.site.parameters[index].1, self.words[index]))
    }

    pub(super) fn word(&self, name: &str) -> Option<usize> {
        self.find(name).map(|(_, word)| word)
    }

    pub(super) fn count(&self, name: &str) -> Option<usize> {
        self.word(name).filter(|&word| word as isize >= 0)
    }

    /// In the engine's numbering, but for a wildcard.
    pub(super) fn rank(&self, name: &str) -> Option<i32> {
        Some(match self.word(name)? as c_int {
            rank if rank == self.face.proc_null => PROC_NULL,
            rank if rank == self.face.root => ROOT,
            rank => rank.max(-1),
        })
    }

    pub(super) fn is_in_place(&self, name: &str) -> bool {
        self.word(name) == Some(self.face.in_place as usize)
    }

    /// Items that lie `offset` bytes into the buffer `name`.
    pub(super) fn items_at(&self, name: &str, offset: isize, count: usize, datatype: TypeHandle) -> Option<Items> {
        let address = self.word(name).filter(|_| !self.is_in_place(name) || crate::arg::is_empty(count, datatype))?;
        Items::new(address.wrapping_add_signed(offset), count, datatype)
    }

    fn decode(&self, kind: Kind, word: usize) -> Option<u32> {
        let number =
            if kind == Kind::File { (self.face.decode_file)(word as _) } else { (self.face.decode)(kind, word) };
        number.ok().filter(|&number| kind.covers(number))
    }

    pub(super) fn handle<H: Handle>(&self, name: &str) -> Option<H> {
        self.decode(H::KIND, self.word(name)?).map(H::from_number)
    }

    pub(super) fn comm(&self) -> Option<CommHandle> {
        let (_, word) = self.marked().find(|(mark, _)| *mark == Mark::Comm)?;
        self.decode(Kind::Comm, word).map(CommHandle)
    }

    fn load(&self, array: usize, index: usize, is_wide: bool) -> Option<isize> {
        // SAFETY: `new` has the caller's word for it.
        (array != 0).then(|| unsafe {
            if is_wide { *(array as *const isize).add(index) } else { *(array as *const c_int).add(index) as isize }
        })
    }

    pub(super) fn entry(&self, name: &str, index: usize) -> Option<isize> {
        let (mark, array) = self.find(name)?;
        self.load(array, index, mark == Mark::Wide)
    }

    /// The address that the call has stored through a parameter.
    pub(super) fn stored_address(&self, name: &str) -> Option<usize> {
        self.load(self.word(name)?, 0, true).map(|address| address as usize)
    }

    pub(super) fn handle_at(&self, kind: Kind, array: usize, index: usize) -> Option<u32> {
        self.decode(kind, self.load(array, index, self.face.has_wide_handles || kind == Kind::File)? as usize)
    }

    /// With 0 for a bad one, so that the lists from before and after the call line up.
    pub(super) fn given_handles(&self) -> Vec<u32> {
        if self.site.operation == "request_get_status" {
            return self.decode(Kind::Request, self.words[0]).into_iter().collect();
        }
        let mut handles = Vec::new();
        for (position, (mark, array)) in self.marked().enumerate() {
            if let Mark::Given(kind) = mark {
                let count = if kind == Kind::Request && position > 0 { self.words[position - 1] as isize } else { 1 };
                let count = if array == 0 { 0 } else { count.max(0) as usize };
                handles.extend((0..count).map(|index| self.handle_at(kind, array, index).unwrap_or(0)));
            }
        }
        handles
    }

    /// From the names of an address, a count and a datatype.
    pub(super) fn items(&self, [address, count, datatype]: [&str; 3]) -> Option<Items> {
        self.so_many(address, self.count(count)?, datatype)
    }

    pub(super) fn so_many(&self, address: &str, count: usize, datatype: &str) -> Option<Items> {
        self.items_at(address, 0, count, self.handle(datatype).unwrap_or(TypeHandle::NULL))
    }
}
