//! Copies by x86-64's vector instructions, for the cases in which `memcpy` is slower.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

use super::cpu::{LINE_BYTES, prefetch_for_read, prefetch_for_write};

/// `memcpy` uses vectors itself below this.
pub(crate) const VECTOR_BYTES_MIN: usize = 2 << 10;
/// A page for each quarter.
pub(crate) const QUARTERED_BYTES_MIN: usize = 16 << 10;
const STEP_BYTES: usize = 128;
/// The processor's own prefetcher stops at the end of each page.
const PREFETCH_DISTANCE: usize = 1 << 10;

/// Whether [`copy_raw_by_vectors`] is possible for `bytes`.
#[inline]
pub(crate) fn has_vectors_for(bytes: usize) -> bool {
    bytes >= VECTOR_BYTES_MIN && is_x86_feature_detected!("avx2")
}

pub(crate) fn copy_by_vectors(to: &mut [u8], from: &[u8]) {
    if to.len() == from.len() && has_vectors_for(from.len()) {
        // SAFETY: both were just tested, and a mutable slice overlaps no other.
        unsafe { copy_raw_by_vectors(to.as_mut_ptr(), from.as_ptr(), from.len()) }
    } else {
        to.copy_from_slice(from);
    }
}

/// In assembly, so that the compiler neither turns it into `memcpy` nor sees its accesses.
///
/// # Safety
/// Both sides are mapped for `bytes` and lie apart, and [`has_vectors_for`] has said yes.
#[inline]
pub(crate) unsafe fn copy_raw_by_vectors(to: *mut u8, from: *const u8, bytes: usize) {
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

/// Asks for the destination's lines well before it writes them, but for none beyond it, which
/// another core may be reading.
pub(crate) fn copy_taking_lines(to: &mut [u8], from: &[u8]) {
    #[target_feature(enable = "avx2")]
    fn with_avx2(to: &mut [[u8; LINE_BYTES]], from: &[[u8; LINE_BYTES]]) {
        let last = to.as_ptr_range().end.wrapping_sub(1);
        to.iter()
            .take(PREFETCH_DISTANCE / LINE_BYTES)
            .for_each(|to| prefetch_for_write(to.as_ptr()));
        for (to, from) in to.iter_mut().zip(from) {
            let ahead = std::ptr::from_ref(to).wrapping_byte_add(PREFETCH_DISTANCE);
            prefetch_for_write(ahead.min(last).cast());
            *to = *from;
        }
    }
    if to.len() != from.len() || !is_x86_feature_detected!("avx2") {
        return to.copy_from_slice(from);
    }
    let (to_lines, to_rest) = to.as_chunks_mut();
    let (from_lines, from_rest) = from.as_chunks();
    // SAFETY: the processor has AVX2.
    unsafe { with_avx2(to_lines, from_lines) }
    to_rest.copy_from_slice(from_rest);
}

/// Four streams keep more lines on their way from memory than one does. From a cache they are slower.
pub(crate) fn copy_in_quarters(to: &mut [u8], from: &[u8]) {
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

/// Copies with non-temporal stores, which do not fetch the lines that they overwrite.
pub(crate) fn copy_past_cache(to: &mut [u8], from: &[u8]) {
    assert_eq!(to.len(), from.len());
    let lead = to.as_ptr().align_offset(LINE_BYTES).min(to.len());
    to[..lead].copy_from_slice(&from[..lead]);
    let (to_lines, to_rest) = to[lead..].as_chunks_mut::<LINE_BYTES>();
    let (from_lines, from_rest) = from[lead..].as_chunks::<LINE_BYTES>();
    to_rest.copy_from_slice(from_rest);
    let last = from.as_ptr_range().end.wrapping_sub(1);
    // SAFETY: SSE2 is part of x86-64, each access lies within a line of its slice, `to_lines` is
    // aligned, and the fence follows the streaming stores before anything else touches them.
    unsafe {
        for (to, from) in to_lines.iter_mut().zip(from_lines) {
            prefetch_for_read(from.as_ptr().wrapping_add(PREFETCH_DISTANCE).min(last));
            let (to, from) = (to.as_mut_ptr().cast::<__m128i>(), from.as_ptr().cast::<__m128i>());
            for part in 0..LINE_BYTES / size_of::<__m128i>() {
                _mm_stream_si128(to.add(part), _mm_loadu_si128(from.add(part)));
            }
        }
        _mm_sfence();
    }
}
