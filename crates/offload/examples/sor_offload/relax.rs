//! Half a sweep, as a device's kernel and as a rank's function.

use rmpi::Result;
use rmpi_offload::{Kernel, KernelSource, Server, Target};

/// How many rows a thread takes, so that few threads contend for the largest change.
pub const ROWS: usize = 4;

/// Floats that are not negative are ordered as their bits are.
const RELAX: &str = "
#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#define BITS(value) as_ulong(value)
#define RAISE(word, bits) atom_max(word, bits)
#else
#define BITS(value) (unsigned long)__double_as_longlong(value)
#define RAISE(word, bits) atomicMax((unsigned long long *)(word), (unsigned long long)(bits))
#endif

KERNEL void relax(GLOBAL double *cells, GLOBAL unsigned long *largest, unsigned long slot,
                  unsigned long height, unsigned long width, unsigned long colour, double omega) {
    unsigned long first = 1 + GLOBAL_Y * ROWS, stride = width + 2, most = 0;
    for (unsigned long row = first; row < first + ROWS && row <= height; row++) {
        unsigned long column = 1 + 2 * GLOBAL_X + (colour + row + 1) % 2;
        if (column > width) continue;
        GLOBAL double *cell = cells + row * stride + column;
        double around = *(cell - stride) + cell[stride] + cell[-1] + cell[1];
        double change = omega * (0.25 * around - *cell);
        *cell += change;
        if (BITS(fabs(change)) > most) most = BITS(fabs(change));
    }
    if (most > largest[slot]) RAISE(largest + slot, most);
    if (GLOBAL_X == 0 && GLOBAL_Y == 0) largest[1 - slot] = 0;
}";

#[allow(unsafe_code)]
pub fn kernel(target: &Target) -> Result<Kernel> {
    if target.api().is_none() {
        return target.function("relax");
    }
    let source = KernelSource::new(RELAX).define("ROWS", ROWS).without_fma();
    // SAFETY: it touches a block of `height` by `width` with its ghosts, and two slots.
    unsafe { target.compile(&source) }?.kernel("relax")
}

pub fn server() -> Server<'static> {
    type Arguments<'a> = (&'a mut [f64], &'a mut [u64], usize, usize, usize, usize, f64);
    Server::new().define("relax", |call| {
        let (cells, largest, slot, height, width, colour, omega): Arguments<'_> =
            call.arguments()?;
        let stride = width + 2;
        for row in 1..=height {
            for at in
                (1 + (colour + row + 1) % 2..=width).step_by(2).map(|column| row * stride + column)
            {
                let around =
                    cells[at - stride] + cells[at + stride] + cells[at - 1] + cells[at + 1];
                let change = omega * (0.25 * around - cells[at]);
                cells[at] += change;
                largest[slot] = largest[slot].max(change.abs().to_bits());
            }
        }
        largest[1 - slot] = 0;
        Ok(())
    })
}
