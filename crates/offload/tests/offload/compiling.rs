//! What only a device has: a compiler, and kernels that can fault.

use rmpi_offload::{Api, In, InOut, KernelSource, Object, Out, Target};

use crate::harness::{Kind, assert_fails, job};
use crate::kernels::kernel;

on_devices! {
    a_source_that_does_not_compile_gives_the_log
    a_source_is_read_as_people_save_it_and_rounds_as_rust_does
    two_targets_wait_for_each_other_and_share_nothing
    only_cuda_loads_ptx
}

fn a_source_that_does_not_compile_gives_the_log(kind: Kind) {
    job(kind, 1, |_, target| {
        let source = KernelSource::new("KERNEL void broken() {\n\n    undeclared = 1;\n}")
            .define("UNUSED", 1);
        let line = if target.api() == Some(Api::Cuda) { "(3)" } else { ":3:" };
        // SAFETY: nothing is launched.
        assert_fails(
            unsafe { target.compile(&source) },
            &["rank 0", "does not compile", "undeclared", line],
        );
        Ok(())
    });
}

fn a_source_is_read_as_people_save_it_and_rounds_as_rust_does(kind: Kind) {
    job(kind, 1, |_, target| {
        let text = "\u{feff}\r\nKERNEL void f(GLOBAL double *x) {\r\n\tif (GLOBAL_X == 0) x[0] = x[0] * x[1] + x[LAST];\r\n}";
        // SAFETY: it is given three numbers.
        let program =
            unsafe { target.compile(&KernelSource::new(text).define("LAST", 2).without_fma()) }?;
        let mut x = [1.0 + f64::EPSILON, 1.0 - f64::EPSILON, -1.0];
        assert_ne!(x[0].mul_add(x[1], x[2]), 0.0);
        target.run(&program.kernel("f")?, 1, (InOut(&mut x),))?;
        assert_eq!(x[0], 0.0);
        assert_fails(target.run(&program.kernel("f")?, 1, (Object(&1),)), &["only a rank"]);
        Ok(())
    });
}

fn two_targets_wait_for_each_other_and_share_nothing(kind: Kind) {
    job(kind, 1, |world, one| {
        let api = one.api().unwrap();
        let other = Target::open(world, api, 0)?;
        let (fill, axpy) = (kernel(one, "late_fill")?, kernel(&other, "axpy")?);
        let (mut x, mut y) = (one.zeroed::<f64>(2)?, [1.0]);
        let mut late = one.launch(&fill, 1, (&mut x, 1.0, 2_usize))?;
        other.after(&late)?;
        other.run(&axpy, 1, (1.0, In(&[1.0]), InOut(&mut y), 1_usize))?;
        assert!(late.test()? && y == [2.0]);
        assert_fails(other.run(&axpy, 1, (1.0, &x, InOut(&mut y), 1_usize)), &["another target"]);
        assert_fails(one.run(&axpy, 1, (1.0, &x, InOut(&mut y), 1_usize)), &["another target"]);
        assert_fails(Target::open(world, api, 99), &["rank 0", "device 99"]);
        Ok(())
    });
}

const PTX: &str = "
.version 7.0
.target sm_52
.address_size 64
.visible .entry store(.param .u64 place, .param .u32 value)
{
    .reg .b32 %r<2>;
    .reg .b64 %rd<3>;
    ld.param.u64 %rd1, [place];
    ld.param.u32 %r1, [value];
    cvta.to.global.u64 %rd2, %rd1;
    st.global.u32 [%rd2], %r1;
    ret;
}";

fn only_cuda_loads_ptx(kind: Kind) {
    job(kind, 1, move |_, target| {
        // SAFETY: it is given one number to write.
        let (program, garbled) = unsafe { (target.load_ptx(PTX), target.load_ptx("no PTX")) };
        if kind != Kind::Cuda {
            assert_fails(program, &["only CUDA takes PTX"]);
            return Ok(());
        }
        assert_fails(garbled, &["does not load"]);
        let (store, mut place) = (program?.kernel("store")?, [0_u32]);
        assert_fails(
            target.run(&store, 1, (Out(&mut place), 7_u64)),
            &["takes 4 bytes as argument 2"],
        );
        // The stand-in driver runs only what was compiled from source.
        if !target.to_string().contains("Stand-in") {
            target.run(&store, 1, (Out(&mut place), 7_u32))?;
            assert_eq!(place, [7]);
        }
        Ok(())
    });
}

/// A fault ends the process's context, and so every other test in it.
#[test]
#[ignore = "needs CUDA, and a process to itself"]
fn a_cuda_kernel_that_faults_fails_its_signals_and_sends_nothing() {
    job(Kind::Cuda, 2, |world, target| {
        if world.rank() == 1 {
            assert_eq!(world.recv::<u8>(0, 0)?.0, b"still here");
            return Ok(());
        }
        // SAFETY: it touches nothing.
        let trap = unsafe {
            target.compile(&KernelSource::new("KERNEL void trap(GLOBAL int *x) { __trap(); }"))
        }?;
        let mut values = target.zeroed::<i32>(4)?;
        let cause = ["rank 0", "CUDA device 0", "CUDA_ERROR_"];
        assert_fails(
            target.launch(&trap.kernel("trap")?, 1, (&mut values,)).and_then(|it| it.wait()),
            &cause,
        );
        assert_fails(values.to_vec(), &cause);
        assert_fails(world.bsend(1, 0, &values), &cause);
        assert_fails(world.send(1, 0, &values), &cause);
        world.send(1, 0, b"still here")
    });
}
