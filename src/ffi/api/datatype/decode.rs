//! Giving back the arguments that a type was made from. These `_c` forms have more parameters than the plain ones.

use ferrule_engine::types::Recipe;
use ferrule_engine::{Result, require};

use crate::arg::datatype::*;
use crate::arg::*;

/// The recipe, for a call that has no array of large counts.
fn small_recipe(datatype: &KnownType) -> Result<&Recipe> {
    let recipe = datatype.recipe();
    require!(recipe.large_counts().is_empty(), Type, "datatype was made by a _c call, so only a _c call can decode it");
    Ok(recipe)
}

pub fn type_get_envelope(
    datatype: KnownType,
    num_integers: Out<IntCount>,
    num_addresses: Out<IntCount>,
    num_datatypes: Out<IntCount>,
    combiner: Out<Combiner>,
) -> Result<()> {
    envelope(small_recipe(&datatype)?, [num_integers, num_addresses, num_datatypes], combiner)
}

pub fn type_get_envelope_c(
    datatype: KnownType,
    num_integers: Out<LargeCount>,
    num_addresses: Out<LargeCount>,
    num_large_counts: Out<LargeCount>,
    num_datatypes: Out<LargeCount>,
    combiner: Out<Combiner>,
) -> Result<()> {
    num_large_counts.set(Count(datatype.recipe().large_counts().len()))?;
    envelope(datatype.recipe(), [num_integers, num_addresses, num_datatypes], combiner)
}

fn envelope(recipe: &Recipe, [integers, addresses, types]: [Out<Count>; 3], combiner: Out<Combiner>) -> Result<()> {
    integers.set(Count(recipe.integers.len()))?;
    addresses.set(Count(recipe.addresses().len()))?;
    types.set(Count(recipe.types.len()))?;
    combiner.set(recipe.combiner)
}

pub fn type_get_contents(
    datatype: KnownType,
    max_integers: Natural,
    max_addresses: Natural,
    max_datatypes: Natural,
    array_of_integers: OutArray<RecipeInt>,
    array_of_addresses: OutArray<Aint>,
    array_of_datatypes: OutArray<KnownType>,
) -> Result<()> {
    let room = [max_integers, max_addresses, max_datatypes];
    contents(small_recipe(&datatype)?, room, array_of_integers, array_of_addresses, array_of_datatypes)
}

pub fn type_get_contents_c(
    datatype: KnownType,
    max_integers: LargeCount,
    max_addresses: LargeCount,
    max_large_counts: LargeCount,
    max_datatypes: LargeCount,
    array_of_integers: OutArray<RecipeInt>,
    array_of_addresses: OutArray<Aint>,
    array_of_large_counts: OutArray<Large>,
    array_of_datatypes: OutArray<KnownType>,
) -> Result<()> {
    let (recipe, room) = (datatype.recipe(), [max_integers.0, max_addresses.0, max_datatypes.0]);
    fill(array_of_large_counts, "max_large_counts", max_large_counts.0, recipe.large_counts())?;
    contents(recipe, room, array_of_integers, array_of_addresses, array_of_datatypes)
}

fn contents(
    recipe: &Recipe,
    room: [usize; 3],
    integers: OutArray<i64>,
    addresses: OutArray<i64>,
    types: OutArray<KnownType>,
) -> Result<()> {
    require!(recipe.combiner != Combiner::Named, Type, "datatype is a named predefined type, which has no contents");
    fill(integers, "max_integers", room[0], &recipe.integers)?;
    fill(addresses, "max_addresses", room[1], recipe.addresses())?;
    // The types go last, so that a call that fails has made no handles.
    fill(types, "max_datatypes", room[2], &recipe.types)
}

fn fill<T: Clone>(array: OutArray<T>, room_name: Name, room: usize, values: &[T]) -> Result<()> {
    require!(values.len() <= room, Arg, "{room_name} is {room}, but the datatype has {}", values.len());
    array.write(values.iter().cloned())
}
