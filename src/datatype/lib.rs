//! MPI's datatypes and reductions, with no handles and no state: type trees, their normal form, a cursor that packs
//! and unpacks from any byte, external32, and the kernels of the predefined operations.

mod array;
mod blocks;
mod bounds;
mod construct;
mod counted;
mod cursor;
mod encoding;
mod error;
mod external;
mod facts;
mod fortran;
mod normal;
mod order;
mod predefined;
mod reduce;
mod scalar;
mod shape;
mod signature;
#[cfg(test)]
mod tests;
mod tree;

pub use array::{Distribution, Order};
pub use counted::Counted;
pub use cursor::Cursor;
pub use error::{TypeError, TypeErrorKind};
pub use fortran::TypeClass;
pub use normal::Loop;
pub use order::Ascent;
pub use predefined::Predefined;
pub use reduce::{Kernel, Operation, kernel};
pub use signature::Signature;
pub use tree::{Datatype, Element};

const _: () = assert!(usize::BITS == 64, "the sizes of the predefined types are those of an LP64 target");
