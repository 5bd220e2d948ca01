//! Calls the provider, on the helper thread, while the engine sleeps or the program computes.
//!
//! It sleeps on the provider's descriptor if there is one, and else naps, the longer the less has
//! happened. Either way the engine is woken only for news, which is what a proof of deadlock needs.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::shared::{Shared, State};
use crate::sys::poll::watch_readable;

/// How often it looks whether the engine still polls. Bytes that the provider holds may wait two ticks.
const TICK: Duration = Duration::from_millis(4);
/// An idle rank on a provider with no descriptor hears of a message this late at worst.
const NAP_RANGE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(16));
/// After a packet, the next is often this close.
const LINGER_TIME: Duration = Duration::from_micros(200);
/// How often links are examined. Only rounds count, so a job that was suspended loses nobody.
const ROUND: Duration = Duration::from_millis(200);
/// A descriptor may stay readable with nothing to do. After so many such wake-ups comes a nap.
const VAIN_WAKES_MAX: u32 = 64;

enum Pause {
    None,
    Nap(Duration),
    /// Until the provider's descriptor is readable, at most.
    Watch(Duration),
}

pub(super) struct Driver {
    shared: Arc<Shared>,
    descriptor: Option<OwnedFd>,
    last_round: Instant,
    last_busy: Instant,
    vain_wakes: u32,
}

impl Driver {
    pub(super) fn new(shared: Arc<Shared>, descriptor: Option<OwnedFd>) -> Self {
        let now = Instant::now();
        Self { shared, descriptor, last_round: now, last_busy: now, vain_wakes: 0 }
    }

    /// Ends once the endpoint is gone.
    pub(super) async fn run(mut self) {
        let shared = self.shared.clone();
        loop {
            // A held lock says that the engine is calling the provider itself.
            let pause = match shared.try_lock() {
                Some(mut state) => self.take_turn(&mut state),
                None => Some(Pause::Nap(TICK)),
            };
            let (time, descriptor) = match pause {
                None => return,
                Some(Pause::None) => {
                    std::thread::yield_now();
                    tokio::task::yield_now().await;
                    continue;
                }
                Some(Pause::Nap(time)) => (time, None),
                Some(Pause::Watch(time)) => (time, self.descriptor.as_ref()),
            };
            tokio::select! {
                () = readable(descriptor) => {}
                () = shared.driver_call.notified() => {}
                () = tokio::time::sleep(time) => {}
            }
        }
    }

    fn take_turn(&mut self, state: &mut State) -> Option<Pause> {
        let now = Instant::now();
        if now - self.last_round >= ROUND {
            self.last_round = now;
            state.links.examine(ROUND, self.shared.timeout);
        }
        let was_polled = std::mem::take(&mut state.was_polled);
        let is_attended = was_polled && !state.is_parked;
        let moved = !is_attended && state.progress_aside();
        self.shared.signal(state);
        if was_polled || moved {
            (self.last_busy, self.vain_wakes) = (now, 0);
        }
        state.links.endpoint()?;
        let pause = match (is_attended, moved) {
            (true, _) => Pause::Nap(TICK),
            (false, true) => Pause::None,
            (false, false) => self.pause_when_idle(state, now - self.last_busy),
        };
        state.driver_rests = matches!(pause, Pause::Nap(time) | Pause::Watch(time) if time > TICK);
        Some(pause)
    }

    fn pause_when_idle(&mut self, state: &mut State, idle: Duration) -> Pause {
        let (shortest, longest) = NAP_RANGE;
        let nap = (idle / 8).clamp(shortest, longest);
        if self.descriptor.is_none() {
            return match idle < LINGER_TIME {
                true => Pause::None,
                // A sink's chunks arrive without a completion.
                false => Pause::Nap(if state.regions.is_moving() { shortest } else { nap }),
            };
        }
        self.vain_wakes = (self.vain_wakes + 1) % VAIN_WAKES_MAX;
        if self.vain_wakes == 0 {
            Pause::Nap(shortest)
        } else if state.links.endpoint().is_some_and(|endpoint| endpoint.may_sleep()) {
            Pause::Watch(if state.has_backlog() { nap } else { ROUND })
        } else {
            Pause::None
        }
    }
}

/// The descriptor is in the reactor only meanwhile, so that it costs a polling engine nothing.
async fn readable(descriptor: Option<&OwnedFd>) {
    match descriptor.map(|descriptor| watch_readable(descriptor.as_fd())) {
        Some(Ok(watched)) => drop(watched.readable().await),
        Some(Err(_)) => tokio::time::sleep(NAP_RANGE.0).await,
        None => std::future::pending().await,
    }
}
