//! CUDA, through the driver's API. A lane is a stream.

pub(crate) mod driver;
mod event;
mod ipc;
mod module;

use std::any::Any;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUevent, CUresult, CUstream, CUstream_flags};
use rmpi::offload_support::Landing;

use self::driver::{Context, check, fetch};
use self::event::{Anchor, Done, Events};
use self::module::{Entry, Loaded};
use super::{Address, Backend, Command, Event, Family, Lane, Module, Outcome, Pinned, Traits};
use crate::{KernelSource, locked};

pub(crate) struct Cuda {
    context: Context,
    traits: Traits,
    /// By lane, and then an idle one for comparing clocks.
    streams: [u64; 3],
    events: Arc<Events>,
    /// `None` unless commands are timed.
    anchor: Option<Mutex<Option<Arc<Anchor>>>>,
}

impl Cuda {
    pub(crate) fn open(ordinal: usize, is_timed: bool) -> Outcome<Self> {
        driver::start()?;
        // SAFETY: the driver has started, and the context is the primary one.
        Self::in_context(unsafe { Context::new(ordinal, std::ptr::null_mut()) }?, ordinal, is_timed)
    }

    pub(crate) fn in_context(context: Context, ordinal: usize, is_timed: bool) -> Outcome<Self> {
        let name = format!("CUDA device {ordinal} ({})", context.device_name()?);
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: it writes one handle.
        let stream = || unsafe { fetch(|it| sys::cuStreamCreate(it, flags)).map(|it| it as u64) };
        Ok(Self {
            context,
            traits: Traits { family: Family::Cuda, name, cpu_threads: None, offset_bytes_step: 1 },
            streams: context.enter(|| Ok([stream()?, stream()?, stream()?]))?,
            events: Events::new(is_timed),
            anchor: is_timed.then(Mutex::default),
        })
    }

    /// The end of the work in the program's default stream, unless that is idle.
    pub(crate) fn default_stream_event(&self) -> Outcome<Option<Box<dyn Event>>> {
        let stream = std::ptr::null_mut();
        // SAFETY: every context has that stream.
        self.context.enter(|| unsafe {
            match sys::cuStreamQuery(stream) {
                CUresult::CUDA_ERROR_NOT_READY => {
                    let end = self.events.record(stream)?;
                    Ok(Some(Box::new(Done { end, start: None }) as Box<dyn Event>))
                }
                result => check(result).map(|()| None),
            }
        })
    }
}

/// # Safety
/// As for [`Backend::submit`], in the stream's context.
unsafe fn enqueue(stream: CUstream, command: Command<'_>) -> Outcome<()> {
    let pointer = |at: Address| at.memory + at.offset as u64;
    // SAFETY: the caller's promise.
    unsafe {
        check(match command {
            Command::Zero { to, bytes } => sys::cuMemsetD8Async(pointer(to), 0, bytes, stream),
            Command::Upload { from, to, bytes } => {
                sys::cuMemcpyHtoDAsync_v2(pointer(to), from.cast(), bytes, stream)
            }
            Command::Download { from, to, bytes } => {
                sys::cuMemcpyDtoHAsync_v2(to.cast(), pointer(from), bytes, stream)
            }
            Command::Copy { from, to, bytes } => {
                sys::cuMemcpyDtoDAsync_v2(pointer(to), pointer(from), bytes, stream)
            }
            Command::Launch { function, extent, arguments } => {
                let entry: &Entry = (function as &dyn Any).downcast_ref().expect("it is CUDA's");
                return entry.launch(stream, extent, arguments);
            }
            Command::Marker => CUresult::CUDA_SUCCESS,
        })
    }
}

impl Backend for Cuda {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn allocate(&self, bytes: usize) -> Outcome<u64> {
        // SAFETY: it writes one address.
        self.context.enter(|| unsafe { fetch(|memory| sys::cuMemAlloc_v2(memory, bytes)) })
    }

    unsafe fn free(&self, memory: u64) {
        // SAFETY: the caller's promise, and both lanes have ended what may use it.
        let _ = self.context.enter(|| unsafe {
            for stream in &self.streams[..2] {
                check(sys::cuStreamSynchronize(*stream as CUstream))?;
            }
            if ipc::give_back(memory) { Ok(()) } else { check(sys::cuMemFree_v2(memory)) }
        });
    }

    fn allocate_pinned(&self, bytes: usize) -> Outcome<Option<Pinned>> {
        // SAFETY: it writes one address.
        let start =
            self.context.enter(|| unsafe { fetch(|it| sys::cuMemHostAlloc(it, bytes, 0)) })?;
        Ok(Some(Pinned { start: start.cast(), handle: 0 }))
    }

    unsafe fn free_pinned(&self, pinned: &Pinned) {
        // SAFETY: the caller's promise.
        let _ = self.context.enter(|| check(unsafe { sys::cuMemFreeHost(pinned.start.cast()) }));
    }

    unsafe fn submit(
        &self,
        lane: Lane,
        after: &[u64],
        command: Command<'_>,
    ) -> Outcome<Box<dyn Event>> {
        let [stream, idle] = [lane as usize, 2].map(|index| self.streams[index] as CUstream);
        // SAFETY: the caller's promise, and the streams are this context's.
        self.context.enter(|| unsafe {
            for &event in after {
                check(sys::cuStreamWaitEvent(stream, event as CUevent, 0))?;
            }
            let mut start = None;
            if let Some(anchor) = &self.anchor {
                let anchor = self.events.anchor(idle, &mut locked(anchor))?;
                start = Some((self.events.record(stream)?, anchor));
            }
            enqueue(stream, command)?;
            // With no event to wait for, the caller takes its memory back at once.
            let end =
                self.events.record(stream).inspect_err(|_| _ = sys::cuStreamSynchronize(stream))?;
            Ok(Box::new(Done { end, start }) as Box<dyn Event>)
        })
    }

    fn compile(&self, source: &KernelSource) -> Outcome<Arc<dyn Module>> {
        Loaded::from_image(self.context, &module::compile(source, &self.context.architecture()?)?)
    }

    fn load_ptx(&self, ptx: &str) -> Outcome<Arc<dyn Module>> {
        Loaded::from_ptx(self.context, ptx)
    }

    fn allocate_landing(&self, bytes: usize) -> Option<(u64, Landing)> {
        ipc::take(self.context, bytes)
    }

    fn open_landing(&self, landing: &Landing) -> Option<u64> {
        ipc::open(self.context, landing)
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        for stream in self.streams {
            // SAFETY: nothing uses the stream any more, and its queued work still runs.
            let _ = self
                .context
                .enter(|| check(unsafe { sys::cuStreamDestroy_v2(stream as CUstream) }));
        }
    }
}
