//! A C program's CUDA pointers, for `crates/abi`. Nothing here is for other programs.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUcontext, CUmemorytype, CUpointer_attribute, CUresult};
use rmpi::abi_support::Opener;
use rmpi::offload_support::{Landing, Shape, Transfer};
use rmpi::{Error, Result};

use crate::backend::cuda::Cuda;
use crate::backend::cuda::driver::{self, Context};
use crate::locked;
use crate::memory::Device;
use crate::message::{Incoming, Outgoing};
use crate::queue::{Block, Queue, Span};
use crate::walk::Selection;

/// The packing kernel takes its block to be this well aligned.
const ALIGNMENT: usize = 16;

/// Where device memory is. Managed and pinned memory are the host's too, and so have none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Home {
    context: usize,
    ordinal: i32,
}

/// What is kept for each context that the program has given memory of.
#[derive(Clone)]
struct Adopted {
    cuda: Arc<Cuda>,
    device: Arc<Device>,
}

impl Home {
    /// The home of `address`, unless the host can use it.
    ///
    /// # Safety
    /// The program has loaded the driver.
    pub unsafe fn of(address: usize) -> Option<Self> {
        use CUpointer_attribute::*;
        let (mut kind, mut is_managed, mut home) = (0_u32, 0_u32, Self { context: 0, ordinal: 0 });
        let mut asked = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        ];
        let mut answers: [*mut c_void; 4] = [
            (&raw mut kind).cast(),
            (&raw mut is_managed).cast(),
            (&raw mut home.context).cast(),
            (&raw mut home.ordinal).cast(),
        ];
        // SAFETY: each answer has room. Before the program has started the driver, this only fails.
        let result = unsafe {
            sys::cuPointerGetAttributes(4, asked.as_mut_ptr(), answers.as_mut_ptr(), address as u64)
        };
        let is_device = kind == CUmemorytype::CU_MEMORYTYPE_DEVICE as u32 && is_managed == 0;
        (result == CUresult::CUDA_SUCCESS && is_device).then_some(home)
    }

    /// # Safety
    /// The program does not destroy the context and then use the device in messages again.
    unsafe fn adopt(self, rank: usize) -> Result<Adopted> {
        static ADOPTED: Mutex<Vec<(Home, Adopted)>> = Mutex::new(Vec::new());
        let mut all = locked(&ADOPTED);
        if let Some((_, known)) = all.iter().find(|(home, _)| *home == self) {
            return Ok(known.clone());
        }
        let ordinal = self.ordinal as usize;
        // SAFETY: the driver has started, and the caller's promise.
        let context = driver::start()
            .and_then(|()| unsafe { Context::new(ordinal, self.context as CUcontext) });
        let cuda = context.and_then(|context| Cuda::in_context(context, ordinal, false));
        let cuda = Arc::new(cuda.map_err(|cause| {
            Error::other(format!("rank {rank}, CUDA device {ordinal}: {cause}"))
        })?);
        let adopted = Adopted { device: Device::new(Queue::new(cuda.clone(), rank, None)), cuda };
        all.push((self, adopted.clone()));
        Ok(adopted)
    }

    /// The bytes that `shape` picks around `base`, for the world's `rank`. An operation on them comes
    /// after the work that is in the default stream when it begins.
    ///
    /// # Safety
    /// Those bytes are in this home, and stay valid for every operation that is opened on them. So does
    /// their context.
    pub unsafe fn open(self, rank: usize, base: usize, shape: &Arc<Shape>) -> Result<Opener> {
        // SAFETY: the caller's promise.
        let Adopted { cuda, device } = unsafe { self.adopt(rank) }?;
        let [first, end] =
            [shape.span().start, shape.span().end].map(|by| base.wrapping_add_signed(by));
        let start = first - first % ALIGNMENT;
        // SAFETY: the caller's promise, for all that a command touches.
        let block = unsafe { Block::borrowed(start as u64, end - start) };
        let origin = base.wrapping_sub(start) as isize;
        let selection = Selection::shaped(&device, &Span::all_of(block.clone()), origin, shape)?;
        Ok(Box::new(move |is_written| -> Box<dyn Transfer> {
            let earlier = cuda.default_stream_event().map_err(|cause| device.error(cause));
            // SAFETY: the event is CUDA's.
            let follow = |event: Box<_>| unsafe { device.follow(&[&*event], &[&block]) };
            let opened =
                earlier.and_then(|event| event.map(follow).transpose()).map(|_| match is_written {
                    true => Incoming::open(selection.clone(), true),
                    false => Outgoing::open(selection.clone()),
                });
            Box::new(Insisting { opened, is_reported: AtomicBool::new(false) })
        }))
    }
}

/// Ends the process if a failure has gone unreported, as in a put, which has no way to return one.
struct Insisting {
    opened: Result<Box<dyn Transfer>>,
    is_reported: AtomicBool,
}

impl Insisting {
    fn report<T>(&self, call: impl FnOnce(&dyn Transfer) -> Result<T>) -> Result<T> {
        let outcome = self.opened.as_deref().map_err(Error::clone).and_then(call);
        outcome.inspect_err(|_| self.is_reported.store(true, Relaxed))
    }

    fn insist(&self) {
        if !self.is_reported.load(Relaxed) && !std::thread::panicking() {
            self.finish().unwrap_or_else(|error| panic!("{error}"));
        }
    }
}

impl Transfer for Insisting {
    fn fetch(&self, packed: Range<usize>) -> Result<bool> {
        self.report(|it| it.fetch(packed))
    }

    fn read(&self, offset: usize, into: &mut [u8]) {
        self.opened.iter().for_each(|it| it.read(offset, into));
        self.insist();
    }

    fn write(&self, offset: usize, from: &[u8]) {
        self.opened.iter().for_each(|it| it.write(offset, from));
    }

    fn flush(&self) -> bool {
        self.opened.iter().all(|it| it.flush())
    }

    fn finish(&self) -> Result<()> {
        self.report(|it| it.finish())
    }

    fn wants_landing(&self) -> bool {
        self.opened.iter().any(|it| it.wants_landing())
    }

    fn landing(&self, bytes: usize) -> Option<Landing> {
        self.opened.as_ref().ok()?.landing(bytes)
    }

    fn copy_to(&self, landing: &Landing) -> bool {
        self.opened.iter().any(|it| it.copy_to(landing))
    }

    fn has_landed(&self) {
        self.opened.iter().for_each(|it| it.has_landed());
    }
}

impl Drop for Insisting {
    fn drop(&mut self) {
        self.insist();
    }
}
