//! Events, which are reused, and their times on the host's clock.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult, CUstream};
use rmpi::offload_support::now_ns;

use super::driver::{check, fetch};
use crate::backend::{Event, Outcome};
use crate::locked;

/// The driver's own wait either spins throughout or makes every event dearer. This one spins for so
/// long, and then naps for a small share of the time that it has waited.
const SPIN_TIME: Duration = Duration::from_millis(2);
const NAPS_PER_WAIT: u32 = 32;
const NAP_MAX: Duration = Duration::from_millis(2);
/// Times between events are `f32`s, so the clocks are compared anew before those get coarse.
const ANCHOR_AGE_NS_MAX: u64 = 1_000_000_000;

/// The events of one context. Its methods need that to be current.
pub(super) struct Events {
    is_timed: bool,
    spare: Mutex<Vec<u64>>,
}

/// An event that has been recorded.
pub(super) struct Recorded {
    events: Arc<Events>,
    handle: u64,
}

/// An event, with when it came on the host's clock.
pub(super) struct Anchor(Recorded, u64);

pub(super) struct Done {
    pub(super) end: Recorded,
    pub(super) start: Option<(Recorded, Arc<Anchor>)>,
}

impl Events {
    pub(super) fn new(is_timed: bool) -> Arc<Self> {
        Arc::new(Self { is_timed, spare: Mutex::default() })
    }

    /// # Safety
    /// `stream` is of the current context.
    pub(super) unsafe fn record(self: &Arc<Self>, stream: CUstream) -> Outcome<Recorded> {
        let flags = if self.is_timed { 0 } else { CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 };
        let spare = locked(&self.spare).pop();
        // SAFETY: the caller's promise, and a spare event is of the same context.
        unsafe {
            let handle = match spare {
                Some(handle) => handle,
                None => fetch(|event| sys::cuEventCreate(event, flags))? as u64,
            };
            let recorded = Recorded { events: self.clone(), handle };
            check(sys::cuEventRecord(recorded.raw(), stream)).map(|()| recorded)
        }
    }

    /// What a timed command's times count from. It replaces an old `anchor`.
    ///
    /// # Safety
    /// As for [`record`](Self::record). The stream has no other work.
    pub(super) unsafe fn anchor(
        self: &Arc<Self>,
        idle: CUstream,
        anchor: &mut Option<Arc<Anchor>>,
    ) -> Outcome<Arc<Anchor>> {
        if let Some(fresh) = anchor.as_ref().filter(|it| now_ns() - it.1 < ANCHOR_AGE_NS_MAX) {
            return Ok(fresh.clone());
        }
        // The end of the wait may be a whole time slice late, which would put work after its result.
        let recorded_ns = now_ns();
        // SAFETY: the caller's promise.
        let recorded = unsafe { self.record(idle) }?;
        recorded.wait()?;
        Ok(anchor.insert(Arc::new(Anchor(recorded, recorded_ns))).clone())
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        for &handle in locked(&self.spare).iter() {
            // SAFETY: every event is spare by now.
            let _ = unsafe { sys::cuEventDestroy_v2(handle as CUevent) };
        }
    }
}

impl Recorded {
    pub(super) fn raw(&self) -> CUevent {
        self.handle as CUevent
    }

    fn test(&self) -> Outcome<bool> {
        // SAFETY: the event lives.
        match unsafe { sys::cuEventQuery(self.raw()) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check(result).map(|()| true),
        }
    }

    fn wait(&self) -> Outcome<()> {
        let began = Instant::now();
        while !self.test()? {
            match began.elapsed() {
                waited if waited < SPIN_TIME => std::thread::yield_now(),
                waited => std::thread::sleep(NAP_MAX.min(waited / NAPS_PER_WAIT)),
            }
        }
        Ok(())
    }

    fn ns_since(&self, earlier: &Self) -> Option<u64> {
        type ElapsedTime = unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult;
        // SAFETY: that is the function's type. cudarc binds only its successor, which 12.4 lacks.
        let milliseconds = unsafe {
            let elapsed_time = sys::culib().get::<ElapsedTime>(b"cuEventElapsedTime").ok()?;
            fetch(|into| elapsed_time(into, earlier.raw(), self.raw())).ok()?
        };
        Some((f64::from(milliseconds) * 1e6) as u64)
    }
}

impl Drop for Recorded {
    fn drop(&mut self) {
        locked(&self.events.spare).push(self.handle);
    }
}

impl Event for Done {
    fn test(&self) -> Outcome<bool> {
        self.end.test()
    }

    fn wait(&self) -> Outcome<()> {
        self.end.wait()
    }

    fn handle(&self) -> u64 {
        self.end.handle
    }

    fn times(&self) -> Option<Range<u64>> {
        let (start, anchor) = self.start.as_ref()?;
        let began = anchor.1 + start.ns_since(&anchor.0)?;
        Some(began..began + self.end.ns_since(start)?)
    }
}
