//! Between Open MPI's handles and the engine's numbers. A handle that is not predefined is the engine's own number,
//! which has bit 31 set, held in a pointer. A handle is only ever compared, so garbage cannot crash.

use std::ffi::c_int;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ferrule_ffi::Kind;

use crate::objects::PREDEFINED;

/// Above the number of every predefined handle.
const NUMBERS: usize = 0x300;

/// By the engine's number. An entry without an object is null, and its integer is -1.
struct ByNumber {
    addresses: [*const u8; NUMBERS],
    integers: [i8; NUMBERS],
}

// SAFETY: nothing is reached through the pointers.
unsafe impl Sync for ByNumber {}

static BY_NUMBER: ByNumber = {
    let mut table = ByNumber { addresses: [std::ptr::null(); NUMBERS], integers: [-1; NUMBERS] };
    let mut row = PREDEFINED.len();
    while row > 0 {
        row -= 1;
        table.addresses[PREDEFINED[row].number as usize] = PREDEFINED[row].address;
        table.integers[PREDEFINED[row].number as usize] = PREDEFINED[row].fortran as i8;
    }
    table
};

/// By kind and Fortran integer.
static BY_INTEGER: [[u16; 128]; 16] = {
    use Kind::*;
    const KINDS: [Kind; 11] = [Request, Comm, Group, Type, Op, Info, Errhandler, Message, Session, Win, File];
    let (mut table, mut pair) = ([[0; 128]; 16], 0);
    while pair < KINDS.len() * PREDEFINED.len() {
        let (kind, row) = (KINDS[pair % KINDS.len()], &PREDEFINED[pair / KINDS.len()]);
        if kind.covers(row.number) {
            table[kind as usize][row.fortran as usize] = row.number as u16;
        }
        pair += 1;
    }
    table
};

/// The objects seen so far: an address, above 16 bits of number. An entry is written once, and says all by itself.
static SEEN: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

/// Datatypes and operations are 512 bytes or more, so neighbours never share a slot.
#[inline(always)]
fn home_slot(handle: usize) -> usize {
    (handle >> 9) % SEEN.len()
}

#[inline(always)]
fn number_in(entry: u64, handle: usize) -> Option<u32> {
    (entry >> 16 == handle as u64).then_some(u32::from(entry as u16))
}

#[inline(always)]
pub(crate) fn decode(kind: Kind, handle: usize) -> Option<u32> {
    let is_engines = handle >> 31 == 1;
    match kind {
        Kind::Type | Kind::Op => number_in(SEEN[home_slot(handle)].load(Relaxed), handle)
            .or_else(|| if is_engines { Some(handle as u32) } else { search(handle) }),
        Kind::Request if is_engines => Some(handle as u32),
        // The other kinds have so few that this unrolls into comparisons.
        _ => [1, 2, 3, 0]
            .map(|offset| kind.null() + offset)
            .into_iter()
            .find(|number| kind.covers(*number) && encode(*number) == handle)
            .or(is_engines.then_some(handle as u32)),
    }
}

/// For an object's first use, and for one in the program that shares its slot with one in the library.
#[cold]
#[inline(never)]
fn search(handle: usize) -> Option<u32> {
    for slot in SEEN.iter().cycle().skip(home_slot(handle)) {
        let entry = slot.load(Relaxed);
        if entry == 0 {
            let number = PREDEFINED.iter().find(|row| row.address as usize == handle)?.number;
            if (handle as u64) >> 48 == 0 {
                // If another thread took the slot, the next use takes a later one.
                let _ = slot.compare_exchange(0, (handle as u64) << 16 | u64::from(number), Relaxed, Relaxed);
            }
            return Some(number);
        }
        if let Some(number) = number_in(entry, handle) {
            return Some(number);
        }
    }
    None
}

#[inline(always)]
pub(crate) fn encode(number: u32) -> usize {
    BY_NUMBER.addresses.get(number as usize).map_or(number as usize, |address| *address as usize)
}

#[inline(always)]
pub(crate) fn to_int(number: u32) -> c_int {
    BY_NUMBER.integers.get(number as usize).map_or(number as c_int, |integer| (*integer).into())
}

#[inline(always)]
pub(crate) fn from_int(kind: Kind, int: c_int) -> u32 {
    let predefined = BY_INTEGER[kind as usize].get(int as usize).map(|number| u32::from(*number));
    predefined.unwrap_or(if int < 0 { int as u32 } else { 0 })
}
