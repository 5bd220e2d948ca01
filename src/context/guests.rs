//! How a rank reaches the processes of other jobs, its *guests*.
//!
//! They have a tcp fabric of their own, made when the first is met. The key of two jobs comes from
//! both their passes, so whoever is introduced to a job, in any order and by anybody, finds the same.
//!
//! A guest is forgotten, and its peer used again, once no communicator or group has it and it has
//! either exited or been disconnected before any connection was made. An open connection is never
//! closed, so two processes that meet again agree on whether they have one.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use hmac_sha256::HMAC;

use super::card::{Card, Pass};
use super::directory::{Guest, Hold};
use super::{ContextId, Home};
use crate::fabric::tcp::{Contact, Identity, Keyring, Tcp};
use crate::fabric::{Fabric, Inbox, Peer};
use crate::{Error, Result};

/// How long a receive may wait for a guest that has died before it ever connected.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Guests {
    tcp: Arc<Mutex<Tcp>>,
    /// The fabric's index in the router.
    network: usize,
    keys: Keyring,
    is_across_hosts: bool,
    is_watched: bool,
    /// By job, then by rank.
    peers: HashMap<u64, HashMap<u32, Peer>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Home {
    /// Whether this rank has, or has had, a peer on another host.
    pub(crate) fn is_across_hosts(&self) -> bool {
        !self.job.network.loopback_only
            || lock(&self.guests).as_ref().is_some_and(|guests| guests.is_across_hosts)
    }

    /// A listener for other jobs, on this host's loopback or for all hosts.
    pub(crate) fn listen(
        &self,
        across_hosts: bool,
    ) -> io::Result<(std::net::TcpListener, Vec<std::net::SocketAddr>)> {
        let mut network = self.job.network.clone();
        network.loopback_only = !across_hosts;
        network.listen()
    }

    /// This process's card. It has an address if it is for other jobs, which are `across_hosts` or not.
    pub(crate) fn card(&self, context_id: ContextId, across_hosts: Option<bool>) -> Result<Card> {
        let (process, host) =
            (self.directory.process(Peer::new(self.job.rank)), self.job.processor_name.clone());
        let mut card = Card { process, context_id, host, pass: Vec::new(), address: Vec::new() };
        if let Some(across_hosts) = across_hosts {
            card.pass = self.pass().into();
            card.address = self.address_for_guests(across_hosts).map_err(|cause| {
                let me = self.directory.describe(Peer::new(self.job.rank));
                Error::Connect(format!("{me} cannot listen for other jobs: {cause}"))
            })?;
        }
        Ok(card)
    }

    fn pass(&self) -> Pass {
        HMAC::mac(b"rmpi pass", self.job.secret)
    }

    fn address_for_guests(&self, across_hosts: bool) -> io::Result<Vec<u8>> {
        let helper = self.helper()?;
        match &mut *lock(&self.guests) {
            Some(guests) => {
                if across_hosts && !guests.is_across_hosts {
                    let (listener, addresses) = self.listen(true)?;
                    lock(&guests.tcp).listen_too(listener, &addresses, helper)?;
                    guests.is_across_hosts = true;
                }
                Ok(lock(&guests.tcp).address())
            }
            absent => {
                let me = Identity { job: self.job.id, rank: self.job.rank as u32 };
                let (keys, (listener, addresses)) =
                    (Keyring::new(me.job, self.job.secret), self.listen(across_hosts)?);
                let tcp = Tcp::new(me, keys.clone(), listener, addresses, helper)?;
                let (address, descriptor) = (tcp.address(), tcp.descriptor().try_clone_to_owned()?);
                let tcp = Arc::new(Mutex::new(tcp));
                let fabric = Box::new(SharedTcp { tcp: tcp.clone(), descriptor });
                let network = self.runtime.enter().router().add_network(fabric);
                *absent = Some(Guests {
                    tcp,
                    network,
                    keys,
                    is_across_hosts: across_hosts,
                    is_watched: false,
                    peers: HashMap::default(),
                });
                Ok(address)
            }
        }
    }

    /// The peers behind `cards`, some of which may be new.
    pub(crate) fn admit(self: &Arc<Self>, cards: &[Card]) -> Result<(Arc<[Peer]>, Hold)> {
        let (mut guests, mut hold, mut lowest_vacant) = (lock(&self.guests), Hold::default(), 0);
        guests.iter_mut().for_each(|guests| guests.sweep(self));
        let admit = |card: &Card| {
            let (rank, invalid) =
                (card.process.rank as usize, || io::Error::from(io::ErrorKind::InvalidData));
            if card.process.job == self.job.id {
                return (rank < self.job.size).then(|| Peer::new(rank)).ok_or_else(invalid);
            }
            let peer =
                guests.as_mut().ok_or_else(invalid)?.admit(self, card, &mut lowest_vacant)?;
            hold.0.extend(self.directory.guest(peer));
            Ok(peer)
        };
        let peers = cards.iter().map(admit).collect::<io::Result<_>>();
        let peers = peers.map_err(|cause| {
            Error::Connect(format!("cannot use the other side's address: {cause}"))
        })?;
        hold.0.iter().for_each(|guest| guest.has_left.store(false, Ordering::Relaxed));
        if let Some(guests) = &mut *guests
            && !std::mem::replace(&mut guests.is_watched, true)
        {
            self.helper()?.spawn(watch(Arc::downgrade(self)));
        }
        Ok((peers, hold))
    }

    /// Lets go of guests after a `disconnect`.
    pub(crate) fn dismiss(&self, hold: Hold) {
        hold.0.into_iter().for_each(|guest| guest.has_left.store(true, Ordering::Relaxed));
        lock(&self.guests).iter_mut().for_each(|guests| guests.sweep(self));
    }
}

/// No launcher reports the death of another launcher's job, and only a connection shows it. So while
/// there are guests without one, this dials those that the rank is waiting for.
async fn watch(home: Weak<Home>) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let Some(home) = home.upgrade() else { return };
        if !lock(&home.guests).as_mut().is_some_and(|guests| guests.dial_awaited(&home)) {
            return;
        }
    }
}

impl Guests {
    /// Returns whether any guest is still untried.
    fn dial_awaited(&mut self, home: &Home) -> bool {
        let awaited: HashSet<Peer> = home.runtime.enter().awaited_peers().collect();
        let mut tcp = lock(&self.tcp);
        awaited.into_iter().for_each(|peer| tcp.reach(peer));
        let mut peers = self.peers.values().flat_map(HashMap::values);
        self.is_watched = peers.any(|&peer| tcp.is_untried(peer));
        self.is_watched
    }

    fn admit(&mut self, home: &Home, card: &Card, lowest_vacant: &mut usize) -> io::Result<Peer> {
        let Card { process, host, pass, address, .. } = card;
        if let Some(&peer) = self.peers.get(&process.job).and_then(|ranks| ranks.get(&process.rank))
        {
            return Ok(peer);
        }
        let guest = Guest { process: *process, host: host.clone(), has_left: false.into() };
        let peer = home.directory.add(Arc::new(guest), lowest_vacant);
        let added = home.runtime.enter().router().add_peer(peer, self.network, address);
        added.inspect_err(|_| home.directory.remove(peer))?;

        let ours = home.pass();
        let (low, high) = (ours.as_slice().min(pass), ours.as_slice().max(pass));
        self.keys.trust(process.job, HMAC::mac(low, high));
        self.peers.entry(process.job).or_default().insert(process.rank, peer);
        Ok(peer)
    }

    fn sweep(&mut self, home: &Home) {
        // A rank that has made no call lately has not seen who has exited.
        home.runtime.progress();
        for (peer, guest) in home.directory.unheld_guests() {
            let mut engine = home.runtime.enter();
            let is_gone = match lock(&self.tcp).contact(peer) {
                Contact::Untried => guest.has_left.load(Ordering::Relaxed),
                Contact::Live => false,
                Contact::Lost => true,
            };
            if !is_gone || !engine.forget_peer(peer) {
                continue;
            }
            let (job, rank) = (guest.process.job, guest.process.rank);
            lock(&self.tcp).forget(Identity { job, rank });
            drop(engine);
            home.directory.remove(peer);
            let ranks = self.peers.get_mut(&job).expect("it was admitted");
            ranks.remove(&rank);
            if ranks.is_empty() {
                self.peers.remove(&job);
                self.keys.distrust(job);
            }
        }
    }
}

/// The router's handle on the guests' fabric.
struct SharedTcp {
    tcp: Arc<Mutex<Tcp>>,
    descriptor: OwnedFd,
}

impl Fabric for SharedTcp {
    fn name(&self) -> &'static str {
        "tcp"
    }

    fn address(&self) -> Vec<u8> {
        lock(&self.tcp).address()
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<()> {
        lock(&self.tcp).add_peer(peer, address)
    }

    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        lock(&self.tcp).send(peer, parts)
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        lock(&self.tcp).poll(inbox)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }

    fn prepare_to_park(&mut self) -> bool {
        lock(&self.tcp).prepare_to_park()
    }

    fn unpark(&mut self) {
        lock(&self.tcp).unpark();
    }
}
