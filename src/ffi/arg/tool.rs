//! The kinds of parameter that only the calls of the tool interface take.

use std::ffi::{c_char, c_int, c_void};
use std::mem::{offset_of, transmute};
use std::sync::Arc;

use ferrule_datatype::Predefined;
use ferrule_engine::tool::control::{self, Shape, Value};
use ferrule_engine::tool::event::{self, Instance};
use ferrule_engine::tool::{ToolHandle, performance};
use ferrule_engine::{Result, error, require};

use super::{CBuffer, Comm, FromC, Name, OutText, Source, TagOrAny, Text, ToC, c_bytes, null_pointer};
use crate::Abi;

type Pointer = *mut c_void;

/// C: `MPI_T_enum`
pub type Enumeration = ToolHandle;
/// C: `MPI_T_cvar_handle`
pub type CvarHandle = ToolHandle;
/// C: `MPI_T_pvar_session`
pub type PvarSession = ToolHandle;
/// C: `MPI_T_pvar_handle`
pub type PvarHandle = ToolHandle;
/// C: `MPI_T_event_registration`
pub type EventRegistration = ToolHandle;
/// C: `MPI_T_event_instance`
pub type EventInstance = ToolHandle;

fn decode(raw: Pointer) -> ToolHandle {
    u32::try_from(raw.addr()).map_or(ToolHandle::NULL, ToolHandle)
}

fn encode(handle: ToolHandle) -> Pointer {
    std::ptr::without_provenance_mut(handle.0 as usize)
}

impl<A> FromC<A, Pointer> for ToolHandle {
    unsafe fn from_c(raw: Pointer, _: Name) -> Result<Self> {
        Ok(decode(raw))
    }
}

impl<A> ToC<A, Pointer> for ToolHandle {
    fn to_c(self, _: Name) -> Result<Pointer> {
        Ok(encode(self))
    }
}

/// One handle, or `None` for `MPI_T_PVAR_ALL_HANDLES`.
/// C: `MPI_T_pvar_handle`
pub struct PvarHandles(pub Option<ToolHandle>);

impl<A: Abi> FromC<A, Pointer> for PvarHandles {
    unsafe fn from_c(raw: Pointer, _: Name) -> Result<Self> {
        Ok(Self((raw as isize != A::PVAR_ALL_HANDLES).then(|| decode(raw))))
    }
}

/// C: `int`
pub enum Verbosity {
    UserBasic,
    TunerBasic,
}

enumeration!(Verbosity, ToolInvalid, {
    UserBasic = MPI_T_VERBOSITY_USER_BASIC,
    TunerBasic = MPI_T_VERBOSITY_TUNER_BASIC,
});

/// C: `int`
pub enum Binding {
    NoObject,
    Comm,
}

enumeration!(Binding, ToolInvalid, { NoObject = MPI_T_BIND_NO_OBJECT, Comm = MPI_T_BIND_MPI_COMM });

/// C: `int`
pub type CvarScope = control::Scope;

enumeration!(CvarScope, ToolInvalid, {
    ReadOnly = MPI_T_SCOPE_READONLY,
    Local = MPI_T_SCOPE_LOCAL,
    AllEqual = MPI_T_SCOPE_ALL_EQ,
});

/// C: `int`
pub type PvarClass = performance::VariableClass;

enumeration!(PvarClass, ToolInvalidName, {
    Level = MPI_T_PVAR_CLASS_LEVEL,
    Counter = MPI_T_PVAR_CLASS_COUNTER,
    Aggregate = MPI_T_PVAR_CLASS_AGGREGATE,
});

/// C: `MPI_T_cb_safety`
pub type CallbackSafety = event::Safety;

enumeration!(CallbackSafety, ToolInvalid, {
    None = MPI_T_CB_REQUIRE_NONE,
    MpiRestricted = MPI_T_CB_REQUIRE_MPI_RESTRICTED,
    ThreadSafe = MPI_T_CB_REQUIRE_THREAD_SAFE,
    AsyncSignalSafe = MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE,
});

/// C: `MPI_T_source_order`
pub enum SourceOrder {
    Ordered,
}

enumeration!(SourceOrder, ToolInvalid, { Ordered = MPI_T_SOURCE_ORDERED });

/// The length of a buffer going in, and the length that is needed coming out. It may be null.
/// C: `int *`
pub struct ToolLength(*mut c_int);

impl<A> FromC<A, *mut c_int> for ToolLength {
    unsafe fn from_c(raw: *mut c_int, _: Name) -> Result<Self> {
        Ok(Self(raw))
    }
}

impl ToolLength {
    /// Stores `needed`, and gives the room that there is.
    pub fn exchange(&self, needed: usize) -> usize {
        // SAFETY: the program passed null or the address of an int.
        let room = unsafe { self.0.as_mut() }.map_or(0, |length| std::mem::replace(length, needed as c_int));
        usize::try_from(room).unwrap_or(0)
    }
}

/// A place for a string and its length. Either may be null.
/// C: `char *{}, int *{}_len`
pub struct ToolText(OutText, ToolLength);

impl<A> FromC<A, (*mut c_char, *mut c_int)> for ToolText {
    unsafe fn from_c((text, length): (*mut c_char, *mut c_int), name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        Ok(Self(unsafe { FromC::<A, _>::from_c(text, name) }?, ToolLength(length)))
    }
}

impl ToolText {
    /// The length counts the null, and is that of the whole string even if it is cut short.
    pub fn set(&self, text: &str) -> Result<()> {
        let room = self.1.exchange(c_bytes(text).len() + 1);
        self.0.set(text, if self.0.is_null() { 0 } else { room }).map(drop)
    }
}

/// The program's buffer for a variable's value or an event's data, which must be as large as the interface has said.
/// C: `void *`
pub struct ToolBuffer {
    start: *mut u8,
    name: Name,
}
/// C: `const void *`
pub type ConstToolBuffer = ToolBuffer;

impl<A, P: CBuffer> FromC<A, P> for ToolBuffer {
    unsafe fn from_c(raw: P, name: Name) -> Result<Self> {
        let start = raw.address().cast_mut();
        if start.is_null() { Err(null_pointer(name)) } else { Ok(Self { start, name }) }
    }
}

impl ToolBuffer {
    pub fn store(&self, bytes: &[u8]) {
        // SAFETY: the buffer has room for the value that it was passed for.
        unsafe { self.start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    pub fn store_value(&self, value: Value, shape: Shape) {
        match value {
            Value::Choice(position) => self.store(&position.to_ne_bytes()),
            Value::Number(number) => self.store(&number.to_ne_bytes()),
            Value::Text(text) => {
                let mut bytes = c_bytes(&text).into_owned();
                bytes.truncate(shape.count() - 1);
                bytes.push(0);
                self.store(&bytes);
            }
        }
    }

    pub fn number(&self) -> u64 {
        // SAFETY: the buffer holds a value of its variable's type.
        unsafe { self.start.cast::<u64>().read_unaligned() }
    }

    pub fn value(&self, shape: Shape) -> Result<Value> {
        // SAFETY: the buffer holds a value of this shape, and a string is read only as far as its null or its room.
        unsafe {
            Ok(match shape {
                Shape::Choice => Value::Choice(self.start.cast::<c_int>().read_unaligned()),
                Shape::Number => Value::Number(self.number()),
                Shape::Text(room) => {
                    let ends = (0..room).any(|index| self.start.add(index).read() == 0);
                    require!(ends, ToolInvalid, "{} has no null among its {room} characters", self.name);
                    Value::Text(<Text as FromC<(), _>>::from_c(self.start.cast_const().cast(), self.name)?)
                }
            })
        }
    }
}

/// The address of the communicator that an event is bound to.
/// C: `void *`
pub struct BoundComm(pub Result<Comm>);

impl<A: Abi> FromC<A, Pointer> for BoundComm {
    unsafe fn from_c(raw: Pointer, name: Name) -> Result<Self> {
        // SAFETY: the program passed null or the address of a handle, and decoding that reads no memory.
        Ok(Self(match unsafe { raw.cast::<A::Handle>().as_ref() } {
            // SAFETY: as above.
            Some(&handle) => unsafe { FromC::<A, _>::from_c(handle, name) },
            None => Err(null_pointer(name)),
        }))
    }
}

/// The data of every event, as `MPI_T_event_copy` lays it out. The last element ends at [`EventData::LEN`].
#[repr(C)]
pub struct EventData {
    request: u64,
    bytes: i64,
    peer: c_int,
    tag: c_int,
    is_send: c_int,
}

impl EventData {
    pub const ELEMENTS: [(Predefined, usize); 5] = [
        (Predefined::UnsignedLongLong, offset_of!(Self, request)),
        (Predefined::Count, offset_of!(Self, bytes)),
        (Predefined::Int, offset_of!(Self, peer)),
        (Predefined::Int, offset_of!(Self, tag)),
        (Predefined::Int, offset_of!(Self, is_send)),
    ];
    const LEN: usize = offset_of!(Self, is_send) + size_of::<c_int>();

    pub fn new<A: Abi>(instance: Instance) -> Result<Self> {
        Ok(Self {
            request: instance.request,
            bytes: instance.bytes as i64,
            peer: ToC::<A, _>::to_c(Source(instance.peer), "peer")?,
            tag: ToC::<A, _>::to_c(TagOrAny(instance.tag), "tag")?,
            is_send: instance.is_send.into(),
        })
    }

    pub fn whole(&self) -> &[u8] {
        // SAFETY: the fields have no padding between them, and `LEN` leaves out what follows them.
        unsafe { std::slice::from_raw_parts((&raw const *self).cast(), Self::LEN) }
    }

    pub fn element(&self, index: i32) -> Result<&[u8]> {
        let element = Self::ELEMENTS.get(index as usize);
        let (datatype, offset) = element.ok_or_else(|| error!(ToolInvalidIndex, "an event has no element {index}"))?;
        Ok(&self.whole()[*offset..][..datatype.size()])
    }
}

/// C: `void *user_data, MPI_T_event_cb_function *{}`
pub struct EventCallback(pub Option<event::Callback>);

impl<A: Abi> FromC<A, (Pointer, Pointer)> for EventCallback {
    unsafe fn from_c((user_data, raw): (Pointer, Pointer), _: Name) -> Result<Self> {
        // SAFETY: the program passed a function of this type, or null.
        let function: Option<unsafe extern "C-unwind" fn(Pointer, Pointer, c_int, usize)> = unsafe { transmute(raw) };
        let user_data = user_data as usize;
        Ok(Self(function.map(|function| event::Callback {
            // SAFETY: the arguments are what MPI promises the callback.
            function: Arc::new(move |registration, instance| unsafe {
                function(encode(instance), encode(registration), A::MPI_T_CB_REQUIRE_NONE, user_data)
            }),
            user_data,
        })))
    }
}

/// C: `void *user_data, MPI_T_event_free_cb_function *{}`
pub struct EventFreeCallback(pub Option<event::FreeFunction>);

impl<A: Abi> FromC<A, (Pointer, Pointer)> for EventFreeCallback {
    unsafe fn from_c((user_data, raw): (Pointer, Pointer), _: Name) -> Result<Self> {
        // SAFETY: the program passed a function of this type, or null.
        let function: Option<unsafe extern "C-unwind" fn(Pointer, c_int, usize)> = unsafe { transmute(raw) };
        let user_data = user_data as usize;
        Ok(Self(function.map(|function| -> event::FreeFunction {
            // SAFETY: the arguments are what MPI promises the callback.
            Box::new(move |registration| unsafe { function(encode(registration), A::MPI_T_CB_REQUIRE_NONE, user_data) })
        })))
    }
}

/// The index of the only source of events.
pub const EVENT_SOURCE: c_int = 0;

/// C: `MPI_T_event_dropped_cb_function *`
pub struct EventDroppedCallback(pub Option<event::DroppedFunction>);

impl<A: Abi> FromC<A, Pointer> for EventDroppedCallback {
    unsafe fn from_c(raw: Pointer, _: Name) -> Result<Self> {
        // SAFETY: the program passed a function of this type, or null.
        let function: Option<unsafe extern "C-unwind" fn(i64, Pointer, c_int, c_int, usize)> =
            unsafe { transmute(raw) };
        Ok(Self(function.map(|function| -> event::DroppedFunction {
            // SAFETY: the arguments are what MPI promises the callback.
            Arc::new(move |registration, count, user_data| unsafe {
                function(count as i64, encode(registration), EVENT_SOURCE, A::MPI_T_CB_REQUIRE_NONE, user_data)
            })
        })))
    }
}
