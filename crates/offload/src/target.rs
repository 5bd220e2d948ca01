//! The program's handle on a device or a serving rank.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use rmpi::offload_support::world_rank;
use rmpi::{Comm, Error, Result};

use crate::backend::rank::Client;
use crate::backend::{self, Backend, Family, Found, Module, Outcome};
use crate::launch::Launch;
use crate::memory::Device;
use crate::meter::{Label, Meter};
use crate::queue::{Queue, Span, Turn};
use crate::{Arguments, Extent, Kernel, KernelSource, Plain, Program, Resident, Signal, nearness};

/// More rounds between two looks at a loop's condition cost fewer copies, and fewer waste less after
/// its end.
const ROUNDS_PER_LOOK: usize = 16;

/// The way to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// NVIDIA's driver, 12.4 or later.
    Cuda,
    /// OpenCL 1.2 or later. Devices are numbered through all platforms, processors last.
    OpenCl,
}

impl Api {
    fn devices(self) -> Outcome<Vec<Found>> {
        let devices: Outcome<Vec<Found>> = match self {
            #[cfg(feature = "cuda")]
            Self::Cuda => backend::cuda::driver::devices(),
            #[cfg(feature = "opencl")]
            Self::OpenCl => backend::opencl::devices(),
            #[allow(unreachable_patterns)]
            _ => Err(format!("rmpi-offload was built without its feature for {self}")),
        };
        devices.and_then(|all| {
            if all.is_empty() { Err(format!("there is no {self} device")) } else { Ok(all) }
        })
    }

    #[allow(unused_variables, reason = "there may be no feature")]
    fn open(self, index: usize, is_timed: bool) -> Outcome<Arc<dyn Backend>> {
        match (self, self.devices()?.len()) {
            (_, count) if index >= count => {
                Err(format!("there is no {self} device {index}, only {count} from 0 on"))
            }
            #[cfg(feature = "cuda")]
            (Self::Cuda, _) => Ok(Arc::new(backend::cuda::Cuda::open(index, is_timed)?)),
            #[cfg(feature = "opencl")]
            (Self::OpenCl, _) => Ok(Arc::new(backend::opencl::OpenCl::open(index, is_timed)?)),
            #[allow(unreachable_patterns)]
            _ => unreachable!("it has no devices"),
        }
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Cuda { "CUDA" } else { "OpenCL" })
    }
}

/// What a rank hands work to: a device, or another rank.
///
/// Its kernels run in the order of their launches, and copies run beside those that do not use their
/// data. A clone is another handle on it, and any thread may use one. It closes once its kernels and
/// resident data have gone too.
#[derive(Clone)]
pub struct Target(Arc<Device>);

fn cannot_open(comm: &Comm, cause: &str) -> Error {
    Error::other(format!(
        "rank {} on {} has no target: {cause}",
        world_rank(comm),
        comm.processor_name()
    ))
}

impl Target {
    /// A CUDA device if there is one, and else an OpenCL device, as [`nearest`](Self::nearest) picks.
    #[track_caller]
    pub fn best_for(comm: &Comm) -> Result<Self> {
        let found = |api: Api| api.devices().map(|devices| (api, devices));
        let or_opencl = |cuda| found(Api::OpenCl).map_err(|opencl| format!("{cuda}, and {opencl}"));
        Self::choose(comm, found(Api::Cuda).or_else(or_opencl))
    }

    /// One of the node's devices. It is a collective call, in which the ranks of each node share them
    /// out evenly, each taking one near its cores if it can. Processors count only if there is nothing
    /// else.
    #[track_caller]
    pub fn nearest(comm: &Comm, api: Api) -> Result<Self> {
        Self::choose(comm, api.devices().map(|devices| (api, devices)))
    }

    #[track_caller]
    fn choose(comm: &Comm, found: Outcome<(Api, Vec<Found>)>) -> Result<Self> {
        // A rank that has none takes part too, or the others would wait for it.
        let index = nearness::choose(comm, found.as_ref().map_or(&[], |(_, devices)| devices))?;
        let (api, _) = found.map_err(|cause| cannot_open(comm, &cause))?;
        Self::open(comm, api, index.expect("there are devices"))
    }

    /// The device with this `index`, whatever other ranks do.
    pub fn open(comm: &Comm, api: Api, index: usize) -> Result<Self> {
        let meter = Meter::wanted_by(comm)?;
        let backend =
            api.open(index, meter.is_some()).map_err(|cause| cannot_open(comm, &cause))?;
        Ok(Self::on(comm, backend, meter))
    }

    /// The rank `server` of `comm`, which must [serve](crate::Server::serve) this one. `comm` may be an
    /// intercommunicator, such as a spawn gives.
    ///
    /// The two talk under the two greatest tags. So give them a `dup` if either receives with any tag,
    /// and one for each target on the same server.
    pub fn rank(comm: &Comm, server: usize) -> Result<Self> {
        rmpi::offload_support::check_other_rank(comm, server)?;
        let meter = Meter::wanted_by(comm)?;
        Ok(Self::on(comm, Arc::new(Client::new(comm, server)), meter))
    }

    fn on(comm: &Comm, backend: Arc<dyn Backend>, mut meter: Option<Meter>) -> Self {
        meter.iter_mut().for_each(|meter| meter.target.clone_from(&backend.traits().name));
        Self(Device::new(Queue::new(backend, world_rank(comm), meter)))
    }

    /// `None` for a rank.
    pub fn api(&self) -> Option<Api> {
        match self.0.traits().family {
            Family::Cuda => Some(Api::Cuda),
            Family::OpenCl => Some(Api::OpenCl),
            Family::Rank => None,
        }
    }

    /// Compiles kernels for a device. If that fails, the error holds the compiler's log.
    ///
    /// # Safety
    /// Nothing checks what a kernel does, and on some devices it can reach the host's memory. So in each
    /// launch that the program makes of one, it must stay within its arguments, and write only to those
    /// that are passed to be written. With CUDA, which tells only their sizes, the arguments must also
    /// be pointers just where the kernel takes those.
    pub unsafe fn compile(&self, source: &KernelSource) -> Result<Program> {
        self.program(self.0.compile(source))
    }

    /// Loads kernels that are compiled already, for a CUDA device.
    ///
    /// # Safety
    /// As for [`compile`](Self::compile).
    pub unsafe fn load_ptx(&self, ptx: &str) -> Result<Program> {
        self.program(self.0.load_ptx(ptx))
    }

    fn program(&self, module: Outcome<Arc<dyn Module>>) -> Result<Program> {
        Ok(Program { module: module.map_err(|cause| self.0.error(cause))?, device: self.0.clone() })
    }

    /// A function that a rank's server has [defined](crate::Server::define).
    pub fn function(&self, name: &str) -> Result<Kernel> {
        let function = self.0.find(name).map_err(|cause| self.0.error(cause))?;
        Ok(Kernel { function, name: name.into(), device: self.0.clone() })
    }

    /// A copy of `values` that stays on the target.
    #[track_caller]
    pub fn resident<T: Plain>(&self, values: &[T]) -> Result<Resident<T>> {
        let mut resident = self.allocate(values.len())?;
        resident.write(values).map(|()| resident)
    }

    /// So many zeroes that stay on the target.
    #[track_caller]
    pub fn zeroed<T: Plain>(&self, count: usize) -> Result<Resident<T>> {
        let resident = self.allocate(count)?;
        // Some targets find out only now that they are full.
        self.0.wait(&self.0.zero(&resident.span, Label::here("zeroed"))?).map(|()| resident)
    }

    fn allocate<T: Plain>(&self, count: usize) -> Result<Resident<T>> {
        const { assert!(size_of::<T>() > 0 && align_of::<T>() <= 256, "no target has such elements") };
        let bytes =
            count.checked_mul(size_of::<T>()).filter(|&bytes| isize::try_from(bytes).is_ok());
        let bytes =
            bytes.ok_or_else(|| self.0.error(format_args!("no memory for {count} elements")))?;
        Ok(Resident::new(&self.0, Span::all_of(self.0.block(bytes)?)))
    }

    /// Launches `kernel` on a tuple of [`Argument`](crate::Argument)s, and waits for it. After an error
    /// its outputs hold any values.
    #[track_caller]
    pub fn run<'a>(
        &self,
        kernel: &Kernel,
        extent: impl Into<Extent>,
        arguments: impl Arguments<'a>,
    ) -> Result<()> {
        let mut launch = Launch::new(&self.0, kernel, true)?;
        arguments.pass(&mut launch)?;
        launch.start(extent.into())?.wait()
    }

    /// Starts [`run`](Self::run). Inputs are copied before it returns.
    #[track_caller]
    pub fn launch<'a>(
        &self,
        kernel: &Kernel,
        extent: impl Into<Extent>,
        arguments: impl Arguments<'a>,
    ) -> Result<Signal<'a>> {
        let mut launch = Launch::new(&self.0, kernel, false)?;
        arguments.pass(&mut launch)?;
        launch.start(extent.into())
    }

    /// Makes the kernels that are launched from now on wait for `signal`, of any target. Within one
    /// target, and between CUDA's, the device does the waiting. Otherwise this call does.
    pub fn after(&self, signal: &Signal<'_>) -> Result<()> {
        let are_cuda = [&self.0, &signal.device].map(|it| it.traits().family) == [Family::Cuda; 2];
        if !are_cuda && !Arc::ptr_eq(&self.0, &signal.device) {
            return signal.marks.iter().try_for_each(|mark| signal.device.wait(mark));
        }
        let events = Vec::from_iter(signal.marks.iter().map(|mark| mark.event()));
        // SAFETY: they are this queue's, or both are CUDA's.
        unsafe { self.0.follow(&events, &[]) }.map(drop)
    }

    /// Waits for all kernels that have been launched.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: there are no events.
        self.0.wait(&unsafe { self.0.follow(&[], &[]) }?)
    }

    /// Has `round` launch kernels again and again, until one of them sets the one element of `stop` or
    /// `rounds_max` are over. It returns whether `stop` is set.
    ///
    /// The host never waits for a round. It looks at `stop` now and then, while later rounds are queued
    /// already, so kernels must do nothing once it is set. They can count their rounds on the target.
    #[track_caller]
    pub fn repeat_until(
        &self,
        stop: &mut Resident<u32>,
        rounds_max: usize,
        mut round: impl FnMut(&mut Resident<u32>) -> Result<()>,
    ) -> Result<bool> {
        let (label, mut look) = (Label::here("repeat_until"), None);
        for first in (0..rounds_max).step_by(ROUNDS_PER_LOOK) {
            (first..rounds_max).take(ROUNDS_PER_LOOK).try_for_each(|_| round(stop))?;
            stop.check_length(1)?;
            let mut stage = stop.device.stage(size_of::<u32>())?;
            let mark = stage.download(&stop.span, Turn::Following, label)?;
            stop.device.progress();
            if let Some((mark, mut earlier)) = look.replace((mark, stage)) {
                stop.device.wait(&mark)?;
                if earlier.bytes()? != [0; 4] {
                    break;
                }
            }
        }
        let mut last = [0];
        stop.read(&mut last).map(|()| last != [0])
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.traits().name)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
