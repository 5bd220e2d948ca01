//! Which of a node's devices each of its ranks takes.

use rmpi::offload_support::allowed_cores;
use rmpi::{Comm, Result, SplitType};

use crate::backend::Found;

/// Whether a list such as `0-15,32-47` has one of `cores`.
fn meets(list: &str, cores: &[usize]) -> bool {
    let has_one = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let range = first.parse().ok()?..=last.parse().ok()?;
        cores.iter().find(|core| range.contains(*core))
    };
    list.trim().split(',').any(|range| has_one(range).is_some())
}

/// A bit for each device that is attached where this thread may run.
fn near_devices(devices: &[Found]) -> u64 {
    let cores = allowed_cores();
    let is_near = |device: &Found| {
        let path = format!("/sys/bus/pci/devices/{}/local_cpulist", device.pci_address.as_ref()?);
        Some(meets(&std::fs::read_to_string(path).ok()?, &cores))
    };
    let bits = (0..u64::BITS).zip(devices).filter(|(_, device)| is_near(device) == Some(true));
    bits.fold(0, |mask, (bit, _)| mask | 1 << bit)
}

/// A device for each rank, given the bits of those near it. No device gets more than an even share,
/// and within that a rank gets a near one.
fn assign(near: &[u64], devices: usize) -> Vec<usize> {
    let (share, mut loads) = (near.len().div_ceil(devices), vec![0; devices]);
    let mut take = |is_allowed: &dyn Fn(usize) -> bool| {
        let open = (0..devices).filter(|&device| loads[device] < share && is_allowed(device));
        open.min_by_key(|&device| loads[device]).inspect(|&device| loads[device] += 1)
    };
    let is_set = |mask: u64, bit: usize| mask.checked_shr(bit as u32).is_some_and(|it| it & 1 == 1);
    let nearest = Vec::from_iter(near.iter().map(|&mask| take(&|device| is_set(mask, device))));
    nearest
        .into_iter()
        .map(|it| it.or_else(|| take(&|_| true)).expect("the shares add up"))
        .collect()
}

/// This rank's index in `devices`, unless there are none. It is a collective call.
#[track_caller]
pub(crate) fn choose(comm: &Comm, devices: &[Found]) -> Result<Option<usize>> {
    let node = comm.split_type(SplitType::Shared, 0)?;
    let near = node.allgather(&[near_devices(devices)])?;
    // They come first.
    let accelerators = devices.iter().filter(|device| !device.is_processor).count();
    let count = if accelerators > 0 { accelerators } else { devices.len() };
    Ok((count > 0).then(|| assign(&near, count)[node.rank()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_take_near_devices_and_share_them_evenly() {
        let (left, right) = (0b0011, 0b1100);
        assert_eq!(assign(&[left, right, left, right], 4), [0, 2, 1, 3]);
        assert_eq!(assign(&[right, right, left, left], 4), [2, 3, 0, 1]);
        assert_eq!(assign(&[left, left, left, right], 4), [0, 1, 3, 2]);
        assert_eq!(assign(&[0b01, 0b01, 0b10, 0b10], 2), [0, 0, 1, 1]);
        assert_eq!(assign(&[0; 5], 2), [0, 1, 0, 1, 0]);
        assert_eq!(assign(&[u64::MAX; 2], 70), [0, 1]);
    }

    #[test]
    fn a_list_of_cores_is_read_as_sysfs_writes_it() {
        assert!(meets("0-15,32-47\n", &[16, 47]) && meets("3\n", &[3]));
        assert!(!meets("0-15,32-47\n", &[16, 48]) && !meets("\n", &[0]));
    }
}
