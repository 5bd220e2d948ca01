//! Chooses between a pipeline buffer and a single copy, for a pair of ranks.
//!
//! Between cores that share no cache, reading a pipeline buffer is so much slower than filling one
//! that the kernel's copy wins. Threads and virtual cores move, so pipelining rests and is tried
//! again. A change of method moves the buffers between the caches, so no one slow reading causes
//! one.

use std::time::Duration;

const TIMED_BYTES_MIN: usize = 48 << 10;
/// Up to here even a slow pipeline buffer is no slower than a handshake and a system call.
const ALWAYS_PIPELINED_BYTES_MAX: usize = 96 << 10;
/// Reading takes about 1.3 times as long as filling through a shared cache, and 2.2 times without.
const SLOW_READ_FACTOR: f32 = 1.8;
const TRUST_MAX: u8 = 4;
const TRUST_ON_TRIAL: u8 = 3;
/// In messages. Each failed trial doubles the next rest.
const REST_RANGE: (u32, u32) = (32, 256);

pub(super) struct Trial {
    /// Seconds a byte. The first fill after a rest is slow, so the last two count.
    fill_paces: [f32; 2],
    reads_slowly: bool,
    /// Goes up with each quick message, and down with each slow one. At 0 pipelining rests.
    trust: u8,
    rested: u32,
    rest: u32,
}

impl Default for Trial {
    fn default() -> Self {
        let (fill_paces, rest) = ([f32::INFINITY; 2], REST_RANGE.0);
        Self { fill_paces, reads_slowly: false, trust: TRUST_MAX, rested: 0, rest }
    }
}

impl Trial {
    pub(super) fn has_filled(&mut self, bytes: usize, time: Duration) {
        if bytes >= TIMED_BYTES_MIN {
            self.fill_paces = [self.fill_paces[1], time.as_secs_f32() / bytes as f32];
        }
    }

    pub(super) fn has_read(&mut self, bytes: usize, time: Duration) {
        if bytes >= TIMED_BYTES_MIN {
            let fill_pace = self.fill_paces[0].min(self.fill_paces[1]);
            self.reads_slowly = time.as_secs_f32() / bytes as f32 > SLOW_READ_FACTOR * fill_pace;
            // The other rank has begun a trial, and both must take part. A read earlier in the rest
            // belongs to the end of the last trial.
            if self.rested > u32::from(TRUST_MAX) {
                self.begin_trial();
            }
        }
    }

    /// Decides for one message.
    pub(super) fn prefers_pipeline(&mut self, bytes: usize) -> bool {
        if bytes <= ALWAYS_PIPELINED_BYTES_MAX {
            return true;
        }
        match (self.trust, self.reads_slowly) {
            (0, _) if self.rested < self.rest => self.rested += 1,
            (0, _) => self.begin_trial(),
            (_, true) => self.trust -= 1,
            (TRUST_MAX, false) => self.rest = REST_RANGE.0,
            (_, false) => self.trust += 1,
        }
        self.trust > 0
    }

    fn begin_trial(&mut self) {
        (self.trust, self.rested) = (TRUST_ON_TRIAL, 0);
        self.rest = REST_RANGE.1.min(2 * self.rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays ping-pong in which reading takes `factor(message)` times as long as filling, and
    /// returns how many messages went in pipeline buffers.
    fn pipelined(pair: &mut [Trial; 2], messages: usize, factor: fn(usize) -> f32) -> usize {
        let (bytes, time) = (256 << 10, Duration::from_micros(10));
        let mut send = |message: usize| {
            let is_pipelined = pair[message % 2].prefers_pipeline(bytes);
            if is_pipelined {
                pair[message % 2].has_filled(bytes, time);
                pair[1 - message % 2].has_read(bytes, time.mul_f32(factor(message)));
            }
            is_pipelined
        };
        (0..messages).filter(|&message| send(message)).count()
    }

    #[test]
    fn stray_slow_readings_change_nothing() {
        let strays = |message| if message % 20 < 4 { 9.0 } else { 1.3 };
        assert_eq!(pipelined(&mut Default::default(), 1000, strays), 1000);
    }

    #[test]
    fn pipelining_rests_while_cores_are_apart_and_comes_back() {
        let mut pair = Default::default();
        assert!(pipelined(&mut pair, 10_000, |_| 2.2) < 150);
        pipelined(&mut pair, 2 * REST_RANGE.1 as usize + 10, |_| 1.3);
        assert_eq!(pipelined(&mut pair, 1000, |_| 1.3), 1000);
    }
}
