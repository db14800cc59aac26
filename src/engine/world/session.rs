//! Sessions and their process sets.

#[derive(Default)]
pub(crate) struct Sessions {}
