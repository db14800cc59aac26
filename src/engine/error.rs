//! The error that every fallible operation returns: a code for the program and a sentence for its user.

use ferrule_datatype::{TypeError, TypeErrorKind};

use crate::Class;
use crate::object::errhandler::Handler;

/// Makes an [`Error`] of a class. Name the argument, its value and what would be right; the call's name is added later:
/// `error!(Rank, "dest is {dest}, but ...")`.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::Class::$class, format_args!($($message)+))
    };
}

/// Returns such an error unless a condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $class:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::new($crate::Class::$class, format_args!($($message)+)));
        }
    };
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Class(Class),
    /// A number that came from the program, and goes back to it unchanged.
    User(i32),
}

/// One pointer wide, so that results travel in registers.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: Code,
    message: String,
    object: Option<u32>,
    handler: Option<Handler>,
    /// The call completed several requests, and this is the error of one.
    is_in_status: bool,
}

impl Error {
    #[cold]
    pub fn new(class: Class, message: std::fmt::Arguments<'_>) -> Self {
        Self::with_code(Code::Class(class), message.to_string())
    }

    #[cold]
    pub fn with_code(code: Code, message: String) -> Self {
        Self(Box::new(Details { code, message, object: None, handler: None, is_in_status: false }))
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Raises the error on this communicator, window, file or session, and not on the call's own first handle.
    #[cold]
    pub fn on(mut self, object: u32) -> Self {
        self.0.object.get_or_insert(object);
        self
    }

    pub fn object(&self) -> Option<u32> {
        self.0.object
    }

    /// Makes this the error of request `index` among several. A handler gets its code, and the call `MPI_ERR_IN_STATUS`.
    #[cold]
    pub fn in_status(mut self, index: usize) -> Self {
        (self.0.message, self.0.is_in_status) = (format!("request {index}: {}", self.0.message), true);
        self.on(0)
    }

    /// What the call returns, unless a handler changes that.
    pub(crate) fn code_of_call(&self) -> Code {
        if self.0.is_in_status { Code::Class(Class::InStatus) } else { self.0.code }
    }

    /// Gives the error to this handler, for calls that take one because they have no object yet.
    pub fn handled_by(mut self, handler: Handler) -> Self {
        self.0.handler = Some(handler);
        self
    }

    pub(crate) fn handler(&self) -> Option<&Handler> {
        self.0.handler.as_ref()
    }
}

impl From<ferrule_btl::Error> for Error {
    fn from(error: ferrule_btl::Error) -> Self {
        error!(Other, "{error}")
    }
}

impl From<ferrule_rte::Error> for Error {
    fn from(error: ferrule_rte::Error) -> Self {
        error!(Other, "{error}")
    }
}

impl From<TypeError> for Error {
    fn from(error: TypeError) -> Self {
        match error.kind {
            TypeErrorKind::Count => error!(Count, "{error}"),
            TypeErrorKind::Argument => error!(Arg, "{error}"),
            TypeErrorKind::Type => error!(Type, "{error}"),
        }
    }
}
