//! Sleeping on descriptors, waking a sleeper, and tasks for the helper thread's reactor.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use smallvec::SmallVec;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Sleeps until one of `descriptors` is readable or `limit` has passed, and returns whether one is.
/// A signal ends the sleep with [`io::ErrorKind::Interrupted`].
pub(crate) fn wait_readable(
    descriptors: &[BorrowedFd<'_>],
    limit: Option<Duration>,
) -> io::Result<bool> {
    let mut watched: SmallVec<[PollFd<'_>; 4]> =
        descriptors.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    Ok(poll(&mut watched, limit.as_ref())? > 0)
}

/// As [`wait_readable`], but the sleep starts afresh after a signal.
pub(crate) fn wait_readable_through_signals(
    descriptors: &[BorrowedFd<'_>],
    limit: Option<Duration>,
) -> io::Result<bool> {
    loop {
        match wait_readable(descriptors, limit) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Keeps `descriptor` in this thread's reactor for as long as the result lives.
pub(crate) fn watch_readable(descriptor: BorrowedFd<'_>) -> io::Result<AsyncFd<BorrowedFd<'_>>> {
    // SAFETY: the borrow keeps the descriptor open, and the same, while the result lives.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// A descriptor that is readable from [`set`](Self::set) until [`clear`](Self::clear).
pub(crate) struct Event(OwnedFd);

impl Event {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub(crate) fn set(&self) {
        // Only a full counter refuses a write, and that is readable already.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    pub(crate) fn clear(&self) {
        // Only a zero counter refuses a read.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A set of descriptors, each under a token. It is itself readable while any of them is ready.
pub(crate) struct Epoll(OwnedFd);

fn interest(wants_room: bool) -> EventFlags {
    if wants_room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN }
}

impl Epoll {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    /// Watches `source` for input, and with `wants_room` also for room to write.
    pub(crate) fn add(&self, source: impl AsFd, token: u64, wants_room: bool) -> io::Result<()> {
        Ok(epoll::add(&self.0, source, EventData::new_u64(token), interest(wants_room))?)
    }

    pub(crate) fn modify(&self, source: impl AsFd, token: u64, wants_room: bool) -> io::Result<()> {
        Ok(epoll::modify(&self.0, source, EventData::new_u64(token), interest(wants_room))?)
    }

    pub(crate) fn remove(&self, source: impl AsFd) -> io::Result<()> {
        Ok(epoll::delete(&self.0, source)?)
    }

    /// The tokens of up to `N` descriptors that have input or an error. The kernel rotates the ready
    /// ones, so none starves. A signal makes this find none.
    pub(crate) fn readable<const N: usize>(&self) -> SmallVec<[u64; N]> {
        let mut events = [MaybeUninit::uninit(); N];
        let Ok((events, _)) = epoll::wait(&self.0, &mut events, Some(&Timespec::default())) else {
            return SmallVec::new();
        };
        let token =
            |&epoll::Event { flags, data, .. }: &_| (flags != EventFlags::OUT).then(|| data.u64());
        events.iter().filter_map(token).collect()
    }
}

impl AsFd for Epoll {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Hides a future's type before it is spawned, since tokio compiles its machinery for each type.
pub(crate) fn task<T>(future: impl Future<Output = T> + Send + 'static) -> Task<T> {
    Box::pin(future)
}

pub(crate) type Task<T> = Pin<Box<dyn Future<Output = T> + Send>>;
