//! What a rank hands over. Times are nanoseconds on its own clock.
#![allow(missing_docs, reason = "the fields without a comment are named for what they hold")]

use crate::protocol::wire::{messages, record};

record! {
    /// The totals so far, and all else that is new since the last hand-over.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Records {
        /// From [`clock_name`](super::clock_name).
        pub clock: Option<String>,
        pub round_trips: Vec<RoundTrip>,
        pub totals: Totals,
        /// Events number labels and threads from the rank's first hand-over on.
        pub labels: Vec<Label>,
        pub threads: Vec<String>,
        pub events: Vec<Event>,
    }
}

record! {
    /// Between the rank's times `asked` and `answered`, the head's clock read `told`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct RoundTrip {
        pub asked: u64,
        pub told: u64,
        pub answered: u64,
    }
}

record! {
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Totals {
        pub began: u64,
        pub until: u64,
        pub is_finished: bool,
        /// While at least one thread waited.
        pub waiting_ns: u64,
        /// By the fabric's name.
        pub sent: Vec<(String, Traffic)>,
        pub received: Traffic,
        pub collectives: u64,
        /// The collectives that used shared memory in place of messages.
        pub on_boards: Timing,
        pub sites: Vec<SiteTotals>,
        pub events_dropped: u64,
    }
}

record! {
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Traffic {
        pub messages: u64,
        pub bytes: u64,
    }
}

record! {
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Timing {
        pub count: u64,
        pub total_ns: u64,
        pub longest_ns: u64,
    }
}

record! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct SiteTotals {
        pub label: Label,
        pub timing: Timing,
    }
}

record! {
    #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Label {
        pub name: String,
        /// `file:line`, or empty.
        pub site: String,
        /// It is the program's own span, and no call of rmpi.
        pub is_span: bool,
    }
}

record! {
    /// A message, as either end sees it. Those alike in all but `bytes` match in the order sent.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Passage {
        /// The other end's rank in the world; or beyond, if it is of another job.
        pub peer: u32,
        pub context: u64,
        pub tag: u32,
        pub is_collective: bool,
        pub bytes: u64,
    }
}

messages! {
    /// A rank's events come in the order of their times, but for a device's, which come late. None
    /// is kept after one was dropped.
    #[derive(Clone, Debug, PartialEq)]
    pub enum Event {
        0 => Begin { time: u64, thread: u32, label: u32, fields: String },
        /// Of the thread's latest `Begin` or `Send` with this label.
        1 => End { time: u64, thread: u32, label: u32 },
        2 => Send { time: u64, thread: u32, label: u32, passage: Passage },
        /// A message has met its receive.
        3 => Match { time: u64, thread: u32, label: u32, passage: Passage },
    }
}

impl Event {
    /// Its time, thread and label.
    pub(super) fn basics(&self) -> (u64, usize, usize) {
        let (Self::Begin { time, thread, label, .. }
        | Self::End { time, thread, label }
        | Self::Send { time, thread, label, .. }
        | Self::Match { time, thread, label, .. }) = *self;
        (time, thread as usize, label as usize)
    }
}

impl Traffic {
    pub fn add(&mut self, other: Self) {
        self.messages = self.messages.saturating_add(other.messages);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl Timing {
    pub fn once(ns: u64) -> Self {
        Self { count: 1, total_ns: ns, longest_ns: ns }
    }

    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }
}

/// All that the head has of one rank.
#[derive(Clone, Default)]
pub(crate) struct Run {
    pub(crate) host: String,
    /// Its number among the [`Clocks`](super::Clocks).
    pub(crate) clock: usize,
    /// `None` until it has handed something over.
    pub(crate) totals: Option<Totals>,
    pub(super) labels: Vec<Label>,
    pub(super) threads: Vec<String>,
    pub(super) events: Vec<Event>,
}

impl Run {
    pub(crate) fn on(host: &str) -> Self {
        Self { host: host.into(), ..Self::default() }
    }

    pub(crate) fn extend(&mut self, records: Records) {
        self.totals = Some(records.totals);
        self.labels.extend(records.labels);
        self.threads.extend(records.threads);
        let is_sound = |event: &Event| {
            let (_, thread, label) = event.basics();
            thread < self.threads.len() && label < self.labels.len()
        };
        let time = |event: &Event| event.basics().0;
        let earliest = records.events.iter().map(time).min().unwrap_or(u64::MAX);
        let settled = self.events.partition_point(|event| time(event) <= earliest);
        self.events.extend(records.events.into_iter().filter(is_sound));
        self.events[settled..].sort_by_key(time);
    }
}
