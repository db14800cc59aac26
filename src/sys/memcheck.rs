//! Requests to Valgrind's memcheck about the program's memory. Anywhere else, each is a few instructions that do
//! nothing. None of them touches the memory that it speaks of.

use std::ops::Range;

const MEMCHECK: usize = 0x4d43_0000;
const MAKE_NO_ACCESS: usize = MEMCHECK;
const MAKE_UNDEFINED: usize = MEMCHECK + 1;
const CHECK_ADDRESSABLE: usize = MEMCHECK + 4;
const CHECK_DEFINED: usize = MEMCHECK + 5;
const GET_VALIDITY: usize = MEMCHECK + 8;
const SET_VALIDITY: usize = MEMCHECK + 9;
const MAKE_DEFINED_IF_ADDRESSABLE: usize = MEMCHECK + 11;
const CHANGE_MUTING: usize = 0x1801;

/// Returns 0 unless a tool answers.
fn request(code: usize, [first, second, third]: [usize; 3]) -> usize {
    let (words, mut answer) = ([code, first, second, third, 0, 0], 0);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the rotations add up to two whole turns, and the exchange is of a register with itself.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inout("rdx") answer, options(nostack),
        );
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the rotations add up to two whole turns, and the last instruction changes nothing.
    unsafe {
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") words.as_ptr(), inout("x3") answer, options(nostack),
        );
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = (words, &mut answer);
    answer
}

fn about(code: usize, bytes: &Range<usize>) -> usize {
    request(code, [bytes.start, bytes.len(), 0])
}

/// False under Valgrind's other tools too.
pub fn is_running() -> bool {
    let (probe, mut validity) = (0_u8, 0_u8);
    request(GET_VALIDITY, [(&raw const probe).expose_provenance(), (&raw mut validity).expose_provenance(), 1]) == 1
}

/// Says whether the bytes are all defined. If not, memcheck reports it.
pub fn check_defined(bytes: &Range<usize>) -> bool {
    about(CHECK_DEFINED, bytes) == 0
}

/// Says whether the bytes may all be touched. If not, memcheck reports it.
pub fn check_addressable(bytes: &Range<usize>) -> bool {
    about(CHECK_ADDRESSABLE, bytes) == 0
}

/// For bytes that another process has written, or may write.
pub fn define(bytes: &Range<usize>) {
    about(MAKE_DEFINED_IF_ADDRESSABLE, bytes);
}

/// Stops or resumes the reports about this thread. The calls nest.
pub fn mute(muted: bool) {
    request(CHANGE_MUTING, [if muted { 1 } else { usize::MAX }, 0, 0]);
}

/// Bytes that it is an error to touch. Dropping it makes each as defined as it was before.
pub struct Forbidden {
    start: usize,
    validity: Vec<u8>,
}

impl Forbidden {
    /// `None` if some of them are forbidden already.
    pub fn new(bytes: &Range<usize>) -> Option<Self> {
        let mut validity = vec![0; bytes.len()];
        (request(GET_VALIDITY, [bytes.start, validity.as_mut_ptr().expose_provenance(), bytes.len()]) == 1).then(|| {
            about(MAKE_NO_ACCESS, bytes);
            Self { start: bytes.start, validity }
        })
    }
}

impl Drop for Forbidden {
    fn drop(&mut self) {
        about(MAKE_UNDEFINED, &(self.start..self.start + self.validity.len()));
        request(SET_VALIDITY, [self.start, self.validity.as_ptr().expose_provenance(), self.validity.len()]);
    }
}
