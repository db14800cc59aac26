//! Attributes and names.

use std::ffi::c_int;

use ferrule_engine::handle::{Handle, KeyvalHandle};
use ferrule_engine::object::attribute::{self, PredefinedKey, Preset, Value};
use ferrule_engine::{Result, with};

use crate::Abi;
use crate::arg::*;

/// For: Comm, Type, Win.
pub fn create_keyval<H>(new: NewKeyval<H>) -> Result<()> {
    new.out.set(Keyval::Created(with(|engine| engine.add_keyval(new.keyval))))
}

pub fn keyval_create(new: DeprecatedKeyval) -> Result<()> {
    create_keyval(new)
}

/// For: Comm, Type, Win.
/// Also: MPI_Keyval_free.
pub fn free_keyval<H: Handle>(keyval: InOut<Keyval>) -> Result<()> {
    with(|engine| engine.free_keyval(keyval.value.created()?, H::KIND))?;
    keyval.set(Keyval::Created(KeyvalHandle::NULL))
}

/// For: Comm, Type, Win.
/// Also: MPI_Attr_put.
pub fn set_attr<H: Handle>(handle: H, keyval: Keyval, attribute_val: Address) -> Result<()> {
    attribute::set(handle, keyval.created()?, Value::Pointer(attribute_val.0))
}

/// For: Comm, Type, Win.
/// Also: MPI_Attr_get.
#[inline(always)]
pub fn get_attr<A: Abi, H: Handle>(
    handle: H,
    keyval: Keyval,
    attribute_val: OutAddress,
    flag: Out<Flag>,
) -> Result<()> {
    let value = match keyval {
        Keyval::Created(key) => with(|engine| Result::Ok(engine.attribute(handle, key)?.map(Value::in_c)))?,
        Keyval::Predefined(key) => predefined::<A>(handle, key)?,
    };
    flag.set(value.inspect(|value| attribute_val.set(*value)).is_some())
}

/// C is given the address of a predefined attribute's value, except for a window's base.
#[inline(always)]
pub(crate) fn predefined<A: Abi>(handle: impl Handle, key: PredefinedKey) -> Result<Option<usize>> {
    with(
        #[inline(always)]
        |engine| {
            let last_class =
                if key == PredefinedKey::LastUsedCode { engine.last_error_class(A::MPI_ERR_LASTCODE) } else { 0 };
            let Some((preset, cell)) = engine.preset(handle, key)? else { return Ok(None) };
            let int = match preset {
                Preset::Pointer(address) => return Ok(Some(address)),
                Preset::Size(size) => {
                    **cell = size as isize;
                    return Ok(Some(&raw const **cell as usize));
                }
                Preset::Int(value) => value,
                Preset::Rank(rank) => ToC::<A, _>::to_c(Source(rank), "")?,
                Preset::Flavor(flavor) => ToC::<A, _>::to_c(flavor, "")?,
                Preset::UnifiedModel => A::MPI_WIN_UNIFIED,
                Preset::LastUsedCode => last_class,
            };
            let place = (&raw mut **cell).cast::<c_int>();
            // SAFETY: the cell is at least as large and as aligned as an int.
            unsafe { place.write(int) };
            Ok(Some(place as usize))
        },
    )
}

/// For: Comm, Type, Win.
/// Also: MPI_Attr_delete.
pub fn delete_attr<H: Handle>(handle: H, keyval: Keyval) -> Result<()> {
    attribute::delete(handle, keyval.created()?)
}

/// For: Comm, Type, Win.
pub fn set_name<H: Handle>(handle: H, name: Text) -> Result<()> {
    with(|engine| engine.object(handle).map(|object| object.name = name.trim_end_matches(' ').to_owned()))
}

/// For: Comm, Type, Win.
pub fn get_name<H: Handle>(limits: Limits, handle: H, name: OutText, resultlen: Out<Natural>) -> Result<()> {
    let text = match handle == H::NULL {
        true => H::KIND.null_name().to_owned(),
        false => with(|engine| engine.object(handle).map(|object| object.name.clone()))?,
    };
    resultlen.set(name.set(&text, limits.object_name)?)
}
