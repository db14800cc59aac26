//! A type together with the arguments that it was made from, which `MPI_Type_get_contents` gives back.

use std::borrow::Borrow;
use std::ops::{Deref, DerefMut};
use std::sync::{LazyLock, OnceLock};

use ferrule_datatype::{Counted, Datatype, Predefined};
use smallvec::SmallVec;

use crate::handle::TypeHandle;

/// Which constructor made a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Real,
    F90Complex,
    F90Integer,
    Resized,
    ValueIndex,
}

/// It holds those of a subarray of three dimensions with no allocation.
type Numbers = SmallVec<[i64; 11]>;

/// A constructor's arguments, in the four arrays of `MPI_Type_get_contents_c`. Named constants among the integers keep
/// the values that the program passed.
pub struct Recipe {
    pub combiner: Combiner,
    pub integers: Numbers,
    /// The large counts if `large`, and else the addresses.
    wide: Numbers,
    pub types: SmallVec<[HeldType; 3]>,
    /// Whether the `_c` constructor was called, all of whose counts and displacements are large counts.
    large: bool,
}

impl Recipe {
    pub fn addresses(&self) -> &[i64] {
        if self.large { &[] } else { &self.wide }
    }

    pub fn large_counts(&self) -> &[i64] {
        if self.large { &self.wide } else { &[] }
    }

    /// Where arguments go that are `int` or `MPI_Count`.
    #[inline(always)]
    pub fn counts_mut(&mut self) -> &mut Numbers {
        if self.large { &mut self.wide } else { &mut self.integers }
    }

    #[inline(always)]
    pub fn counts(&self) -> &[i64] {
        if self.large { &self.wide } else { &self.integers }
    }

    /// Where arguments go that are `MPI_Aint` or `MPI_Count`.
    #[inline(always)]
    pub fn bytes_mut(&mut self) -> &mut Numbers {
        &mut self.wide
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[i64] {
        &self.wide
    }

    /// The type that all constructors but that of structs start from.
    #[inline(always)]
    pub fn old(&self) -> &Datatype {
        self.types.as_slice()[0].datatype()
    }
}

struct Definition {
    /// `None` only in a [`Draft`].
    datatype: Option<Datatype>,
    recipe: Recipe,
    /// The length of the longest chain of recipes below.
    depth: usize,
    /// The only handle of a predefined type that has no name.
    permanent: OnceLock<TypeHandle>,
}

impl Drop for Definition {
    #[inline]
    fn drop(&mut self) {
        /// Any stack has room to recurse over such a chain.
        const SHALLOW: usize = 16;
        if self.depth > SHALLOW {
            self.dismantle();
        }
    }
}

impl Definition {
    #[cold]
    fn dismantle(&mut self) {
        let mut pending = std::mem::take(&mut self.recipe.types);
        while let Some(HeldType(held)) = pending.pop() {
            if let Held::Derived(definition) = held
                && let Some(mut orphan) = definition.into_inner()
            {
                pending.append(&mut orphan.recipe.types);
            }
        }
    }
}

#[derive(Clone)]
enum Held {
    Named(Predefined),
    Derived(Counted<Definition>),
}

/// A type and its recipe, which outlive the program's handles for it.
#[derive(Clone)]
pub struct HeldType(Held);

impl From<Predefined> for HeldType {
    fn from(predefined: Predefined) -> Self {
        Self(Held::Named(predefined))
    }
}

impl Borrow<Datatype> for HeldType {
    #[inline]
    fn borrow(&self) -> &Datatype {
        self.datatype()
    }
}

/// The recipe of a type that is being made. It is too large to be moved cheaply, so it is written where it will stay.
pub struct Draft(Counted<Definition>);

impl Draft {
    #[inline(always)]
    pub fn new(combiner: Combiner, large: bool, old: Option<HeldType>) -> Self {
        // SAFETY: every field is written.
        let mut draft = Self(unsafe {
            Counted::in_place(|place: *mut Definition| {
                (&raw mut (*place).datatype).write(None);
                (&raw mut (*place).depth).write(0);
                (&raw mut (*place).permanent).write(OnceLock::new());
                let recipe = &raw mut (*place).recipe;
                (&raw mut (*recipe).combiner).write(combiner);
                (&raw mut (*recipe).large).write(large);
                (&raw mut (*recipe).integers).write(Numbers::new());
                (&raw mut (*recipe).wide).write(Numbers::new());
                (&raw mut (*recipe).types).write(SmallVec::new());
            })
        });
        if let Some(old) = old {
            draft.types.push(old);
        }
        draft
    }

    #[inline(always)]
    fn definition(&mut self) -> &mut Definition {
        // SAFETY: a draft is never shared.
        unsafe { self.0.unshared() }
    }

    #[inline(always)]
    pub(super) fn finish(mut self, datatype: Datatype) -> HeldType {
        let definition = self.definition();
        for held in definition.recipe.types.iter() {
            if let Held::Derived(part) = &held.0 {
                definition.depth = definition.depth.max(part.depth + 1);
            }
        }
        definition.datatype = Some(datatype);
        HeldType(Held::Derived(self.0))
    }
}

impl Deref for Draft {
    type Target = Recipe;

    #[inline(always)]
    fn deref(&self) -> &Recipe {
        &self.0.recipe
    }
}

impl DerefMut for Draft {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Recipe {
        &mut self.definition().recipe
    }
}

impl HeldType {
    #[inline]
    pub fn datatype(&self) -> &Datatype {
        match &self.0 {
            Held::Named(predefined) => predefined.as_datatype(),
            Held::Derived(definition) => {
                // SAFETY: only a finished draft is held.
                unsafe { definition.datatype.as_ref().unwrap_unchecked() }
            }
        }
    }

    pub fn recipe(&self) -> &Recipe {
        static NAMED: LazyLock<Draft> = LazyLock::new(|| Draft::new(Combiner::Named, false, None));
        match &self.0 {
            Held::Named(_) => &NAMED,
            Held::Derived(definition) => &definition.recipe,
        }
    }

    /// The handle of a predefined type, with or without a name.
    #[inline]
    pub(crate) fn permanent_handle(&self) -> Option<TypeHandle> {
        match &self.0 {
            Held::Named(predefined) => Some(TypeHandle(*predefined as u32)),
            Held::Derived(definition) => definition.permanent.get().copied(),
        }
    }

    pub(super) fn make_permanent(&self, handle: TypeHandle) {
        if let Held::Derived(definition) = &self.0 {
            definition.permanent.get_or_init(|| handle);
        }
    }
}
