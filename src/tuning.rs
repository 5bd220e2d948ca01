//! The thresholds that choose between ways to move data, and that depend on the machine.
//!
//! `RMPI_TUNING` forces them, so that any machine can run every path and a failure can be replayed.
//! Each is one rank's own choice: the ranks of a job need not agree.

use std::sync::{LazyLock, Mutex, MutexGuard};

use crate::locked::MutexExt;
use crate::sys::cpu;

const VARIABLE: &str = "RMPI_TUNING";
/// As a minimum, this turns a path off.
const NEVER: usize = usize::MAX;

/// What the thresholds follow from.
#[derive(Clone, Copy)]
struct Facts {
    /// A core's own cache.
    cache_bytes: usize,
    /// See [`cpu::has_slow_string_copy`].
    has_slow_string_copy: bool,
}

impl Facts {
    const GENERIC: Self = Self { cache_bytes: 1 << 20, has_slow_string_copy: false };
    const AMD: Self = Self { has_slow_string_copy: true, ..Self::GENERIC };

    fn detect() -> Self {
        // A larger one is shared among cores.
        let own = cpu::core_cache_bytes().map(|bytes| bytes.clamp(256 << 10, 2 << 20));
        let cache_bytes = own.unwrap_or(Self::GENERIC.cache_bytes);
        Self { cache_bytes, has_slow_string_copy: cpu::has_slow_string_copy() }
    }
}

macro_rules! thresholds {
    (|$facts:ident| $($(#[doc = $doc:literal])* $name:ident: $value:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) struct Tuning {
            $($(#[doc = $doc])* pub(crate) $name: usize,)*
        }

        impl Tuning {
            pub(crate) const NAMES: &[&str] = &[$(stringify!($name)),*];
            pub(crate) const DESCRIPTIONS: &[&str] = &[$(concat!($($doc),*)),*];

            fn of($facts: Facts) -> Self {
                Self { $($name: $value,)* }
            }

            pub(crate) fn threshold(&mut self, name: &str) -> Option<&mut usize> {
                match name {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    _ => None,
                }
            }
        }
    };
}

thresholds! { |facts|
    /// Up to here two cores that each make one copy, through shared memory, beat a handshake and a
    /// system call. The message and its bounce buffers then stay in a core's own cache.
    shm_eager_bytes_max: facts.cache_bytes / 2;
    /// Up to here they beat the kernel's single copy, which pins each page, even after a handshake. But
    /// they need a sender that is polling. Beyond, the buffers outgrow a core's share of the cache.
    attended_frames_bytes_max: 2 << 20;
    /// A sender goes round so many bytes of bounce buffers. Lines are a third quicker to write once
    /// they have left their reader's own cache.
    bounce_bytes: 2 * facts.cache_bytes;
    /// From here a put or get on the program's memory is a single copy, if its target is not polling.
    window_single_copy_bytes_min: 16 << 10;
    /// Up to here a network's round trip costs more than copying an early arrival.
    network_eager_bytes_max: 512 << 10;
    /// Up to here two copies through bounce buffers cost less than a round trip and two registrations.
    ofi_eager_bytes_max: 128 << 10;
    /// What windows leave to libfabric: 0 nothing, 1 what the card does itself, 2 also the reads and
    /// writes of a provider in software, and 3 its atomics too.
    ofi_window_offload: 1;
    /// From here, data for another core is stored past the cache if that proves much quicker.
    timed_handover_bytes_min: 2 << 10;
    /// From here it is in any case.
    uncached_handover_bytes_min: NEVER;
    /// From here the outputs of a node collective, all members' together, outgrow the cache, and are
    /// stored past it. Two members count as one.
    uncached_outputs_bytes_min: 8 << 20;
    /// Up to here a loop of AVX2 beats `memcpy`, whose `rep movsb` is slow to fetch lines from another
    /// core. Where that has slow offsets too, the loop serves until `memcpy` stores past the cache.
    vector_copy_bytes_max: if facts.has_slow_string_copy { 4 << 20 } else { facts.cache_bytes / 2 };
    /// From here a single copy takes a detour if its destination lies 1 to 31 bytes past its source
    /// within a page, and a frame for a socket is padded so that it does not.
    detour_bytes_min: if facts.has_slow_string_copy { 1 << 10 } else { NEVER };
}

/// The thresholds while the tool interface may still change them.
pub(crate) struct Draft {
    pub(crate) tuning: Tuning,
    /// They have been copied for use.
    pub(crate) is_final: bool,
    mistake: Option<String>,
}

static DRAFT: LazyLock<Mutex<Draft>> = LazyLock::new(|| {
    let detected = Tuning::of(Facts::detect());
    let settings = std::env::var_os(VARIABLE).unwrap_or_default();
    let (tuning, mistake) = match detected.with(&settings.to_string_lossy()) {
        Ok(forced) => (forced, None),
        Err(mistake) => (detected, Some(format!("{VARIABLE}: {mistake}"))),
    };
    Mutex::new(Draft { tuning, is_final: false, mistake })
});

static CHOSEN: LazyLock<Tuning> = LazyLock::new(|| {
    let mut draft = Tuning::draft();
    draft.is_final = true;
    draft.tuning
});

impl Tuning {
    /// This process's thresholds.
    #[inline]
    pub(crate) fn get() -> &'static Self {
        &CHOSEN
    }

    pub(crate) fn draft() -> MutexGuard<'static, Draft> {
        DRAFT.locked()
    }

    /// Makes them final, and says what is wrong with `RMPI_TUNING`. A rank must not start if anything is.
    pub(crate) fn check() -> Result<(), String> {
        Self::get();
        Self::draft().mistake.clone().map_or(Ok(()), Err)
    }

    /// Applies a list such as `generic,shm_eager_bytes_max=65536`, from left to right.
    fn with(mut self, settings: &str) -> Result<Self, String> {
        for setting in settings.split(',').map(str::trim) {
            match setting.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
                None if setting.is_empty() => {}
                None if setting == "generic" => self = Self::of(Facts::GENERIC),
                None if setting == "amd" => self = Self::of(Facts::AMD),
                None => return Err(format!("`{setting}` is not `generic`, `amd` or NAME=BYTES")),
                Some((name, value)) => {
                    let names = Self::NAMES.join(", ");
                    let unknown = || format!("`{name}` is not a threshold; there are {names}");
                    *self.threshold(name).ok_or_else(unknown)? =
                        value.parse().map_err(|_| format!("`{value}` is not a number of bytes"))?;
                }
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::{Facts, Tuning};

    #[test]
    fn settings_apply_from_left_to_right() {
        let [generic, amd] = [Facts::GENERIC, Facts::AMD].map(Tuning::of);
        let forced = amd.with("detour_bytes_min=1, generic ,shm_eager_bytes_max = 64,");
        assert_eq!(forced, Ok(Tuning { shm_eager_bytes_max: 64, ..generic }));
        assert_eq!(generic.with("amd"), Ok(amd));
        assert_eq!(amd.with(""), Ok(amd));
    }

    #[test]
    fn a_mistake_is_named() {
        for (settings, named) in [
            ("intel", "`intel`"),
            ("eager=1", "shm_eager_bytes_max"),
            ("detour_bytes_min=1k", "`1k`"),
        ] {
            let mistake = Tuning::of(Facts::GENERIC).with(settings).unwrap_err();
            assert!(mistake.contains(named), "{mistake}");
        }
    }
}
