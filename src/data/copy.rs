//! The copy that every payload goes through.
use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
use super::vectors;

pub(crate) const LINE_BYTES: usize = 64;
/// The smallest that there are.
pub(crate) const PAGE_BYTES: usize = 4096;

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
        vectors::BYTES_MIN.. => vectors::copy(to, from),
        _ => to.copy_from_slice(from),
    }
}

/// [`copy_bytes`] for a source that is in no cache.
#[inline(always)]
pub(crate) fn copy_from_memory(to: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if from.len() >= vectors::QUARTERED_BYTES_MIN {
        return vectors::copy_in_quarters(to, from);
    }
    copy_bytes(to, from);
}

/// Whether the processor is AMD's, on which some ways to copy differ severalfold from others'.
pub(crate) static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0).ebx == u32::from_le_bytes(*b"Auth");
    #[cfg(not(target_arch = "x86_64"))]
    false
});

/// Whether `rep movsb`, which the kernel and `memcpy` use, crawls between these addresses. AMD's
/// processors go byte by byte where a destination lies just past its source within their pages.
pub(crate) fn string_copy_crawls(to: usize, from: usize) -> bool {
    (1..32).contains(&(to.wrapping_sub(from) % 4096)) && *IS_AMD
}

#[cfg(test)]
pub(crate) fn copies_exactly(copy: fn(&mut [u8], &[u8]), lengths: impl Iterator<Item = usize>) {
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
    use super::{copies_exactly, copy_bytes, copy_from_memory};

    #[test]
    fn every_length_is_copied_at_every_alignment_and_nothing_more() {
        copies_exactly(copy_bytes, (0..70).chain(2040..2310));
        copies_exactly(copy_from_memory, (0..70).chain((16_380..17_000).step_by(7)));
    }
}
