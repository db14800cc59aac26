//! Making communicators, which takes collectives, and freeing them.

pub mod create;
pub mod distributed;
pub mod hardware;
pub mod inter;
pub(crate) mod member_list;
pub(crate) mod participants;
pub mod split;
pub mod topology;
