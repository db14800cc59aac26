//! Making, committing and freeing datatype handles. A type lives on in the types, requests and views that use it.

use std::sync::atomic::Ordering::{Relaxed, Release};

use ferrule_datatype::{Datatype, Predefined};
use ferrule_sys::tunable;

use super::{Combiner, Derived, Draft, HeldType, Measures};
use crate::handle::TypeHandle;
use crate::object::attribute;
use crate::{Engine, Result, with};

// mpi4py 4.1 fails on such types, which no other MPI gives.
tunable!(
    UNNAMED_PAIRS,
    "mpi_unnamed_pair_types",
    tunable::Kind::Flag { default: false },
    "Whether `MPI_Type_get_value_index` also gives pairs that have no name, of any number with any integer."
);

impl Engine {
    /// A new committed handle, which the program must free, or else a predefined type's own.
    pub fn handle_for(&mut self, held: &HeldType) -> TypeHandle {
        held.permanent_handle().unwrap_or_else(|| self.add_type(held.clone(), true))
    }

    #[inline(always)]
    fn add_type(&mut self, held: HeldType, committed: bool) -> TypeHandle {
        let datatype = held.datatype();
        let measures = Measures { size: datatype.size(), lb: datatype.lb(), extent: datatype.extent() };
        let derived = Derived { held, measures, committed: committed.into(), is_object: false.into() };
        let boxed = match self.types.spare.take() {
            Some(mut spare) => {
                *spare = derived;
                spare
            }
            None => Box::new(derived),
        };
        TypeHandle(self.types.derived.insert_boxed(boxed))
    }

    /// The result is best dropped outside the lock.
    #[inline(always)]
    fn remove_type(&mut self, handle: TypeHandle) -> Option<HeldType> {
        let derived = self.types.spare.insert(self.types.derived.remove(handle.0)?);
        if *derived.is_object.get_mut() {
            self.objects.unregister(handle);
        }
        Some(std::mem::replace(&mut derived.held, Predefined::Byte.into()))
    }
}

#[inline(always)]
pub fn create(datatype: Datatype, recipe: Draft) -> TypeHandle {
    publish(recipe.finish(datatype))
}

fn publish(held: HeldType) -> TypeHandle {
    with(|engine| engine.add_type(held, false))
}

/// The handle of a predefined type that has no name: always the same for one recipe, committed, and never freed.
pub fn permanent(datatype: Datatype, recipe: Draft) -> TypeHandle {
    let parts = recipe.types.iter().filter_map(HeldType::permanent_handle).map(|part| part.0.into());
    let key = (recipe.combiner, recipe.integers.iter().copied().chain(parts).collect());
    with(|engine| {
        engine.types.unnamed.get(&key).copied().unwrap_or_else(|| {
            let held = recipe.finish(datatype);
            let handle = engine.add_type(held.clone(), true);
            held.make_permanent(handle);
            engine.types.unnamed.insert(key, handle);
            handle
        })
    })
}

/// The pair type for `MPI_MINLOC` and `MPI_MAXLOC`, if these two can form one.
pub fn value_index(value: HeldType, index: HeldType) -> Option<TypeHandle> {
    let basic = |part: &HeldType| part.permanent_handle().and(part.datatype().uniform());
    let (value_basic, index_basic) = (basic(&value)?, basic(&index)?);
    let datatype = Datatype::value_index(value_basic, index_basic).ok()?;
    let mut recipe = Draft::new(Combiner::ValueIndex, false, Some(value));
    recipe.types.push(index);
    match Predefined::pair_of(value_basic, index_basic) {
        Some(named) => Some(TypeHandle(named as u32)),
        None => UNNAMED_PAIRS.is_on().then(|| permanent(datatype, recipe)),
    }
}

pub fn duplicate(old: TypeHandle) -> Result<TypeHandle> {
    let new = with(|engine| {
        let held = super::hold(old)?;
        let datatype = held.datatype().clone();
        let held = Draft::new(Combiner::Dup, false, Some(held)).finish(datatype);
        Result::Ok(engine.add_type(held, super::is_committed(old)))
    })?;
    if let Err(refusal) = attribute::copy_all(old, new) {
        // The copy callback's error is the one to report, whatever the delete callbacks say.
        attribute::delete_all(new).ok();
        with(|engine| engine.remove_type(new));
        return Err(refusal);
    }
    Ok(new)
}

/// A type is made with its normal form, so this only permits its use.
#[inline]
pub fn commit(handle: TypeHandle) -> Result<()> {
    if Predefined::from_code(handle.0).is_none() {
        super::derived(&handle)?.committed.store(true, Release);
    }
    Ok(())
}

pub fn free(handle: TypeHandle) -> Result<()> {
    if Predefined::from_code(handle.0).is_some() || super::derived(&handle)?.held.permanent_handle().is_some() {
        let name = Predefined::from_code(handle.0).map_or("a Fortran kind or a value-index pair", Predefined::name);
        return Err(error!(Type, "datatype is {name}, which is predefined and cannot be freed"));
    }
    if super::derived(&handle)?.is_object.load(Relaxed) {
        attribute::delete_all(handle)?;
    }
    with(|engine| engine.remove_type(handle));
    Ok(())
}

/// Gives `callback` a handle for `held` to pass to the program's code: `given`, or a new one for the time of the call if
/// the program has freed that.
pub(crate) fn with_live_handle<R>(given: TypeHandle, held: &HeldType, callback: impl FnOnce(TypeHandle) -> R) -> R {
    let lent = with(|engine| super::datatype(given).is_err().then(|| engine.handle_for(held)));
    let result = callback(lent.unwrap_or(given));
    if let Some(Err(error)) = lent.map(free) {
        log::debug!("a handle lent to a callback was not freed: {}", error.message());
    }
    result
}
