//! The kinds of parameter. Each decodes and checks itself, so a function in `api` sees only good Rust values.
//!
//! The `C:` line in a kind's documentation tells `apigen` which C parameters it stands for:
//!
//! - a type alone, for one parameter named like the Rust one;
//! - or declarations with commas between, in which `{}` is the Rust parameter's name (nothing, if that is `data`);
//! - `small|large` for a type that differs in the `_c` form, which a function has if any of its kinds does this;
//! - `T` for the C type of the kind's own parameter, and `{H}` for that parameter's name;
//! - alternatives with semicolons between for [`Form`], which makes three exports of one function.
//!
//! The exports pass the C values to [`FromC`], as a tuple if there are several.

#[macro_use]
mod number;

mod buffer;
mod callback;
mod code;
pub mod coll;
pub mod comm;
pub mod datatype;
pub mod dynamic;
mod form;
mod handle;
pub mod io;
pub mod osc;
mod pointer;
mod rank;
mod request;
mod status;
mod text;
pub mod tool;
pub mod unchecked;

use ferrule_engine::Result;

pub use self::buffer::*;
pub use self::callback::*;
pub use self::code::*;
pub use self::form::*;
pub use self::handle::*;
pub use self::number::*;
pub use self::pointer::*;
pub use self::rank::*;
pub use self::request::*;
pub use self::status::*;
pub use self::text::*;

/// The name of an argument, for error messages.
pub type Name = &'static str;

/// A kind that the ABI `A` can pass in as the C type `C`.
pub trait FromC<A, C>: Sized {
    /// # Safety
    /// Pointers in `raw` must be null or good for what MPI says of the argument, for as long as the value is used.
    unsafe fn from_c(raw: C, name: Name) -> Result<Self>;
}

/// A kind that can go back to the ABI `A` as the C type `C`.
pub trait ToC<A, C> {
    fn to_c(self, name: Name) -> Result<C>;
}
