//! The thresholds that choose between ways to move data, and that depend on the machine.
//!
//! `RMPI_TUNING` forces them, so that any machine can run every path and a failure can be replayed.
//! Each is one rank's own choice: the ranks of a job need not agree.

use std::sync::LazyLock;

use crate::sys::cpu;

const VARIABLE: &str = "RMPI_TUNING";
/// As a minimum, this turns a path off.
const NEVER: usize = usize::MAX;

macro_rules! thresholds {
    ($($(#[$doc:meta])* $name:ident: generic $generic:expr, amd $amd:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) struct Tuning {
            $($(#[$doc])* pub(crate) $name: usize,)*
        }

        impl Tuning {
            const GENERIC: Self = Self { $($name: $generic,)* };
            const AMD: Self = Self { $($name: $amd,)* };
            const NAMES: &[&str] = &[$(stringify!($name)),*];

            fn threshold(&mut self, name: &str) -> Option<&mut usize> {
                match name {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    _ => None,
                }
            }
        }
    };
}

thresholds! {
    /// Up to here two copies at once, through shared memory, beat a handshake and a system call.
    shm_eager_bytes_max: generic 64 << 10, amd 64 << 10;
    /// A pipeline buffer is so quick that a handshake would still show up to here.
    pipelined_eager_bytes_max: generic 512 << 10, amd 512 << 10;
    /// Up to here a network's round trip costs more than copying an early arrival.
    network_eager_bytes_max: generic 512 << 10, amd 512 << 10;
    /// The longest message for which a pipeline buffer can beat a single copy. Only AMD's processors
    /// move lines quickly enough once they have left a core's own cache.
    pipelined_bytes_max: generic 512 << 10, amd 3 << 20;
    /// From here a message's two buffers outgrow the cache, and two copies with non-temporal stores
    /// beat the kernel's one.
    streamed_bytes_min: generic NEVER, amd 12 << 20;
    /// From here, data for another core is stored past the cache. AMD's processors take lines back
    /// from a reader slowly, between chiplets at a fifth of the speed of non-temporal stores.
    uncached_handover_bytes_min: generic NEVER, amd 2 << 10;
    /// From here the outputs of a node collective, all members' together, outgrow the cache, and are
    /// stored past it. Two members count as one.
    uncached_outputs_bytes_min: generic 8 << 20, amd 8 << 20;
    /// Up to here a loop of AVX2 beats `memcpy`, which stores past the cache well above it.
    vector_copy_bytes_max: generic 0, amd 4 << 20;
    /// From here a single copy takes a detour if its destination lies 1 to 31 bytes past its source
    /// within a page, where AMD's `rep movsb` goes byte by byte.
    detour_bytes_min: generic NEVER, amd 1 << 10;
}

static CHOSEN: LazyLock<(Tuning, Option<String>)> = LazyLock::new(|| {
    let detected = if cpu::is_amd() { Tuning::AMD } else { Tuning::GENERIC };
    let settings = std::env::var_os(VARIABLE).unwrap_or_default();
    match detected.with(&settings.to_string_lossy()) {
        Ok(forced) => (forced, None),
        Err(mistake) => (detected, Some(format!("{VARIABLE}: {mistake}"))),
    }
});

impl Tuning {
    /// This process's thresholds.
    #[inline]
    pub(crate) fn get() -> &'static Self {
        &CHOSEN.0
    }

    /// Says what is wrong with `RMPI_TUNING`. A rank must not start if anything is.
    pub(crate) fn check() -> Result<(), String> {
        CHOSEN.1.clone().map_or(Ok(()), Err)
    }

    /// Applies a list such as `generic,streamed_bytes_min=65536`, from left to right.
    fn with(mut self, settings: &str) -> Result<Self, String> {
        for setting in settings.split(',').map(str::trim) {
            match setting.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
                None if setting.is_empty() => {}
                None if setting == "generic" => self = Self::GENERIC,
                None if setting == "amd" => self = Self::AMD,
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
    use super::Tuning;

    #[test]
    fn settings_apply_from_left_to_right() {
        let forced = Tuning::AMD.with("detour_bytes_min=1, generic ,streamed_bytes_min = 64,");
        assert_eq!(forced, Ok(Tuning { streamed_bytes_min: 64, ..Tuning::GENERIC }));
        assert_eq!(Tuning::GENERIC.with("amd"), Ok(Tuning::AMD));
        assert_eq!(Tuning::AMD.with(""), Ok(Tuning::AMD));
    }

    #[test]
    fn a_mistake_is_named() {
        for (settings, named) in [
            ("intel", "`intel`"),
            ("eager=1", "shm_eager_bytes_max"),
            ("detour_bytes_min=1k", "`1k`"),
        ] {
            let mistake = Tuning::GENERIC.with(settings).unwrap_err();
            assert!(mistake.contains(named), "{mistake}");
        }
    }
}
