//! Landings: device memory that the other ranks of a node map.
//!
//! Freeing memory that another process has mapped is undefined, and mapping is slow. So a landing is
//! never freed or unmapped, and the process reuses it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, Mutex};

use bytemuck::{Pod, Zeroable};
use cudarc::driver::sys::{self, CUipcMem_flags, CUipcMemHandle};
use rmpi::offload_support::Landing;

use super::driver::{Context, fetch};
use crate::locked;

/// A handle exposes all of the 2 MiB pages that its memory lies in.
const BYTES_MIN: usize = 2 << 20;
/// Of one context. Messages that find no room go through the host.
const TOTAL_BYTES_MAX: usize = 1 << 30;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Name {
    handle: [u8; 64],
    /// A process cannot map its own handles, and ranks may be threads of one.
    process: u64,
    memory: u64,
}

struct Exported {
    context: Context,
    name: Name,
    bytes: usize,
    is_taken: bool,
}

/// Process ids repeat between containers.
static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(std::process::id()));
static EXPORTED: Mutex<Vec<Exported>> = Mutex::new(Vec::new());
/// By context, what each landing has been mapped to. `None` where that failed, as between devices
/// that cannot reach each other.
type Mappings = BTreeMap<Landing, Option<u64>>;
static IMPORTED: Mutex<Vec<(Context, Mappings)>> = Mutex::new(Vec::new());

pub(super) fn take(context: Context, bytes: usize) -> Option<(u64, Landing)> {
    let (bytes, mut all) = (bytes.next_power_of_two().max(BYTES_MIN), locked(&EXPORTED));
    let is_spare = |it: &Exported| it.context == context && it.bytes == bytes && !it.is_taken;
    let index = all.iter().position(is_spare).or_else(|| {
        let total: usize = all.iter().filter(|it| it.context == context).map(|it| it.bytes).sum();
        let name = (total + bytes <= TOTAL_BYTES_MAX).then(|| export(context, bytes))??;
        all.push(Exported { context, name, bytes, is_taken: false });
        Some(all.len() - 1)
    })?;
    all[index].is_taken = true;
    Some((all[index].name.memory, bytemuck::cast(all[index].name)))
}

fn export(context: Context, bytes: usize) -> Option<Name> {
    // SAFETY: each call gets room for its answer, and memory that nobody knows of may be freed.
    let export = || unsafe {
        let memory = fetch(|memory| sys::cuMemAlloc_v2(memory, bytes))?;
        let handle = fetch(|handle| sys::cuIpcGetMemHandle(handle, memory));
        let handle = handle.inspect_err(|_| _ = sys::cuMemFree_v2(memory))?;
        Ok(Name { handle: bytemuck::cast(handle.reserved), process: *PROCESS, memory })
    };
    context.enter(export).ok()
}

/// Takes `memory` back if it is a landing, and returns whether it is.
pub(super) fn give_back(memory: u64) -> bool {
    let mut all = locked(&EXPORTED);
    all.iter_mut().find(|it| it.name.memory == memory).map(|it| it.is_taken = false).is_some()
}

pub(super) fn open(context: Context, landing: &Landing) -> Option<u64> {
    let Name { handle, process, memory } = bytemuck::cast(*landing);
    if process == *PROCESS {
        return locked(&EXPORTED).iter().any(|it| it.name.memory == memory).then_some(memory);
    }
    let mut all = locked(&IMPORTED);
    let index = all.iter().position(|(known, _)| *known == context).unwrap_or_else(|| {
        all.push((context, Mappings::new()));
        all.len() - 1
    });
    let handle = CUipcMemHandle { reserved: bytemuck::cast(handle) };
    let flags = CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
    // SAFETY: the driver checks the handle.
    let map = || unsafe { fetch(|memory| sys::cuIpcOpenMemHandle_v2(memory, handle, flags)) };
    *all[index].1.entry(*landing).or_insert_with(|| context.enter(map).ok())
}
