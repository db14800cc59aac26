//! The handles that the program has got from calls and has not freed.

use std::collections::BTreeMap;

use ferrule_protocol::observe::Leak;
use ferrule_sys::table;
use rustc_hash::FxHashMap;

use crate::Engine;
use crate::handle::{Kind, TypeHandle};

const NOUNS: [(Kind, &str); 11] = [
    (Kind::Request, "request"),
    (Kind::Message, "message"),
    (Kind::Comm, "communicator"),
    (Kind::Group, "group"),
    (Kind::Type, "datatype"),
    (Kind::Op, "operation"),
    (Kind::Info, "info object"),
    (Kind::Errhandler, "error handler"),
    (Kind::Session, "session"),
    (Kind::Win, "window"),
    (Kind::File, "file"),
];

/// For each handle, the functions that returned it. Error handlers, and sends that end at once, share handles.
#[derive(Default)]
pub(super) struct OpenHandles(FxHashMap<u32, Vec<u16>>);

impl OpenHandles {
    pub(super) fn add(&mut self, handle: u32, function: u16) {
        if table::kind_of(handle).is_some() {
            self.0.entry(handle).or_default().push(function);
        }
    }

    pub(super) fn remove(&mut self, handle: u32) {
        if self.0.get_mut(&handle).is_some_and(|makers| makers.pop().is_none() || makers.is_empty()) {
            self.0.remove(&handle);
        }
    }

    pub(super) fn leaks(&self, engine: &mut Engine) -> Vec<Leak> {
        let mut counts = BTreeMap::new();
        for (&handle, makers) in &self.0 {
            let Some(&(kind, noun)) = NOUNS.iter().find(|(kind, _)| kind.covers(handle)) else { continue };
            let is_permanent =
                || crate::types::hold(TypeHandle(handle)).is_ok_and(|it| it.permanent_handle().is_some());
            if kind == Kind::Type && is_permanent() {
                continue;
            }
            let is_unfinished = kind == Kind::Message || kind == Kind::Request && !engine.is_inactive_request(handle);
            makers.iter().for_each(|&function| *counts.entry((noun, function, is_unfinished)).or_insert(0) += 1);
        }
        let leak = |((noun, function, is_unfinished), count): ((&str, _, _), _)| Leak {
            noun: noun.into(),
            function,
            count,
            is_unfinished,
        };
        counts.into_iter().map(leak).collect()
    }
}
