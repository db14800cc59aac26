//! Strings, which are padded with blanks and whose lengths follow all other arguments.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::{Fortran, Ref, store, value};

/// Some compilers pass a length as an `int`, and leave the rest of the register as it was.
fn declared(hidden: usize) -> usize {
    hidden as u32 as usize
}

/// The element at `index` of an array of strings, without its trailing blanks.
unsafe fn element<'a>(array: Ref, hidden: usize, index: usize) -> &'a [u8] {
    let len = declared(hidden);
    if len == 0 {
        return &[];
    }
    // SAFETY: the module's contract.
    let bytes = unsafe { std::slice::from_raw_parts(array.cast::<u8>().add(index * len), len) };
    &bytes[..bytes.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)]
}

fn without_leading_blanks(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().skip_while(|byte| *byte == b' ').chain([0]).collect()
}

/// A C string, without the trailing blanks.
pub unsafe fn text(string: Ref, hidden: usize) -> Vec<u8> {
    // SAFETY: the module's contract.
    [unsafe { element(string, hidden, 0) }, &[0]].concat()
}

/// A C string, without the blanks at either end.
pub unsafe fn word(string: Ref, hidden: usize) -> Vec<u8> {
    // SAFETY: the module's contract.
    without_leading_blanks(unsafe { element(string, hidden, 0) })
}

/// Room for a C string that goes back to Fortran.
pub struct OutString {
    string: Ref,
    len: usize,
    /// Holds no null until the body stores a string.
    room: Vec<u8>,
}

impl OutString {
    pub fn new<A: Fortran>(string: Ref, hidden: usize) -> Self {
        let longest = A::MPI_MAX_LIBRARY_VERSION_STRING.max(A::MPI_MAX_PORT_NAME).max(A::MPI_MAX_ERROR_STRING);
        let len = declared(hidden);
        Self { string, len, room: vec![b' '; len.max(longest as usize) + 1] }
    }

    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.room.as_mut_ptr()
    }

    pub unsafe fn write_back(&mut self) {
        if let Some(end) = self.room.iter().position(|byte| *byte == 0) {
            self.room[end..].fill(b' ');
            // SAFETY: the module's contract; the room is longer than the string.
            unsafe { self.string.cast::<u8>().copy_from_nonoverlapping(self.room.as_ptr(), self.len) };
        }
    }
}

/// The characters that the program asks for, but no more than its string holds.
pub unsafe fn room(wanted: Ref, hidden: usize) -> c_int {
    // SAFETY: the module's contract.
    unsafe { value::<c_int>(wanted) }.min(declared(hidden).min(c_int::MAX as usize - 1) as c_int)
}

/// A length that goes in and out, and in which C counts the final null.
pub struct Room(Ref, c_int);

impl Room {
    pub unsafe fn new(length: Ref, hidden: usize) -> Self {
        // SAFETY: the module's contract.
        let characters = unsafe { room(length, hidden) };
        Self(length, characters + c_int::from(characters > 0))
    }

    pub fn as_mut_ptr(&mut self) -> *mut c_int {
        &mut self.1
    }

    pub unsafe fn write_back(&self) {
        if self.1 > 0 {
            // SAFETY: the module's contract.
            unsafe { store(self.0, self.1 - 1) }
        }
    }
}

/// C's array of pointers to `items`, with a null at its end. `NULL` is no array at all.
pub struct List<T> {
    _items: Vec<T>,
    pointers: Vec<Ref>,
}

pub type Words = List<Vec<u8>>;
pub type WordTable = List<Words>;

impl<T> List<T> {
    const NULL: Self = Self { _items: Vec::new(), pointers: Vec::new() };

    fn of(items: impl Iterator<Item = T>, address: fn(&mut T) -> Ref) -> Self {
        let mut items: Vec<_> = items.collect();
        Self { pointers: items.iter_mut().map(address).chain([null_mut()]).collect(), _items: items }
    }

    pub fn as_mut_ptr(&mut self) -> Ref {
        if self.pointers.is_empty() { null_mut() } else { self.pointers.as_mut_ptr().cast() }
    }
}

impl Words {
    fn from_elements<'a>(elements: impl Iterator<Item = &'a [u8]>) -> Self {
        Self::of(elements.map(without_leading_blanks), |word| word.as_mut_ptr().cast())
    }

    pub unsafe fn commands(array: Ref, hidden: usize, count: usize) -> Self {
        // SAFETY: the module's contract.
        Self::from_elements((0..count).map(|index| unsafe { element(array, hidden, index) }))
    }

    /// One row of a table with `rows` rows, up to its first blank element. With no rows, nothing is read.
    pub unsafe fn arguments<A: Fortran>(row: Ref, hidden: usize, rows: usize) -> Self {
        if rows == 0 || row == A::sentinels().argv_null {
            return Self::NULL;
        }
        // SAFETY: the module's contract.
        let elements = (0..).map(|column| unsafe { element(row, hidden, column * rows) });
        Self::from_elements(elements.take_while(|element| !element.is_empty()))
    }
}

impl WordTable {
    pub unsafe fn new<A: Fortran>(table: Ref, hidden: usize, rows: usize) -> Self {
        if rows == 0 || table == A::sentinels().argvs_null {
            return Self::NULL;
        }
        // SAFETY: the module's contract.
        let row = |row| unsafe { Words::arguments::<A>(table.wrapping_byte_add(row * declared(hidden)), hidden, rows) };
        Self::of((0..rows).map(row), Words::as_mut_ptr)
    }
}
