//! The constructors for parts of multidimensional arrays.

use ferrule_datatype::{Datatype, Distribution};
use ferrule_engine::Result;
use ferrule_engine::types::{self, Draft};

use crate::arg::datatype::*;
use crate::arg::*;

#[inline(always)]
pub fn type_create_subarray(
    ndims: Natural,
    array_of_sizes: WithWidth<Array<Signed>>,
    array_of_subsizes: Array<Signed>,
    array_of_starts: Array<Signed>,
    order: Spelled<ArrayOrder>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let mut recipe = Draft::new(Combiner::Subarray, array_of_sizes.large, Some(oldtype));
    recipe.integers.push(ndims as i64);
    let sizes = array_of_sizes.value.append_to(ndims, recipe.counts_mut())?;
    let subsizes = array_of_subsizes.append_to(ndims, recipe.counts_mut())?;
    let starts = array_of_starts.append_to(ndims, recipe.counts_mut())?;
    recipe.integers.push(order.number);
    let counts = recipe.counts();
    let datatype = Datatype::subarray(&counts[sizes], &counts[subsizes], &counts[starts], order.value, recipe.old())?;
    newtype.set(types::create(datatype, recipe))
}

pub fn type_create_darray(
    size: RecipeInt,
    rank: RecipeInt,
    ndims: Natural,
    array_of_gsizes: WithWidth<Array<Signed>>,
    array_of_distribs: Array<Spelled<Distribute>>,
    array_of_dargs: Array<Spelled<Darg>>,
    array_of_psizes: Array<RecipeInt>,
    order: Spelled<ArrayOrder>,
    oldtype: KnownType,
    newtype: Out<Type>,
) -> Result<()> {
    let (gsizes, psizes) = (array_of_gsizes.value.read(ndims)?, array_of_psizes.read(ndims)?);
    let (distribs, dargs) = (array_of_distribs.read(ndims)?, array_of_dargs.read(ndims)?);
    let distribution = |(distrib, darg): (&Spelled<Distribute>, &Spelled<Darg>)| match distrib.value {
        Distribute::None => Distribution::None,
        Distribute::Block => Distribution::Block(darg.value.0),
        Distribute::Cyclic => Distribution::Cyclic(darg.value.0),
    };
    let distributions: Vec<_> = distribs.iter().zip(&dargs).map(distribution).collect();
    let datatype = Datatype::darray(size, rank, &gsizes, &distributions, &psizes, order.value, oldtype.datatype())?;
    let mut recipe = Draft::new(Combiner::Darray, array_of_gsizes.large, Some(oldtype));
    recipe.integers.extend([size, rank, ndims as i64]);
    recipe.counts_mut().extend(gsizes);
    recipe.integers.extend([numbers(&distribs), numbers(&dargs), psizes, vec![order.number]].concat());
    newtype.set(types::create(datatype, recipe))
}

fn numbers<T>(arguments: &[Spelled<T>]) -> Vec<i64> {
    arguments.iter().map(|argument| argument.number).collect()
}
