//! A number in rank 0's memory that any rank can add to, such as a file's shared pointer.
//!
//! Most counters are never used from afar, so theirs is a *dormant* window: calls serve it, but it
//! keeps no helper awake. Only rank 0's looks in now and then, and rouses the window once another
//! rank has added to it.
//!
//! Rule: an access with [`Until::Return`] has let go of its buffers when it returns.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::AcqRel, Ordering::Acquire};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Plan, RawWindow, Storage};
use crate::data::op::atomic::{Change, find_kernel};
use crate::data::op::{AtomicOp, Sum};
use crate::data::{Region, RegionMut};
use crate::engine::window::{Access, Place, Until};
use crate::p2p::Site;
use crate::{Comm, Result};

/// The longest that a first use waits for a rank 0 that computes.
const DOZE_TIME: Duration = Duration::from_millis(20);
const KEEPER: usize = 0;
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
        let storage = Storage::Allocated(if comm.rank() == KEEPER { BYTES } else { 0 });
        let plan = Plan { storage, unit: 1, alignment: BYTES, element: None, kernels: find_kernel };
        let window = if comm.size() > 1 { Some(RawWindow::new(comm, plan)?) } else { None };
        let counter = Arc::new(Self { window, own_total: AtomicU64::new(0) });
        if let Some(window) = counter.window.as_ref().filter(|window| window.is_served) {
            window.engine().set_window_dormant(window.id(), true);
            if let (Ok(helper), KEEPER) = (comm.context.rank_state().helper(), comm.rank()) {
                helper.spawn(doze(Arc::downgrade(&counter)));
            }
        }
        Ok(counter)
    }

    /// Adds `amount`, wrapping, and gives the number before.
    pub(crate) fn fetch_add(&self, amount: u64, site: Site) -> Result<u64> {
        let own_before = self.own_total.fetch_add(amount, AcqRel);
        let Some(window) = &self.window else { return Ok(own_before) };
        let (operand, mut old) = ([amount], [0_u64]);
        // SAFETY: the rule.
        let (operand, sink) =
            unsafe { (Region::of(&operand).unbind(), RegionMut::of(&mut old).unbind()) };
        let access = Access::Update(change_of(Sum), operand, Some(sink));
        let place = Place { offset: 0, bytes: BYTES, shape: None };
        window.access((KEEPER, &place), access, Until::Return, site)?;
        window.pause();
        Ok(old[0])
    }

    fn rouse(&self) {
        if let Some(window) = self.window.as_ref().filter(|window| window.comm.rank() == KEEPER) {
            window.engine().set_window_dormant(window.id(), false);
        }
    }
}

async fn doze(counter: Weak<Counter>) -> Option<()> {
    loop {
        tokio::time::sleep(DOZE_TIME).await;
        let counter = counter.upgrade()?;
        let window = counter.window.as_ref()?;
        window.comm.context.runtime().look_in();
        let mut value = [0; BYTES];
        window.mapped(KEEPER, 0, BYTES)?.read(&mut value);
        if u64::from_ne_bytes(value) != counter.own_total.load(Acquire) {
            counter.rouse();
            return Some(());
        }
    }
}

impl Drop for Counter {
    /// The other ranks may go on using it.
    fn drop(&mut self) {
        self.rouse();
    }
}
