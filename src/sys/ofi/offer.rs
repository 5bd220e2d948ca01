//! What `fi_getinfo` offers: a provider on one card or interface, with its terms.

use std::ffi::c_int;
use std::io;
use std::net::IpAddr;
use std::ptr::{NonNull, null, null_mut};

use super::library::{Library, as_library_thread, text};
use super::types::*;

/// A list of `fi_info` that is ours to free.
pub(super) struct InfoList(&'static Library, NonNull<Info>);

// SAFETY: rule 1; it is plain memory.
unsafe impl Send for InfoList {}

impl InfoList {
    /// # Safety
    /// `info` is living, or null for an empty one.
    unsafe fn copy_of(library: &'static Library, info: *const Info) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        let copy = NonNull::new(unsafe { (library.duplicate_info)(info) });
        Ok(Self(library, copy.ok_or(io::ErrorKind::OutOfMemory)?))
    }

    pub(super) fn library(&self) -> &'static Library {
        self.0
    }

    pub(super) fn first(&self) -> *mut Info {
        self.1.as_ptr()
    }
}

impl Drop for InfoList {
    fn drop(&mut self) {
        // SAFETY: rule 1; the library made it.
        unsafe { (self.0.free_info)(self.first()) }
    }
}

/// What an endpoint has to honour.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) inject_bytes_max: usize,
    pub(super) message_bytes_max: usize,
    pub(super) sends_max: usize,
    pub(super) receives_max: usize,
    /// Whether a send arrives after the writes that were posted before it.
    pub(super) sends_follow_writes: bool,
    /// Whether it heeds `FI_DELIVERY_COMPLETE`. verbs takes the flag, but completes a write when the
    /// other card has it.
    pub(super) confirms_delivery: bool,
    pub(super) has_atomics: bool,
    pub(super) registration_mode: c_int,
    pub(super) key_bytes: usize,
    pub(super) address_vector_type: c_int,
}

pub(crate) struct Offer {
    /// With its utility provider, such as `verbs;ofi_rxm`.
    pub(crate) provider: String,
    pub(crate) fabric: String,
    /// The card or interface.
    pub(crate) domain: String,
    pub(crate) address_format: u32,
    pub(crate) ip: Option<IpAddr>,
    /// As sysfs spells it.
    pub(crate) pci_address: Option<String>,
    /// Such as `InfiniBand`, or empty.
    pub(crate) network_type: String,
    pub(crate) is_down: bool,
    pub(super) terms: Terms,
    pub(super) info: InfoList,
}

impl Offer {
    /// All that can send reliable datagrams and read and write remote memory, in the library's order.
    pub(crate) fn all(library: &'static Library) -> io::Result<Vec<Self>> {
        // Some providers keep an order only when asked, and others drop out when asked.
        let mut offers = Self::with(library, 0, FI_ORDER_SAW)?;
        offers.extend(Self::with(library, 0, 0)?);
        let mut distinct = Vec::<Self>::new();
        for offer in offers {
            if distinct.iter().all(|other| other.place() != offer.place()) {
                distinct.push(offer);
            }
        }
        Ok(distinct)
    }

    /// The same with atomics, if its provider has any. They cost some providers an order.
    pub(crate) fn preferring_atomics(self) -> Self {
        let mut others = Self::with(self.info.library(), FI_ATOMIC, 0).into_iter().flatten();
        others.find(|other| other.place() == self.place()).unwrap_or(self)
    }

    fn place(&self) -> (&str, &str, &str, Option<IpAddr>) {
        (&self.provider, &self.fabric, &self.domain, self.ip)
    }

    /// Those that also have the `extra` capabilities, and keep `order`.
    fn with(library: &'static Library, extra: u64, order: u64) -> io::Result<Vec<Self>> {
        // SAFETY: rule 1. An empty `fi_info` has all its attributes, zeroed.
        unsafe {
            let hints = InfoList::copy_of(library, null())?;
            let wanted = &mut *hints.first();
            wanted.caps = FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_WRITE;
            wanted.caps |= FI_REMOTE_READ | FI_REMOTE_WRITE | extra;
            wanted.mode = FI_CONTEXT | FI_CONTEXT2;
            (*wanted.ep_attr).r#type = FI_EP_RDM;
            ((*wanted.tx_attr).msg_order, (*wanted.rx_attr).msg_order) = (order, order);
            let domain = &mut *wanted.domain_attr;
            (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
            domain.data_progress = FI_PROGRESS_MANUAL;
            domain.mr_mode =
                FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;

            let (version, mut next) = (library.api_version(), null_mut());
            match as_library_thread(|| {
                (library.get_info)(version, null(), null(), 0, hints.first(), &mut next)
            }) {
                outcome if outcome == -FI_ENODATA => return Ok(Vec::new()),
                outcome => library.check("fi_getinfo", outcome)?,
            }
            let _found = NonNull::new(next).map(|first| InfoList(library, first));
            let mut offers = Vec::new();
            while let Some(info) = next.as_ref() {
                offers.push(Self::read(
                    info,
                    InfoList::copy_of(library, info)?,
                    extra & FI_ATOMIC != 0,
                ));
                next = info.next;
            }
            Ok(offers)
        }
    }

    /// # Safety
    /// `info` is from `fi_getinfo`.
    unsafe fn read(info: &Info, copy: InfoList, has_atomics: bool) -> Self {
        // SAFETY: rule 1. Only the card, its attributes and the address may be null.
        unsafe {
            let (tx, domain, fabric) = (&*info.tx_attr, &*info.domain_attr, &*info.fabric_attr);
            let bus = info.nic.as_ref().and_then(|nic| nic.bus_attr.as_ref());
            let link = info.nic.as_ref().and_then(|nic| nic.link_attr.as_ref());
            let ip = match (info.addr_format, info.src_addrlen) {
                _ if info.src_addr.is_null() => None,
                (FI_SOCKADDR_IN, 8..) => Some(info.src_addr.add(4).cast::<[u8; 4]>().read().into()),
                (FI_SOCKADDR_IN6, 24..) => {
                    Some(info.src_addr.add(8).cast::<[u8; 16]>().read().into())
                }
                _ => None,
            };
            Self {
                provider: text(fabric.prov_name),
                fabric: text(fabric.name),
                domain: text(domain.name),
                address_format: info.addr_format,
                ip,
                pci_address: bus.filter(|bus| bus.bus_type == FI_BUS_PCI).map(|bus| {
                    let PciAttr { domain_id, bus_id, device_id, function_id } = bus.attr;
                    format!("{domain_id:04x}:{bus_id:02x}:{device_id:02x}.{function_id:x}")
                }),
                network_type: link.map(|link| text(link.network_type)).unwrap_or_default(),
                is_down: link.is_some_and(|link| link.state == FI_LINK_DOWN),
                terms: Terms {
                    inject_bytes_max: tx.inject_size,
                    message_bytes_max: (*info.ep_attr).max_msg_size,
                    sends_max: tx.size,
                    receives_max: (*info.rx_attr).size,
                    sends_follow_writes: tx.msg_order & (*info.rx_attr).msg_order & FI_ORDER_SAW
                        != 0,
                    confirms_delivery: !text(fabric.prov_name).starts_with("verbs"),
                    has_atomics,
                    registration_mode: domain.mr_mode,
                    key_bytes: domain.mr_key_size,
                    address_vector_type: domain.av_type,
                },
                info: copy,
            }
        }
    }

    pub(crate) fn library_major(&self) -> u32 {
        self.info.library().major()
    }

    /// The provider that moves the bytes, such as `verbs`.
    pub(crate) fn core_provider(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }
}
