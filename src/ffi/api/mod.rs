//! One function for each MPI operation. `apigen` exports every `pub fn` below this folder in every ABI.
//!
//! - `comm_rank` becomes `MPI_Comm_rank` and `PMPI_Comm_rank`; `t_` becomes `MPI_T_`, and `mpix_` becomes `MPIX_`.
//! - Parameters are the kinds of [`arg`](crate::arg), in C's order. A `_c` form is added if any of them has one.
//! - A function returns `Result<()>`, or a kind if the C function returns no error code.
//! - A type parameter `A` is the ABI.
//! - A line `For: Comm, Win.` in the documentation exports the function once for each of these kinds of handle, as its
//!   type parameter `H` and with the kind's name in front.
//! - A line `Also: MPI_Attr_put.` gives further names to the function, or to its first kind of handle.
//! - A line `Shortcut: send.` makes the exports try that function of [`shortcut`](crate::shortcut) first.
//! - The observer learns what a call does from its kinds. Where they do not tell, lines such as `Pattern: Gather.`,
//!   `Effect: Start.` and `Polling: Once.` name a variant of that enum in [`observe`](crate::observe). A call that must
//!   work in a signal handler has the line `Observed: never.`
//!
//! An error is raised on the call's first communicator, window, file or session, unless it names another.

pub mod coll;
pub mod comm;
pub mod datatype;
pub mod dynamic;
pub mod environment;
pub mod ft;
pub mod io;
pub mod osc;
pub mod p2p;
pub mod tool;
