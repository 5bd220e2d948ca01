//! The little that a kind of target provides. Residency, ordering, signals, messages and the report
//! are written once, above it.
#![allow(unsafe_code)]

#[cfg(feature = "cuda")]
pub(crate) mod cuda;
#[cfg(feature = "opencl")]
pub(crate) mod opencl;
pub(crate) mod rank;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use rmpi::offload_support::{Landing, element_code};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Extent, KernelSource, Plain};

/// The error is a cause, to which the queue adds the rank and the device.
pub(crate) type Outcome<T> = Result<T, String>;

/// Commands run in order within a lane, and lanes run side by side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Compute,
    /// It never waits for the other, so a copy on it is soon done.
    Copy,
}

/// A byte of device memory.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) memory: u64,
    pub(crate) offset: usize,
}

/// An argument of a kernel. An `element` is an [`element_code`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Passed {
    Value { bytes: SmallVec<[u8; 16]>, element: u32 },
    Memory { at: Address, bytes: usize, element: u32, is_written: bool },
    Object { bytes: Vec<u8>, is_written: bool },
}

impl Passed {
    pub(crate) fn value<T: Plain>(value: T) -> Self {
        Self::Value { bytes: bytemuck::bytes_of(&value).into(), element: element_code::<T>() }
    }
}

/// A backend is given none that [is empty](Self::is_empty).
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    Zero {
        to: Address,
        bytes: usize,
    },
    Upload {
        from: *const u8,
        to: Address,
        bytes: usize,
    },
    Download {
        from: Address,
        to: *mut u8,
        bytes: usize,
    },
    Copy {
        from: Address,
        to: Address,
        bytes: usize,
    },
    Launch {
        function: &'a dyn Function,
        extent: Extent,
        arguments: &'a [Passed],
    },
    /// Only waits.
    Marker,
}

impl Command<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        match *self {
            Self::Zero { bytes, .. }
            | Self::Upload { bytes, .. }
            | Self::Download { bytes, .. }
            | Self::Copy { bytes, .. } => bytes == 0,
            Self::Launch { extent, .. } => extent.items.contains(&0),
            Self::Marker => false,
        }
    }
}

/// The end of a command.
pub(crate) trait Event: Send + Sync {
    /// Whether it has come. This never communicates.
    fn test(&self) -> Outcome<bool>;

    /// Afterwards, even after an error, the command uses the host's memory no more.
    fn wait(&self) -> Outcome<()>;

    /// What the backend's own commands wait for it by.
    fn handle(&self) -> u64;

    /// When the command ran, on the host's clock, if the backend was opened to be timed.
    fn times(&self) -> Option<Range<u64>>;

    /// Says whether somebody will ask for its outcome. At first nobody will.
    fn claim(&self, _is_claimed: bool) {}

    /// The rank that has run a launch, and the objects that it has written, in the arguments' order.
    fn take_objects(&self) -> (usize, Vec<Vec<u8>>) {
        (0, Vec::new())
    }
}

/// What a compiler says of a kernel's parameter.
#[derive(Clone, Default)]
pub(crate) struct Declared {
    pub(crate) is_pointer: Option<bool>,
    /// Of a value, or of a pointer itself.
    pub(crate) bytes: Option<usize>,
    /// The value's type, or the type that is pointed to.
    pub(crate) element: Option<u32>,
}

/// Compiled code.
pub(crate) trait Module: Send + Sync {
    fn function(self: Arc<Self>, name: &str) -> Outcome<Box<dyn Function>>;
}

pub(crate) trait Function: Any + Send + Sync {
    /// `None` if the target checks the arguments itself.
    fn parameters(&self) -> Option<&[Declared]>;
}

/// Host memory that a device copies to and from without the processor.
pub(crate) struct Pinned {
    pub(crate) start: *mut u8,
    pub(crate) handle: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Cuda,
    OpenCl,
    Rank,
}

pub(crate) struct Traits {
    pub(crate) family: Family,
    /// Such as `CUDA device 0 (NVIDIA H100)`.
    pub(crate) name: String,
    /// How many threads it has, if they are a processor's and so few that each should do much.
    pub(crate) cpu_threads: Option<usize>,
    /// A kernel's pointer is a multiple of this into its memory.
    pub(crate) offset_bytes_step: usize,
}

/// A device, before it is opened.
pub(crate) struct Found {
    /// As sysfs spells it.
    pub(crate) pci_address: Option<String>,
    pub(crate) is_processor: bool,
}

/// Only [`progress`](Self::progress), [`Event::wait`] and loading code may communicate. All else may
/// run under the engine's lock.
pub(crate) trait Backend: Send + Sync {
    fn traits(&self) -> &Traits;

    /// At least one byte.
    fn allocate(&self, bytes: usize) -> Outcome<u64>;

    /// Frees memory once the commands that use it are done.
    ///
    /// # Safety
    /// It came from this backend, and no later command names it.
    unsafe fn free(&self, memory: u64);

    /// `None` if any memory is as good.
    fn allocate_pinned(&self, _bytes: usize) -> Outcome<Option<Pinned>> {
        Ok(None)
    }

    /// # Safety
    /// It came from this backend, and nothing uses it any more.
    unsafe fn free_pinned(&self, _pinned: &Pinned) {}

    /// Queues `command` behind the `lane`'s others and the events `after`.
    ///
    /// # Safety
    /// Calls come one at a time. The command's device memory is this backend's and large enough, and
    /// its function is too, with arguments that were checked. Its host memory is valid, and nobody
    /// else's, until its event. The events are this backend's, or CUDA's for CUDA.
    unsafe fn submit(
        &self,
        lane: Lane,
        after: &[u64],
        command: Command<'_>,
    ) -> Outcome<Box<dyn Event>>;

    /// Lets queued commands reach the target, and events come back.
    fn progress(&self) {}

    /// The first failure of a command whose event nobody has [claimed](Event::claim). A device needs
    /// none, since its failure shows in the later commands on that memory.
    fn take_unreported(&self) -> Option<String> {
        None
    }

    fn compile(&self, source: &KernelSource) -> Outcome<Arc<dyn Module>>;

    fn load_ptx(&self, _ptx: &str) -> Outcome<Arc<dyn Module>> {
        Err("only CUDA takes PTX".into())
    }

    /// A function that needs no compiling.
    fn find(&self, name: &str) -> Outcome<Box<dyn Function>> {
        Err(format!(
            "it has no function {name:?}: only a rank has any, and a device compiles its own"
        ))
    }

    /// Memory that the node's other ranks can [`open`](Self::open_landing). It is freed like any.
    fn allocate_landing(&self, _bytes: usize) -> Option<(u64, Landing)> {
        None
    }

    /// The memory behind a landing, which stays valid.
    fn open_landing(&self, _landing: &Landing) -> Option<u64> {
        None
    }
}
