//! Error handlers, and the choice of the one that an error goes to.

use std::sync::Arc;

use ferrule_sys::tunable;

use crate::handle::{CommHandle, ErrhandlerHandle, FileHandle, Handle, Kind};
use crate::{Code, Engine, Error, Result, process, with};

tunable!(
    INITIAL,
    "mpi_initial_errhandler",
    tunable::Kind::Choice(&["mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"]),
    "The error handler before `MPI_Init`, and the one that `MPI_COMM_WORLD` and `MPI_COMM_SELF` start with."
);

/// The program's function. It is passed the number of the object's handle, and the error, and gives the code
/// that the call is to return, which it may have changed. `None` is success.
pub type HandlerFunction = Box<dyn Fn(u32, Code) -> Option<Code> + Send + Sync>;

pub struct UserHandler {
    kind: Kind,
    function: HandlerFunction,
}

#[derive(Clone)]
pub enum Handler {
    Fatal,
    Abort,
    Return,
    User(ErrhandlerHandle, Arc<UserHandler>),
}

impl std::fmt::Debug for Handler {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.handle().fmt(formatter)
    }
}

impl Handler {
    pub fn initial() -> Self {
        process::read_environment();
        [Handler::Fatal, Handler::Abort, Handler::Return][INITIAL.get() as usize].clone()
    }

    pub(crate) fn initial_name() -> String {
        INITIAL.text()
    }

    fn handle(&self) -> ErrhandlerHandle {
        match self {
            Handler::Fatal => ErrhandlerHandle::FATAL,
            Handler::Abort => ErrhandlerHandle::ABORT,
            Handler::Return => ErrhandlerHandle::RETURN,
            Handler::User(handle, _) => *handle,
        }
    }
}

impl Engine {
    pub fn add_errhandler(&mut self, kind: Kind, function: HandlerFunction) -> ErrhandlerHandle {
        ErrhandlerHandle(self.objects.handlers.insert(UserHandler { kind, function }))
    }

    /// The handler that `handle` names, which must suit objects of `kind`.
    pub fn errhandler(&self, handle: ErrhandlerHandle, kind: Kind) -> Result<Handler> {
        Ok(match handle {
            ErrhandlerHandle::FATAL => Handler::Fatal,
            ErrhandlerHandle::ABORT => Handler::Abort,
            ErrhandlerHandle::RETURN => Handler::Return,
            _ => {
                let user = self.objects.handlers.get(handle.0).ok_or_else(|| handle.invalid())?;
                require!(user.kind == kind, Errhandler, "errhandler was made for a {:?}, not a {kind:?}", user.kind);
                Handler::User(handle, Arc::clone(user))
            }
        })
    }

    pub fn set_errhandler<H: Handle>(&mut self, object: H, handle: ErrhandlerHandle) -> Result<()> {
        self.object(object)?;
        self.object(object)?.handler = self.errhandler(handle, H::KIND)?;
        self.objects.self_handler_chosen |= object.number() == CommHandle::SELF.0;
        Ok(())
    }

    /// A reference that the program must free.
    pub fn get_errhandler(&mut self, object: impl Handle) -> Result<ErrhandlerHandle> {
        let handler = self.object(object)?.handler.clone();
        if let Handler::User(handle, _) = handler {
            self.objects.handlers.hold(handle.0);
        }
        Ok(handler.handle())
    }

    pub fn free_errhandler(&mut self, handle: ErrhandlerHandle) -> Result<()> {
        let predefined = [ErrhandlerHandle::FATAL, ErrhandlerHandle::ABORT, ErrhandlerHandle::RETURN].contains(&handle);
        if predefined || self.objects.handlers.release(handle.0) { Ok(()) } else { Err(handle.invalid()) }
    }

    /// The object that takes an error meant for the one numbered `wanted`, and its handler.
    ///
    /// An error with no live object goes to `MPI_COMM_SELF`, as MPI-4 says. Older programs expect `MPI_COMM_WORLD`, so
    /// that takes it until the program has set a handler on `MPI_COMM_SELF`.
    fn handler_for(&self, wanted: u32) -> (u32, Handler) {
        let fallback = match Kind::of_object(wanted) {
            Some(Kind::File) => FileHandle::NULL.0,
            _ if self.objects.self_handler_chosen => CommHandle::SELF.0,
            _ => CommHandle::WORLD.0,
        };
        let handler_of = |number| Some((number, self.objects.by_number.get(&number)?.handler.clone()));
        handler_of(wanted).or_else(|| handler_of(fallback)).unwrap_or_else(|| (CommHandle::NULL.0, Handler::initial()))
    }
}

/// Gives the error of `call` to its handler. `object` is the number of the call's first handle that has one, or 0.
/// `status` is the job's exit status if the error is fatal. Gives the code that the call is to return.
pub fn raise(error: &Error, call: &str, object: u32, status: i32) -> Option<Code> {
    let message = format!("{call}: {}", error.message());
    let (object, handler) = with(|engine| {
        for code in [error.code(), error.code_of_call()] {
            if let Code::Class(class) = code {
                engine.codes.remember(class, message.clone());
            }
        }
        engine.freed_comm_handler(error).unwrap_or_else(|| engine.handler_for(error.object().unwrap_or(object)))
    });
    let left = match error.handler() {
        Some(Handler::User(_, user)) => (user.function)(user.kind.null(), error.code()),
        chosen => match chosen.unwrap_or(&handler) {
            Handler::Fatal | Handler::Abort => process::abort(status, &message),
            Handler::Return => Some(error.code()),
            Handler::User(_, user) => (user.function)(object, error.code()),
        },
    };
    left.map(|code| if code == error.code() { error.code_of_call() } else { code })
}
