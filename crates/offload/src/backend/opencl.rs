//! OpenCL 1.2 and later. A lane is a command queue, and memory is a `cl_mem`.

use std::any::Any;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

use opencl3::command_queue::{self as queue, CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::event::{self, CL_COMPLETE};
use opencl3::kernel::{self, CL_KERNEL_ARG_ADDRESS_LOCAL, CL_KERNEL_ARG_ADDRESS_PRIVATE};
use opencl3::memory::{self, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use opencl3::platform::get_platforms;
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING, cl_command_queue, cl_event, cl_int, cl_mem};
use rmpi::offload_support::{element_code, now_ns};
use smallvec::SmallVec;

use super::{
    Address, Backend, Command, Declared, Event, Family, Found, Function, Lane, Module, Outcome,
    Passed, Pinned, Traits,
};
use crate::{Extent, KernelSource, locked};

const PRELUDE: &str = "#define KERNEL __kernel\n#define GLOBAL __global\n\
    #define GLOBAL_X ((long)get_global_id(0))\n#define GLOBAL_Y ((long)get_global_id(1))\n\
    #define GLOBAL_Z ((long)get_global_id(2))\n";
const NO_FMA: &str = "#pragma OPENCL FP_CONTRACT OFF\n";

/// The code of one of OpenCL's scalar types. Pointers to characters stand for any memory.
fn element_named(type_name: &str) -> Option<u32> {
    Some(
        match type_name.strip_suffix('*').filter(|it| !it.ends_with("char")).unwrap_or(type_name) {
            "char" => element_code::<i8>(),
            "uchar" => element_code::<u8>(),
            "short" => element_code::<i16>(),
            "ushort" => element_code::<u16>(),
            "int" => element_code::<i32>(),
            "uint" => element_code::<u32>(),
            "long" => element_code::<i64>(),
            "ulong" => element_code::<u64>(),
            "float" => element_code::<f32>(),
            "double" => element_code::<f64>(),
            _ => return None,
        },
    )
}

fn cause(error: impl Into<ClError>) -> String {
    error.into().to_string()
}

/// Of all platforms, accelerators first.
fn all_devices() -> Outcome<Vec<Device>> {
    // Some loaders and platforms give wrong answers while another thread is starting them.
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = locked(&STARTING);
    let platforms = get_platforms().map_err(|error| match error.0 {
        DLOPEN_RUNTIME_LOAD_FAILED => "there is no OpenCL: libOpenCL.so.1 cannot be loaded".into(),
        CL_PLATFORM_NOT_FOUND_KHR => "no OpenCL driver is installed".into(),
        _ => cause(error),
    })?;
    let of_platforms = platforms.iter().flat_map(|it| it.get_devices(CL_DEVICE_TYPE_ALL)).flatten();
    let mut devices = Vec::from_iter(of_platforms.map(Device::new));
    devices.sort_by_key(is_processor);
    Ok(devices)
}

fn is_processor(device: &Device) -> bool {
    device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0)
}

pub(crate) fn devices() -> Outcome<Vec<Found>> {
    let describe = |device: &Device| {
        let has_address = device.extensions().is_ok_and(|all| all.contains("cl_khr_pci_bus_info"));
        let pci = has_address.then(|| device.pcibusinfokhr_intel().ok()).flatten();
        let pci_address = pci.map(|it| {
            format!(
                "{:04x}:{:02x}:{:02x}.{:x}",
                it.pci_domain, it.pci_bus, it.pci_device, it.pci_function
            )
        });
        Found { pci_address, is_processor: is_processor(device) }
    };
    Ok(all_devices()?.iter().map(describe).collect())
}

pub(crate) struct OpenCl {
    /// By lane.
    queues: [CommandQueue; 2],
    context: Context,
    traits: Traits,
    is_timed: bool,
}

impl OpenCl {
    pub(crate) fn open(index: usize, is_timed: bool) -> Outcome<Self> {
        let device = *all_devices()?.get(index).ok_or("it has gone")?;
        let context = Context::from_device(&device).map_err(cause)?;
        let properties = if is_timed { CL_QUEUE_PROFILING_ENABLE } else { 0 };
        #[allow(deprecated, reason = "its successor needs OpenCL 2")]
        let queue = || CommandQueue::create_default(&context, properties).map_err(cause);
        let threads = device.max_compute_units().map_err(cause)? as usize;
        let traits = Traits {
            family: Family::OpenCl,
            name: format!("OpenCL device {index} ({})", device.name().map_err(cause)?),
            cpu_threads: is_processor(&device).then_some(threads),
            offset_bytes_step: (device.mem_base_addr_align().map_err(cause)? as usize / 8).max(1),
        };
        Ok(Self { queues: [queue()?, queue()?], context, traits, is_timed })
    }

    fn create_buffer(&self, flags: u64, bytes: usize) -> Outcome<cl_mem> {
        // SAFETY: it is given no host memory.
        unsafe { memory::create_buffer(self.context.get(), flags, bytes, null_mut()) }
            .map_err(cause)
    }
}

/// # Safety
/// As for [`Backend::submit`].
unsafe fn enqueue(
    queue: cl_command_queue,
    after: &[cl_event],
    command: Command<'_>,
) -> Result<cl_event, cl_int> {
    let (count, after) =
        (after.len() as u32, if after.is_empty() { null() } else { after.as_ptr() });
    let buffer = |at: Address| at.memory as cl_mem;
    // SAFETY: the caller's promise.
    unsafe {
        match command {
            Command::Zero { to, bytes } => {
                let zeroes = [0_u8; 16];
                let (pattern, step) =
                    (zeroes.as_ptr().cast(), 1 << (bytes | to.offset | 16).trailing_zeros());
                queue::enqueue_fill_buffer(
                    queue,
                    buffer(to),
                    pattern,
                    step,
                    to.offset,
                    bytes,
                    count,
                    after,
                )
            }
            Command::Upload { from, to, bytes } => queue::enqueue_write_buffer(
                queue,
                buffer(to),
                CL_NON_BLOCKING,
                to.offset,
                bytes,
                from.cast(),
                count,
                after,
            ),
            Command::Download { from, to, bytes } => queue::enqueue_read_buffer(
                queue,
                buffer(from),
                CL_NON_BLOCKING,
                from.offset,
                bytes,
                to.cast(),
                count,
                after,
            ),
            Command::Copy { from, to, bytes } => queue::enqueue_copy_buffer(
                queue,
                buffer(from),
                buffer(to),
                from.offset,
                to.offset,
                bytes,
                count,
                after,
            ),
            Command::Launch { function, extent: Extent { items, group, axes }, arguments } => {
                let entry: &Entry = (function as &dyn Any).downcast_ref().expect("it is OpenCL's");
                let _parts = entry.set_arguments(arguments)?;
                let round_up =
                    |axis: usize| items[axis].next_multiple_of(group.map_or(1, |it| it[axis]));
                let (items, group) =
                    ([0, 1, 2].map(round_up), group.as_ref().map_or(null(), |it| it.as_ptr()));
                queue::enqueue_nd_range_kernel(
                    queue,
                    entry.kernel.get(),
                    axes.into(),
                    null(),
                    items.as_ptr(),
                    group,
                    count,
                    after,
                )
            }
            Command::Marker => queue::enqueue_marker_with_wait_list(queue, count, after),
        }
    }
}

impl Backend for OpenCl {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn allocate(&self, bytes: usize) -> Outcome<u64> {
        self.create_buffer(CL_MEM_READ_WRITE, bytes).map(|buffer| buffer as u64)
    }

    unsafe fn free(&self, memory: u64) {
        drop(Buffer(memory as cl_mem));
    }

    fn allocate_pinned(&self, bytes: usize) -> Outcome<Option<Pinned>> {
        if self.traits.cpu_threads.is_some() {
            return Ok(None);
        }
        let buffer = Buffer(self.create_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes)?);
        let (queue, flags, mut start) =
            (self.queues[1].get(), CL_MAP_READ | CL_MAP_WRITE, null_mut());
        // SAFETY: the buffer has so many bytes.
        let mapped = unsafe {
            queue::enqueue_map_buffer(
                queue,
                buffer.0,
                CL_BLOCKING,
                flags,
                0,
                bytes,
                &mut start,
                0,
                null(),
            )
        };
        drop(event::Event::new(mapped.map_err(cause)?));
        Ok(Some(Pinned {
            start: start.cast(),
            handle: std::mem::ManuallyDrop::new(buffer).0 as u64,
        }))
    }

    unsafe fn free_pinned(&self, &Pinned { start, handle }: &Pinned) {
        let (queue, buffer) = (self.queues[1].get(), Buffer(handle as cl_mem));
        // SAFETY: the caller's promise.
        let unmapped =
            unsafe { queue::enqueue_unmap_mem_object(queue, buffer.0, start.cast(), 0, null()) };
        drop(unmapped.map(event::Event::new));
    }

    unsafe fn submit(
        &self,
        lane: Lane,
        after: &[u64],
        command: Command<'_>,
    ) -> Outcome<Box<dyn Event>> {
        let after: SmallVec<[_; 4]> = after.iter().map(|&event| event as cl_event).collect();
        let (queue, queued_ns) = (&self.queues[lane as usize], self.is_timed.then(now_ns));
        // SAFETY: the caller's promise.
        let event = unsafe { enqueue(queue.get(), &after, command) }.map_err(cause)?;
        // A failure shows in the event.
        let _ = queue.flush();
        Ok(Box::new(Done { event: event::Event::new(event), queued_ns }))
    }

    fn compile(&self, source: &KernelSource) -> Outcome<Arc<dyn Module>> {
        let text = source.after(&[PRELUDE, if source.allows_fma() { "" } else { NO_FMA }].concat());
        let mut program = Program::create_from_source(&self.context, &text).map_err(cause)?;
        if let Err(error) = program.build(self.context.devices(), "-cl-kernel-arg-info") {
            let log = program.get_build_log(self.context.default_device()).unwrap_or_default();
            return Err(format!("the source does not compile ({error}):\n{}", log.trim_end()));
        }
        Ok(Arc::new(Built(program)))
    }
}

impl Drop for OpenCl {
    /// A process that exits under a running kernel can crash the platform's threads.
    fn drop(&mut self) {
        self.queues.iter().for_each(|queue| _ = queue.finish());
    }
}

/// Holds one count of a buffer. Queued commands hold their own.
struct Buffer(cl_mem);

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the count is this value's.
        let _ = unsafe { memory::release_mem_object(self.0) };
    }
}

struct Done {
    event: event::Event,
    queued_ns: Option<u64>,
}

impl Event for Done {
    fn test(&self) -> Outcome<bool> {
        match self.event.command_execution_status().map_err(cause)?.0 {
            failure @ ..CL_COMPLETE => Err(cause(failure)),
            status => Ok(status == CL_COMPLETE),
        }
    }

    fn wait(&self) -> Outcome<()> {
        // The event's own status is the better cause.
        self.event.wait().or_else(|error| self.test().and(Err(cause(error))))
    }

    fn handle(&self) -> u64 {
        self.event.get() as u64
    }

    fn times(&self) -> Option<Range<u64>> {
        let (on_host, on_device) = (self.queued_ns?, self.event.profiling_command_queued().ok()?);
        let convert = |time: u64| on_host + time.saturating_sub(on_device);
        let start = convert(self.event.profiling_command_start().ok()?);
        Some(start..start.max(convert(self.event.profiling_command_end().ok()?)))
    }
}

struct Built(Program);

impl Module for Built {
    fn function(self: Arc<Self>, name: &str) -> Outcome<Box<dyn Function>> {
        let known = self.0.kernel_names();
        if !known.split(';').any(|known| known == name) {
            return Err(format!(
                "the program has no kernel {name:?}, only {}",
                known.replace(';', ", ")
            ));
        }
        let kernel = kernel::Kernel::create(&self.0, name).map_err(cause)?;
        let declare = |index| {
            let space = kernel.get_arg_address_qualifier(index).map_err(cause)?;
            if space == CL_KERNEL_ARG_ADDRESS_LOCAL {
                return Err(format!(
                    "{name} takes __local memory: declare that in its body instead"
                ));
            }
            let element = element_named(&kernel.get_arg_type_name(index).map_err(cause)?);
            let is_pointer = Some(space != CL_KERNEL_ARG_ADDRESS_PRIVATE);
            Ok(Declared { is_pointer, bytes: None, element })
        };
        let parameters =
            (0..kernel.num_args().map_err(cause)?).map(declare).collect::<Outcome<_>>()?;
        Ok(Box::new(Entry { kernel, parameters }))
    }
}

struct Entry {
    kernel: kernel::Kernel,
    parameters: Vec<Declared>,
}

// SAFETY: only a launch changes a kernel, and those come one at a time.
unsafe impl Sync for Entry {}

impl Function for Entry {
    fn parameters(&self) -> Option<&[Declared]> {
        Some(&self.parameters)
    }
}

impl Entry {
    /// Gives the sub-buffers that it has made, which must live until the launch is queued.
    ///
    /// # Safety
    /// As for [`Backend::submit`].
    unsafe fn set_arguments(&self, arguments: &[Passed]) -> Result<Vec<Buffer>, cl_int> {
        let mut parts = Vec::new();
        for (index, argument) in (0..).zip(arguments) {
            // SAFETY: the caller's promise. OpenCL copies the value before it returns.
            unsafe {
                let set = |bytes, value: *const c_void| {
                    kernel::set_kernel_arg(self.kernel.get(), index, bytes, value)
                };
                match argument {
                    Passed::Value { bytes, .. } => set(bytes.len(), bytes.as_ptr().cast())?,
                    &Passed::Memory { at, bytes, .. } => {
                        let mut buffer = at.memory as cl_mem;
                        if at.offset > 0 && bytes > 0 {
                            let (kind, region) =
                                (memory::CL_BUFFER_CREATE_TYPE_REGION, [at.offset, bytes]);
                            buffer =
                                memory::create_sub_buffer(buffer, 0, kind, region.as_ptr().cast())?;
                            parts.push(Buffer(buffer));
                        }
                        set(size_of::<cl_mem>(), (&raw const buffer).cast())?;
                    }
                    Passed::Object { .. } => unreachable!("only a rank takes objects"),
                }
            }
        }
        Ok(parts)
    }
}
