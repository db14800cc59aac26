//! The calls of groups, communicators, topologies and sessions.

pub mod create;
pub mod group;
pub mod inquiry;
pub mod session;
pub mod topology;

use ferrule_engine::handle::Kind;
use ferrule_engine::object::errhandler::Handler;
use ferrule_engine::{Result, with};

use crate::arg::Errhandler;

/// Runs a call that is given the handler of the object that it makes, and whose errors go to that handler.
fn under_handler(errhandler: Errhandler, kind: Kind, call: impl FnOnce(Handler) -> Result<()>) -> Result<()> {
    let handler = with(|engine| engine.errhandler(errhandler, kind))?;
    call(handler.clone()).map_err(|error| error.handled_by(handler))
}
