//! A receive's way into a device.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rmpi::offload_support::{FOREIGN_PIECE_BYTES, Landing, Transfer};
use rmpi::{Error, Result};

use crate::locked;
use crate::memory::{Scratch, Stage};
use crate::meter::Label;
use crate::queue::{Block, Mark, Span};
use crate::walk::Selection;

/// A stage that is being filled.
struct Chunk {
    start: usize,
    bytes: usize,
    stage: Stage,
}

#[derive(Default)]
struct State {
    chunk: Option<Chunk>,
    /// The selection's room, once something has been uploaded.
    packed: Option<Option<Scratch>>,
    /// How far that has been written.
    end: usize,
    /// One that has been offered, with the message's length.
    landing: Option<((Arc<Block>, Landing), usize)>,
    last: Option<Mark>,
    failure: Option<Error>,
}

pub(crate) struct Incoming {
    selection: Selection,
    /// Whether the data must have reached the buffer when the receive ends. Otherwise it is enough
    /// that the buffer's next command comes after it.
    waits: bool,
    state: Mutex<State>,
}

impl Incoming {
    pub(crate) fn open(selection: Selection, waits: bool) -> Box<dyn Transfer> {
        selection.device.trim();
        Box::new(Self { selection, waits, state: Mutex::default() })
    }

    /// Runs `step` unless one has failed, and remembers its failure.
    fn attempt(&self, step: impl FnOnce(&mut State) -> Result<()>) -> Result<()> {
        let mut state = locked(&self.state);
        state.failure.clone().map_or(Ok(()), Err)?;
        step(&mut state).inspect_err(|error| state.failure = Some(error.clone()))
    }

    fn upload(&self, state: &mut State) -> Result<()> {
        let Some(Chunk { start, bytes, stage }) = state.chunk.take() else { return Ok(()) };
        if state.packed.is_none() {
            state.packed = Some(self.selection.room()?);
        }
        let packed = self.selection.packed(state.packed.as_ref().expect("it has room"));
        state.last = Some(stage.upload(&packed.cut(start, bytes), Label::MESSAGES)?);
        state.end = state.end.max(start + bytes);
        Ok(())
    }
}

impl Transfer for Incoming {
    fn fetch(&self, _: Range<usize>) -> Result<bool> {
        unreachable!("a receive's memory is only written")
    }

    fn read(&self, _: usize, _: &mut [u8]) {
        unreachable!("a receive's memory is only written")
    }

    fn write(&self, mut offset: usize, mut from: &[u8]) {
        let Selection { device, bytes: total, .. } = &self.selection;
        assert!(offset + from.len() <= *total);
        let _ = self.attempt(|state| {
            // The sender has chosen frames.
            if let Some((landing, _)) = state.landing.take() {
                device.put_landing(landing);
            }
            if state.chunk.as_ref().is_some_and(|chunk| chunk.start + chunk.bytes != offset) {
                self.upload(state)?;
            }
            while !from.is_empty() {
                if state.chunk.is_none() {
                    let stage = device.stage(FOREIGN_PIECE_BYTES.min(total - offset))?;
                    state.chunk = Some(Chunk { start: offset, bytes: 0, stage });
                }
                let chunk = state.chunk.as_mut().expect("it was just made");
                let room = &mut chunk.stage.bytes()?[chunk.bytes..];
                let (piece, rest) = from.split_at(room.len().min(from.len()));
                room[..piece.len()].copy_from_slice(piece);
                (chunk.bytes, offset, from) =
                    (chunk.bytes + piece.len(), offset + piece.len(), rest);
                if piece.len() == room.len() {
                    self.upload(state)?;
                }
            }
            Ok(())
        });
    }

    fn flush(&self) -> bool {
        let _ = self.attempt(|state| {
            self.upload(state)?;
            if let Some(Some(packed)) = state.packed.take() {
                state.last =
                    Some(self.selection.unpack(&packed.cut(0, state.end), Label::MESSAGES)?);
            }
            Ok(())
        });
        !self.waits || locked(&self.state).last.as_ref().is_none_or(Mark::has_ended)
    }

    fn finish(&self) -> Result<()> {
        self.flush();
        // Even after a failure, the program may free its buffer once the receive has ended.
        let last = locked(&self.state).last.take().filter(|_| self.waits);
        let outcome = last.map_or(Ok(()), |last| last.wait());
        self.attempt(|_| outcome.map_err(|cause| self.selection.device.error(cause)))
    }

    fn landing(&self, bytes: usize) -> Option<Landing> {
        let (block, landing) = self.selection.device.take_landing(bytes)?;
        locked(&self.state).landing = Some(((block, landing), bytes));
        Some(landing)
    }

    fn has_landed(&self) {
        let _ = self.attempt(|state| {
            let Some((landing, bytes)) = state.landing.take() else { return Ok(()) };
            let unpacked = self
                .selection
                .unpack(&Span::all_of(landing.0.clone()).cut(0, bytes), Label::MESSAGES);
            self.selection.device.put_landing(landing);
            unpacked.map(|mark| state.last = Some(mark))
        });
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        let _ = self.finish();
        // The receive was revoked, and its sender may yet write to the landing.
        std::mem::forget(locked(&self.state).landing.take());
    }
}
