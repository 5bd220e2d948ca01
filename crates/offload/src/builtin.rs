//! The crate's own kernels, and the tables that they read. A target makes each on first use.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use rmpi::Result;
use rmpi::offload_support::Shape;

use crate::backend::Function;
use crate::queue::{Queue, Span};
use crate::{Extent, KernelSource, locked};

/// A program that uses more layouts in turn uploads their tables again.
const TABLES_MAX: usize = 64;

/// A shape on the device.
#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) rows: Span,
    /// All its offsets, strides and lengths, or-ed together.
    pub(crate) bits: usize,
}

#[derive(Default)]
pub(crate) struct Builtins {
    /// By their source.
    kernels: Mutex<HashMap<String, Arc<dyn Function>>>,
    /// The latest first. Holding a shape keeps its address from being another's.
    tables: Mutex<VecDeque<(Arc<Shape>, Table)>>,
}

impl Builtins {
    /// `key` stands for the `source`.
    pub(crate) fn kernel(
        &self,
        queue: &Queue,
        (name, key): (&str, &str),
        source: impl FnOnce() -> KernelSource,
    ) -> Result<Arc<dyn Function>> {
        if let Some(known) = locked(&self.kernels).get(key) {
            return Ok(known.clone());
        }
        let function = match queue.is_rank() {
            true => queue.find(&format!("rmpi::{name}")),
            false => queue.compile(&source()).and_then(|module| module.function(name)),
        };
        let function =
            function.map_err(|cause| queue.error(format_args!("rmpi's kernel {name}: {cause}")))?;
        Ok(locked(&self.kernels).entry(key.into()).or_insert(function.into()).clone())
    }

    pub(crate) fn table(
        &self,
        shape: &Arc<Shape>,
        make: impl FnOnce() -> Result<Table>,
    ) -> Result<Table> {
        let mut tables = locked(&self.tables);
        let known = tables.iter().position(|(known, _)| Arc::ptr_eq(known, shape));
        let known = known.and_then(|index| tables.remove(index));
        drop(tables);
        let table = known.map_or_else(make, |(_, table)| Ok(table))?;
        let mut tables = locked(&self.tables);
        tables.push_front((shape.clone(), table.clone()));
        let _oldest = (tables.len() > TABLES_MAX).then(|| tables.pop_back());
        drop(tables);
        Ok(table)
    }
}

/// How a built-in kernel shares out so many `items` of `item_bytes`: its extent, and the items of a
/// thread. A GPU's neighboring threads take neighboring items, and a processor's take long runs.
pub(crate) fn share_out(queue: &Queue, items: usize, item_bytes: usize) -> (Extent, usize) {
    // Less is not worth waking another of the processor's threads for.
    const SPAN_BYTES_MIN: usize = 64 << 10;
    match queue.traits().cpu_threads {
        Some(threads) => {
            let span = items.div_ceil(threads).max(SPAN_BYTES_MIN / item_bytes);
            (Extent::grouped([items.div_ceil(span)], [1]), span)
        }
        None => (Extent::grouped([items], [256]), 1),
    }
}
