//! One launch: the transfers before the kernel, the kernel, and those after it.
#![allow(unsafe_code)]

use std::sync::Arc;

use rmpi::{Error, Result};
use smallvec::SmallVec;

use crate::backend::Passed;
use crate::memory::{Device, Scratch, UNSTAGED_BYTES_MIN};
use crate::meter::Label;
use crate::queue::{Block, Span, Turn};
use crate::signal::{Decode, Signal};
use crate::{Extent, Kernel};

/// A launch whose arguments are being gathered. Its outputs are borrowed for `'a`.
pub struct Launch<'a, 'k> {
    kernel: &'k Kernel,
    label: Label<'k>,
    /// Whether the caller waits, so that its memory needs no stages.
    blocks: bool,
    arguments: SmallVec<[Passed; 8]>,
    used: SmallVec<[Arc<Block>; 8]>,
    inputs: Vec<Scratch>,
    outputs: Vec<(Scratch, &'a mut [u8])>,
    /// Copies of parts that a kernel's pointer cannot start at, and where they go back to.
    moved: Vec<(Scratch, Span)>,
    objects: Vec<Decode<'a>>,
}

impl<'a, 'k> Launch<'a, 'k> {
    #[track_caller]
    pub(crate) fn new(device: &Arc<Device>, kernel: &'k Kernel, blocks: bool) -> Result<Self> {
        let (arguments, used, inputs, outputs, moved, objects) = Default::default();
        let label = Label::here(&kernel.name);
        let launch =
            Self { kernel, label, blocks, arguments, used, inputs, outputs, moved, objects };
        launch.check_target(device).map(|()| launch)
    }

    fn check_target(&self, other: &Arc<Device>) -> Result<()> {
        let Kernel { device, name, .. } = self.kernel;
        if Arc::ptr_eq(device, other) {
            return Ok(());
        }
        let other = &other.traits().name;
        Err(Error::Argument(
            device.blame(format_args!("{name} is used with another target, on {other}")),
        ))
    }

    pub(crate) fn push(&mut self, argument: Passed) {
        self.arguments.push(argument);
    }

    fn push_memory(&mut self, span: &Span, element: u32, is_written: bool) {
        self.push(span.passed(element, is_written));
        self.used.push(span.block.clone());
    }

    fn upload(&self, bytes: &[u8]) -> Result<Scratch> {
        let device = &self.kernel.device;
        let scratch = device.scratch(bytes.len())?;
        if self.blocks && bytes.len() >= UNSTAGED_BYTES_MIN {
            device.upload(bytes, &scratch, self.label)?;
        } else {
            let mut stage = device.stage_in_turn(bytes.len())?;
            stage.bytes()?.copy_from_slice(bytes);
            stage.upload(&scratch, self.label)?;
        }
        Ok(scratch)
    }

    pub(crate) fn push_input(&mut self, bytes: &[u8], element: u32) -> Result<()> {
        let scratch = self.upload(bytes)?;
        self.push_memory(&scratch, element, false);
        self.inputs.push(scratch);
        Ok(())
    }

    pub(crate) fn push_output(
        &mut self,
        bytes: &'a mut [u8],
        element: u32,
        is_read: bool,
    ) -> Result<()> {
        let scratch =
            if is_read { self.upload(bytes) } else { self.kernel.device.scratch(bytes.len()) }?;
        self.push_memory(&scratch, element, true);
        self.outputs.push((scratch, bytes));
        Ok(())
    }

    pub(crate) fn push_resident(
        &mut self,
        device: &Arc<Device>,
        span: &Span,
        element: u32,
        is_written: bool,
    ) -> Result<()> {
        self.check_target(device)?;
        if span.offset.is_multiple_of(device.traits().offset_bytes_step) {
            self.push_memory(span, element, is_written);
            return Ok(());
        }
        let scratch = device.scratch(span.bytes)?;
        device.copy(span, &scratch, self.label)?;
        self.push_memory(&scratch, element, is_written);
        if is_written {
            self.moved.push((scratch, span.clone()))
        } else {
            self.inputs.push(scratch)
        }
        Ok(())
    }

    pub(crate) fn expect_object(&mut self, decode: Decode<'a>) {
        self.objects.push(decode);
    }

    /// Queues the kernel. If the caller blocks, the slices have been written when this returns.
    pub(crate) fn start(self, extent: Extent) -> Result<Signal<'a>> {
        let Self { kernel: kernel @ Kernel { device, function, .. }, label, .. } = self;
        kernel.check(&self.arguments)?;
        if !extent.is_sound() {
            return Err(Error::Argument(
                device.blame(format_args!("{} cannot run on {extent:?}", kernel.name)),
            ));
        }
        let blocks: SmallVec<[&Block; 8]> = self.used.iter().map(|block| &**block).collect();
        // SAFETY: the arguments fit, and whoever compiled the kernel has promised that it stays within
        // them. A rank's function is safe code.
        let ran = unsafe {
            device.launch((&**function, extent), (&self.arguments, &blocks), Turn::Kernel, label)
        }?;
        let mut signal = Signal::new(device, ran);
        for (scratch, home) in &self.moved {
            signal.add(device.copy(scratch, home, label)?);
        }
        for (scratch, into) in self.outputs {
            device.trim();
            match self.blocks {
                true => device.download(&scratch, into, label)?,
                false => signal.add_download(&scratch, into, label)?,
            }
        }
        signal.expect_objects(self.objects);
        device.progress();
        Ok(signal)
    }
}
