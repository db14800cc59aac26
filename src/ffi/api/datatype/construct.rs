//! The constructors that take counts and displacements, and a handle's life after them. Arrays are read
//! straight into the recipe. Each is inlined into its exports, where the C types are known and those loops vectorised.

use ferrule_datatype::Datatype;
use ferrule_engine::Result;
use ferrule_engine::handle::Handle;
use ferrule_engine::types::{self, Draft};

use crate::arg::datatype::*;
use crate::arg::*;

impl WithWidth<Count> {
    fn number(&self) -> i64 {
        self.value.0 as i64
    }

    /// A recipe that starts with this count, and goes on with `more`.
    #[inline(always)]
    fn recipe(&self, combiner: Combiner, oldtype: Option<KnownType>, more: &[i64]) -> Draft {
        let mut recipe = Draft::new(combiner, self.large, oldtype);
        let counts = recipe.counts_mut();
        counts.push(self.number());
        for number in more {
            counts.push(*number);
        }
        recipe
    }
}

#[inline(always)]
pub fn type_contiguous(count: WithWidth<Count>, oldtype: KnownType, newtype: Out<Type>) -> Result<()> {
    let recipe = count.recipe(Combiner::Contiguous, Some(oldtype), &[]);
    let datatype = Datatype::contiguous(count.number(), recipe.old())?;
    newtype.set(types::create(datatype, recipe))
}

#[inline(always)]
pub fn type_vector(
    count: WithWidth<Count>,
    blocklength: Signed,
    stride: Signed,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let recipe = count.recipe(Combiner::Vector, Some(oldtype), &[blocklength, stride]);
    let datatype = Datatype::vector(count.number(), blocklength, stride, recipe.old())?;
    newtype.set(types::create(datatype, recipe))
}

/// Also: MPI_Type_hvector.
#[inline(always)]
pub fn type_create_hvector(
    count: WithWidth<Count>,
    blocklength: Signed,
    stride: Extent,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let mut recipe = count.recipe(Combiner::Hvector, Some(oldtype), &[blocklength]);
    recipe.bytes_mut().push(stride);
    let datatype = Datatype::hvector(count.number(), blocklength, stride, recipe.old())?;
    newtype.set(types::create(datatype, recipe))
}

#[inline(always)]
pub fn type_indexed(
    count: WithWidth<Count>,
    array_of_blocklengths: Array<Signed>,
    array_of_displacements: Array<Signed>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let mut recipe = count.recipe(Combiner::Indexed, Some(oldtype), &[]);
    let lengths = array_of_blocklengths.append_to(count.value.0, recipe.counts_mut())?;
    let displacements = array_of_displacements.append_to(count.value.0, recipe.counts_mut())?;
    let datatype = Datatype::indexed(&recipe.counts()[lengths], &recipe.counts()[displacements], recipe.old())?;
    newtype.set(types::create(datatype, recipe))
}

/// Also: MPI_Type_hindexed.
#[inline(always)]
pub fn type_create_hindexed(
    count: WithWidth<Count>,
    array_of_blocklengths: Array<Signed>,
    array_of_displacements: Array<Extent>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let mut recipe = count.recipe(Combiner::Hindexed, Some(oldtype), &[]);
    let lengths = array_of_blocklengths.append_to(count.value.0, recipe.counts_mut())?;
    let displacements = array_of_displacements.append_to(count.value.0, recipe.bytes_mut())?;
    let datatype = Datatype::hindexed(&recipe.counts()[lengths], &recipe.bytes()[displacements], recipe.old())?;
    newtype.set(types::create(datatype, recipe))
}

#[inline(always)]
pub fn type_create_indexed_block(
    count: WithWidth<Count>,
    blocklength: Signed,
    array_of_displacements: Array<Signed>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let mut recipe = count.recipe(Combiner::IndexedBlock, Some(oldtype), &[blocklength]);
    let displacements = array_of_displacements.append_to(count.value.0, recipe.counts_mut())?;
    let datatype = Datatype::indexed_block(blocklength, &recipe.counts()[displacements], recipe.old())?;
    newtype.set(types::create(datatype, recipe))
}

#[inline(always)]
pub fn type_create_hindexed_block(
    count: WithWidth<Count>,
    blocklength: Signed,
    array_of_displacements: Array<Extent>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let mut recipe = count.recipe(Combiner::HindexedBlock, Some(oldtype), &[blocklength]);
    let displacements = array_of_displacements.append_to(count.value.0, recipe.bytes_mut())?;
    let datatype = Datatype::hindexed_block(blocklength, &recipe.bytes()[displacements], recipe.old())?;
    newtype.set(types::create(datatype, recipe))
}

/// Also: MPI_Type_struct.
#[inline(always)]
pub fn type_create_struct(
    count: WithWidth<Count>,
    array_of_blocklengths: Array<Signed>,
    array_of_displacements: Array<Extent>,
    array_of_types: Array<KnownType>,
    newtype: Out<Type>,
) -> Result<()> {
    let mut recipe = count.recipe(Combiner::Struct, None, &[]);
    let lengths = array_of_blocklengths.append_to(count.value.0, recipe.counts_mut())?;
    let displacements = array_of_displacements.append_to(count.value.0, recipe.bytes_mut())?;
    array_of_types.append_to(count.value.0, &mut recipe.types)?;
    let datatype = Datatype::structure(&recipe.counts()[lengths], &recipe.bytes()[displacements], &recipe.types)?;
    newtype.set(types::create(datatype, recipe))
}

#[inline(always)]
pub fn type_create_resized(
    oldtype: KnownType,
    lb: WithWidth<Extent>,
    extent: Extent,
    newtype: Out<Type>,
) -> Result<()> {
    let mut recipe = Draft::new(Combiner::Resized, lb.large, Some(oldtype));
    recipe.bytes_mut().push(lb.value);
    recipe.bytes_mut().push(extent);
    let datatype = Datatype::resized(recipe.old(), lb.value, extent)?;
    newtype.set(types::create(datatype, recipe))
}

pub fn type_dup(oldtype: Type, newtype: Out<Type>) -> Result<()> {
    let duplicate = types::duplicate(oldtype);
    newtype.set(*duplicate.as_ref().unwrap_or(&Type::NULL))?;
    duplicate.map(drop)
}

#[inline]
pub fn type_commit(datatype: InOut<Type>) -> Result<()> {
    types::commit(datatype.value)
}

#[inline]
pub fn type_free(datatype: InOut<Type>) -> Result<()> {
    types::free(datatype.value)?;
    datatype.set(Type::NULL)
}
