//! Heartbeats, which detect a frozen or unreachable host: the kernel reports neither.
//!
//! Each daemon and its parent tell each other that they are alive, once a beat. Silence is counted
//! in the listener's own beats, so time that it spent suspended is held against nobody.

use std::time::{Duration, Instant};

use crate::rank::{LinkError, setting};

pub(crate) const SILENCE_VARIABLE: &str = "RMPI_SILENCE_TIMEOUT";

/// tcp doubles its pause between tries, so this outlasts an outage of about half the length.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const BEATS_PER_TIMEOUT: u32 = 10;

/// How long another host may give no sign of life before it is given up.
pub fn silence_timeout() -> Result<Duration, LinkError> {
    Ok(setting(SILENCE_VARIABLE, parse_timeout)?.unwrap_or(SILENCE_TIMEOUT))
}

pub(crate) fn parse_timeout(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|&seconds: &f64| seconds >= 1.0);
    // Thirty years is for ever, and can still be added to the present.
    let time = seconds.map(|seconds| Duration::from_secs_f64(seconds.min(1e9)));
    time.ok_or_else(|| format!("`{text}` is no number of seconds from 1 up"))
}

pub(crate) fn beat(timeout_ms: u64) -> Duration {
    Duration::from_millis(timeout_ms) / BEATS_PER_TIMEOUT
}

/// How long the other end of one link has said nothing.
#[derive(Default)]
pub(crate) struct Silence {
    beats: u32,
}

impl Silence {
    pub(crate) fn end(&mut self) {
        self.beats = 0;
    }

    /// Counts a beat, and says whether the timeout has passed.
    pub(crate) fn lengthen(&mut self) -> bool {
        self.beats += 1;
        self.beats > BEATS_PER_TIMEOUT
    }
}

/// A daemon's watch on its parent.
#[derive(Default)]
pub(crate) struct Vigil {
    pub(crate) silence: Silence,
    /// The beat and when the next is due, once the parent has named the timeout.
    rhythm: Option<(Duration, Instant)>,
    /// The parent said that it is being suspended.
    pub(crate) is_excused: bool,
}

impl Vigil {
    pub(crate) fn hear_beat(&mut self, timeout_ms: u64) {
        self.is_excused = false;
        self.rhythm.get_or_insert_with(|| (beat(timeout_ms), Instant::now()));
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.rhythm.map(|(_, due)| due)
    }

    /// Whether a beat is due. An error once the parent has been silent for too long.
    pub(crate) fn take_beat(&mut self, now: Instant) -> Result<bool, &'static str> {
        let Some((beat, due)) = self.rhythm.as_mut().filter(|(_, due)| *due <= now) else {
            return Ok(false);
        };
        *due = now + *beat;
        if !self.is_excused && self.silence.lengthen() {
            return Err("no sign of life from the launcher (see --silence-timeout)");
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_silence_that_was_watched_and_not_announced_counts() {
        let (mut vigil, start) = (Vigil::default(), Instant::now());
        vigil.hear_beat(1000);
        let mut hours = (1..).map(|hour| start + Duration::from_secs(3600 * hour));
        let mut outlasts = |vigil: &mut Vigil, beats| {
            hours.by_ref().take(beats).all(|now| vigil.take_beat(now) == Ok(true))
        };
        assert!(outlasts(&mut vigil, 10));
        vigil.silence.end();
        vigil.is_excused = true;
        assert!(outlasts(&mut vigil, 100));
        vigil.hear_beat(1000);
        assert!(outlasts(&mut vigil, 10) && !outlasts(&mut vigil, 1));
    }
}
