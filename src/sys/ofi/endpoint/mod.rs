//! A reliable datagram endpoint, with a domain, an address vector and a completion queue of its own.

mod one_sided;
mod registration;

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use foldhash::HashMap;

pub(crate) use self::one_sided::{Atomic, AtomicOp, Chunk, Local, Motion, Number};
pub(crate) use self::registration::Registration;
use super::buffer::{Buffer, Pool};
use super::library::{Library, as_library_thread};
use super::object::Object;
use super::offer::{InfoList, Offer, Terms};
use super::types::*;

/// `FI_NAME_MAX` is 64, but shm's names may be as long as a path.
const NAME_BYTES_MAX: usize = 256;
const ANY_ADDRESS: u64 = u64::MAX;
const COMPLETIONS_PER_READ: usize = 16;

/// A peer's entry in the address vector.
#[derive(Clone, Copy)]
pub(crate) struct Address(u64);

/// What an endpoint is asked for. Its provider may allow less.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) peers: usize,
    pub(crate) buffer_bytes: usize,
    pub(crate) receives: usize,
    pub(crate) sends: usize,
    pub(crate) chunks: usize,
}

/// An operation, with its caller's number for it.
pub(crate) enum Work {
    Receive(Buffer),
    Send(Buffer, u32),
    /// With its bounce buffer, if it has one.
    Chunk(Chunk, Option<Buffer>),
}

pub(crate) struct Completion {
    /// `None` for a failure that the provider ties to no operation, such as an injection's.
    pub(crate) work: Option<Work>,
    /// For a receive, its length.
    pub(crate) outcome: io::Result<usize>,
}

/// The fields are in the order in which they must be dropped.
pub(crate) struct Endpoint {
    /// Only `drop` takes it.
    endpoint: Option<Object<Ep>>,
    registrations: HashMap<u64, Object<Mr>>,
    queue: Object<Cq>,
    addresses: Object<Av>,
    domain: Object<Domain>,
    fabric: Object<Fabric>,
    info: InfoList,
    pool: Option<Arc<Pool>>,
    /// Scratch space for the provider, one for each entry of `posted`.
    contexts: Box<[UnsafeCell<Context>]>,
    posted: Vec<Option<Work>>,
    vacant: Vec<usize>,
    /// The pool's, or null if the provider needs none.
    pool_descriptor: Opaque,
    next_registration: u64,
    has_wait_object: bool,
    terms: Terms,
    sizes: Sizes,
}

// SAFETY: rule 2; all that its pointers reach is its own, and every call into that takes `&mut self`.
unsafe impl Send for Endpoint {}

impl Endpoint {
    /// Returns its buffers too: as many as its [`sizes`](Self::sizes) have receives and sends.
    pub(crate) fn open(offer: Offer, wanted: Sizes) -> io::Result<(Self, Vec<Buffer>)> {
        let terms = offer.terms;
        let sizes = Sizes {
            buffer_bytes: wanted.buffer_bytes.min(terms.message_bytes_max),
            receives: wanted.receives.min(terms.receives_max.max(1)),
            sends: wanted.sends.min(terms.sends_max.max(1)),
            ..wanted
        };
        let mut endpoint = as_library_thread(|| Self::open_objects(offer.info, terms, sizes))?;
        let pool = Pool::new(sizes.buffer_bytes * (sizes.receives + sizes.sends))?;
        let (pool, buffers) = pool.split(sizes.buffer_bytes);
        let memory = endpoint.pool.insert(pool).memory();
        if endpoint.registers_local_memory() {
            // SAFETY: the pool is dropped after the registrations.
            let registration =
                unsafe { endpoint.register(memory, FI_SEND | FI_RECV | FI_READ | FI_WRITE) }?;
            endpoint.pool_descriptor = endpoint.descriptor_of(&registration);
        }
        Ok((endpoint, buffers))
    }

    fn open_objects(info: InfoList, terms: Terms, sizes: Sizes) -> io::Result<Self> {
        let (library, offered, none) = (info.library(), info.first(), null_mut());
        let operations = sizes.receives + sizes.sends + sizes.chunks;
        // SAFETY: rules 1 and 2. After an error these are dropped from the last to the first.
        unsafe {
            let fabric = Object::open(library, "fi_fabric", |fabric| {
                (library.fabric)((*offered).fabric_attr, fabric, none)
            })?;
            let domain = Object::open(library, "fi_domain", |domain| {
                ((*(*fabric.get()).ops).domain)(fabric.get(), offered, domain, none)
            })?;
            let calls = (*domain.get()).ops;
            let addresses = Object::open(library, "fi_av_open", |addresses| {
                let mut attributes = AvAttr {
                    r#type: terms.address_vector_type,
                    rx_ctx_bits: 0,
                    count: sizes.peers,
                    ep_per_node: 0,
                    name: null(),
                    map_addr: none,
                    flags: 0,
                };
                ((*calls).av_open)(domain.get(), &mut attributes, addresses, none)
            })?;
            let open_queue = |wait_obj| {
                let mut attributes = CqAttr {
                    size: 2 * operations,
                    flags: 0,
                    format: FI_CQ_FORMAT_MSG,
                    wait_obj,
                    signaling_vector: 0,
                    wait_cond: 0,
                    wait_set: none,
                };
                Object::open(library, "fi_cq_open", |queue| {
                    ((*calls).cq_open)(domain.get(), &mut attributes, queue, none)
                })
            };
            let (queue, has_wait_object) = match open_queue(FI_WAIT_FD) {
                Ok(queue) => (queue, true),
                Err(_) => (open_queue(FI_WAIT_NONE)?, false),
            };
            let endpoint = Object::open(library, "fi_endpoint", |endpoint| {
                ((*calls).endpoint)(domain.get(), offered, endpoint, none)
            })?;
            library.check("fi_ep_bind", endpoint.bind(&addresses, 0))?;
            library.check("fi_ep_bind", endpoint.bind(&queue, FI_SEND | FI_RECV))?;
            library.check("fi_enable", endpoint.control(FI_ENABLE, none))?;
            Ok(Self {
                endpoint: Some(endpoint),
                registrations: HashMap::default(),
                queue,
                addresses,
                domain,
                fabric,
                info,
                pool: None,
                contexts: (0..operations).map(|_| Context { internal: [0; 8] }.into()).collect(),
                posted: (0..operations).map(|_| None).collect(),
                vacant: (0..operations).rev().collect(),
                pool_descriptor: none,
                next_registration: 0,
                has_wait_object,
                terms,
                sizes,
            })
        }
    }

    #[inline]
    fn library(&self) -> &'static Library {
        self.info.library()
    }

    #[inline]
    fn endpoint(&self) -> &Object<Ep> {
        self.endpoint.as_ref().expect("it is open until it is dropped")
    }

    #[inline]
    pub(crate) fn sizes(&self) -> Sizes {
        self.sizes
    }

    #[inline]
    pub(crate) fn inject_bytes_max(&self) -> usize {
        self.terms.inject_bytes_max
    }

    /// What a peer gives to [`insert`](Self::insert).
    pub(crate) fn name(&mut self) -> io::Result<Vec<u8>> {
        let (mut name, mut bytes, endpoint) =
            ([0; NAME_BYTES_MAX], NAME_BYTES_MAX, self.endpoint());
        // SAFETY: rule 1; it writes at most `bytes`.
        let outcome = unsafe {
            ((*(*endpoint.get()).cm).getname)(endpoint.fid(), name.as_mut_ptr(), &mut bytes)
        };
        self.library().check("fi_getname", outcome)?;
        Ok(name[..bytes.min(NAME_BYTES_MAX)].to_vec())
    }

    pub(crate) fn insert(&mut self, name: &[u8]) -> io::Result<Address> {
        // The call takes no length, so it gets more than any format has, and a zero at the end.
        let (mut padded, mut address) = ([0_u64; NAME_BYTES_MAX / 8 + 1], ANY_ADDRESS);
        let padded: &mut [u8] = bytemuck::cast_slice_mut(&mut padded);
        let invalid = || io::Error::other("the provider does not take its address");
        padded[..NAME_BYTES_MAX].get_mut(..name.len()).ok_or_else(invalid)?.copy_from_slice(name);
        let addresses = self.addresses.get();
        // SAFETY: rule 1.
        let count = unsafe {
            ((*(*addresses).ops).insert)(addresses, padded.as_ptr(), 1, &mut address, 0, null_mut())
        };
        self.library().check("fi_av_insert", count)?;
        (count == 1).then_some(Address(address)).ok_or_else(invalid)
    }

    /// A copy of the descriptor to sleep on after [`may_sleep`](Self::may_sleep), if there is one.
    pub(crate) fn wait_descriptor(&mut self) -> io::Result<Option<OwnedFd>> {
        let mut descriptor: c_int = -1;
        // SAFETY: rule 1; this kind of wait object is a descriptor, which is open while the queue is.
        unsafe {
            let is_given = self.has_wait_object
                && self.queue.control(FI_GETWAIT, (&raw mut descriptor).cast()) == 0
                && descriptor >= 0;
            is_given.then(|| BorrowedFd::borrow_raw(descriptor).try_clone_to_owned()).transpose()
        }
    }

    /// Whether the wait descriptor will announce whatever comes next.
    pub(crate) fn may_sleep(&mut self) -> bool {
        let (fabric, mut queue) = (self.fabric.get(), self.queue.fid());
        // SAFETY: rule 1.
        self.has_wait_object && unsafe { ((*(*fabric).ops).trywait)(fabric, &mut queue, 1) == 0 }
    }

    #[inline]
    fn is_taken(&self, call: &str, outcome: isize) -> io::Result<bool> {
        match outcome as c_int {
            outcome if outcome == -FI_EAGAIN => Ok(false),
            outcome => self.library().check(call, outcome).map(|()| true),
        }
    }

    /// Has `post` start an operation with a context. Gives the context's entry if it was taken.
    #[inline]
    fn post(
        &mut self,
        call: &str,
        post: impl FnOnce(*mut Ep, Opaque) -> isize,
    ) -> io::Result<Option<&mut Option<Work>>> {
        let Some(&index) = self.vacant.last() else { return Ok(None) };
        if !self.is_taken(call, post(self.endpoint().get(), self.contexts[index].get().cast()))? {
            return Ok(None);
        }
        self.vacant.pop();
        Ok(Some(&mut self.posted[index]))
    }

    /// Sends a packet of which the provider makes its own copy. Returns whether it had room.
    #[inline]
    pub(crate) fn inject(&mut self, Address(to): Address, packet: &[u8]) -> io::Result<bool> {
        assert!(packet.len() <= self.inject_bytes_max());
        let endpoint = self.endpoint().get();
        // SAFETY: rule 1; it keeps no pointer.
        let outcome =
            unsafe { ((*(*endpoint).msg).inject)(endpoint, packet.as_ptr(), packet.len(), to) };
        self.is_taken("fi_inject", outcome)
    }

    /// Sends so many `bytes` of the last of `buffers`, and takes that if the provider has room.
    #[inline]
    pub(crate) fn send(
        &mut self,
        Address(to): Address,
        (buffers, bytes): (&mut Vec<Buffer>, usize),
        number: u32,
    ) -> io::Result<bool> {
        let Some(buffer) = buffers.last() else { return Ok(false) };
        assert!(bytes <= buffer.len());
        let (start, descriptor) = (buffer.start(), self.pool_descriptor);
        // SAFETY: rule 3; the buffer moves into the context's entry.
        let entry = self.post("fi_send", |endpoint, context| unsafe {
            ((*(*endpoint).msg).send)(endpoint, start, bytes, descriptor, to, context)
        })?;
        Ok(entry.map(|entry| *entry = buffers.pop().map(|it| Work::Send(it, number))).is_some())
    }

    /// Posts the last of `buffers` for anybody's packet, likewise.
    #[inline]
    pub(crate) fn receive(&mut self, buffers: &mut Vec<Buffer>) -> io::Result<bool> {
        let Some(buffer) = buffers.last() else { return Ok(false) };
        let (start, bytes, descriptor) = (buffer.start(), buffer.len(), self.pool_descriptor);
        // SAFETY: rule 3; the buffer moves into the context's entry.
        let entry = self.post("fi_recv", |endpoint, context| unsafe {
            ((*(*endpoint).msg).recv)(endpoint, start, bytes, descriptor, ANY_ADDRESS, context)
        })?;
        Ok(entry.map(|entry| *entry = buffers.pop().map(Work::Receive)).is_some())
    }

    /// Lets the provider move, and adds some of the operations that have ended to `completions`.
    #[inline]
    pub(crate) fn poll(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        let mut entries = [const { MaybeUninit::<CqEntry>::uninit() }; COMPLETIONS_PER_READ];
        let queue = self.queue.get();
        // SAFETY: rule 1.
        let count =
            unsafe { ((*(*queue).ops).read)(queue, entries.as_mut_ptr().cast(), entries.len()) };
        if count == -FI_EAVAIL as isize {
            return self.read_failure(completions);
        }
        if self.is_taken("fi_cq_read", count)? {
            for entry in &entries[..count as usize] {
                // SAFETY: it has filled so many.
                let entry = unsafe { entry.assume_init_ref() };
                let work = self.take_work(entry.op_context);
                completions
                    .extend(work.map(|it| Completion { work: Some(it), outcome: Ok(entry.len) }));
            }
        }
        Ok(())
    }

    #[cold]
    fn read_failure(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        // SAFETY: rule 1, and all zeroes is an entry. The second is room for the fields of later
        // versions, which some providers fill whatever version they were asked for.
        let (count, [failure, _]) = unsafe {
            let (queue, mut room) = (self.queue.get(), std::mem::zeroed::<[CqError; 2]>());
            (((*(*queue).ops).readerr)(queue, room.as_mut_ptr(), 0), room)
        };
        if self.is_taken("fi_cq_readerr", count)? && count > 0 {
            let work = self.take_work(failure.op_context);
            // What fails on its way in is the sender's to find, who may be a stranger.
            if work.is_some() || failure.flags & (FI_SEND | FI_READ | FI_WRITE) != 0 {
                let cause = self.library().error("libfabric", failure.err.wrapping_abs());
                completions.push(Completion { work, outcome: Err(cause) });
            }
        }
        Ok(())
    }

    #[inline]
    fn take_work(&mut self, context: Opaque) -> Option<Work> {
        let offset = context.addr().wrapping_sub(self.contexts.as_ptr().addr());
        let index = offset / size_of::<Context>();
        self.posted.get_mut(index)?.take().inspect(|_| self.vacant.push(index))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if self.terms.registration_mode & FI_MR_ENDPOINT != 0 {
            self.registrations.clear();
        }
        if !self.endpoint.take().is_some_and(Object::close) {
            // Rule 3 never ends, and the memory is about to be freed.
            eprintln!("rmpi: libfabric refuses to close its endpoint");
            std::process::abort();
        }
    }
}
