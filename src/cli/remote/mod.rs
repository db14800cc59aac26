//! Ranks on other hosts. The launcher starts one helper on each, through ssh or another command, and the two talk over
//! that command's standard input and output, so the launcher opens no port. That command's standard error is passed on
//! as a rank's would be. A helper kills its ranks when its input ends.

mod call;
mod connection;
pub mod helper;
mod hosts;
mod message;

pub use hosts::Remotes;
