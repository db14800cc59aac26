//! Handles: 32 bits that name an object. A predefined one has its value in the standard ABI, which is below 4,096.
//! Any other is a key of a [`Table`](ferrule_sys::table::Table), and so carries its kind and a generation.

use ferrule_sys::table::{self, Table};

use crate::{Class, Error};

/// The discriminant is the kind in a table's keys. Kind 1 would collide with MPICH's pair types, and
/// [`OPERATION_KIND`](ferrule_pml::OPERATION_KIND) is 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Request = 3,
    Comm = 4,
    Group = 5,
    Type = 6,
    Op = 7,
    Info = 8,
    Errhandler = 9,
    Message = 10,
    Session = 11,
    Win = 12,
    File = 13,
    Keyval = 14,
    /// Any handle of the tool interface.
    Tool = 15,
}

impl Kind {
    pub fn table<T>(self) -> Table<T> {
        Table::new(self as u8)
    }

    /// The kind of a communicator, datatype, window, file or session, predefined or not.
    pub fn of_object(number: u32) -> Option<Kind> {
        [Kind::Comm, Kind::Type, Kind::Win, Kind::File, Kind::Session].into_iter().find(|kind| kind.covers(number))
    }

    /// Whether `number` is of this kind. It may still name nothing.
    #[inline(always)]
    pub const fn covers(self, number: u32) -> bool {
        match table::kind_of(number) {
            Some(0 | ferrule_pml::OPERATION_KIND) => matches!(self, Kind::Request),
            Some(kind) => kind == self as u8,
            None => number.wrapping_sub(self.null()) < self.predefined_span(),
        }
    }

    /// The null handle, which begins the kind's range of predefined ones.
    #[inline]
    pub const fn null(self) -> u32 {
        match self {
            Kind::Op => 0x20,
            Kind::Comm => 0x100,
            Kind::Group => 0x108,
            Kind::Win => 0x110,
            Kind::File => 0x118,
            Kind::Session => 0x120,
            Kind::Message => 0x128,
            Kind::Info => 0x130,
            Kind::Errhandler => 0x140,
            Kind::Request => 0x180,
            Kind::Type => 0x200,
            Kind::Keyval | Kind::Tool => 0,
        }
    }

    #[inline]
    const fn predefined_span(self) -> u32 {
        match self {
            Kind::Type => 0x100,
            Kind::Op => 0x20,
            Kind::Errhandler => 4,
            Kind::Comm => 3,
            Kind::Group | Kind::Message | Kind::Info => 2,
            _ => 1,
        }
    }

    /// The class for a bad handle, the null handle's name, and what to call one.
    const fn words(self) -> (Class, &'static str, &'static str) {
        match self {
            Kind::Request => (Class::Request, "MPI_REQUEST_NULL", "a request"),
            Kind::Comm => (Class::Comm, "MPI_COMM_NULL", "a communicator"),
            Kind::Group => (Class::Group, "MPI_GROUP_NULL", "a group"),
            Kind::Type => (Class::Type, "MPI_DATATYPE_NULL", "a datatype"),
            Kind::Op => (Class::Op, "MPI_OP_NULL", "an operation"),
            Kind::Info => (Class::Info, "MPI_INFO_NULL", "an info object"),
            Kind::Errhandler => (Class::Errhandler, "MPI_ERRHANDLER_NULL", "an error handler"),
            Kind::Message => (Class::Request, "MPI_MESSAGE_NULL", "a message"),
            Kind::Session => (Class::Session, "MPI_SESSION_NULL", "a session"),
            Kind::Win => (Class::Win, "MPI_WIN_NULL", "a window"),
            Kind::File => (Class::File, "MPI_FILE_NULL", "a file"),
            Kind::Keyval => (Class::Keyval, "MPI_KEYVAL_INVALID", "an attribute key"),
            Kind::Tool => (Class::ToolInvalidHandle, "a null handle", "a handle"),
        }
    }

    pub const fn null_name(self) -> &'static str {
        self.words().1
    }

    /// The error for an argument that should have named an object of this kind.
    #[cold]
    pub fn refuse(self, argument: &str, number: u64) -> Error {
        let (class, null, noun) = self.words();
        if number == self.null().into() {
            Error::new(class, format_args!("{argument} is {null}, but must be {noun}"))
        } else if number <= u32::MAX.into() && table::kind_of(number as u32).is_some() && self.covers(number as u32) {
            Error::new(class, format_args!("{argument} is {number:#x}, {noun} that has been freed or never existed"))
        } else {
            Error::new(class, format_args!("{argument} is {number:#x}, which is not {noun}"))
        }
    }
}

pub trait Handle: Copy + Eq + Send + Sync + 'static {
    const KIND: Kind;
    const NULL: Self;

    fn from_number(number: u32) -> Self;
    fn number(self) -> u32;

    /// The error for a handle that names nothing.
    fn invalid(self) -> Error;
}

macro_rules! handles {
    ($($name:ident $kind:ident $argument:literal { $($constant:ident = $number:literal),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub u32);

        impl $name {
            $(pub const $constant: Self = Self($number);)*
        }

        impl Handle for $name {
            const KIND: Kind = Kind::$kind;
            const NULL: Self = Self(Kind::$kind.null());

            #[inline(always)]
            fn from_number(number: u32) -> Self {
                Self(number)
            }

            #[inline(always)]
            fn number(self) -> u32 {
                self.0
            }

            #[cold]
            fn invalid(self) -> Error {
                Self::KIND.refuse($argument, self.0.into())
            }
        }
    )*};
}

handles! {
    CommHandle Comm "comm" { WORLD = 0x101, SELF = 0x102 }
    GroupHandle Group "group" { EMPTY = 0x109 }
    TypeHandle Type "datatype" {}
    OpHandle Op "op" {}
    InfoHandle Info "info" { ENV = 0x131 }
    ErrhandlerHandle Errhandler "errhandler" { FATAL = 0x141, ABORT = 0x142, RETURN = 0x143 }
    // Every send that ends at once gets `SENT`. Its kind is 0, which no table has.
    RequestHandle Request "request" { SENT = 0x8000_0001 }
    MessageHandle Message "message" { NO_PROC = 0x129 }
    SessionHandle Session "session" {}
    WinHandle Win "win" {}
    FileHandle File "fh" {}
    KeyvalHandle Keyval "keyval" {}
}
