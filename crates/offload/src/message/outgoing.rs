//! A send's way out of a device.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use rmpi::offload_support::{FOREIGN_PIECE_BYTES, Landing, Transfer};
use rmpi::{Error, Result};

use crate::backend::Family;
use crate::locked;
use crate::memory::{Scratch, Stage};
use crate::meter::Label;
use crate::queue::{Block, Mark, Span, Turn};
use crate::walk::Selection;

/// How many chunks the device may be ahead of the host.
const CHUNKS_AHEAD_MAX: usize = 4;
/// A shorter message is through the host before a landing would have been offered and filled.
const LANDED_BYTES_MIN: usize = 64 << 10;

struct Chunk {
    range: Range<usize>,
    stage: Stage,
    mark: Mark,
}

#[derive(Default)]
struct State {
    /// The selection's room, once packing has begun.
    packed: Option<Option<Scratch>>,
    /// Consecutive.
    chunks: VecDeque<Chunk>,
    /// A chunk has come, so the kernels before the message are done.
    has_begun: bool,
    /// The copy to a landing.
    landing: Option<Mark>,
    failure: Option<Error>,
}

pub(crate) struct Outgoing {
    selection: Selection,
    chunk_bytes: usize,
    state: Mutex<State>,
}

impl Outgoing {
    pub(crate) fn open(selection: Selection) -> Box<dyn Transfer> {
        let is_rank = selection.device.is_rank();
        let chunk_bytes = if is_rank { selection.bytes.max(1) } else { FOREIGN_PIECE_BYTES };
        let outgoing = Self { selection, chunk_bytes, state: Mutex::default() };
        let device = &outgoing.selection.device;
        device.trim();
        let _ = outgoing.attempt(|state| match is_rank {
            // A rank's memory comes by messages, which cannot be sent under the engine's lock.
            true => outgoing.request(state, 0).and_then(|()| device.wait(&state.chunks[0].mark)),
            // Found now, a failure costs only this send, and not the peer.
            false => outgoing.selection.check_last_kernel(),
        });
        Box::new(outgoing)
    }

    /// Runs `step` unless one has failed, and remembers its failure.
    fn attempt<T>(&self, step: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = locked(&self.state);
        state.failure.clone().map_or(Ok(()), Err)?;
        step(&mut state).inspect_err(|error| state.failure = Some(error.clone()))
    }

    fn packed(&self, state: &mut State) -> Result<Span> {
        if state.packed.is_none() {
            state.packed = Some(self.selection.pack(Label::MESSAGES)?);
        }
        Ok(self.selection.packed(state.packed.as_ref().expect("it has begun")).clone())
    }

    /// Has the device copy the chunk from `start` on.
    fn request(&self, state: &mut State, start: usize) -> Result<()> {
        let range = start..self.selection.bytes.min(start + self.chunk_bytes);
        let from = self.packed(state)?.cut(start, range.len());
        // Later chunks must not wait for a kernel that has been queued since, and only reads.
        let turn = if state.has_begun { Turn::Unordered } else { Turn::Following };
        let mut stage = self.selection.device.stage(range.len())?;
        let mark = stage.download(&from, turn, Label::MESSAGES)?;
        state.chunks.push_back(Chunk { range, stage, mark });
        Ok(())
    }

    fn has_come(&self, mark: &Mark) -> Result<bool> {
        mark.test().map_err(|cause| self.selection.device.error(cause))
    }

    /// Makes the first chunk the one in which `part` starts. Once that has come, it asks for the rest of
    /// `part`, and for some chunks beyond.
    fn advance(&self, state: &mut State, part: Range<usize>) -> Result<()> {
        while let Some(mut passed) = state.chunks.pop_front_if(|it| !it.range.contains(&part.start))
        {
            passed.stage.bytes()?;
        }
        if state.chunks.is_empty() {
            self.request(state, part.start - part.start % self.chunk_bytes)?;
        }
        state.has_begun = state.has_begun || self.has_come(&state.chunks[0].mark)?;
        while let Some(next) = state.chunks.back().map(|last| last.range.end)
            && state.has_begun
            && next < self.selection.bytes
            && (next < part.end || state.chunks.len() < CHUNKS_AHEAD_MAX)
        {
            self.request(state, next)?;
        }
        Ok(())
    }
}

impl Transfer for Outgoing {
    fn fetch(&self, part: Range<usize>) -> Result<bool> {
        self.attempt(|state| {
            if let Some(landing) = &state.landing {
                return self.has_come(landing);
            }
            self.advance(state, part.clone())?;
            let last = state.chunks.iter().find(|chunk| chunk.range.end >= part.end);
            last.map_or(Ok(false), |last| self.has_come(&last.mark))
        })
    }

    fn read(&self, offset: usize, into: &mut [u8]) {
        let outcome = self.attempt(|state| {
            let mut done = 0;
            while done < into.len() {
                self.advance(state, offset + done..offset + done + 1)?;
                let Chunk { range, stage, .. } = &mut state.chunks[0];
                let rest = &stage.bytes()?[offset + done - range.start..];
                let count = rest.len().min(into.len() - done);
                into[done..][..count].copy_from_slice(&rest[..count]);
                (done, state.has_begun) = (done + count, true);
            }
            Ok(())
        });
        // The buffer may hold another message's bytes. `finish` reports the failure.
        outcome.unwrap_or_else(|_| into.fill(0));
    }

    fn write(&self, _: usize, _: &[u8]) {
        unreachable!("a send's memory is only read")
    }

    fn finish(&self) -> Result<()> {
        self.attempt(|_| Ok(()))
    }

    fn wants_landing(&self) -> bool {
        self.selection.device.traits().family == Family::Cuda
            && self.selection.bytes >= LANDED_BYTES_MIN
    }

    fn copy_to(&self, landing: &Landing) -> bool {
        let Selection { device, bytes, .. } = &self.selection;
        let Some(memory) = device.open_landing(landing) else { return false };
        // SAFETY: a rank of this node, which is trusted, has offered it for this message. That rank
        // gives it to nobody else before it hears that the copy is done.
        let to = Span::all_of(unsafe { Block::borrowed(memory, *bytes) });
        let copy = |state: &mut State| {
            let mark = device.copy(&self.packed(state)?, &to, Label::MESSAGES)?;
            state.landing = Some(mark);
            Ok(())
        };
        self.attempt(copy).is_ok()
    }
}

impl Drop for Outgoing {
    /// What reads the buffer must end before the program may write it, and a receiver is told of its
    /// landing once the transfer has gone.
    fn drop(&mut self) {
        let State { chunks, landing, .. } = &*locked(&self.state);
        chunks.iter().map(|chunk| &chunk.mark).chain(landing).for_each(|mark| _ = mark.wait());
    }
}
