//! Chooses a provider, and the card or interface that it runs on.

use std::fmt::Write;
use std::fs;
use std::net::IpAddr;

use crate::fabric::Offload;
use crate::sys::affinity::allowed_cores;
use crate::sys::ofi::{Library, Offer};
use crate::tuning::Tuning;

/// The providers that drive a card. The others run on sockets or shared memory.
const HARDWARE_PROVIDERS: [&str; 6] = ["verbs", "efa", "cxi", "opx", "psm2", "gni"];
/// Those whose cards carry out atomics. The others leave them to the target's processor.
const ATOMIC_PROVIDERS: [&str; 1] = ["cxi"];
/// Where the kernel lists cards. Looking there spares other hosts the loading of the library.
const CARD_CLASSES: [&str; 2] = ["/sys/class/infiniband", "/sys/class/cxi"];

/// What a rank asks of its endpoint's place.
pub(crate) struct Wish {
    pub(crate) needs_hardware: bool,
    /// For a provider on sockets, the addresses that the job may use, best first.
    pub(crate) addresses: Vec<IpAddr>,
    /// Spreads ranks over cards that are equally near.
    pub(crate) turn: usize,
}

fn cards() -> Vec<String> {
    let entries = CARD_CLASSES.iter().flat_map(fs::read_dir).flatten().flatten();
    let mut names: Vec<_> = entries.map(|it| it.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

pub(crate) fn host_has_card() -> bool {
    !cards().is_empty()
}

pub(super) fn is_hardware(offer: &Offer) -> bool {
    HARDWARE_PROVIDERS.contains(&offer.core_provider())
}

/// What windows should leave to a provider. What it does in software, rmpi's own frames do sooner.
pub(super) fn offload_wanted(offer: &Offer) -> Offload {
    match Tuning::get().ofi_window_offload {
        0 => Offload::Nothing,
        3.. => Offload::Atomics,
        _ if ATOMIC_PROVIDERS.contains(&offer.core_provider()) => Offload::Atomics,
        1 if !is_hardware(offer) => Offload::Nothing,
        _ => Offload::Copies,
    }
}

/// Those that are worth a try, cards first.
pub(super) fn offers(library: &'static Library) -> Result<Vec<Offer>, String> {
    let mut offers = Offer::all(library).map_err(|cause| cause.to_string())?;
    // efa's direct fabric cannot keep a packet for which no receive is posted.
    offers.retain(|offer| !offer.is_down && offer.fabric != "efa-direct");
    offers.sort_by_key(|offer| !is_hardware(offer));
    Ok(offers)
}

/// An error is in words, with the cure.
pub(super) fn choose(mut offers: Vec<Offer>, wish: &Wish) -> Result<Offer, String> {
    offers.retain(|offer| is_hardware(offer) || !wish.needs_hardware);
    let first = offers.first().ok_or_else(|| lack_of_provider(wish.needs_hardware))?;
    let (provider, network, is_card) =
        (first.provider.clone(), first.network_type.clone(), is_hardware(first));
    offers.retain(|offer| offer.provider == provider && offer.network_type == network);
    if !is_card {
        let place = |offer: &Offer| match offer.ip {
            Some(ip) => wish.addresses.iter().position(|&allowed| allowed == ip),
            None => Some(0),
        };
        offers.retain(|offer| place(offer).is_some());
        return offers.into_iter().min_by_key(place).ok_or_else(|| {
            let allowed = &wish.addresses;
            format!(
                "{provider} is offered on none of the job's addresses, {allowed:?}; make --interface \
                 and libfabric's FI_*_IFACE agree"
            )
        });
    }
    // A card may be offered once for each of its addresses.
    let (format, mut domains) = (offers[0].address_format, Vec::new());
    offers.retain(|offer| {
        let is_new = offer.address_format == format && !domains.contains(&offer.domain);
        domains.extend(is_new.then(|| offer.domain.clone()));
        is_new
    });
    let masks: Vec<_> = offers.iter().map(local_cpus).collect();
    Ok(offers.swap_remove(nearest(&masks, &allowed_cores(), wish.turn)))
}

fn lack_of_provider(needs_hardware: bool) -> String {
    let cure = match std::env::var("FI_PROVIDER") {
        Ok(named) if !named.is_empty() => {
            format!("change or unset FI_PROVIDER, which is `{named}`")
        }
        _ => "see that a port is up and has an IP address, and that rdma-core is installed".into(),
    };
    let kind = if needs_hardware { "for a card" } else { "that rmpi can use" };
    format!("libfabric has no provider {kind}; {cure} (`rmpirun --info` lists them)")
}

/// The mask of the CPUs beside a card, as sysfs spells it, or nothing.
fn local_cpus(offer: &Offer) -> String {
    let by_bus = offer.pci_address.iter().map(|at| format!("/sys/bus/pci/devices/{at}"));
    let by_name = CARD_CLASSES.iter().map(|class| format!("{class}/{}/device", offer.domain));
    let read = |device| fs::read_to_string(format!("{device}/local_cpus")).ok();
    by_bus.chain(by_name).find_map(read).unwrap_or_default()
}

/// The index of the mask that has the most of `cores`. Among equals, the one whose `turn` it is.
fn nearest(masks: &[String], cores: &[usize], turn: usize) -> usize {
    let overlap = |mask: &String| {
        let digits: Vec<u32> = mask.chars().rev().filter_map(|it| it.to_digit(16)).collect();
        let has = |core: usize| digits.get(core / 4).is_some_and(|it| it >> (core % 4) & 1 == 1);
        cores.iter().filter(|&&core| has(core)).count()
    };
    let most = masks.iter().map(overlap).max();
    let equals: Vec<_> = (0..masks.len()).filter(|&at| Some(overlap(&masks[at])) == most).collect();
    equals[turn % equals.len()]
}

/// What `rmpirun --info` prints.
#[doc(hidden)]
pub fn describe_host() -> String {
    let cards = cards();
    let cards = if cards.is_empty() { "none".into() } else { cards.join(" ") };
    let locked = crate::sys::limits::locked_bytes_max();
    let locked = locked.map_or("unlimited".into(), |bytes| format!("{} KiB", bytes >> 10));
    let mut text = format!("built in: shm tcp\ncards: {cards}\nulimit -l: {locked}\n");
    let found = Library::get(1).and_then(|library| Ok((library, offers(library)?)));
    let _ = match found {
        Err(cause) => writeln!(text, "ofi: {cause}"),
        Ok((_, offers)) if offers.is_empty() => writeln!(text, "ofi: {}", lack_of_provider(false)),
        Ok((library, offers)) => {
            text += &format!("ofi: libfabric {}\n", library.version());
            offers.iter().try_for_each(|offer| {
                let kind = if is_hardware(offer) { "hardware" } else { "software" };
                let Offer { provider, domain, fabric, .. } = offer;
                writeln!(text, "  {kind}  {provider:16} {domain:12} {fabric}")
            })
        }
    };
    text
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn a_rank_takes_its_nearest_card_and_equals_take_turns() {
        let masks = ["00000000,0000ffff\n", "0000ffff,00000000\n", "0000ffff,00000000\n", ""];
        let masks = masks.map(String::from);
        let choices = |cores: &[usize]| [0, 1, 2, 3].map(|turn| nearest(&masks, cores, turn));
        assert_eq!(choices(&[15]), [0; 4]);
        assert_eq!(choices(&[3, 32, 47]), [1, 2, 1, 2]);
        assert_eq!(choices(&[16, 500]), [0, 1, 2, 3]);
    }
}
