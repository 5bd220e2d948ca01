//! Compiling with NVRTC, loading, and launching.

use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Arc, LazyLock};

use cudarc::driver::sys::{self, CUfunction, CUfunction_attribute, CUmodule, CUresult, CUstream};
use cudarc::nvrtc::sys::{self as nvrtc, nvrtcProgram, nvrtcResult};
use smallvec::SmallVec;

use super::driver::{Context, check, fetch};
use crate::backend::{Declared, Function, Module, Outcome, Passed};
use crate::{Extent, KernelSource};

const PRELUDE: &str = "#define KERNEL extern \"C\" __global__\n#define GLOBAL\n\
    #define GLOBAL_X ((long)blockIdx.x * blockDim.x + threadIdx.x)\n\
    #define GLOBAL_Y ((long)blockIdx.y * blockDim.y + threadIdx.y)\n\
    #define GLOBAL_Z ((long)blockIdx.z * blockDim.z + threadIdx.z)\n";

fn c_string(text: &str) -> Outcome<CString> {
    CString::new(text)
        .map_err(|error| format!("the text has a NUL at byte {}", error.nul_position()))
}

/// Machine code rather than PTX, which a driver that is older than NVRTC would refuse.
pub(super) fn compile(source: &KernelSource, architecture: &str) -> Outcome<Vec<u8>> {
    // SAFETY: it only tries to load the library.
    static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { nvrtc::is_culib_present() });
    if !*IS_PRESENT {
        return Err(
            "libnvrtc.so cannot be loaded: put CUDA's lib directory in LD_LIBRARY_PATH".into()
        );
    }
    let text = c_string(&source.after(PRELUDE))?;
    let options =
        [format!("--gpu-architecture={architecture}"), format!("--fmad={}", source.allows_fma())];
    let options = options.map(|option| CString::new(option).expect("it has no NUL"));
    let options = options.each_ref().map(|option| option.as_ptr());
    let check = |result| match result {
        nvrtcResult::NVRTC_SUCCESS => Ok(()),
        failure => Err(format!("NVRTC fails with {failure:?}")),
    };
    type GetSize = unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult;
    type Get = unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult;
    // SAFETY: the strings outlive the program, and each answer gets the room that NVRTC asks for.
    unsafe {
        let mut program = null_mut();
        check(nvrtc::nvrtcCreateProgram(
            &mut program,
            text.as_ptr(),
            c"kernel".as_ptr(),
            0,
            null(),
            null(),
        ))?;
        let get = |size: GetSize, get: Get| {
            let mut bytes = 0;
            check(size(program, &mut bytes))?;
            let mut answer = vec![0_u8; bytes];
            check(get(program, answer.as_mut_ptr().cast())).map(|()| answer)
        };
        let code = match nvrtc::nvrtcCompileProgram(program, options.len() as i32, options.as_ptr())
        {
            nvrtcResult::NVRTC_SUCCESS => get(nvrtc::nvrtcGetCUBINSize, nvrtc::nvrtcGetCUBIN),
            _ => get(nvrtc::nvrtcGetProgramLogSize, nvrtc::nvrtcGetProgramLog).and_then(|log| {
                let log = String::from_utf8_lossy(&log);
                Err(format!("the source does not compile:\n{}", log.trim_end_matches(['\0', '\n'])))
            }),
        };
        let _ = nvrtc::nvrtcDestroyProgram(&mut program);
        code
    }
}

pub(super) struct Loaded {
    context: Context,
    handle: u64,
}

impl Loaded {
    /// `image` is what [`compile`] gave.
    pub(super) fn from_image(context: Context, image: &[u8]) -> Outcome<Arc<dyn Module>> {
        // SAFETY: an image says how long it is, and PTX ends with a NUL.
        let load =
            || unsafe { fetch(|module| sys::cuModuleLoadData(module, image.as_ptr().cast())) };
        let handle =
            context.enter(load).map_err(|cause| format!("the code does not load: {cause}"))?;
        Ok(Arc::new(Self { context, handle: handle as u64 }))
    }

    pub(super) fn from_ptx(context: Context, ptx: &str) -> Outcome<Arc<dyn Module>> {
        Self::from_image(context, c_string(ptx.trim_start_matches('\u{feff}'))?.as_bytes_with_nul())
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: its functions are gone, and their launches are waited for first.
        let _ = self.context.enter(|| unsafe {
            let _ = sys::cuCtxSynchronize();
            check(sys::cuModuleUnload(self.handle as CUmodule))
        });
    }
}

pub(super) struct Entry {
    _module: Arc<Loaded>,
    handle: u64,
    parameters: Vec<Declared>,
    threads_max: usize,
}

impl Module for Loaded {
    fn function(self: Arc<Self>, name: &str) -> Outcome<Box<dyn Function>> {
        let (c_name, module) = (c_string(name)?, self.handle as CUmodule);
        // SAFETY: the module lives, and each call gets room for its answer.
        self.context.enter(|| unsafe {
            let handle = fetch(|it| sys::cuModuleGetFunction(it, module, c_name.as_ptr()))
                .map_err(|cause| {
                    format!("the program has no extern \"C\" kernel {name:?}: {cause}")
                })?;
            let parameter = |index| {
                let (mut offset, mut bytes) = (0, 0);
                let result = sys::cuFuncGetParamInfo(handle, index, &mut offset, &mut bytes);
                let declared = Declared { bytes: Some(bytes), ..Declared::default() };
                (result == CUresult::CUDA_SUCCESS).then_some(declared)
            };
            let threads = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
            Ok(Box::new(Entry {
                _module: self.clone(),
                handle: handle as u64,
                parameters: (0..).map_while(parameter).collect(),
                threads_max: fetch(|it| sys::cuFuncGetAttribute(it, threads, handle))? as usize,
            }) as Box<dyn Function>)
        })
    }
}

impl Function for Entry {
    fn parameters(&self) -> Option<&[Declared]> {
        Some(&self.parameters)
    }
}

impl Entry {
    /// A warp along the first axis, and 256 threads in all where the kernel and the extent allow.
    fn block_for(&self, extent: Extent) -> [usize; 3] {
        let threads = self.threads_max.clamp(32, 256);
        match extent.items {
            [_, 1, 1] => [threads, 1, 1],
            _ => [32, threads / 32, 1],
        }
    }

    /// # Safety
    /// As for `Backend::submit`, in the stream's context.
    pub(super) unsafe fn launch(
        &self,
        stream: CUstream,
        extent: Extent,
        arguments: &[Passed],
    ) -> Outcome<()> {
        let block = extent.group.unwrap_or_else(|| self.block_for(extent));
        let blocks: [usize; 3] =
            std::array::from_fn(|axis| extent.items[axis].div_ceil(block[axis]));
        let narrow = |counts: [usize; 3]| counts.map(|count| count.try_into().unwrap_or(u32::MAX));
        let ([x, y, z], [width, height, depth]) = (narrow(blocks), narrow(block));
        let pointer = |argument: &Passed| match argument {
            Passed::Memory { at, .. } => at.memory + at.offset as u64,
            _ => 0,
        };
        let pointers: SmallVec<[u64; 12]> = arguments.iter().map(pointer).collect();
        let place = |(argument, pointer): (&Passed, &u64)| match argument {
            Passed::Value { bytes, .. } => bytes.as_ptr() as *mut c_void,
            _ => std::ptr::from_ref(pointer) as *mut c_void,
        };
        let mut places: SmallVec<[_; 12]> = arguments.iter().zip(&pointers).map(place).collect();
        let (function, places) = (self.handle as CUfunction, places.as_mut_ptr());
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        check(unsafe {
            sys::cuLaunchKernel(
                function,
                x,
                y,
                z,
                width,
                height,
                depth,
                0,
                stream,
                places,
                null_mut(),
            )
        })
        .map_err(|cause| format!("{blocks:?} blocks of {block:?} threads do not launch: {cause}"))
    }
}
