//! What a rank says about its waits. These travel on the link, so they change only by the rules of
//! [`wire`](crate::protocol::wire). All ranks in them are the world's.

use crate::protocol::wire::{messages, record};

record! {
    /// Asks every rank of a job for a [`Snapshot`].
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Inquiry {
        /// Comes back with the answer.
        pub number: u64,
        /// The rank whose [`Snapshot::flows`] are wanted, from both ends.
        pub focus: Option<usize>,
    }
}

messages! {
    /// From a rank to the [`DeadlockDetector`](super::DeadlockDetector).
    #[derive(Clone, Debug, PartialEq)]
    #[allow(missing_docs)]
    pub enum Report {
        /// A thread has slept in a wait for a while. It is said again only on finishing, or after
        /// a snapshot in which the rank was not parked.
        0 => Parked { finished: bool },
        /// The answer to an [`Inquiry`].
        1 => Answer { inquiry: u64, snapshot: Box<Snapshot> },
        /// From the launcher, for a rank that the job survives. No answer will come from it.
        2 => Dead,
    }
}

record! {
    /// One rank at one moment.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Snapshot {
        /// Equal in two still snapshots only if the rank did nothing between them.
        pub activity: u64,
        /// A thread sleeps in a wait, the helper sleeps on unfinished operations, or it polls.
        pub parked: bool,
        /// It is parked, and will stay so until another rank or one of its other threads acts.
        pub still: bool,
        /// Something outside the job could end one of its waits.
        pub open_ended: bool,
        /// How many of the program's threads are not parked, or might not be.
        pub other_threads: usize,
        /// Its part of the program is over.
        pub finished: bool,
        /// It has finished and no thread has a communicator left, so it will start nothing more.
        pub sealed: bool,
        /// It runs under `--check`.
        pub checked: bool,
        /// Bytes to and from the job's other ranks through networks. What is in shared memory has
        /// arrived already.
        pub traffic: Flow,
        /// The same by rank, between this rank and the inquiry's focus.
        pub flows: Vec<(usize, Flow)>,
        /// The main thread cannot go on unless, from each of these lists, one rank acts.
        pub lifelines: Vec<Vec<usize>>,
        /// What it is doing.
        pub waits: Vec<Wait>,
        /// What looks wrong from here, in whole sentences.
        pub hints: Vec<String>,
        /// It has given up on a rank of its job, in these words.
        pub loss: Option<String>,
        /// It has lately done nothing but test in vain. Two such numbers are equal only if it has
        /// sent and received nothing between them.
        pub polling: Option<u64>,
        /// It is still, but a timer's signal is to come or is being handled.
        pub has_timer: Option<bool>,
        /// It wants a warning in place of the end of a deadlocked job.
        pub only_warns: Option<bool>,
        /// It is still, and has no thread outside rmpi, not even one that `other_threads` discounts.
        pub is_alone: Option<bool>,
        /// It stands for a rank that has died.
        pub is_dead: Option<bool>,
    }
}

record! {
    /// Counts of bytes, which wrap.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flow {
        /// Taken by a fabric.
        pub sent: u64,
        /// Handed over by a fabric.
        pub received: u64,
    }
}

record! {
    /// One thread's wait, or the operations that no thread waits for.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Wait {
        /// The words before its needs, such as `wait_any at main.rs:7, for any of`. Empty if its
        /// one need says all.
        pub lead: String,
        /// The first few.
        pub needs: Vec<Need>,
        /// How many needs are left out.
        pub more: usize,
    }
}

record! {
    /// One thing that has yet to happen.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Need {
        /// How to read the rest.
        pub kind: NeedKind,
        /// The call, with whatever arguments all its ranks must share.
        pub name: String,
        /// Who has to act; nobody in particular if it is empty.
        pub ranks: Vec<usize>,
        /// A message's tag unless any will do, a collective's number on its communicator, or the
        /// rank whose part a lock is on.
        pub number: Option<u32>,
        /// In words that are the same for all its members.
        pub communicator: String,
        /// File and line, or empty.
        pub site: String,
    }
}

messages! {
    /// The sorts of [`Need`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub enum NeedKind {
        /// Its name says what.
        #[default]
        0 => Other,
        /// A receive for this rank's message.
        1 => Send,
        /// A message.
        2 => Receive,
        /// The other ranks' part in a collective.
        3 => Collective,
        /// The lock on a part of a window, which `communicator` names.
        4 => Lock,
        /// No need, but such a lock that the rank holds.
        5 => HeldLock,
    }
}

impl Report {
    /// Writes out C's streams if this may be the rank's last word before it is killed, unless a
    /// thread could hold the lock of one.
    pub(crate) fn flush_if_last(&self) {
        if matches!(self, Self::Answer { snapshot, .. } if snapshot.is_alone == Some(true)) {
            crate::sys::raw::flush_c_streams();
        }
    }
}

impl Snapshot {
    pub(super) fn may_be_interrupted(&self) -> bool {
        self.has_timer == Some(true)
    }

    pub(super) fn needs(&self) -> impl Iterator<Item = &Need> {
        self.waits.iter().flat_map(|wait| &wait.needs)
    }

    pub(super) fn flow_with(&self, rank: usize) -> Flow {
        self.flows
            .iter()
            .find(|(other, _)| *other == rank)
            .map_or_else(Flow::default, |&(_, flow)| flow)
    }
}
