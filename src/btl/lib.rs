//! Byte transfer layers (BTLs): they carry frames between processes, and know nothing of tags or communicators.
//! Each channel has a [`Router`], which picks one for each peer.

mod contract;
mod device;
mod logging;
mod loopback;
mod network;
mod networks;
mod router;
mod sm;
mod tcp;
mod traffic;
mod transports;

pub(crate) use contract::{Btl, entry};
pub use contract::{Effort, Error, FORKED, Flow, Frame, Full, Header, Limits, Payload, Result, Sink, Transfer};
pub use ferrule_protocol::transports::{CHANNELS, Transport};
pub use logging::Bookmark;
pub use router::Router;
pub use sm::{ProgressSignal, SINGLE_COPY, Sleep};
