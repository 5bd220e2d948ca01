//! Most tests here run on each kind of target. Those on a rank need no driver. `tests/run` runs the
//! others, and all of them again with ranks that are processes.
#![allow(unsafe_code)]

/// Makes each function a test for each kind of target.
macro_rules! on_every_target {
    ($($test:ident)*) => {
        mod rank {
            $(#[test] fn $test() { super::$test(crate::harness::Kind::Rank) })*
        }
        on_devices!($($test)*);
    };
}

macro_rules! on_devices {
    ($($test:ident)*) => {
        mod opencl {
            $(#[test] #[ignore = "needs OpenCL"] fn $test() { super::$test(crate::harness::Kind::OpenCl) })*
        }
        mod cuda {
            $(#[test] #[ignore = "needs CUDA"] fn $test() { super::$test(crate::harness::Kind::Cuda) })*
        }
    };
}

mod collectives;
mod compiling;
mod harness;
mod kernels;
mod launches;
mod messages;
mod programs;
mod servers;
