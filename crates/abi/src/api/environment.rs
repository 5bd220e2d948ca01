//! Starting and ending, versions, clocks and memory.

use std::sync::LazyLock;
use std::time::Instant;

use crate::ffi::wide_float::{Arithmetic, Format, Kernel, Shape};
use crate::prelude::*;
use crate::process::{self, Phase};

/// What the standard calls a node, as a hardware resource.
pub(super) const NODE_RESOURCE: &str = "mpi_shared_memory";
/// A cache line.
const ALIGNMENT_MIN: usize = 64;

pub fn init(_argc: InOut<i32>, _argv: ArgvInOut) -> Result<()> {
    process::initialize(THREAD_SINGLE, None)
}

/// Every level is provided, and at no cost.
pub(super) fn level_for(required: i32) -> i32 {
    let levels = [THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED];
    levels.into_iter().find(|&level| level >= required).unwrap_or(THREAD_MULTIPLE)
}

pub fn init_thread(
    _argc: InOut<i32>,
    _argv: ArgvInOut,
    required: i32,
    provided: Out<i32>,
) -> Result<()> {
    let level = level_for(required);
    process::initialize(level, None)?;
    provided.update(|provided| *provided = level);
    Ok(())
}

pub fn finalize() -> Result<()> {
    match process::phase() {
        Phase::Before => return Err(process::not_initialized()),
        Phase::Finalized => return fail!(ERR_OTHER, "MPI_Finalize has been called already"),
        Phase::Running { .. } => {}
    }
    for comm in [COMM_SELF, COMM_WORLD] {
        comm.get()?.attributes.clear(comm.word())?;
    }
    // Another rank may end the job while this one waits for it.
    rmpi::abi_support::flush_c_streams();
    process::finalize()
}

pub fn initialized(flag: Out<i32>) -> Result<()> {
    flag.set((process::phase() != Phase::Before).into())
}

pub fn finalized(flag: Out<i32>) -> Result<()> {
    flag.set((process::phase() == Phase::Finalized).into())
}

pub fn query_thread(provided: Out<i32>) -> Result<()> {
    match process::phase() {
        Phase::Running { thread_level, .. } => provided.set(thread_level),
        _ => process::get().and_then(|_| provided.set(THREAD_MULTIPLE)),
    }
}

pub fn is_thread_main(flag: Out<i32>) -> Result<()> {
    let this = std::thread::current().id();
    flag.set(
        matches!(process::phase(), Phase::Running { main_thread, .. } if main_thread == this)
            .into(),
    )
}

pub fn abort(_comm: Comm, errorcode: i32) -> Result<()> {
    process::abort(errorcode, &format!("called MPI_Abort with code {errorcode}"))
}

pub fn get_version(version: Out<i32>, subversion: Out<i32>) -> Result<()> {
    version.set(VERSION).and(subversion.set(SUBVERSION))
}

pub fn get_library_version(version: TextOut, resultlen: Out<i32>) -> Result<()> {
    resultlen
        .set(version.set(concat!("rmpi ", env!("CARGO_PKG_VERSION")), MAX_LIBRARY_VERSION_STRING)?)
}

pub fn get_processor_name(name: TextOut, resultlen: Out<i32>) -> Result<()> {
    resultlen.set(name.set(process::get()?.world.processor_name(), MAX_PROCESSOR_NAME)?)
}

pub fn get_hw_resource_info(hw_info: Out<Info>) -> Result<()> {
    hw_info.set(Handle::new(Hints::of(&[(NODE_RESOURCE, "true")])))
}

pub fn wtime() -> f64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_secs_f64()
}

pub fn wtick() -> f64 {
    1e-9
}

/// C declares it variadic, which the supported calling conventions let it ignore.
pub fn pcontrol(_level: i32) -> Result<()> {
    Ok(())
}

pub fn alloc_mem(size: Aint, info: Info, baseptr: AddressOut) -> Result<()> {
    let Ok(bytes) = usize::try_from(size) else {
        return fail!(ERR_ARG, "the size {size} is negative");
    };
    let asked = info.hint("mpi_minimum_memory_alignment")?;
    let asked = asked.and_then(|text| str::from_utf8(&text).ok()?.trim().parse::<usize>().ok());
    let alignment = asked.filter(|asked| asked.is_power_of_two()).unwrap_or(0).max(ALIGNMENT_MIN);
    baseptr.check()?;
    match system::allocate(bytes, alignment) {
        Some(start) => baseptr.set(start),
        None => fail!(ERR_NO_MEM, "out of memory for {bytes} bytes"),
    }
}

pub fn free_mem(base: Address) -> Result<()> {
    system::free(base);
    Ok(())
}

pub fn abi_get_version(abi_major: Out<i32>, abi_minor: Out<i32>) -> Result<()> {
    abi_major.set(ABI_VERSION).and(abi_minor.set(ABI_SUBVERSION))
}

pub fn abi_get_info(info: Out<Info>) -> Result<()> {
    let bytes = size_of::<Aint>().to_string();
    let sizes = ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"].map(|key| (key, &bytes[..]));
    info.set(Handle::new(Hints::of(&sizes)))
}

pub fn abi_get_fortran_info(info: Out<Info>) -> Result<()> {
    // Which types a program of MPICH's ABI has depends on the header that it was built with.
    if cfg!(mpich) {
        return info.set(INFO_NULL);
    }
    let hints = Hints::new();
    let key = |datatype: Datatype, what: &str| {
        format!("{}_{what}", datatype.constant_name().unwrap_or_default().to_lowercase())
    };
    for datatype in [LOGICAL, INTEGER, REAL, DOUBLE_PRECISION] {
        hints.set(
            key(datatype, "size").as_bytes(),
            datatype.get()?.map.bytes.to_string().as_bytes(),
        );
    }
    let has_half = Kernel(Format::Half, Shape::Real, Arithmetic::Sum).apply(&[], &mut []);
    let sized = LOGICAL1.place()..=COMPLEX32.place();
    let optional = datatype::BASICS
        .iter()
        .filter(|basic| sized.contains(&basic.handle.place()) || basic.handle == DOUBLE_COMPLEX);
    for basic in optional {
        let is_supported = has_half || basic.number != datatype::Number::F16;
        hints.set(key(basic.handle, "supported").as_bytes(), is_supported.to_string().as_bytes());
    }
    info.set(Handle::new(hints))
}

fn fortran_is_fixed() -> Result<()> {
    fail!(ERR_ABI, "Fortran's types are fixed as those of gfortran")
}

pub fn abi_set_fortran_info(_info: Info) -> Result<()> {
    fortran_is_fixed()
}

pub fn abi_get_fortran_booleans(
    logical_size: i32,
    logical_true: Buffer,
    logical_false: Buffer,
    is_set: Out<i32>,
) -> Result<()> {
    let bytes @ (1 | 2 | 4 | 8 | 16) = logical_size as usize else {
        return fail!(ERR_ARG, "no LOGICAL has {logical_size} bytes");
    };
    for (logical, value) in [(logical_true, 1_u128), (logical_false, 0)] {
        logical.with_bytes(0, bytes, |logical| {
            logical.copy_from_slice(&value.to_le_bytes()[..bytes])
        })?;
    }
    is_set.set(1)
}

pub fn abi_set_fortran_booleans(
    _logical_size: i32,
    _logical_true: Buffer,
    _logical_false: Buffer,
) -> Result<()> {
    fortran_is_fixed()
}
