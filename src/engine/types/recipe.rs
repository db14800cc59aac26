//! A type together with the arguments that it was made from, which `MPI_Type_get_contents` gives back.

use std::sync::{Arc, OnceLock};

use ferrule_datatype::{Datatype, Predefined};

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

/// A constructor's arguments, in the four arrays of `MPI_Type_get_contents_c`. Named constants among the integers keep
/// the values that the program passed.
pub struct Recipe {
    pub combiner: Combiner,
    pub integers: Vec<i64>,
    pub addresses: Vec<i64>,
    pub large_counts: Vec<i64>,
    pub types: Vec<HeldType>,
    /// Whether the `_c` constructor was called, all of whose counts and displacements are large counts.
    large: bool,
}

impl Recipe {
    pub const fn new(combiner: Combiner, large: bool, types: Vec<HeldType>) -> Self {
        Self { combiner, integers: Vec::new(), addresses: Vec::new(), large_counts: Vec::new(), types, large }
    }

    /// Appends arguments that are `int` in both forms of the constructor.
    pub fn integers(mut self, values: &[i64]) -> Self {
        self.integers.extend(values);
        self
    }

    /// Appends arguments that are `int` or `MPI_Count`.
    pub fn counts(mut self, values: &[i64]) -> Self {
        if self.large { &mut self.large_counts } else { &mut self.integers }.extend(values);
        self
    }

    /// Appends arguments that are `MPI_Aint` or `MPI_Count`.
    pub fn bytes(mut self, values: &[i64]) -> Self {
        if self.large { &mut self.large_counts } else { &mut self.addresses }.extend(values);
        self
    }
}

struct Definition {
    datatype: Datatype,
    recipe: Recipe,
    /// The only handle of a predefined type that has no name.
    permanent: OnceLock<TypeHandle>,
}

impl Drop for Definition {
    /// Takes the chain of recipes apart in a loop, since it may be deeper than the stack.
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.recipe.types);
        while let Some(HeldType(held)) = pending.pop() {
            if let Held::Derived(definition) = held
                && let Some(mut orphan) = Arc::into_inner(definition)
            {
                pending.append(&mut orphan.recipe.types);
            }
        }
    }
}

#[derive(Clone)]
enum Held {
    Named(Predefined),
    Derived(Arc<Definition>),
}

/// A type and its recipe, which outlive the program's handles for it.
#[derive(Clone)]
pub struct HeldType(Held);

impl From<Predefined> for HeldType {
    fn from(predefined: Predefined) -> Self {
        Self(Held::Named(predefined))
    }
}

impl HeldType {
    pub(super) fn new(datatype: Datatype, recipe: Recipe) -> Self {
        Self(Held::Derived(Arc::new(Definition { datatype, recipe, permanent: OnceLock::new() })))
    }

    pub fn datatype(&self) -> &Datatype {
        match &self.0 {
            Held::Named(predefined) => predefined.as_datatype(),
            Held::Derived(definition) => &definition.datatype,
        }
    }

    pub fn recipe(&self) -> &Recipe {
        static NAMED: Recipe = Recipe::new(Combiner::Named, false, Vec::new());
        match &self.0 {
            Held::Named(_) => &NAMED,
            Held::Derived(definition) => &definition.recipe,
        }
    }

    /// The handle of a predefined type, with or without a name.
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
