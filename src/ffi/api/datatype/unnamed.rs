//! Finding predefined types by their properties: Fortran kinds, and pairs of a value and an index.

use ferrule_datatype::{Datatype, Predefined};
use ferrule_engine::Result;
use ferrule_engine::handle::{Handle, TypeHandle};
use ferrule_engine::types::{self, Draft};

use crate::arg::datatype::*;
use crate::arg::*;

fn kind(datatype: Datatype, combiner: Combiner, arguments: &[i64]) -> Type {
    let mut recipe = Draft::new(combiner, false, None);
    recipe.integers.extend_from_slice(arguments);
    types::permanent(datatype, recipe)
}

pub fn type_create_f90_integer(r: RecipeInt, newtype: Out<Type>) -> Result<()> {
    newtype.set(kind(Datatype::f90_integer(r)?, Combiner::F90Integer, &[r]))
}

pub fn type_create_f90_real(p: Spelled<Digits>, r: Spelled<Digits>, newtype: Out<Type>) -> Result<()> {
    newtype.set(kind(Datatype::f90_real(p.value.0, r.value.0)?, Combiner::F90Real, &[p.number, r.number]))
}

pub fn type_create_f90_complex(p: Spelled<Digits>, r: Spelled<Digits>, newtype: Out<Type>) -> Result<()> {
    newtype.set(kind(Datatype::f90_complex(p.value.0, r.value.0)?, Combiner::F90Complex, &[p.number, r.number]))
}

pub fn type_match_size(typeclass: Typeclass, size: Int, datatype: Out<Type>) -> Result<()> {
    datatype.set(TypeHandle(Predefined::match_size(typeclass, size.into())? as u32))
}

/// Types that form no pair give `MPI_DATATYPE_NULL`, which is not an error.
pub fn type_get_value_index(value_type: KnownType, index_type: KnownType, pair_type: Out<Type>) -> Result<()> {
    pair_type.set(types::value_index(value_type, index_type).unwrap_or(Type::NULL))
}
