//! Strings. Bytes that are not UTF-8 pass through unchanged, as code points of a private-use plane.

use std::borrow::Cow;
use std::ffi::{CStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;

use ferrule_engine::Result;

use super::{FromC, Name, null_pointer};
use crate::Abi;

/// The code point that stands for byte 0. A real character from this range is escaped byte by byte.
const ESCAPES: u32 = 0x10_ff00;

fn decode(bytes: &[u8]) -> String {
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8.
        return unsafe { String::from_utf8_unchecked(bytes.to_vec()) };
    }
    let escape = |byte: &u8| char::from_u32(ESCAPES + u32::from(*byte)).expect("the plane holds 256 code points");
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if u32::from(character) < ESCAPES {
                text.push(character);
            } else {
                text.extend(character.encode_utf8(&mut [0; 4]).as_bytes().iter().map(escape));
            }
        }
        text.extend(chunk.invalid().iter().map(escape));
    }
    text
}

/// The bytes that the program passed for `text`.
pub fn c_bytes(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character).checked_sub(ESCAPES) {
            Some(byte) => bytes.push(byte as u8),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes.into()
}

/// The same, for a path or a command.
pub fn os_string(text: &str) -> OsString {
    OsString::from_vec(c_bytes(text).into())
}

/// C: `const char *`
pub type Text = String;

impl<A> FromC<A, *const c_char> for Text {
    unsafe fn from_c(raw: *const c_char, name: Name) -> Result<Self> {
        // SAFETY: the program passed a string.
        if raw.is_null() { Err(null_pointer(name)) } else { Ok(decode(unsafe { CStr::from_ptr(raw) }.to_bytes())) }
    }
}

/// The ABI's limits on strings, for a function that is not generic. Each counts the final null, except for an info
/// key and value.
/// C: ``
#[derive(Clone, Copy)]
pub struct Limits {
    pub datarep: usize,
    pub error_string: usize,
    pub info_key: usize,
    pub info_value: usize,
    pub library_version: usize,
    pub object_name: usize,
    pub port_name: usize,
    pub processor_name: usize,
}

impl<A: Abi> FromC<A, ()> for Limits {
    unsafe fn from_c((): (), _: Name) -> Result<Self> {
        let limit = |constant: c_int| constant as usize;
        Ok(Self {
            datarep: limit(A::MPI_MAX_DATAREP_STRING),
            error_string: limit(A::MPI_MAX_ERROR_STRING),
            info_key: limit(A::MPI_MAX_INFO_KEY),
            info_value: limit(A::MPI_MAX_INFO_VAL),
            library_version: limit(A::MPI_MAX_LIBRARY_VERSION_STRING),
            object_name: limit(A::MPI_MAX_OBJECT_NAME),
            port_name: limit(A::MPI_MAX_PORT_NAME),
            processor_name: limit(A::MPI_MAX_PROCESSOR_NAME),
        })
    }
}

/// The command line, which we read from the kernel instead.
/// C: `int *argc, char ***argv`
pub struct MainArguments;
/// C: `int argc, char **argv`
pub type CommandLine = MainArguments;

impl<A, C, V> FromC<A, (C, V)> for MainArguments {
    unsafe fn from_c(_: (C, V), _: Name) -> Result<Self> {
        Ok(Self)
    }
}

/// Room for a string.
/// C: `char *`
pub struct OutText(*mut u8, Name);

impl<A> FromC<A, *mut c_char> for OutText {
    unsafe fn from_c(raw: *mut c_char, name: Name) -> Result<Self> {
        Ok(Self(raw.cast(), name))
    }
}

impl OutText {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// Stores as much of `text` as fits in `room` bytes with its null, and returns the length without the null.
    /// `room` must be what MPI gives the argument. With no room, nothing is stored.
    pub fn set(&self, text: &str, room: usize) -> Result<usize> {
        let Some(longest) = room.checked_sub(1) else { return Ok(0) };
        if self.0.is_null() {
            return Err(null_pointer(self.1));
        }
        let bytes = c_bytes(text);
        let len = bytes.len().min(longest);
        // SAFETY: the program gave `room` bytes.
        unsafe {
            self.0.copy_from_nonoverlapping(bytes.as_ptr(), len);
            self.0.add(len).write(0);
        }
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_bytes_come_back_unchanged() {
        for bytes in [&b"plain"[..], "größe".as_bytes(), b"caf\xe9\xff", "\u{10ff41}".as_bytes()] {
            assert_eq!(super::c_bytes(&super::decode(bytes)), bytes);
        }
    }
}
