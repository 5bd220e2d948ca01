//! Making and freeing datatypes.

use crate::object::datatype::{Distribution, PAIRS, Recipe, TypeMap, darray, subarray, too_large};
use crate::prelude::*;

/// Writes down a constructor's arguments, in their order. The large-count form keeps what it widens
/// in a list of its own.
struct RecipeBuilder(Form, Recipe);

impl RecipeBuilder {
    fn new(combiner: i32, form: Form) -> Self {
        Self(form, Recipe { combiner, ..Recipe::default() })
    }

    fn integers(mut self, values: &[i32]) -> Self {
        self.1.integers.extend(values);
        self
    }

    fn counts(mut self, values: &[Count]) -> Self {
        match self.0 {
            Form::Plain => self.1.integers.extend(values.iter().map(|&value| value as i32)),
            Form::Large => self.1.large_counts.extend(values),
        }
        self
    }

    fn bytes(mut self, values: &[ByteCount]) -> Self {
        match self.0 {
            Form::Plain => self.1.addresses.extend(values),
            Form::Large => self.1.large_counts.extend(values),
        }
        self
    }

    fn build(mut self, from: &[Datatype], map: TypeMap) -> Result<Type> {
        self.1.datatypes =
            from.iter().map(|datatype| Ok(datatype.get()?.share())).collect::<Result<_>>()?;
        Ok(Type::new(map, self.1))
    }

    fn make(self, from: &[Datatype], map: TypeMap, newtype: Out<Datatype>) -> Result<()> {
        newtype.check()?;
        newtype.set(Handle::new(self.build(from, map)?))
    }
}

fn map_of(datatype: Datatype) -> Result<&'static TypeMap> {
    Ok(&datatype.get()?.map)
}

/// Blocks as their length, displacement and datatype. Displacements count `unit` bytes.
fn blocks(blocks: impl Iterator<Item = (Count, i64, Datatype)>, unit: i64) -> Result<TypeMap> {
    let block = |(length, displacement, datatype): (Count, i64, Datatype)| {
        map_of(datatype)?
            .contiguous(length)?
            .shifted(displacement.checked_mul(unit).ok_or_else(too_large)?)
    };
    TypeMap::joined(blocks.map(block))
}

pub fn type_contiguous(
    form: Form,
    count: Count,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let map = map_of(oldtype)?.contiguous(count)?;
    RecipeBuilder::new(COMBINER_CONTIGUOUS, form).counts(&[count]).make(&[oldtype], map, newtype)
}

pub fn type_vector(
    form: Form,
    count: Count,
    blocklength: Count,
    stride: Count,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let old = map_of(oldtype)?;
    let map = old
        .contiguous(blocklength)?
        .repeated(count, stride.checked_mul(old.extent()).ok_or_else(too_large)?)?;
    RecipeBuilder::new(COMBINER_VECTOR, form).counts(&[count, blocklength, stride]).make(
        &[oldtype],
        map,
        newtype,
    )
}

pub fn type_create_hvector(
    form: Form,
    count: Count,
    blocklength: Count,
    stride: ByteCount,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let map = map_of(oldtype)?.contiguous(blocklength)?.repeated(count, stride)?;
    RecipeBuilder::new(COMBINER_HVECTOR, form).counts(&[count, blocklength]).bytes(&[stride]).make(
        &[oldtype],
        map,
        newtype,
    )
}

pub fn type_indexed(
    form: Form,
    count: Count,
    array_of_blocklengths: Counts,
    array_of_displacements: Counts,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let lengths = array_of_blocklengths.to_vec(length(count)?)?;
    let places = array_of_displacements.to_vec(lengths.len())?;
    let map = blocks(
        lengths.iter().zip(&places).map(|(&length, &at)| (length, at, oldtype)),
        map_of(oldtype)?.extent(),
    )?;
    RecipeBuilder::new(COMBINER_INDEXED, form)
        .counts(&[count])
        .counts(&lengths)
        .counts(&places)
        .make(&[oldtype], map, newtype)
}

pub fn type_create_hindexed(
    form: Form,
    count: Count,
    array_of_blocklengths: Counts,
    array_of_displacements: ByteCounts,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let lengths = array_of_blocklengths.to_vec(length(count)?)?;
    let places = array_of_displacements.slice(lengths.len())?;
    let map = blocks(lengths.iter().zip(places).map(|(&length, &at)| (length, at, oldtype)), 1)?;
    RecipeBuilder::new(COMBINER_HINDEXED, form)
        .counts(&[count])
        .counts(&lengths)
        .bytes(places)
        .make(&[oldtype], map, newtype)
}

pub fn type_create_indexed_block(
    form: Form,
    count: Count,
    blocklength: Count,
    array_of_displacements: Counts,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let places = array_of_displacements.to_vec(length(count)?)?;
    let map =
        blocks(places.iter().map(|&at| (blocklength, at, oldtype)), map_of(oldtype)?.extent())?;
    RecipeBuilder::new(COMBINER_INDEXED_BLOCK, form)
        .counts(&[count, blocklength])
        .counts(&places)
        .make(&[oldtype], map, newtype)
}

pub fn type_create_hindexed_block(
    form: Form,
    count: Count,
    blocklength: Count,
    array_of_displacements: ByteCounts,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let places = array_of_displacements.slice(length(count)?)?;
    let map = blocks(places.iter().map(|&at| (blocklength, at, oldtype)), 1)?;
    RecipeBuilder::new(COMBINER_HINDEXED_BLOCK, form)
        .counts(&[count, blocklength])
        .bytes(places)
        .make(&[oldtype], map, newtype)
}

pub fn type_create_struct(
    form: Form,
    count: Count,
    array_of_blocklengths: Counts,
    array_of_displacements: ByteCounts,
    array_of_types: Array<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let lengths = array_of_blocklengths.to_vec(length(count)?)?;
    let (places, types) =
        (array_of_displacements.slice(lengths.len())?, array_of_types.slice(lengths.len())?);
    let map =
        blocks((0..lengths.len()).map(|at| (lengths[at], places[at], types[at])), 1)?.padded()?;
    RecipeBuilder::new(COMBINER_STRUCT, form)
        .counts(&[count])
        .counts(&lengths)
        .bytes(places)
        .make(types, map, newtype)
}

/// The indices of an array's axes, from the fastest to the slowest.
fn axes(ndims: i32, order: i32) -> Result<Vec<usize>> {
    match (usize::try_from(ndims), order) {
        (Ok(ndims @ 1..), ORDER_C) => Ok((0..ndims).rev().collect()),
        (Ok(ndims @ 1..), ORDER_FORTRAN) => Ok((0..ndims).collect()),
        (Ok(1..), _) => fail!(ERR_ARG, "{order} is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN"),
        _ => fail!(ERR_DIMS, "an array cannot have {ndims} axes"),
    }
}

pub fn type_create_subarray(
    form: Form,
    ndims: i32,
    array_of_sizes: Counts,
    array_of_subsizes: Counts,
    array_of_starts: Counts,
    order: i32,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let axes = axes(ndims, order)?;
    let (sizes, lengths) =
        (array_of_sizes.to_vec(axes.len())?, array_of_subsizes.to_vec(axes.len())?);
    let starts = array_of_starts.to_vec(axes.len())?;
    let map = subarray(
        map_of(oldtype)?,
        axes.iter().map(|&axis| [sizes[axis], lengths[axis], starts[axis]]),
    )?;
    let builder = RecipeBuilder::new(COMBINER_SUBARRAY, form)
        .integers(&[ndims])
        .counts(&[sizes, lengths, starts].concat());
    builder.integers(&[order]).make(&[oldtype], map, newtype)
}

pub fn type_create_darray(
    form: Form,
    size: i32,
    rank: i32,
    ndims: i32,
    array_of_gsizes: Counts,
    array_of_distribs: Array<i32>,
    array_of_dargs: Array<i32>,
    array_of_psizes: Array<i32>,
    order: i32,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let axes = axes(ndims, order)?;
    let (sizes, kinds) =
        (array_of_gsizes.to_vec(axes.len())?, array_of_distribs.slice(axes.len())?);
    let (arguments, grid) = (array_of_dargs.slice(axes.len())?, array_of_psizes.slice(axes.len())?);
    let ranks =
        grid.iter().try_fold(1, |product, &ranks| ranks.checked_mul(product).filter(|_| ranks > 0));
    if ranks != Some(size) || !(0..size).contains(&rank) {
        return fail!(ERR_ARG, "rank {rank} of {size} is not in a grid of {grid:?}");
    }
    let distribution = |&axis: &usize| Distribution {
        size: sizes[axis],
        kind: kinds[axis],
        argument: arguments[axis],
        ranks: grid[axis].into(),
        coordinate: (rank / grid[axis + 1..].iter().product::<i32>() % grid[axis]).into(),
    };
    let map = darray(map_of(oldtype)?, axes.iter().map(distribution))?;
    let builder =
        RecipeBuilder::new(COMBINER_DARRAY, form).integers(&[size, rank, ndims]).counts(&sizes);
    builder.integers(&[kinds, arguments, grid, &[order]].concat()).make(&[oldtype], map, newtype)
}

pub fn type_create_resized(
    form: Form,
    oldtype: Datatype,
    lb: ByteCount,
    extent: ByteCount,
    newtype: Out<Datatype>,
) -> Result<()> {
    let map = map_of(oldtype)?.resized(lb, extent)?;
    RecipeBuilder::new(COMBINER_RESIZED, form).bytes(&[lb, extent]).make(&[oldtype], map, newtype)
}

pub fn type_dup(oldtype: Datatype, newtype: Out<Datatype>) -> Result<()> {
    let old = oldtype.get()?;
    newtype.set(DATATYPE_NULL)?;
    let copy =
        Ref::new(RecipeBuilder::new(COMBINER_DUP, Form::Plain).build(&[oldtype], old.map.clone())?);
    if old.is_committed() {
        copy.commit();
    }
    if let Err(error) = old.attributes.copy_to(oldtype.word(), &copy.attributes) {
        return copy.attributes.clear(copy.handle().word()).and(Err(error));
    }
    newtype.set(copy.into_handle())
}

pub fn type_commit(datatype: InOut<Datatype>) -> Result<()> {
    datatype.get()?.get().map(|datatype| datatype.commit())
}

pub fn type_free(datatype: InOut<Datatype>) -> Result<()> {
    let freed = datatype.freeable()?;
    if freed.recipe.is_predefined() {
        return fail!(ERR_TYPE, "a predefined datatype cannot be freed");
    }
    freed.attributes.clear(freed.handle().word())?;
    datatype.take().map(drop)
}

/// The first of `kinds`, given with their decimal precision and range, that meets the arguments.
/// Equal arguments give the same handle.
fn fortran_kind(
    combiner: i32,
    arguments: &[i32],
    kinds: &[(Datatype, &[i32])],
    newtype: Out<Datatype>,
) -> Result<()> {
    static MADE: Guarded<Vec<Ref<Type>>> = Guarded::new(Vec::new());
    let mut made = MADE.lock();
    if let Some(known) = made
        .iter()
        .find(|known| known.recipe.combiner == combiner && known.recipe.integers == arguments)
    {
        return newtype.set(known.handle());
    }
    let suffices = |(_, limits): &&(Datatype, &[i32])| {
        arguments.iter().zip(*limits).all(|(asked, limit)| asked <= limit)
    };
    let Some(&(kind, _)) = kinds.iter().find(suffices) else {
        return fail!(ERR_ARG, "no Fortran kind has the precision and range {arguments:?}");
    };
    let datatype = RecipeBuilder::new(combiner, Form::Plain)
        .integers(arguments)
        .build(&[], map_of(kind)?.clone())?;
    datatype.commit();
    newtype.set(made.push_mut(Ref::new(datatype)).handle())
}

const FLOAT_LIMITS: [&[i32]; 3] = [&[6, 37], &[15, 307], &[33, 4931]];

pub fn type_create_f90_real(p: i32, r: i32, newtype: Out<Datatype>) -> Result<()> {
    let kinds: Vec<_> = [REAL4, REAL8, REAL16].into_iter().zip(FLOAT_LIMITS).collect();
    fortran_kind(COMBINER_F90_REAL, &[p, r], &kinds, newtype)
}

pub fn type_create_f90_complex(p: i32, r: i32, newtype: Out<Datatype>) -> Result<()> {
    let kinds: Vec<_> = [COMPLEX8, COMPLEX16, COMPLEX32].into_iter().zip(FLOAT_LIMITS).collect();
    fortran_kind(COMBINER_F90_COMPLEX, &[p, r], &kinds, newtype)
}

pub fn type_create_f90_integer(r: i32, newtype: Out<Datatype>) -> Result<()> {
    let kinds: [(_, &[i32]); 5] = [
        (INTEGER1, &[2]),
        (INTEGER2, &[4]),
        (INTEGER4, &[9]),
        (INTEGER8, &[18]),
        (INTEGER16, &[38]),
    ];
    fortran_kind(COMBINER_F90_INTEGER, &[r], &kinds, newtype)
}

pub fn type_match_size(typeclass: i32, size: i32, datatype: Out<Datatype>) -> Result<()> {
    let kinds: &[Datatype] = match typeclass {
        TYPECLASS_INTEGER => &[INTEGER1, INTEGER2, INTEGER4, INTEGER8, INTEGER16],
        TYPECLASS_REAL => &[REAL2, REAL4, REAL8, REAL16],
        TYPECLASS_COMPLEX => &[COMPLEX4, COMPLEX8, COMPLEX16, COMPLEX32],
        _ => &[],
    };
    match kinds.iter().find(|kind| map_of(**kind).is_ok_and(|map| map.bytes == size.into())) {
        Some(&kind) => datatype.set(kind),
        None => fail!(ERR_ARG, "type class {typeclass} has no datatype of {size} bytes"),
    }
}

pub fn type_get_value_index(
    value_type: Datatype,
    index_type: Datatype,
    pair_type: Out<Datatype>,
) -> Result<()> {
    value_type.get().and(index_type.get())?;
    let found = PAIRS.iter().find(|&&(_, value, index)| (value, index) == (value_type, index_type));
    pair_type.set(found.map_or(DATATYPE_NULL, |&(pair, ..)| pair))
}
