//! The constants that are variables in MPICH's ABI, and what its Fortran bindings share with C.
#![allow(non_upper_case_globals)]

use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};

use crate::ffi::pointer::{UNWEIGHTED, WEIGHTS_EMPTY};
use crate::prelude::*;

type FortranStatus = [AtomicI32; F_STATUS_SIZE as usize];

macro_rules! exported {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(
            #[unsafe(no_mangle)]
            static $name: $type = $value;
        )*
    };
}

exported! {
    MPI_T_PVAR_ALL_HANDLES: usize = crate::tool::ALL_HANDLES;
    MPI_UNWEIGHTED: usize = UNWEIGHTED;
    MPI_WEIGHTS_EMPTY: usize = WEIGHTS_EMPTY;

    // For `mpi_f08` of MPICH 4.0, which cannot name the two above.
    MPIR_C_MPI_UNWEIGHTED: usize = UNWEIGHTED;
    MPIR_C_MPI_WEIGHTS_EMPTY: usize = WEIGHTS_EMPTY;

    // The bindings set these to their own variables.
    MPI_F_STATUS_IGNORE: AtomicUsize = AtomicUsize::new(0);
    MPI_F_STATUSES_IGNORE: AtomicUsize = AtomicUsize::new(0);
    MPIR_fortran_false: AtomicI32 = AtomicI32::new(0);
    MPIR_fortran_true: AtomicI32 = AtomicI32::new(1);

    MPIR_F08_MPI_STATUS_IGNORE_OBJ: FortranStatus = [const { AtomicI32::new(0) }; _];
    MPIR_F08_MPI_STATUSES_IGNORE_OBJ: FortranStatus = [const { AtomicI32::new(0) }; _];
    MPI_F08_STATUS_IGNORE: AtomicPtr<FortranStatus> = pointer_to(&MPIR_F08_MPI_STATUS_IGNORE_OBJ);
    MPI_F08_STATUSES_IGNORE: AtomicPtr<FortranStatus> = pointer_to(&MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
}

const fn pointer_to(status: &'static FortranStatus) -> AtomicPtr<FortranStatus> {
    AtomicPtr::new(std::ptr::from_ref(status).cast_mut())
}

/// `MPI_COMM_DUP_FN` and its like.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _handle: i32,
    _key: i32,
    _state: Address,
    value: Address,
    copy: AddressOut,
    keep: Out<i32>,
) -> i32 {
    copy.set(value).and(keep.set(1)).map_or_else(|error| error.code(), |()| SUCCESS)
}
