//! Registers memory with an endpoint's domain.

use std::io;
use std::ptr::null_mut;

use super::Endpoint;
use crate::sys::ofi::buffer::Pool;
use crate::sys::ofi::object::Object;
use crate::sys::ofi::types::*;
use crate::sys::random::random;

/// Memory that the provider may use, until [`Endpoint::deregister`] or the endpoint's end.
pub(crate) struct Registration {
    id: u64,
    /// What a peer calls its first byte.
    pub(crate) address: u64,
    pub(crate) key: u64,
}

impl Endpoint {
    pub(super) fn registers_local_memory(&self) -> bool {
        self.terms.registration_mode & FI_MR_LOCAL != 0
    }

    /// Whether the kernel lets the provider pin so many more `bytes`.
    pub(crate) fn can_pin(&mut self, bytes: usize) -> bool {
        let Ok(pool) = Pool::new(bytes) else { return false };
        // SAFETY: the pool outlasts the registration, or is never unmapped.
        let Ok(registration) = (unsafe { self.register(pool.memory(), FI_SEND | FI_RECV) }) else {
            return false;
        };
        if !self.deregister(registration) {
            std::mem::forget(pool);
        }
        true
    }

    /// Prepares `memory` to be this rank's side of a write, or else of a read. Gives `None` if the
    /// provider needs nothing for that.
    ///
    /// # Safety
    /// It stays valid while it is registered.
    pub(crate) unsafe fn register_local(
        &mut self,
        memory: *mut [u8],
        is_source: bool,
    ) -> io::Result<Option<Registration>> {
        let (is_needed, access) =
            (self.registers_local_memory(), if is_source { FI_WRITE } else { FI_READ });
        // SAFETY: the caller's promise.
        is_needed.then(|| unsafe { self.register(memory, access) }).transpose()
    }

    /// Lets whoever has the key write `memory`.
    ///
    /// # Safety
    /// It stays valid while it is registered, and until the writes that have begun by then are over.
    pub(crate) unsafe fn register_sink(&mut self, memory: *mut [u8]) -> io::Result<Registration> {
        // SAFETY: the caller's promise.
        unsafe { self.register(memory, FI_REMOTE_WRITE) }
    }

    /// Lets whoever has the key read and write `memory`.
    ///
    /// # Safety
    /// As for a sink.
    pub(crate) unsafe fn register_window(&mut self, memory: *mut [u8]) -> io::Result<Registration> {
        // SAFETY: the caller's promise.
        unsafe { self.register(memory, FI_REMOTE_READ | FI_REMOTE_WRITE) }
    }

    /// # Safety
    /// `memory` stays valid while it is registered.
    pub(super) unsafe fn register(
        &mut self,
        memory: *mut [u8],
        access: u64,
    ) -> io::Result<Registration> {
        let (library, domain, mode) = (self.library(), &self.domain, self.terms.registration_mode);
        // Where the key is ours to choose, a stranger must not be able to guess it.
        let key = match mode & FI_MR_PROV_KEY {
            0 => random::<u64>()? >> (64 - 8 * self.terms.key_bytes.clamp(1, 8)),
            _ => 0,
        };
        // SAFETY: rules 1 and 2, and the caller's promise.
        let (region, key) = unsafe {
            let (register, start) = ((*(*domain.get()).mr).reg, memory.cast::<u8>());
            let region = Object::open(library, "fi_mr_reg", |region| {
                register(domain.fid(), start, memory.len(), access, 0, key, 0, region, null_mut())
            })?;
            if mode & FI_MR_ENDPOINT != 0 {
                library.check("fi_mr_bind", region.bind(self.endpoint(), 0))?;
                library.check("fi_mr_enable", region.control(FI_ENABLE, null_mut()))?;
            }
            let key = (*region.get()).key;
            (region, key)
        };
        self.next_registration += 1;
        self.registrations.insert(self.next_registration, region);
        let address = if mode & FI_MR_VIRT_ADDR != 0 { memory.expose_provenance() } else { 0 };
        Ok(Registration { id: self.next_registration, address: address as u64, key })
    }

    pub(super) fn descriptor_of(&self, registration: &Registration) -> Opaque {
        // SAFETY: rule 1.
        unsafe { (*self.registrations[&registration.id].get()).mem_desc }
    }

    /// Returns whether the provider agreed. If not, only the endpoint's end frees the memory.
    pub(crate) fn deregister(&mut self, registration: Registration) -> bool {
        self.registrations.remove(&registration.id).is_none_or(Object::close)
    }
}
