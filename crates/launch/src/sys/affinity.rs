//! The CPUs on which a thread may run. The C library's sets end at 1,024, and a kernel with more refuses
//! to fill one.
#![allow(unsafe_code)]

use std::io;

use libc::c_ulong;

/// The most that Linux can be built for.
const CPUS_MAX: usize = 8192;
const WORD_BITS: usize = c_ulong::BITS as usize;

/// A set of CPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuMask([c_ulong; CPUS_MAX / WORD_BITS]);

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl CpuMask {
    /// Those of `cpus` that a machine can have.
    pub fn of(cpus: &[usize]) -> Self {
        let mut words = [0; CPUS_MAX / WORD_BITS];
        for cpu in cpus.iter().filter(|&&cpu| cpu < CPUS_MAX) {
            words[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS);
        }
        Self(words)
    }

    /// Those on which this thread may run.
    pub fn of_this_thread() -> io::Result<Self> {
        let mut mask = Self::of(&[]);
        // SAFETY: it writes no more than the length that it is told.
        check(unsafe {
            libc::sched_getaffinity(0, size_of::<Self>(), mask.0.as_mut_ptr().cast())
        })?;
        Ok(mask)
    }

    /// In rising order.
    pub fn cpus(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        let of_word = |(index, &word): (usize, &c_ulong)| {
            (0..WORD_BITS)
                .filter(move |bit| word >> bit & 1 == 1)
                .map(move |bit| index * WORD_BITS + bit)
        };
        words.flat_map(of_word)
    }

    /// Confines this thread to them. It only makes a system call, so a new child may call it.
    pub fn apply(&self) -> io::Result<()> {
        // SAFETY: it reads no more than the length that it is told.
        check(unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_holds_any_cpu_and_the_kernel_takes_it() {
        assert_eq!(
            Vec::from_iter(CpuMask::of(&[4000, 0, 1024, 63, 64, 8191, 8192]).cpus()),
            [0, 63, 64, 1024, 4000, 8191]
        );
        let first = CpuMask::of_this_thread().unwrap().cpus().next().unwrap();
        CpuMask::of(&[first, 8191]).apply().unwrap();
        assert_eq!(Vec::from_iter(CpuMask::of_this_thread().unwrap().cpus()), [first]);
    }
}
