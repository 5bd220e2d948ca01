//! The side that hands work over.
//!
//! A command may be submitted under the engine's lock, where no message can be sent. So it waits in an
//! outbox for the next call that may communicate.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rmpi::Comm;
use rmpi::offload_support::{decode, encode, now_ns};

use super::wire::{REPLY_TAG, REQUEST_TAG, Reply, Request};
use crate::backend::{
    Backend, Command, Declared, Event, Family, Function, Lane, Module, Outcome, Traits,
};
use crate::{KernelSource, locked};

/// What is known of one request.
#[derive(Default)]
struct Slot {
    outcome: Option<Outcome<()>>,
    objects: Vec<Vec<u8>>,
    times: Range<u64>,
    is_claimed: bool,
}

/// Where a download goes.
struct Destination(*mut [u8]);

// SAFETY: the memory is the command's alone until its event.
unsafe impl Send for Destination {}

struct Awaited {
    slot: Arc<Mutex<Slot>>,
    destination: Option<Destination>,
    queued_ns: u64,
}

#[derive(Default)]
struct Mail {
    outbox: VecDeque<Vec<u8>>,
    /// Oldest first.
    awaited: VecDeque<Awaited>,
    /// The first failure that no signal will report.
    unreported: Option<String>,
    /// Why the server can be reached no more.
    loss: Option<String>,
}

struct Link {
    comm: Comm,
    server: usize,
    /// Never held during a message.
    mail: Mutex<Mail>,
    /// Held by whoever empties the outbox, which keeps the order.
    sending: Mutex<()>,
    /// Held by whoever takes replies, likewise. It holds when the last request ended.
    receiving: Mutex<u64>,
}

impl Link {
    fn post(
        self: &Arc<Self>,
        request: &Request,
        payload: Option<&[u8]>,
        destination: Option<Destination>,
    ) -> Outcome<Pending> {
        let request = encode(request).map_err(|error| error.to_string())?;
        let (payload, slot) = (payload.map(<[u8]>::to_vec), Arc::default());
        let mut mail = locked(&self.mail);
        mail.loss.clone().map_or(Ok(()), Err)?;
        mail.outbox.extend([request].into_iter().chain(payload));
        mail.awaited.push_back(Awaited {
            slot: Arc::clone(&slot),
            destination,
            queued_ns: now_ns(),
        });
        Ok(Pending { link: self.clone(), slot })
    }

    fn send_all(&self) -> rmpi::Result<()> {
        let _in_order = locked(&self.sending);
        let messages = std::mem::take(&mut locked(&self.mail).outbox);
        // A request that is dropped lets its send finish.
        messages
            .into_iter()
            .try_for_each(|it| self.comm.isend(self.server, REQUEST_TAG, it).map(drop))
    }

    /// Waits for the next reply. The caller holds `receiving`, which is `ended_ns`.
    fn receive_one(&self, ended_ns: &mut u64) -> rmpi::Result<()> {
        let (reply, _) = self.comm.recv::<u8>(self.server, REPLY_TAG)?;
        let Reply { outcome, took_ns } = decode(&reply, self.server)?;
        let destination =
            locked(&self.mail).awaited.front_mut().and_then(|it| it.destination.take());
        if let (Some(Destination(memory)), Ok(_)) = (destination, &outcome) {
            // SAFETY: the promise of `submit`. Only the holder of `receiving` ends the event.
            self.comm.recv_into(self.server, REPLY_TAG, unsafe { &mut *memory })?;
        }
        let mut mail = locked(&self.mail);
        let awaited = mail.awaited.pop_front().ok_or("it has answered more than was asked")?;
        // The server's clock may be another, so a command is taken to start as early as it could.
        let (mut slot, began) = (locked(&awaited.slot), awaited.queued_ns.max(*ended_ns));
        *ended_ns = now_ns().min(began.saturating_add(took_ns));
        slot.times = began..*ended_ns;
        if let (Err(cause), false) = (&outcome, slot.is_claimed) {
            mail.unreported.get_or_insert_with(|| cause.clone());
        }
        slot.outcome = Some(outcome.map(|objects| slot.objects = objects));
        Ok(())
    }

    /// Fails all that is awaited, now and later. The caller holds `receiving`.
    fn give_up(&self, error: rmpi::Error) {
        let mut mail = locked(&self.mail);
        let cause = mail.loss.get_or_insert(format!("it is lost: {error}")).clone();
        for awaited in mail.awaited.drain(..) {
            locked(&awaited.slot).outcome = Some(Err(cause.clone()));
        }
    }

    fn progress(&self) {
        let sent = self.send_all();
        // A thread that holds it is waiting, and will hear of a loss too.
        let Ok(mut ended_ns) = self.receiving.try_lock() else { return };
        let mut receive_all = || {
            while !locked(&self.mail).awaited.is_empty()
                && self.comm.iprobe(self.server, REPLY_TAG)?.is_some()
            {
                self.receive_one(&mut ended_ns)?;
            }
            Ok(())
        };
        sent.and_then(|()| receive_all()).unwrap_or_else(|error| self.give_up(error));
    }
}

/// A request's event.
struct Pending {
    link: Arc<Link>,
    slot: Arc<Mutex<Slot>>,
}

impl Event for Pending {
    fn test(&self) -> Outcome<bool> {
        locked(&self.slot).outcome.clone().map_or(Ok(false), |outcome| outcome.map(|()| true))
    }

    fn wait(&self) -> Outcome<()> {
        let (link, is_pending) = (&self.link, || locked(&self.slot).outcome.is_none());
        while is_pending() {
            let sent = link.send_all();
            let mut ended_ns = locked(&link.receiving);
            if is_pending() {
                sent.and_then(|()| link.receive_one(&mut ended_ns))
                    .unwrap_or_else(|error| link.give_up(error));
            }
        }
        self.test().map(drop)
    }

    fn handle(&self) -> u64 {
        0
    }

    fn times(&self) -> Option<Range<u64>> {
        Some(locked(&self.slot).times.clone())
    }

    fn claim(&self, is_claimed: bool) {
        let mut mail = locked(&self.link.mail);
        let mut slot = locked(&self.slot);
        slot.is_claimed = is_claimed;
        if let (Some(Err(cause)), false) = (&slot.outcome, is_claimed) {
            mail.unreported.get_or_insert_with(|| cause.clone());
        }
    }

    fn take_objects(&self) -> (usize, Vec<Vec<u8>>) {
        (self.link.server, std::mem::take(&mut locked(&self.slot).objects))
    }
}

struct Named(String);

impl Function for Named {
    fn parameters(&self) -> Option<&[Declared]> {
        None
    }
}

pub(crate) struct Client {
    link: Arc<Link>,
    traits: Traits,
    next_memory: AtomicU64,
}

impl Client {
    pub(crate) fn new(comm: &Comm, server: usize) -> Self {
        let (mail, sending, receiving) = Default::default();
        let name = format!("target rank {server}");
        Self {
            link: Arc::new(Link { comm: comm.clone(), server, mail, sending, receiving }),
            traits: Traits {
                family: Family::Rank,
                name,
                cpu_threads: Some(1),
                offset_bytes_step: 1,
            },
            next_memory: AtomicU64::new(0),
        }
    }
}

impl Backend for Client {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn allocate(&self, bytes: usize) -> Outcome<u64> {
        let memory = self.next_memory.fetch_add(1, Relaxed);
        self.link.post(&Request::Allocate { memory, bytes }, None, None).map(|_| memory)
    }

    unsafe fn free(&self, memory: u64) {
        let _ = self.link.post(&Request::Free { memory }, None, None);
    }

    unsafe fn submit(&self, _: Lane, _: &[u64], command: Command<'_>) -> Outcome<Box<dyn Event>> {
        let (mut payload, mut destination) = (None, None);
        let request = match command {
            Command::Zero { to, bytes } => Request::Zero { to, bytes },
            Command::Upload { from, to, bytes } => {
                // SAFETY: the caller's promise.
                payload = Some(unsafe { std::slice::from_raw_parts(from, bytes) });
                Request::Upload { to }
            }
            Command::Download { from, to, bytes } => {
                destination = Some(Destination(std::ptr::slice_from_raw_parts_mut(to, bytes)));
                Request::Download { from, bytes }
            }
            Command::Copy { from, to, bytes } => Request::Copy { from, to, bytes },
            Command::Launch { function, extent, arguments } => {
                let Named(name) = (function as &dyn Any).downcast_ref().expect("it is a rank's");
                let items = extent.items[..extent.axes.into()].into();
                Request::Launch { name: name.clone(), items, arguments: arguments.into() }
            }
            Command::Marker => Request::Marker,
        };
        Ok(Box::new(self.link.post(&request, payload, destination)?))
    }

    fn progress(&self) {
        self.link.progress();
    }

    fn take_unreported(&self) -> Option<String> {
        locked(&self.link.mail).unreported.take()
    }

    fn compile(&self, _: &KernelSource) -> Outcome<Arc<dyn Module>> {
        Err("a rank compiles nothing: name one of its functions with `Target::function`".into())
    }

    fn find(&self, name: &str) -> Outcome<Box<dyn Function>> {
        let finding = self.link.post(&Request::Find { name: name.into() }, None, None)?;
        finding.claim(true);
        finding.wait()?;
        Ok(Box::new(Named(name.into())))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // The server of a rank that is failing may be in a function that waits for that rank.
        if std::thread::panicking() {
            return;
        }
        let _ = self.link.post(&Request::Close, None, None).and_then(|closing| closing.wait());
        if let Some(cause) = self.take_unreported() {
            eprintln!(
                "rmpi: warning: nothing waited for a failure on {}: {cause}",
                self.traits.name
            );
        }
    }
}
