//! A rank's events, up to a fixed number for the whole run.

use std::thread::ThreadId;

use foldhash::HashMap;
use rmpi_launch::profile::{Event, Label, Records};

use crate::engine::Name;

pub(super) fn label_of(name: Name) -> Label {
    let site = name.place.map(|(file, line, _)| format!("{file}:{line}"));
    Label { name: name.text.into(), site: site.unwrap_or_default(), is_span: name.is_span }
}

/// A line of the timeline. The launcher takes each for a thread.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Track {
    Thread(ThreadId),
    Device(String),
}

#[derive(Default)]
pub(super) struct Journal {
    /// `None` if no trace is wanted.
    room: Option<usize>,
    dropped: u64,
    labels: HashMap<Name, u32>,
    threads: HashMap<Track, u32>,
    /// What has not been uploaded yet.
    fresh: Records,
}

impl Journal {
    pub(super) fn new(room: Option<usize>) -> Self {
        Self { room, ..Self::default() }
    }

    pub(super) fn has_room(&self) -> bool {
        self.room.is_some_and(|room| room > 0)
    }

    /// Keeps an event of this thread, which `make` gives from the numbers of thread and name.
    pub(super) fn note(&mut self, name: Name, make: impl FnOnce(u32, u32) -> Event) {
        if self.room.is_some() {
            self.note_on(Track::Thread(std::thread::current().id()), name, make);
        }
    }

    /// The same for any track.
    pub(super) fn note_on(
        &mut self,
        track: Track,
        name: Name,
        make: impl FnOnce(u32, u32) -> Event,
    ) {
        let room = match &mut self.room {
            None => return,
            Some(0) => return self.dropped += 1,
            Some(room) => room,
        };
        let Records { labels, threads, events, .. } = &mut self.fresh;
        let (next_thread, next_label) = (self.threads.len() as u32, self.labels.len() as u32);
        let thread = *self.threads.entry(track).or_insert_with_key(|track| {
            let name = match track {
                Track::Thread(_) => std::thread::current().name().map(Into::into),
                Track::Device(name) => Some(name.clone()),
            };
            threads.push(name.unwrap_or_else(|| format!("thread {next_thread}")));
            next_thread
        });
        let label = *self.labels.entry(name).or_insert_with(|| {
            labels.push(label_of(name));
            next_label
        });
        let event = make(thread, label);
        let text_bytes = if let Event::Begin { fields, .. } = &event { fields.len() } else { 0 };
        *room = room.saturating_sub(1 + text_bytes.div_ceil(size_of::<Event>()));
        events.push(event);
    }

    /// The fresh labels, threads and events, and how many events were dropped in all.
    pub(super) fn take(&mut self) -> (Records, u64) {
        (std::mem::take(&mut self.fresh), self.dropped)
    }
}
