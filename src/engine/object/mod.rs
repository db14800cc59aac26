//! What communicators, datatypes, windows, files and sessions have in common: a name, an error handler and attributes.
//! These are kept here by handle number, so each is implemented once. A module that makes an object registers it.

pub mod attribute;
pub mod errhandler;
mod freed;
mod registry;

use rustc_hash::FxHashMap;

use self::attribute::{Attributes, Keyval};
use self::errhandler::{Handler, UserHandler};
use self::freed::FreedComms;
use self::registry::Registry;
use crate::handle::{CommHandle, FileHandle, Handle, Kind, TypeHandle};
use crate::{Engine, Result};

pub struct Object {
    pub name: String,
    pub handler: Handler,
    attributes: Attributes,
}

pub(crate) struct Objects {
    by_number: FxHashMap<u32, Object>,
    freed_comms: FreedComms,
    handlers: Registry<UserHandler>,
    keyvals: Registry<Keyval>,
    /// Whether the program has given `MPI_COMM_SELF` a handler.
    self_handler_chosen: bool,
}

impl Default for Objects {
    fn default() -> Self {
        let (handlers, keyvals) = (Registry::new(Kind::Errhandler), Registry::new(Kind::Keyval));
        let (by_number, freed_comms) = Default::default();
        let mut objects = Self { by_number, freed_comms, handlers, keyvals, self_handler_chosen: false };
        // The null file holds the handler that files start with.
        objects.register(FileHandle::NULL, "", Handler::Return);
        objects
    }
}

impl Objects {
    pub(crate) fn register(&mut self, handle: impl Handle, name: &str, handler: Handler) {
        self.by_number
            .insert(handle.number(), Object { name: name.into(), handler, attributes: Attributes::default() });
    }

    pub(crate) fn forget_all(&mut self) {
        (self.by_number, self.freed_comms) = Default::default();
    }

    /// Its attributes should have been deleted, with [`attribute::delete_all`].
    pub(crate) fn unregister(&mut self, handle: impl Handle) {
        self.by_number.remove(&handle.number());
    }
}

impl Engine {
    pub fn object<H: Handle>(&mut self, handle: H) -> Result<&mut Object> {
        let (kind, number) = (H::KIND, handle.number());
        if kind == Kind::Comm {
            self.comm(CommHandle(number))?;
        }
        // There are many datatypes and few are ever named, so they are registered on first use.
        if kind == Kind::Type && !self.objects.by_number.contains_key(&number) {
            self.objects.register(handle, crate::types::become_object(TypeHandle(number))?, Handler::Fatal);
        }
        self.objects.by_number.get_mut(&number).ok_or_else(|| handle.invalid())
    }

    /// What a message to the user calls an object.
    pub(crate) fn label(&self, handle: impl Handle, unnamed: &str) -> String {
        let name = self.objects.by_number.get(&handle.number()).map(|object| object.name.as_str());
        name.filter(|name| !name.is_empty()).unwrap_or(unnamed).to_owned()
    }
}
