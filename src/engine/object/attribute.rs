//! Attributes: values that a program caches on an object under keys with callbacks, and the predefined ones.
//! Callbacks may call MPI, so each runs outside the engine's lock.

use std::sync::Arc;

use crate::handle::{CommHandle, Handle, KeyvalHandle, Kind};
use crate::ordered_map::OrderedMap;
use crate::{Engine, Result, with};

/// What the program stored. C stores a pointer. Fortran stores an integer of one of two sizes, and C is given its
/// address.
#[derive(Clone, Debug)]
pub enum Value {
    Pointer(usize),
    Integer(Arc<i32>),
    AddressSized(Arc<isize>),
}

impl Value {
    pub fn in_c(&self) -> usize {
        match self {
            Value::Pointer(pointer) => *pointer,
            Value::Integer(integer) => Arc::as_ptr(integer) as usize,
            Value::AddressSized(integer) => Arc::as_ptr(integer) as usize,
        }
    }

    pub fn in_fortran(&self) -> isize {
        match self {
            Value::Pointer(pointer) => *pointer as isize,
            Value::Integer(integer) => **integer as isize,
            Value::AddressSized(integer) => **integer,
        }
    }
}

/// Each callback is passed the number of the object's handle, the key and the value.
pub type CopyFunction = Box<dyn Fn(u32, KeyvalHandle, Value) -> Result<Option<Value>> + Send + Sync>;
pub type DeleteFunction = Box<dyn Fn(u32, KeyvalHandle, Value) -> Result<()> + Send + Sync>;

pub struct Keyval {
    pub kind: Kind,
    pub copy: CopyFunction,
    pub delete: DeleteFunction,
}

#[derive(Clone)]
struct Attribute {
    key: KeyvalHandle,
    keyval: Arc<Keyval>,
    value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PredefinedKey {
    TagUb,
    Host,
    Io,
    WtimeIsGlobal,
    UniverseSize,
    LastUsedCode,
    Appnum,
    FaultTolerant,
    WinBase,
    WinSize,
    WinDispUnit,
    WinCreateFlavor,
    WinModel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WinFlavor {
    Create,
    Allocate,
    Dynamic,
    Shared,
}

/// The value of a predefined attribute, which each ABI spells in its own way.
#[derive(Clone, Copy, Debug)]
pub enum Preset {
    Int(i32),
    Rank(i32),
    Size(usize),
    Pointer(usize),
    Flavor(WinFlavor),
    UnifiedModel,
    LastUsedCode,
}

/// Where an ABI may keep the C form of a preset, for as long as the object lives.
pub type Cell = Box<isize>;

#[derive(Default)]
pub(super) struct Attributes {
    /// By the numbers of their keys, in the order in which they were set.
    cached: OrderedMap<u32, Attribute>,
    presets: Vec<(PredefinedKey, Preset, Cell)>,
}

impl Engine {
    pub fn add_keyval(&mut self, keyval: Keyval) -> KeyvalHandle {
        KeyvalHandle(self.objects.keyvals.insert(keyval))
    }

    #[inline]
    fn keyval(&self, key: KeyvalHandle, kind: Kind) -> Result<&Arc<Keyval>> {
        let keyval = self.objects.keyvals.get(key.0).ok_or_else(|| key.invalid())?;
        require!(keyval.kind == kind, Keyval, "keyval was made for a {:?}, not a {kind:?}", keyval.kind);
        Ok(keyval)
    }

    /// A key may be freed again while attributes use it, since delete callbacks often free their own.
    pub fn free_keyval(&mut self, key: KeyvalHandle, kind: Kind) -> Result<()> {
        self.keyval(key, kind)?;
        self.objects.keyvals.release(key.0);
        Ok(())
    }

    fn cached(&mut self, object: impl Handle) -> Result<&mut OrderedMap<u32, Attribute>> {
        Ok(&mut self.object(object)?.attributes.cached)
    }

    fn add_attribute(&mut self, object: impl Handle, attribute: Attribute) -> Result<()> {
        self.cached(object).map(|cached| cached.insert(attribute.key.0, attribute))
    }

    #[inline]
    fn find_attribute<H: Handle>(&mut self, object: H, key: KeyvalHandle) -> Result<Option<&Attribute>> {
        let usable = self.keyval(key, H::KIND).map(drop);
        self.cached(object).and_then(|cached| usable.map(|()| cached.get(&key.0)))
    }

    #[inline]
    pub fn attribute(&mut self, object: impl Handle, key: KeyvalHandle) -> Result<Option<&Value>> {
        Ok(self.find_attribute(object, key)?.map(|attribute| &attribute.value))
    }

    pub(crate) fn set_preset(&mut self, object: impl Handle, key: PredefinedKey, preset: Preset) {
        self.object(object).expect("the object is registered").attributes.presets.push((key, preset, Cell::default()));
    }

    /// A predefined attribute. Every communicator shows those of the world.
    #[inline(always)]
    pub fn preset<H: Handle>(&mut self, object: H, key: PredefinedKey) -> Result<Option<(Preset, &mut Cell)>> {
        if H::KIND == Kind::Comm {
            self.comm(CommHandle(object.number())).map(drop)
        } else {
            self.object(object).map(drop)
        }?;
        let is_for_windows = key as u8 >= PredefinedKey::WinBase as u8;
        let kind = if is_for_windows { Kind::Win } else { Kind::Comm };
        require!(H::KIND == kind, Keyval, "keyval is predefined for a {kind:?}, not a {:?}", H::KIND);
        let presets = if is_for_windows {
            &mut self.object(object)?.attributes.presets
        } else {
            self.process.presets.as_mut_slice()
        };
        Ok(presets.iter_mut().find(|(other, ..)| *other == key).map(|(_, preset, cell)| (*preset, cell)))
    }
}

/// Runs an attribute's delete callback and then removes it. It stays if the callback fails.
fn remove(object: impl Handle, attribute: Attribute) -> Result<()> {
    (attribute.keyval.delete)(object.number(), attribute.key, attribute.value.clone())?;
    with(|engine| engine.cached(object).map(|cached| drop(cached.remove(&attribute.key.0))))
}

pub fn set<H: Handle>(object: H, key: KeyvalHandle, value: Value) -> Result<()> {
    let (old, keyval) = with(|engine| {
        Result::Ok((engine.find_attribute(object, key)?.cloned(), engine.keyval(key, H::KIND)?.clone()))
    })?;
    old.map_or(Ok(()), |old| remove(object, old))?;
    with(|engine| engine.add_attribute(object, Attribute { key, keyval, value }))
}

pub fn delete(object: impl Handle, key: KeyvalHandle) -> Result<()> {
    with(|engine| engine.find_attribute(object, key).map(|found| found.cloned()))?
        .map_or(Ok(()), |attribute| remove(object, attribute))
}

/// Deletes an object's attributes, the newest first, before it is freed. Stops at a callback that fails.
pub fn delete_all(object: impl Handle) -> Result<()> {
    while let Some((_, attribute)) = with(|engine| engine.cached(object).map(|all| all.iter().next_back().cloned()))? {
        remove(object, attribute)?;
    }
    Ok(())
}

/// Gives a duplicate the attributes that their copy callbacks choose. Stops at a callback that fails.
pub fn copy_all<H: Handle>(from: H, to: H) -> Result<()> {
    for (_, attribute) in with(|engine| engine.cached(from).map(|all| all.iter().cloned().collect::<Vec<_>>()))? {
        if let Some(value) = (attribute.keyval.copy)(from.number(), attribute.key, attribute.value.clone())? {
            with(|engine| engine.add_attribute(to, Attribute { value, ..attribute }))?;
        }
    }
    Ok(())
}
