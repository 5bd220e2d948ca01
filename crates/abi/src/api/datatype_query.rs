//! Asking about datatypes, and addresses.

use crate::object::datatype::Recipe;
use crate::prelude::*;

pub fn type_size(datatype: Datatype, size: CountOut) -> Result<()> {
    size.set_or_undefined(Some(datatype.get()?.map.bytes))
}

pub fn type_size_x(datatype: Datatype, size: Out<LargeCount>) -> Result<()> {
    type_size(datatype, size.into())
}

pub fn type_get_extent(datatype: Datatype, lb: ByteCountOut, extent: ByteCountOut) -> Result<()> {
    let map = &datatype.get()?.map;
    lb.set(map.bounds.start).and(extent.set(map.extent()))
}

pub fn type_get_extent_x(
    datatype: Datatype,
    lb: Out<LargeCount>,
    extent: Out<LargeCount>,
) -> Result<()> {
    type_get_extent(datatype, lb, extent)
}

pub fn type_get_true_extent(
    datatype: Datatype,
    true_lb: ByteCountOut,
    true_extent: ByteCountOut,
) -> Result<()> {
    let data = datatype.get()?.map.data();
    true_lb.set(data.start).and(true_extent.set(data.end - data.start))
}

pub fn type_get_true_extent_x(
    datatype: Datatype,
    true_lb: Out<LargeCount>,
    true_extent: Out<LargeCount>,
) -> Result<()> {
    type_get_true_extent(datatype, true_lb, true_extent)
}

pub fn type_set_name(datatype: Datatype, type_name: Text) -> Result<()> {
    datatype.get()?.name.set(type_name.bytes()?);
    Ok(())
}

pub fn type_get_name(datatype: Datatype, type_name: TextOut, resultlen: Out<i32>) -> Result<()> {
    // The standard has the header's names for these two as synonyms.
    let constant = match datatype {
        _ if datatype == LONG_LONG => Some("MPI_LONG_LONG_INT".into()),
        _ if datatype == C_FLOAT_COMPLEX => Some("MPI_C_COMPLEX".into()),
        _ => datatype.constant_name(),
    };
    datatype
        .optional()?
        .map_or(&Name::new(), |datatype| &datatype.name)
        .get(constant, type_name, resultlen)
}

fn plain_recipe(datatype: Datatype) -> Result<&'static Recipe> {
    match &datatype.get()?.recipe {
        recipe if recipe.large_counts.is_empty() => Ok(recipe),
        _ => fail!(ERR_TYPE, "the datatype was made with large counts: use the function's _c form"),
    }
}

pub fn type_get_envelope(
    datatype: Datatype,
    num_integers: Out<i32>,
    num_addresses: Out<i32>,
    num_datatypes: Out<i32>,
    combiner: Out<i32>,
) -> Result<()> {
    let recipe = plain_recipe(datatype)?;
    num_integers.set(recipe.integers.len() as i32)?;
    num_addresses.set(recipe.addresses.len() as i32)?;
    num_datatypes.set(recipe.datatypes.len() as i32)?;
    combiner.set(recipe.combiner)
}

pub fn type_get_envelope_c(
    datatype: Datatype,
    num_integers: Out<LargeCount>,
    num_addresses: Out<LargeCount>,
    num_large_counts: Out<LargeCount>,
    num_datatypes: Out<LargeCount>,
    combiner: Out<i32>,
) -> Result<()> {
    let recipe = &datatype.get()?.recipe;
    let outputs = [num_integers, num_addresses, num_large_counts, num_datatypes];
    outputs.into_iter().zip(recipe.lengths()).try_for_each(|(out, length)| out.set(length))?;
    combiner.set(recipe.combiner)
}

/// `room` is in the order of [`Recipe::lengths`].
fn write_contents(
    recipe: &Recipe,
    room: [i64; 4],
    integers: ArrayMut<i32>,
    addresses: ArrayMut<Aint>,
    datatypes: ArrayMut<Datatype>,
) -> Result<()> {
    if recipe.combiner == COMBINER_NAMED {
        return fail!(ERR_TYPE, "a named datatype has no contents");
    }
    if room.iter().zip(recipe.lengths()).any(|(&room, needed)| room < needed) {
        return fail!(ERR_ARG, "the arrays are shorter than MPI_Type_get_envelope says");
    }
    integers.fill(recipe.integers.iter().copied())?;
    addresses.fill(recipe.addresses.iter().copied())?;
    datatypes.fill(recipe.datatypes.iter().map(Type::handle_to_free))
}

pub fn type_get_contents(
    datatype: Datatype,
    max_integers: i32,
    max_addresses: i32,
    max_datatypes: i32,
    array_of_integers: ArrayMut<i32>,
    array_of_addresses: ArrayMut<Aint>,
    array_of_datatypes: ArrayMut<Datatype>,
) -> Result<()> {
    let room = [max_integers, max_addresses, 0, max_datatypes].map(i64::from);
    write_contents(
        plain_recipe(datatype)?,
        room,
        array_of_integers,
        array_of_addresses,
        array_of_datatypes,
    )
}

pub fn type_get_contents_c(
    datatype: Datatype,
    max_integers: LargeCount,
    max_addresses: LargeCount,
    max_large_counts: LargeCount,
    max_datatypes: LargeCount,
    array_of_integers: ArrayMut<i32>,
    array_of_addresses: ArrayMut<Aint>,
    array_of_large_counts: ArrayMut<LargeCount>,
    array_of_datatypes: ArrayMut<Datatype>,
) -> Result<()> {
    let (recipe, room) =
        (&datatype.get()?.recipe, [max_integers, max_addresses, max_large_counts, max_datatypes]);
    write_contents(recipe, room, array_of_integers, array_of_addresses, array_of_datatypes)?;
    array_of_large_counts.fill(recipe.large_counts.iter().copied())
}

pub fn get_address(location: SendBuffer, address: Out<Aint>) -> Result<()> {
    address.set(location.address() as Aint)
}

pub fn aint_add(base: Aint, disp: Aint) -> Aint {
    base.wrapping_add(disp)
}

pub fn aint_diff(addr1: Aint, addr2: Aint) -> Aint {
    addr1.wrapping_sub(addr2)
}
