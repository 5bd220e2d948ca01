//! The copies that payloads go through, and the choice among them.

#[cfg(target_arch = "x86_64")]
use crate::sys::x86_copy;
#[cfg(target_arch = "x86_64")]
use crate::tuning::Tuning;

/// Below this, the latency of memory outweighs what a non-temporal store saves.
pub(super) const UNCACHED_BYTES_MIN: usize = 2 << 10;

/// `copy_from_slice` that spares the call to `memcpy` for a number or two, and avoids its
/// slow cases.
#[inline(always)]
pub(crate) fn copy_bytes(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn overlapping_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let tail = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[tail..][..N].copy_from_slice(&from[tail..][..N]);
    }
    assert_eq!(to.len(), from.len());
    match from.len() {
        0 => {}
        8..=16 => overlapping_ends::<8>(to, from),
        4..8 => overlapping_ends::<4>(to, from),
        17..=32 => overlapping_ends::<16>(to, from),
        #[cfg(target_arch = "x86_64")]
        x86_copy::VECTOR_BYTES_MIN.. => copy_long(to, from),
        _ => to.copy_from_slice(from),
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(never)]
fn copy_long(to: &mut [u8], from: &[u8]) {
    if from.len() <= Tuning::get().vector_copy_bytes_max {
        x86_copy::copy_by_vectors(to, from);
    } else {
        to.copy_from_slice(from);
    }
}

/// [`copy_bytes`] for a source that is in no cache.
pub(crate) fn copy_from_memory(to: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if from.len() >= x86_copy::QUARTERED_BYTES_MIN {
        return x86_copy::copy_in_quarters(to, from);
    }
    copy_bytes(to, from);
}

/// [`copy_bytes`] into a buffer that will have left the cache before anybody reads it.
pub(crate) fn copy_to_memory(to: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if from.len() >= UNCACHED_BYTES_MIN {
        return x86_copy::copy_past_cache(to, from);
    }
    copy_bytes(to, from);
}

/// [`copy_bytes`] into lines that are in another core's cache.
pub(super) fn copy_taking_lines(to: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    x86_copy::copy_taking_lines(to, from);
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
}

/// The same address, with the provenance of whichever exposed allocation lies there, its own included.
/// The runs of one shape may lie in several. It costs no instruction.
#[inline(always)]
pub(super) fn anew(at: *mut u8) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(at.expose_provenance())
}

#[cfg(test)]
fn copies_exactly(copy: fn(&mut [u8], &[u8]), lengths: impl Iterator<Item = usize>) {
    for bytes in lengths {
        let source = Vec::from_iter((0..bytes + 7).map(|at| (at % 251 + 1) as u8));
        for start in 0..65 {
            let (mut target, from) = (vec![0; bytes + 200], &source[start % 7..][..bytes]);
            copy(&mut target[start..][..bytes], from);
            assert_eq!(&target[start..][..bytes], from);
            assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_at_every_alignment_and_nothing_more() {
        copies_exactly(copy_bytes, (0..70).chain(2040..2310));
        copies_exactly(copy_from_memory, (0..70).chain((16_380..17_000).step_by(7)));
        copies_exactly(copy_taking_lines, (0..3).chain(1000..1200));
        copies_exactly(copy_to_memory, (0..3).chain(2040..2180));
        #[cfg(target_arch = "x86_64")]
        copies_exactly(crate::sys::x86_copy::copy_by_vectors, 2040..2310);
    }
}
