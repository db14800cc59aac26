//! Data representations. Data in any but the machine's own is converted in one piece, before a write or after a read.

use std::sync::Arc;

use ferrule_datatype::{Datatype, Predefined};
use rustc_hash::FxHashMap;

use super::Direction;
use super::memory::zeros;
use crate::handle::TypeHandle;
use crate::types::{self, HeldType};
use crate::{Buffer, Result, with};

/// The program's side of an access.
pub struct Items {
    pub buffer: Buffer,
    /// What `buffer` was made from.
    pub address: usize,
    pub count: usize,
    pub datatype: TypeHandle,
}

/// What a conversion function is to convert: `count` basic elements, from the one numbered `position` in the items at
/// `address`, which lie packed in `file_bytes`.
pub struct Batch<'a> {
    pub address: usize,
    pub datatype: TypeHandle,
    pub count: usize,
    pub position: usize,
    pub file_bytes: &'a mut [u8],
}

pub type Conversion = Box<dyn Fn(Batch<'_>) -> Result<()> + Send + Sync>;
pub type ExtentFunction = Box<dyn Fn(TypeHandle) -> Result<i64> + Send + Sync>;

pub struct UserDatarep {
    pub name: String,
    /// Without a function, the bytes pass unchanged.
    pub read: Option<Conversion>,
    pub write: Option<Conversion>,
    pub extent: ExtentFunction,
}

#[derive(Clone)]
pub(super) enum Datarep {
    Native,
    /// Ours to choose, and the same as `Native`.
    Internal,
    External32,
    User(Arc<UserDatarep>),
}

const PREDEFINED: [Datarep; 3] = [Datarep::Native, Datarep::Internal, Datarep::External32];

pub fn register_datarep(datarep: UserDatarep) -> Result<()> {
    with(|engine| {
        let (name, users) = (&datarep.name, &mut engine.io.datareps);
        let is_free = !users.contains_key(name) && PREDEFINED.iter().all(|other| other.name() != name);
        require!(is_free, DupDatarep, "datarep is \"{name}\", which is already defined");
        users.insert(name.clone(), Arc::new(datarep));
        Ok(())
    })
}

impl Datarep {
    pub(super) fn named(name: &str) -> Result<Self> {
        with(|engine| {
            let users = &engine.io.datareps;
            // MPICH takes the predefined names in capitals too.
            let predefined = || PREDEFINED.into_iter().find(|datarep| datarep.name().eq_ignore_ascii_case(name));
            users.get(name).cloned().map(Self::User).or_else(predefined).ok_or_else(|| {
                let predefined = PREDEFINED.map(|datarep| datarep.name().to_owned());
                let known: Vec<_> = predefined.into_iter().chain(users.keys().cloned()).collect();
                error!(UnsupportedDatarep, "datarep is \"{name}\", but must be one of {}", known.join(", "))
            })
        })
    }

    pub(super) fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
            Self::User(user) => &user.name,
        }
    }

    /// A type as it lies in a file.
    pub(super) fn lay_out(&self, datatype: &Datatype) -> Result<Datatype> {
        match self {
            Self::Native | Self::Internal => Ok(datatype.clone()),
            Self::External32 => Ok(datatype.external32_layout()?),
            Self::User(user) => datatype.represented(|basic| user.extent_of(basic).map(|extent| extent as i64)),
        }
    }

    /// The items as the file has them: filled for a write, and ready to be filled for a read.
    #[inline]
    pub(super) fn represent(&self, items: Items, direction: Direction) -> Result<Represented> {
        match self {
            Self::Native | Self::Internal => Ok(Represented { buffer: items.buffer, converter: None }),
            _ => self.convert(items, direction),
        }
    }

    fn convert(&self, items: Items, direction: Direction) -> Result<Represented> {
        let user = match self {
            Self::External32 if !items.buffer.is_empty() => None,
            Self::User(user) if !items.buffer.is_empty() && user.conversion(direction).is_some() => {
                Some(Arc::clone(user))
            }
            _ => return Ok(Represented { buffer: items.buffer, converter: None }),
        };
        let held = crate::types::hold(items.datatype)?;
        let len = self.lay_out(held.datatype())?.size().saturating_mul(items.count);
        let mut converter = Box::new(Converter { user, items, held, file_bytes: zeros(len)? });
        if direction == Direction::Write {
            converter.convert(direction, len)?;
        }
        // SAFETY: the bytes stay where they are for as long as the value that holds both.
        let buffer = unsafe { Buffer::contiguous(converter.file_bytes.as_mut_ptr(), len) };
        Ok(Represented { buffer, converter: Some(converter) })
    }
}

impl UserDatarep {
    fn conversion(&self, direction: Direction) -> Option<&Conversion> {
        if direction == Direction::Read { self.read.as_ref() } else { self.write.as_ref() }
    }

    fn extent_of(&self, basic: Predefined) -> Result<usize> {
        let (extent, name) = ((self.extent)(TypeHandle(basic as u32))?, basic.name());
        require!(extent > 0, Conversion, "the extent of {name} in \"{}\" is {extent}, but must be positive", self.name);
        Ok(extent as usize)
    }
}

/// The data of an access in the file's representation.
pub(super) struct Represented {
    /// Clones must not outlive this value.
    pub buffer: Buffer,
    converter: Option<Box<Converter>>,
}

impl Represented {
    /// Ends an access that moved `len` bytes of the file, and says how many bytes of the program's those are.
    #[inline]
    pub(super) fn finish(self, direction: Direction, len: usize) -> Result<usize> {
        match (self.converter, direction) {
            (None, _) => Ok(len),
            (Some(converter), Direction::Write) => Ok(converter.items.buffer.len()),
            (Some(mut converter), Direction::Read) => converter.convert(direction, len),
        }
    }
}

struct Converter {
    /// `None` for external32.
    user: Option<Arc<UserDatarep>>,
    items: Items,
    /// The program may free its handle while a nonblocking read is under way.
    held: HeldType,
    file_bytes: Vec<u8>,
}

impl Converter {
    /// Converts the whole elements in the first `len` of the file's bytes, and says how many bytes they have in memory.
    fn convert(&mut self, direction: Direction, len: usize) -> Result<usize> {
        let (base, count, bytes) = (self.items.address as *mut u8, self.items.count, &mut self.file_bytes[..len]);
        match (self.user.clone(), direction) {
            // SAFETY: these are the items of the program's buffer, which is ours during the access.
            (None, Direction::Read) => Ok(unsafe { self.held.datatype().unpack_external32(base, count, bytes) }),
            (None, Direction::Write) => {
                // SAFETY: as above.
                unsafe { self.held.datatype().pack_external32(base, count, bytes) };
                Ok(self.items.buffer.len())
            }
            (Some(user), _) => types::with_live_handle(self.items.datatype, &self.held.clone(), |datatype| {
                self.call_user(&user, direction, datatype, len)
            }),
        }
    }

    fn call_user(
        &mut self,
        user: &UserDatarep,
        direction: Direction,
        datatype: TypeHandle,
        len: usize,
    ) -> Result<usize> {
        /// The function may count in an `int`.
        const MOST: usize = 1 << 30;
        let conversion = user.conversion(direction).expect("only data with a conversion function is staged");
        let (address, mut rest) = (self.items.address, &mut self.file_bytes[..len]);
        let mut extents = FxHashMap::default();
        let (mut position, mut count, mut batch_len, mut native) = (0, 0, 0, 0);
        for (basic, mut elements) in self.held.datatype().signature(self.items.count) {
            let extent = match extents.get(&basic) {
                Some(extent) => *extent,
                None => *extents.entry(basic).or_insert(user.extent_of(basic)?),
            };
            while elements > 0 && rest.len() - batch_len >= extent {
                if count == MOST {
                    let file_bytes = rest.split_off_mut(..batch_len).expect("a batch lies within the bytes");
                    conversion(Batch { address, datatype, count, position, file_bytes })?;
                    (position, count, batch_len) = (position + count, 0, 0);
                }
                let taken = elements.min(MOST - count).min((rest.len() - batch_len) / extent);
                (elements, count) = (elements - taken, count + taken);
                (batch_len, native) = (batch_len + taken * extent, native + taken * basic.size());
            }
            if elements > 0 {
                break;
            }
        }
        if count > 0 {
            conversion(Batch { address, datatype, count, position, file_bytes: &mut rest[..batch_len] })?;
        }
        Ok(native)
    }
}
