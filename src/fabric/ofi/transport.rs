//! The transport as the router and a starting rank see it. A peer's handle is its index.

use std::io::{self, ErrorKind, IoSlice};
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rmpi_launch::diagnosis::Flow;

use super::card::{self, Wish};
use super::driver::Driver;
use super::links::{Counts, Links, Payload};
use super::packet::Kind;
use super::regions::CHUNKS_IN_FLIGHT_MAX;
use super::shared::{LOCKED_BYTES_MIN, Retirement, Shared};
use crate::fabric::transport::{Capabilities, Handle, Receiver, Transport};
use crate::fabric::{Offload, PROTOCOL_VERSION, Peer, Rdma};
use crate::sys::limits::locked_bytes_max;
use crate::sys::ofi::{Atomic, AtomicOp, Endpoint, Library, Motion, Number, Offer, Sizes};
use crate::sys::poll::task;
use crate::sys::thread::spawn_deaf;
use crate::tuning::Tuning;

/// The most that rxm sends in one piece on a card.
const PACKET_BYTES: usize = 16 << 10;
/// The tcp provider makes a system call for each, and needs no rxm since libfabric 1.18.
const SOCKET_PACKET_BYTES: usize = 65 << 10;
/// The bounce buffers of each direction.
const BUFFERS: usize = 64;
/// Before the helper runs, the pause between two calls of the provider.
const START_NAP: Duration = Duration::from_micros(200);

/// A rank, as one of its job.
pub(crate) struct Member {
    pub(crate) rank: usize,
    pub(crate) size: usize,
    pub(crate) secret: [u8; 32],
    /// How long a peer may leave the provider without an answer.
    pub(crate) timeout: Duration,
    /// It must go on when a peer dies.
    pub(crate) survives: bool,
}

pub(crate) struct Ofi {
    survives: bool,
    shared: Arc<Shared>,
    /// What two ranks must have in common, in words.
    dialect: String,
    /// The provider and its card, in words.
    place: String,
    name: Vec<u8>,
    /// Empty between polls.
    arrivals: Vec<(Peer, Payload)>,
}

impl Ofi {
    /// Opens an endpoint, which `helper` will drive. An error is in words, with the cure.
    pub(crate) fn open(
        member: &Member,
        wish: &Wish,
        helper: &tokio::runtime::Handle,
    ) -> Result<Self, String> {
        let offer = card::choose(card::offers(Library::get(member.size)?)?, wish)?;
        let place = format!("{} on {}", offer.provider, offer.domain);
        let is_card = card::is_hardware(&offer);
        Self::on(offer, place.clone(), member, helper).map_err(|cause| {
            let may_be_limit = cause.kind() == ErrorKind::OutOfMemory
                || cause.kind() == ErrorKind::PermissionDenied;
            match locked_bytes_max().filter(|_| is_card && may_be_limit) {
                Some(bytes) => format!(
                    "{place} cannot lock its memory ({cause}); raise `ulimit -l`, which is {} KiB, \
                     to unlimited",
                    bytes >> 10
                ),
                None => format!("{place} cannot be opened ({cause}); FI_LOG_LEVEL=warn says more"),
            }
        })
    }

    fn on(
        offer: Offer,
        place: String,
        member: &Member,
        helper: &tokio::runtime::Handle,
    ) -> io::Result<Self> {
        let mac = hmac_sha256::HMAC::mac("rmpi ofi token", member.secret);
        let token = u64::from_ne_bytes(*mac.first_chunk().expect("it has 32 bytes"));
        let retirement = (offer.core_provider() == "shm").then(|| Retirement::of_job(token));
        // 2.6 takes an offset for an address between two of its endpoints in one process, and crashes.
        if offer.library_major() > 1
            && retirement.as_ref().is_some_and(|it| Arc::strong_count(it) > 1)
        {
            return Err(io::Error::other("since libfabric 2 its ranks cannot be threads"));
        }
        let (is_card, provider) = (card::is_hardware(&offer), offer.provider.clone());
        let address_format = offer.address_format;

        let buffer_bytes = if provider == "tcp" { SOCKET_PACKET_BYTES } else { PACKET_BYTES };
        let (peers, chunks) = (member.size, CHUNKS_IN_FLIGHT_MAX);
        let sizes = Sizes { peers, buffer_bytes, receives: BUFFERS, sends: BUFFERS, chunks };
        let wanted = card::offload_wanted(&offer);
        let offer = if wanted == Offload::Atomics { offer.preferring_atomics() } else { offer };
        let (mut endpoint, buffers) = Endpoint::open(offer, sizes)?;
        let offload = wanted.min(offload_of(&mut endpoint));
        let is_limited = locked_bytes_max().is_some_and(|bytes| bytes < LOCKED_BYTES_MIN as u64);
        if is_card && is_limited && !endpoint.can_pin(LOCKED_BYTES_MIN) {
            let cause = format!("it may need {} MiB", LOCKED_BYTES_MIN >> 20);
            return Err(io::Error::new(ErrorKind::OutOfMemory, cause));
        }
        let dialect = format!(
            "{provider} with addresses of format {address_format}, packets of {} bytes and \
             protocol {PROTOCOL_VERSION}",
            endpoint.sizes().buffer_bytes
        );
        let (name, descriptor) = (endpoint.name()?, endpoint.wait_descriptor()?);
        let links =
            Links::new((Peer::new(member.rank), token), endpoint, buffers, member.survives)?;
        let shared = Arc::new(Shared::new(links, retirement, (member.timeout, offload))?);
        helper.spawn(task(Driver::new(shared.clone(), descriptor).run()));
        Ok(Self { shared, dialect, place, name, arrivals: Vec::new(), survives: member.survives })
    }

    /// The provider and its card, in words.
    pub(crate) fn place(&self) -> &str {
        &self.place
    }

    /// What another rank needs to reach this one.
    pub(crate) fn address(&self) -> Vec<u8> {
        [self.dialect.as_bytes(), b"\n", &self.name].concat()
    }

    /// As [`Transport::add_peer`], which may follow for the same peer.
    pub(crate) fn introduce(&self, peer: Peer, address: &[u8]) -> io::Result<()> {
        self.add(peer, address, false)
    }

    /// For this rank itself, and one that shares memory with it. A card's atomics are not atomic for a
    /// processor, so theirs must pass the card too.
    pub(crate) fn introduce_neighbor(&self, peer: Peer, address: &[u8]) -> io::Result<()> {
        if self.shared.offload == Offload::Atomics { self.add(peer, address, true) } else { Ok(()) }
    }

    fn add(&self, peer: Peer, address: &[u8], is_near: bool) -> io::Result<()> {
        let mut fields = address.splitn(2, |&byte| byte == b'\n');
        match (fields.next().map(String::from_utf8_lossy), fields.next()) {
            (Some(dialect), Some(name)) if dialect == self.dialect => {
                self.shared.lock().links.add(peer, name, is_near)
            }
            (Some(theirs), Some(_)) => Err(io::Error::other(format!(
                "rank {} has {theirs}, but this rank {}; give all hosts the same FI_PROVIDER and \
                 libfabric",
                peer.index(),
                self.dialect
            ))),
            _ => Err(io::Error::other(format!("rank {} has no ofi address", peer.index()))),
        }
    }

    /// Waits until `peers` have been heard from. An error has the first that has not within `patience`.
    pub(crate) fn greet(
        &self,
        peers: &[Peer],
        patience: Duration,
    ) -> Result<(), (Peer, io::Error)> {
        let began = Instant::now();
        peers.iter().for_each(|&peer| self.shared.lock().links.tell(peer, Kind::Greeting, 0));
        for &peer in peers {
            while !self.shared.lock().links.has_heard_from(peer).map_err(|cause| (peer, cause))? {
                if began.elapsed() > patience {
                    let cause = format!("no answer in {} s", patience.as_secs_f64());
                    return Err((peer, io::Error::new(ErrorKind::TimedOut, cause)));
                }
                self.shared.lock().progress_aside();
                std::thread::sleep(START_NAP);
            }
        }
        Ok(())
    }

    /// Answers greetings while `wait` blocks, before the helper runs.
    pub(crate) fn answering<T>(&self, wait: impl FnOnce() -> T) -> io::Result<T> {
        let is_over = Arc::new(AtomicBool::new(false));
        let (shared, must_stop) = (self.shared.clone(), is_over.clone());
        spawn_deaf("rmpi-ofi", move || {
            while !must_stop.load(Ordering::Relaxed) {
                shared.with(|state| state.progress_aside());
                std::thread::sleep(START_NAP);
            }
        })?;
        let outcome = wait();
        is_over.store(true, Ordering::Relaxed);
        Ok(outcome)
    }

    pub(super) fn counts(&self) -> Counts {
        self.shared.lock().links.counts
    }
}

fn offload_of(endpoint: &mut Endpoint) -> Offload {
    use AtomicOp::{Read, Swap, Write};
    let needed = [(Read, true), (Swap, true), (Write, true), (Write, false)];
    let has_all = Number::UNSIGNED.into_iter().all(|number| {
        needed.into_iter().all(|(op, fetches)| {
            endpoint.chunk_bytes_max(Motion::Atomic(Atomic { op, number, fetches }), true) > 0
        })
    });
    if has_all { Offload::Atomics } else { Offload::Copies }
}

impl Transport for Ofi {
    fn name(&self) -> &'static str {
        "ofi"
    }

    fn capabilities(&self) -> Capabilities {
        let eager_bytes_max = Tuning::get().ofi_eager_bytes_max;
        Capabilities { eager_bytes_max, gains_by_coalescing: true, writes_in_place: false }
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<Handle> {
        self.introduce(peer, address).map(|()| Handle(peer.index() as u32))
    }

    fn send(&mut self, Handle(to): Handle, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.shared.with(|state| state.links.send(Peer::new(to as usize), parts))
    }

    fn poll(&mut self, receiver: &mut impl Receiver) -> bool {
        let (moved, losses) = self.shared.with(|state| {
            state.was_polled = true;
            let moved = state.progress();
            mem::swap(&mut self.arrivals, &mut state.links.arrivals);
            (moved, mem::take(&mut state.links.losses))
        });
        if self.arrivals.is_empty() && losses.is_empty() {
            return moved;
        }
        for (peer, payload) in &self.arrivals {
            receiver.inbox().deliver(*peer, payload.bytes());
        }
        losses.into_iter().for_each(|(peer, cause)| receiver.inbox().lost(peer, cause));
        self.shared.with(|state| {
            self.arrivals.drain(..).for_each(|(peer, payload)| state.links.consume(peer, payload))
        });
        true
    }

    fn rdma(&self) -> Option<Arc<dyn Rdma>> {
        // Only closing the endpoint takes memory back from a transfer whose other end is lost.
        (!self.survives).then(|| self.shared.clone() as _)
    }

    fn traffic(&self, Handle(with): Handle) -> Flow {
        self.shared.lock().links.traffic(Peer::new(with as usize))
    }

    fn abandon(&mut self, Handle(dead): Handle) {
        let cause = io::Error::other("it has died");
        self.shared.with(|state| state.links.lose(Peer::new(dead as usize), cause));
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.shared.news.as_fd()
    }

    fn prepare_to_park(&mut self) -> bool {
        let mut state = self.shared.lock();
        if state.has_news() {
            state.links.forget_room();
            return false;
        }
        state.is_parked = true;
        drop(state);
        self.shared.driver_call.notify_one();
        true
    }

    fn unpark(&mut self) {
        self.shared.unpark();
    }

    fn shut_down(&mut self) {
        let mut state = self.shared.lock();
        // Their peers may have gone, and would never agree to close them.
        if !state.regions.is_empty() {
            state.halt(&io::Error::other("this rank has shut down"));
        }
        drop(state);
        let Counts { injected, buffered, written, one_sided } = self.counts();
        tracing::info!(injected, buffered, written, one_sided, "bytes moved over ofi");
    }
}

impl Drop for Ofi {
    fn drop(&mut self) {
        self.shared.lock().halt(&io::Error::other("this rank has shut down"));
        self.shared.driver_call.notify_one();
    }
}
