//! The tests' kernels, for devices and for ranks.

use std::time::Duration;

use rmpi::Result;
use rmpi_offload::{Kernel, KernelSource, Server, Target, Value};

const SOURCE: &str = "
KERNEL void axpy(double a, GLOBAL const double *x, GLOBAL double *y, unsigned long count) {
    if (GLOBAL_X < count) y[GLOBAL_X] += a * x[GLOBAL_X];
}

typedef struct { long width, height, depth; } Box;
KERNEL void number(GLOBAL long *cells, Box box) {
    if (GLOBAL_X < box.width && GLOBAL_Y < box.height && GLOBAL_Z < box.depth)
        cells[(GLOBAL_Z * box.height + GLOBAL_Y) * box.width + GLOBAL_X] =
            GLOBAL_Z * 10000 + GLOBAL_Y * 100 + GLOBAL_X;
}

// One thread, which takes some milliseconds before it writes.
KERNEL void late_fill(GLOBAL double *values, double first, unsigned long count) {
    if (GLOBAL_X > 0) return;
    unsigned long state = count | 1;
    for (int step = 0; step < 2000000; step++) state = (state ^ state << 13) ^ (state ^ state << 13) >> 7;
    for (unsigned long at = 0; at < count; at++) values[at] = state ? first + at : 0;
}

KERNEL void halve(GLOBAL double *state, GLOBAL unsigned int *stop) {
    if (GLOBAL_X > 0 || *stop) return;
    state[0] /= 2;
    state[1] += 1;
    *stop = state[0] < 1;
}";

pub fn kernel(target: &Target, name: &str) -> Result<Kernel> {
    match target.api() {
        None => target.function(name),
        // SAFETY: the tests give each kernel the lengths of its arguments.
        Some(_) => unsafe { target.compile(&KernelSource::new(SOURCE)) }?.kernel(name),
    }
}

pub fn server() -> Server<'static> {
    Server::new()
        .define("axpy", |call| {
            let (a, x, y, count): (f64, &[f64], &mut [f64], usize) = call.arguments()?;
            (0..count).for_each(|at| y[at] += a * x[at]);
            Ok(())
        })
        .define("number", |call| {
            let (cells, Value([width, height, _])): (&mut [i64], Value<[i64; 3]>) =
                call.arguments()?;
            assert_eq!(call.extent().iter().product::<usize>(), cells.len());
            for (at, cell) in (0..).zip(cells) {
                *cell = at / (width * height) * 10_000 + at / width % height * 100 + at % width;
            }
            Ok(())
        })
        .define("late_fill", |call| {
            let (values, first, _): (&mut [f64], f64, usize) = call.arguments()?;
            std::thread::sleep(Duration::from_millis(5));
            values.iter_mut().enumerate().for_each(|(at, value)| *value = first + at as f64);
            Ok(())
        })
        .define("halve", |call| {
            let (state, stop): (&mut [f64], &mut [u32]) = call.arguments()?;
            if stop[0] == 0 {
                (state[0], state[1]) = (state[0] / 2.0, state[1] + 1.0);
                stop[0] = (state[0] < 1.0).into();
            }
            Ok(())
        })
}
