//! The constructors that take counts and displacements, and a handle's life after them.

use ferrule_datatype::Datatype;
use ferrule_engine::Result;
use ferrule_engine::handle::Handle;
use ferrule_engine::types::{self, Recipe};

use crate::arg::datatype::*;
use crate::arg::*;

impl WithWidth<Count> {
    fn number(&self) -> i64 {
        self.value.0 as i64
    }

    fn read<T>(&self, array: Array<T>) -> Result<Vec<T>> {
        array.read(self.value.0)
    }

    /// A recipe that starts with this count.
    fn recipe(&self, combiner: Combiner, types: Vec<KnownType>) -> Recipe {
        Recipe::new(combiner, self.large, types).counts(&[self.number()])
    }
}

pub fn type_contiguous(count: WithWidth<Count>, oldtype: KnownType, newtype: Out<Type>) -> Result<()> {
    let datatype = Datatype::contiguous(count.number(), oldtype.datatype())?;
    newtype.set(types::create(datatype, count.recipe(Combiner::Contiguous, vec![oldtype])))
}

pub fn type_vector(
    count: WithWidth<Count>,
    blocklength: Signed,
    stride: Signed,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let datatype = Datatype::vector(count.number(), blocklength, stride, oldtype.datatype())?;
    newtype.set(types::create(datatype, count.recipe(Combiner::Vector, vec![oldtype]).counts(&[blocklength, stride])))
}

/// Also: MPI_Type_hvector.
pub fn type_create_hvector(
    count: WithWidth<Count>,
    blocklength: Signed,
    stride: Extent,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let datatype = Datatype::hvector(count.number(), blocklength, stride, oldtype.datatype())?;
    let recipe = count.recipe(Combiner::Hvector, vec![oldtype]).counts(&[blocklength]).bytes(&[stride]);
    newtype.set(types::create(datatype, recipe))
}

pub fn type_indexed(
    count: WithWidth<Count>,
    array_of_blocklengths: Array<Signed>,
    array_of_displacements: Array<Signed>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let (lengths, displacements) = (count.read(array_of_blocklengths)?, count.read(array_of_displacements)?);
    let datatype = Datatype::indexed(&lengths, &displacements, oldtype.datatype())?;
    let recipe = count.recipe(Combiner::Indexed, vec![oldtype]).counts(&lengths).counts(&displacements);
    newtype.set(types::create(datatype, recipe))
}

/// Also: MPI_Type_hindexed.
pub fn type_create_hindexed(
    count: WithWidth<Count>,
    array_of_blocklengths: Array<Signed>,
    array_of_displacements: Array<Extent>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let (lengths, displacements) = (count.read(array_of_blocklengths)?, count.read(array_of_displacements)?);
    let datatype = Datatype::hindexed(&lengths, &displacements, oldtype.datatype())?;
    let recipe = count.recipe(Combiner::Hindexed, vec![oldtype]).counts(&lengths).bytes(&displacements);
    newtype.set(types::create(datatype, recipe))
}

pub fn type_create_indexed_block(
    count: WithWidth<Count>,
    blocklength: Signed,
    array_of_displacements: Array<Signed>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let displacements = count.read(array_of_displacements)?;
    let datatype = Datatype::indexed_block(blocklength, &displacements, oldtype.datatype())?;
    let recipe = count.recipe(Combiner::IndexedBlock, vec![oldtype]).counts(&[blocklength]).counts(&displacements);
    newtype.set(types::create(datatype, recipe))
}

pub fn type_create_hindexed_block(
    count: WithWidth<Count>,
    blocklength: Signed,
    array_of_displacements: Array<Extent>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let displacements = count.read(array_of_displacements)?;
    let datatype = Datatype::hindexed_block(blocklength, &displacements, oldtype.datatype())?;
    let recipe = count.recipe(Combiner::HindexedBlock, vec![oldtype]).counts(&[blocklength]).bytes(&displacements);
    newtype.set(types::create(datatype, recipe))
}

/// Also: MPI_Type_struct.
pub fn type_create_struct(
    count: WithWidth<Count>,
    array_of_blocklengths: Array<Signed>,
    array_of_displacements: Array<Extent>,
    array_of_types: Array<KnownType>,
    newtype: Out<Type>,
) -> Result<()> {
    let (lengths, displacements) = (count.read(array_of_blocklengths)?, count.read(array_of_displacements)?);
    let members = count.read(array_of_types)?;
    let trees: Vec<_> = members.iter().map(|member| member.datatype().clone()).collect();
    let datatype = Datatype::structure(&lengths, &displacements, &trees)?;
    newtype.set(types::create(datatype, count.recipe(Combiner::Struct, members).counts(&lengths).bytes(&displacements)))
}

pub fn type_create_resized(
    oldtype: KnownType,
    lb: WithWidth<Extent>,
    extent: Extent,
    newtype: Out<Type>,
) -> Result<()> {
    let datatype = Datatype::resized(oldtype.datatype(), lb.value, extent)?;
    let recipe = Recipe::new(Combiner::Resized, lb.large, vec![oldtype]).bytes(&[lb.value, extent]);
    newtype.set(types::create(datatype, recipe))
}

pub fn type_dup(oldtype: Type, newtype: Out<Type>) -> Result<()> {
    let duplicate = types::duplicate(oldtype);
    newtype.set(*duplicate.as_ref().unwrap_or(&Type::NULL))?;
    duplicate.map(drop)
}

pub fn type_commit(datatype: InOut<Type>) -> Result<()> {
    types::commit(datatype.value)
}

pub fn type_free(datatype: InOut<Type>) -> Result<()> {
    types::free(datatype.value)?;
    datatype.set(Type::NULL)
}
