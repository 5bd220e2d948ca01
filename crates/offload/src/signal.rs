//! Work that is under way on a target.
//!
//! A target never holds a pointer into the program's memory after the call that was given it. What
//! comes back lands in a stage, and the signal copies it out. So forgetting a signal only leaks.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use rmpi::Result;
use smallvec::SmallVec;

use crate::locked;
use crate::memory::{Device, Stage};
use crate::meter::Label;
use crate::queue::{Mark, Span, Turn};

/// Puts an object where it belongs, from its bytes and the rank that has sent them.
pub(crate) type Decode<'a> = Box<dyn FnOnce(&[u8], usize) -> Result<()> + Send + 'a>;

/// A launch or a transfer under way, which has borrowed what it writes on the host for `'a`.
///
/// Finish it with [`wait`](Self::wait), [`test`](Self::test) or `.await`, on any executor.
/// [`Target::after`](crate::Target::after) makes later kernels wait for it. Work on the same resident
/// data needs no signal to stay in order.
///
/// Dropping a signal that writes to the host waits for it, and dropping any other lets its work go on.
/// If that work fails, the target's next wait does.
///
/// ```compile_fail,E0506
/// # fn f(target: &rmpi_offload::Target, kernel: &rmpi_offload::Kernel) -> rmpi::Result<()> {
/// let mut sums = [0.0; 4];
/// let signal = target.launch(kernel, 4, (rmpi_offload::Out(&mut sums),))?;
/// sums[0] = 1.0; // It is the signal's until that has ended.
/// signal.wait()
/// # }
/// ```
pub struct Signal<'a> {
    pub(crate) device: Arc<Device>,
    /// The kernel's is the first. Empty once the signal has given its result.
    pub(crate) marks: SmallVec<[Mark; 2]>,
    downloads: Vec<(Stage, &'a mut [u8])>,
    objects: Vec<Decode<'a>>,
    /// Shared with the thread that waits for an `.await`.
    waker: Option<Arc<Mutex<Waker>>>,
}

impl<'a> Signal<'a> {
    pub(crate) fn new(device: &Arc<Device>, mark: Mark) -> Self {
        let mut signal = Self::done(device);
        signal.add(mark);
        signal
    }

    pub(crate) fn done(device: &Arc<Device>) -> Self {
        let (marks, downloads, objects, waker) = Default::default();
        Self { device: device.clone(), marks, downloads, objects, waker }
    }

    pub(crate) fn add(&mut self, mark: Mark) {
        mark.event().claim(true);
        self.marks.push(mark);
    }

    pub(crate) fn add_download(
        &mut self,
        from: &Span,
        into: &'a mut [u8],
        label: Label<'_>,
    ) -> Result<()> {
        let mut stage = self.device.stage_in_turn(into.len())?;
        self.add(stage.download(from, Turn::Following, label)?);
        self.downloads.push((stage, into));
        Ok(())
    }

    pub(crate) fn expect_objects(&mut self, objects: Vec<Decode<'a>>) {
        self.objects = objects;
    }

    /// Blocks until the work is done, and its results are in place.
    pub fn wait(mut self) -> Result<()> {
        self.finish()
    }

    /// Whether the work is done, without blocking for it. If so, its results are in place.
    pub fn test(&mut self) -> Result<bool> {
        self.device.progress();
        if self.marks.iter().all(Mark::has_ended) {
            self.finish().map(|()| true)
        } else {
            Ok(false)
        }
    }

    fn finish(&mut self) -> Result<()> {
        let marks = std::mem::take(&mut self.marks);
        let (downloads, objects) =
            (std::mem::take(&mut self.downloads), std::mem::take(&mut self.objects));
        if let Some(failed) = marks.iter().find(|mark| mark.wait().is_err()) {
            return self.device.wait(failed);
        }
        for (mut stage, into) in downloads {
            into.copy_from_slice(stage.bytes()?);
        }
        let Some(kernel) = marks.first() else { return Ok(()) };
        let (server, encoded) = kernel.event().take_objects();
        objects.into_iter().zip(encoded).try_for_each(|(decode, bytes)| decode(&bytes, server))?;
        // Last, so that another's failure costs none of these results.
        self.device.wait(kernel)
    }
}

impl Future for Signal<'_> {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        // Before the test, so that an end just after it wakes the right task.
        self.waker.iter().for_each(|waker| locked(waker).clone_from(context.waker()));
        if self.test()? {
            return Poll::Ready(Ok(()));
        }
        if self.waker.is_none() {
            let (marks, waker) =
                (self.marks.clone(), Arc::new(Mutex::new(context.waker().clone())));
            let shared = waker.clone();
            rmpi::offload_support::spawn("rmpi-signal", move || {
                marks.into_iter().for_each(|mark| _ = mark.wait());
                let waker = locked(&shared).clone();
                waker.wake();
            })?;
            self.waker = Some(waker);
        }
        Poll::Pending
    }
}

impl Drop for Signal<'_> {
    fn drop(&mut self) {
        let (marks, writes) =
            (self.marks.clone(), !self.downloads.is_empty() || !self.objects.is_empty());
        if !writes || std::thread::panicking() {
            return marks.iter().for_each(|mark| mark.event().claim(false));
        }
        if let Err(error) = self.finish() {
            self.device.report_later(error);
        }
    }
}

impl fmt::Debug for Signal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a signal of {}", self.device.traits().name)
    }
}
