//! Copies by AVX2, for the cases in which `memcpy` is slower.
#![allow(unsafe_code)]

use super::copy::{IS_AMD, LINE_BYTES};

/// `memcpy` uses vectors itself below this, and stores past the cache well above the maximum.
pub(super) const BYTES_MIN: usize = 2 << 10;
const BYTES_MAX: usize = 4 << 20;
/// A page for each quarter.
pub(super) const QUARTERED_BYTES_MIN: usize = 16 << 10;
const STEP_BYTES: usize = 128;

/// Whether a loop of AVX2 is possible, and beats `memcpy` for `bytes`.
#[inline(always)]
pub(crate) fn prefers_vectors(bytes: usize) -> bool {
    (BYTES_MIN..=BYTES_MAX).contains(&bytes) && *IS_AMD && is_x86_feature_detected!("avx2")
}

#[inline(never)]
pub(super) fn copy(to: &mut [u8], from: &[u8]) {
    if to.len() == from.len() && prefers_vectors(from.len()) {
        // SAFETY: both were just tested, and a mutable slice overlaps no other.
        unsafe { copy_by_vectors(to.as_mut_ptr(), from.as_ptr(), from.len()) }
    } else {
        to.copy_from_slice(from);
    }
}

/// In assembly, so that the compiler neither turns it into `memcpy` nor sees its accesses.
///
/// # Safety
/// Both sides are mapped for `bytes` and lie apart, and [`prefers_vectors`] has said yes.
#[inline(always)]
pub(crate) unsafe fn copy_by_vectors(to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: the caller's promise. After the first line, steps start where `to` is aligned, and the
    // last is moved back to end with `bytes`.
    unsafe {
        std::arch::asm!(
            "vmovdqu ymm0, [rsi]",
            "vmovdqu ymm1, [rsi + 32]",
            "vmovdqu [rdi], ymm0",
            "vmovdqu [rdi + 32], ymm1",
            ".p2align 5",
            "2:",
            "vmovdqu ymm0, [rsi + rcx]",
            "vmovdqu ymm1, [rsi + rcx + 32]",
            "vmovdqu ymm2, [rsi + rcx + 64]",
            "vmovdqu ymm3, [rsi + rcx + 96]",
            "vmovdqu [rdi + rcx], ymm0",
            "vmovdqu [rdi + rcx + 32], ymm1",
            "vmovdqu [rdi + rcx + 64], ymm2",
            "vmovdqu [rdi + rcx + 96], ymm3",
            "add rcx, 128",
            "cmp rcx, rdx",
            "jbe 2b",
            "lea rax, [rdx + 128]",
            "cmp rcx, rax",
            "mov rcx, rdx",
            "jb 2b",
            "vzeroupper",
            in("rdi") to,
            in("rsi") from,
            in("rcx") to.addr().wrapping_neg() % LINE_BYTES,
            in("rdx") bytes - STEP_BYTES,
            clobber_abi("C"),
            options(nostack),
        );
    }
}

/// Four streams keep more lines on their way from memory than one does. From a cache they are slower.
#[inline(never)]
pub(super) fn copy_in_quarters(to: &mut [u8], from: &[u8]) {
    #[target_feature(enable = "avx2")]
    fn with_avx2(to: &mut [[u8; STEP_BYTES]], from: &[[u8; STEP_BYTES]]) {
        let quarter = from.len() / 4;
        for step in 0..quarter {
            for at in [0, 1, 2, 3].map(|index| index * quarter + step) {
                to[at] = from[at];
            }
        }
        to[4 * quarter..].copy_from_slice(&from[4 * quarter..]);
    }
    if from.len() < QUARTERED_BYTES_MIN || !is_x86_feature_detected!("avx2") {
        return to.copy_from_slice(from);
    }
    let lead = to.as_ptr().addr().wrapping_neg() % LINE_BYTES;
    to[..lead].copy_from_slice(&from[..lead]);
    let (to_steps, to_rest) = to[lead..].as_chunks_mut();
    let (from_steps, from_rest) = from[lead..].as_chunks();
    to_rest.copy_from_slice(from_rest);
    // SAFETY: the processor has AVX2.
    unsafe { with_avx2(to_steps, from_steps) }
}
