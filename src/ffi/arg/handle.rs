//! Handles. Decoding checks only the kind; whether the object is alive shows when the engine looks it up.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;

use ferrule_engine::handle::{self, Handle};
use ferrule_engine::{Result, info, with};

use super::{FromC, Name, ToC};
use crate::Abi;

/// C: `MPI_Comm`
pub type Comm = handle::CommHandle;
/// C: `MPI_Group`
pub type Group = handle::GroupHandle;
/// C: `MPI_Datatype`
pub type Type = handle::TypeHandle;
/// C: `MPI_Op`
pub type Op = handle::OpHandle;
/// C: `MPI_Info`
pub type Info = handle::InfoHandle;
/// C: `MPI_Errhandler`
pub type Errhandler = handle::ErrhandlerHandle;
/// C: `MPI_Request`
pub type Request = handle::RequestHandle;
/// C: `MPI_Message`
pub type Message = handle::MessageHandle;
/// C: `MPI_Session`
pub type Session = handle::SessionHandle;
/// C: `MPI_Win`
pub type Win = handle::WinHandle;
/// C: `MPI_File`
pub type File = handle::FileHandle;

#[inline(always)]
fn checked<H: Handle>(decoded: std::result::Result<u32, u64>, name: Name) -> Result<H> {
    match decoded {
        Ok(number) if H::KIND.covers(number) => Ok(H::from_number(number)),
        Ok(number) => Err(H::KIND.refuse(name, number.into())),
        Err(bits) => Err(H::KIND.refuse(name, bits)),
    }
}

/// Passes a handle of any kind to a callback, whose C type has no more to say than its width.
pub trait CallbackHandle: Handle {
    type C<A: Abi>: Copy;

    fn encode<A: Abi>(number: u32) -> Self::C<A>;
}

macro_rules! handle_kinds {
    ($c:ty, $decode:expr, $encode:ident: $($kind:ident),+) => {$(
        impl<A: Abi> FromC<A, $c> for $kind {
            #[inline(always)]
            unsafe fn from_c(raw: $c, name: Name) -> Result<Self> {
                checked($decode(Self::KIND, raw), name)
            }
        }

        impl<A: Abi> ToC<A, $c> for $kind {
            #[inline(always)]
            fn to_c(self, _: Name) -> Result<$c> {
                Ok(A::$encode(self.0))
            }
        }

        impl CallbackHandle for $kind {
            type C<A: Abi> = $c;

            fn encode<A: Abi>(number: u32) -> $c {
                A::$encode(number)
            }
        }
    )+};
}

handle_kinds!(A::Handle, A::decode, encode: Comm, Group, Type, Op, Info, Errhandler, Request, Message, Session, Win);
handle_kinds!(*mut c_void, |_, file| A::decode_file(file), encode_file: File);

/// A handle as an integer.
/// C: `int`
pub struct AsInt<H>(pub u32, pub PhantomData<H>);

impl<A: Abi, H: Handle> FromC<A, c_int> for AsInt<H> {
    unsafe fn from_c(raw: c_int, _: Name) -> Result<Self> {
        Ok(Self(A::from_int(H::KIND, raw), PhantomData))
    }
}

impl<A: Abi, H> ToC<A, c_int> for AsInt<H> {
    fn to_c(self, _: Name) -> Result<c_int> {
        Ok(A::to_int(self.0))
    }
}

/// The contents of an info object. `MPI_INFO_NULL` comes in as empty, and going out makes a new object.
/// C: `MPI_Info`
pub type Hints = info::Info;

impl<A: Abi> FromC<A, A::Handle> for Hints {
    #[inline(always)]
    unsafe fn from_c(raw: A::Handle, name: Name) -> Result<Self> {
        match checked(A::decode(Info::KIND, raw), name)? {
            Info::NULL => Ok(Self::default()),
            handle => with(|engine| engine.info(handle).cloned()),
        }
    }
}

impl<A: Abi> ToC<A, A::Handle> for Hints {
    fn to_c(self, _: Name) -> Result<A::Handle> {
        Ok(A::encode(with(|engine| engine.add_info(self)).0))
    }
}
