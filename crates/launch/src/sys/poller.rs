//! Level-triggered epoll, in which a descriptor is watched exactly as long as it is held.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

#[derive(Clone)]
pub(crate) struct Poller(Rc<OwnedFd>);

impl Poller {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(Rc::new(epoll::create(CreateFlags::CLOEXEC)?)))
    }

    /// Reports `token` whenever `source` is readable or has hung up.
    pub(crate) fn watch<T: AsFd>(&self, source: T, token: u64) -> io::Result<Watched<T>> {
        epoll::add(self, &source, EventData::new_u64(token), EventFlags::IN)?;
        Ok(Watched { source, poller: self.clone(), token, interest: EventFlags::IN })
    }

    /// The tokens that are ready; none if `deadline` comes first.
    pub(crate) fn wait(&self, deadline: Option<Instant>) -> io::Result<Vec<u64>> {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        // Kernels before 5.11 count the wait in 31 bits of milliseconds.
        let left = left.map(|left| left.min(std::time::Duration::from_secs(86_400)));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        let mut events = Vec::with_capacity(64);
        match epoll::wait(self, spare_capacity(&mut events), timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(events.iter().map(|event| { event.data }.u64()).collect())
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(crate) struct Watched<T: AsFd> {
    pub(crate) source: T,
    poller: Poller,
    token: u64,
    interest: EventFlags,
}

impl<T: AsFd> Watched<T> {
    pub(crate) fn want(&mut self, read: bool, write: bool) {
        let mut interest = EventFlags::empty();
        interest.set(EventFlags::IN, read);
        interest.set(EventFlags::OUT, write);
        if std::mem::replace(&mut self.interest, interest) != interest {
            // Changing a registered descriptor allocates nothing, and cannot fail.
            let _ = epoll::modify(&self.poller, &*self, EventData::new_u64(self.token), interest);
        }
    }
}

impl<T: AsFd> AsFd for Watched<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}

impl<T: AsFd> Drop for Watched<T> {
    fn drop(&mut self) {
        // Closing is not enough while a child between fork and exec holds a copy.
        let _ = epoll::delete(&self.poller, &self.source);
    }
}
