//! A number in rank 0's memory that any rank can add to, such as a file's shared pointer.
//!
//! Most counters are never used from another node, so the window starts *dormant*: calls serve it,
//! but it keeps no helper thread awake. Only rank 0's helper polls now and then, and wakes the window
//! once another rank has added to it.

use std::sync::atomic::{AtomicU64, Ordering::AcqRel, Ordering::Acquire};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::borrow::Borrowed;
use super::create::{Plan, Storage};
use super::place::Place;
use super::raw::RawWindow;
use crate::data::op::atomic::{Change, find_kernel};
use crate::data::op::{AtomicOp, Sum};
use crate::p2p::Site;
use crate::sys::poll::task;
use crate::{Comm, Result};

/// The longest that a first use waits for a rank 0 that computes.
const POLL_PERIOD: Duration = Duration::from_millis(20);
const OWNER: usize = 0;
const BYTES: usize = size_of::<u64>();

pub(crate) struct Counter {
    /// `None` if there is only one rank.
    window: Option<RawWindow>,
    /// What this rank has added.
    own_total: AtomicU64,
}

fn change_of<O: AtomicOp<u64>>(_: O) -> Change {
    O::change()
}

impl Counter {
    /// A collective call. It starts at zero.
    #[track_caller]
    pub(crate) fn new(comm: &Comm) -> Result<Arc<Self>> {
        let storage = Storage::Counter(if comm.rank() == OWNER { BYTES } else { 0 });
        let plan = Plan { storage, unit: 1, alignment: BYTES, element: None, kernels: find_kernel };
        let window = if comm.size() > 1 { Some(RawWindow::new(comm, plan)?) } else { None };
        let counter = Arc::new(Self { window, own_total: AtomicU64::new(0) });
        if let Some(window) = counter.window.as_ref().filter(|window| window.is_served) {
            window.engine().set_window_dormant(window.id(), true);
            if let (Ok(helper), OWNER) = (comm.context.rank_state().helper(), comm.rank()) {
                helper.spawn(task(poll_until_used(Arc::downgrade(&counter))));
            }
        }
        Ok(counter)
    }

    /// Adds `amount`, wrapping, and gives the number before.
    pub(crate) fn fetch_add(&self, amount: u64, site: Site) -> Result<u64> {
        let own_before = self.own_total.fetch_add(amount, AcqRel);
        let Some(window) = &self.window else { return Ok(own_before) };
        let mut old = [0; BYTES];
        let operand = amount.to_ne_bytes();
        let access = Borrowed::Update(change_of(Sum), &operand, Some(&mut old));
        let place = Place { offset: 0, bytes: BYTES, shape: None };
        window.access_borrowed((OWNER, &place), access, site)?;
        window.pause()?;
        Ok(u64::from_ne_bytes(old))
    }

    fn wake(&self) {
        if let Some(window) = self.window.as_ref().filter(|window| window.comm.rank() == OWNER) {
            window.engine().set_window_dormant(window.id(), false);
        }
    }
}

async fn poll_until_used(counter: Weak<Counter>) -> Option<()> {
    loop {
        tokio::time::sleep(POLL_PERIOD).await;
        let counter = counter.upgrade()?;
        let window = counter.window.as_ref()?;
        window.comm.context.runtime().look_in();
        let mut value = [0; BYTES];
        window.mapped(OWNER, 0, BYTES)?.read(&mut value);
        if u64::from_ne_bytes(value) != counter.own_total.load(Acquire) {
            counter.wake();
            return Some(());
        }
    }
}

impl Drop for Counter {
    /// The other ranks may go on using it.
    fn drop(&mut self) {
        self.wake();
    }
}
