//! Packing and unpacking on the device: one kernel for any layout, which walks the core's tree.
#![allow(unsafe_code)]

use std::sync::Arc;

use rmpi::Result;
use rmpi::offload_support::{Shape, element_code};

use crate::KernelSource;
use crate::backend::{Function, Lane, Passed};
use crate::builtin::{Table, share_out};
use crate::memory::{Device, Scratch};
use crate::meter::Label;
use crate::queue::{Mark, Span, Turn};

#[derive(Clone)]
struct Walk {
    kernel: Arc<dyn Function>,
    table: Table,
    /// What the table's offsets count from, within the block.
    origin: isize,
}

/// Bytes of a device's, in an order: one run, or what a shape picks.
#[derive(Clone)]
pub(crate) struct Selection {
    pub(crate) device: Arc<Device>,
    /// Without a `walk`, the bytes themselves.
    span: Span,
    walk: Option<Walk>,
    /// The length of the packed form.
    pub(crate) bytes: usize,
}

impl Selection {
    pub(crate) fn run(device: &Arc<Device>, span: Span) -> Self {
        Self { device: device.clone(), bytes: span.bytes, span, walk: None }
    }

    /// What `shape` picks around byte `origin` of `span`, within which it must lie. This compiles and
    /// uploads what is needed, so that nothing later has to.
    pub(crate) fn shaped(
        device: &Arc<Device>,
        span: &Span,
        origin: isize,
        shape: &Arc<Shape>,
    ) -> Result<Self> {
        let reach = shape.span();
        let span = span.cut((origin + reach.start) as usize, reach.len());
        if shape.is_contiguous() {
            return Ok(Self::run(device, span));
        }
        let source = || KernelSource::new(include_str!("kernels/walk.c"));
        let kernel = device.builtins.kernel(device, ("walk", "walk"), source)?;
        let table = device.builtins.table(shape, || {
            let rows = shape.table();
            let span = Span::all_of(device.block(size_of_val(&rows[..]))?);
            device.upload(bytemuck::cast_slice(&rows), &span, Label::MESSAGES)?;
            let bits =
                rows.iter().fold(0, |bits, row| bits | row.offset | row.stride | row.item_bytes);
            Ok(Table { rows: span, bits: bits as usize })
        })?;
        let walk = Some(Walk { kernel, table, origin: span.offset as isize - reach.start });
        Ok(Self { device: device.clone(), span, walk, bytes: shape.bytes() })
    }

    /// Fails if the last kernel on the bytes is known to have.
    pub(crate) fn check_last_kernel(&self) -> Result<()> {
        let last = self.span.block.last().filter(|last| last.lane() == Lane::Compute);
        last.map_or(Ok(()), |last| last.test().map(drop).map_err(|cause| self.device.error(cause)))
    }

    /// Room for the packed form, unless it is in place.
    pub(crate) fn room(&self) -> Result<Option<Scratch>> {
        self.walk.as_ref().map(|_| self.device.scratch(self.bytes)).transpose()
    }

    /// Where the packed form is, given its [`room`](Self::room).
    pub(crate) fn packed<'a>(&'a self, room: &'a Option<Scratch>) -> &'a Span {
        room.as_deref().unwrap_or(&self.span)
    }

    /// Starts packing, if there is need, and gives the [`room`](Self::room).
    pub(crate) fn pack(&self, label: Label<'_>) -> Result<Option<Scratch>> {
        let room = self.room()?;
        if let (Some(walk), Some(packed)) = (&self.walk, &room) {
            self.launch(walk, packed, true, label)?;
        }
        Ok(room)
    }

    /// Starts overwriting the first bytes with `packed`, which begins its block.
    pub(crate) fn unpack(&self, packed: &Span, label: Label<'_>) -> Result<Mark> {
        match &self.walk {
            Some(walk) => self.launch(walk, packed, false, label),
            None => self.device.copy(packed, &self.span.cut(0, packed.bytes), label),
        }
    }

    fn launch(&self, walk: &Walk, packed: &Span, packs: bool, label: Label<'_>) -> Result<Mark> {
        let Walk { kernel, table, origin } = walk;
        assert!(packed.offset == 0 && packed.bytes <= self.bytes);
        let unit = match (table.bits | *origin as usize | packed.bytes).trailing_zeros() {
            0 | 1 => 1,
            zeros => 1 << zeros.min(4),
        };
        let (extent, units) = share_out(&self.device, packed.bytes / unit, unit);
        let (whole, bytes) = (Span::all_of(self.span.block.clone()), element_code::<u8>());
        let [from, to] = if packs { [&whole, packed] } else { [packed, &whole] };
        let arguments = [
            from.passed(bytes, false),
            to.passed(bytes, true),
            table.rows.passed(bytes, false),
            Passed::value(*origin as i64),
            Passed::value(packed.bytes as i64),
            Passed::value((units * unit) as i64),
            Passed::value(unit as i32),
            Passed::value(i32::from(packs)),
        ];
        // The table is only read, and was waited for. Ordering by it would chain all its users.
        let blocks = [&*from.block, &*to.block];
        // SAFETY: these are the kernel's parameters. It touches the packed bytes, and the runs of the
        // shape, which lie in `span`. Freeing the table waits for it.
        unsafe {
            self.device.launch((&**kernel, extent), (&arguments, &blocks), Turn::Following, label)
        }
    }
}
