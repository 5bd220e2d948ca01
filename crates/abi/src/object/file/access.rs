//! A read or write whose arguments have been checked, in its three forms.

use std::sync::{Arc, OnceLock};

use rmpi::abi_support::{Coordination, FileTransfer, Memory, Start, Tickets};

use super::View;
use super::representation::Converter;
use crate::object::request::{Activity, Completion, CompletionMode, Flight};
use crate::prelude::*;

/// Where an access begins.
#[derive(Clone, Copy)]
pub enum Whence {
    /// After this many etypes.
    Offset(Offset),
    OwnPointer,
    SharedPointer,
}

pub struct FileAccess {
    file: &'static Object<OpenFile>,
    view: Arc<View>,
    coordination: Coordination,
    start: Start,
    payload: Payload,
}

#[derive(Clone)]
struct Payload {
    is_write: bool,
    memory: Memory,
    /// `None` if the file holds the bytes as they are.
    converter: Option<Converter>,
}

impl Payload {
    fn file_bytes(&self) -> usize {
        self.converter.as_ref().map_or(self.memory.bytes(), Converter::file_bytes)
    }

    /// Gives how many of the buffer's bytes it moved.
    fn run(&self, transfer: FileTransfer) -> Result<usize> {
        let Self { memory, .. } = self;
        match (&self.converter, self.is_write) {
            (None, true) => transfer.write(memory)?,
            (None, false) => return Ok(transfer.read(memory)?),
            (Some(converter), true) => match converter.encode(memory) {
                Ok(stored) => transfer.write_bytes(&stored)?,
                Err(error) => {
                    transfer.abort_write(error.to_string());
                    return Err(error);
                }
            },
            (Some(converter), false) => {
                let mut stored = vec![0; converter.file_bytes()];
                let read = transfer.read_bytes(&mut stored)?;
                return converter.decode(&mut stored, read, memory);
            }
        }
        Ok(memory.bytes())
    }
}

fn status_of(bytes: usize) -> Status {
    Status::new(ANY_SOURCE, ANY_TAG, bytes)
}

impl FileAccess {
    pub fn read(
        fh: File,
        how: (Coordination, Whence),
        data: (Buffer, Count, Datatype),
    ) -> Result<Self> {
        if fh.opened()?.mode & MODE_WRONLY != 0 {
            return fail!(ERR_ACCESS, "the file was opened with MPI_MODE_WRONLY");
        }
        Self::new(fh, false, how, data)
    }

    pub fn write(
        fh: File,
        how: (Coordination, Whence),
        data: (Buffer, Count, Datatype),
    ) -> Result<Self> {
        fh.opened()?.require_writable()?;
        Self::new(fh, true, how, data)
    }

    fn new(
        fh: File,
        is_write: bool,
        (coordination, whence): (Coordination, Whence),
        (buffer, count, datatype): (Buffer, Count, Datatype),
    ) -> Result<Self> {
        let file = fh.opened()?;
        let (view, memory) = (file.view(), buffer.memory(count, datatype)?);
        let start = match whence {
            Whence::Offset(offset) => Start::At(view.position_of(offset)?),
            Whence::OwnPointer => Start::Own,
            Whence::SharedPointer => Start::Shared,
        };
        if !matches!(start, Start::Shared) {
            file.require_random_access()?;
        }
        let payload = if view.core.is_empty() || memory.bytes() == 0 {
            Payload { is_write, memory: Memory::EMPTY, converter: None }
        } else {
            let data = (buffer, count, datatype.get()?.share());
            Payload { is_write, memory, converter: view.representation.converter(is_write, data)? }
        };
        let (bytes, etype_bytes) = (payload.file_bytes() as u64, view.etype_bytes);
        if !bytes.is_multiple_of(etype_bytes) {
            return fail!(ERR_IO, "{bytes} bytes are no whole number of etypes of {etype_bytes}");
        }
        Ok(Self { file, view, coordination, start, payload })
    }

    #[track_caller]
    fn prepare(&self, is_blocking: bool) -> Result<FileTransfer> {
        let (how, place) = ((self.coordination, is_blocking), (&self.view.core, self.start));
        Ok(self.file.core.prepare(how, place, self.payload.file_bytes())?)
    }

    #[track_caller]
    pub fn run(&self, status: StatusOut) -> Result<()> {
        let moved = self.payload.run(self.prepare(true)?);
        status.report(status_of(*moved.as_ref().unwrap_or(&0)));
        moved.map(drop)
    }

    #[track_caller]
    pub fn start(&self, request: Out<Request>) -> Result<()> {
        request.check()?;
        let outcome = Arc::new(OnceLock::new());
        let (payload, slot) = (self.payload.clone(), outcome.clone());
        let ticket = self.prepare(false)?.start(move |transfer| {
            slot.get_or_init(|| payload.run(transfer).map_err(|it| (it.code(), it.to_string())));
        });
        let pending =
            PendingAccess { file: self.file.share(), task: Flight::Task(ticket), outcome };
        request.set(Operation::request(None, pending))
    }

    /// The standard lets a split collective do all its work when it begins.
    #[track_caller]
    pub fn begin(&self) -> Result<()> {
        if self.file.split.lock().is_some() {
            return fail!(ERR_IO, "the file's last split collective has not been ended");
        }
        let moved = self.payload.run(self.prepare(true)?)?;
        *self.file.split.lock() = Some(moved);
        Ok(())
    }

    pub fn end(fh: File, status: StatusOut) -> Result<()> {
        match fh.opened()?.split.lock().take() {
            Some(moved) => status.report(status_of(moved)),
            None => return fail!(ERR_IO, "no split collective has begun on the file"),
        }
        Ok(())
    }
}

struct PendingAccess {
    file: Ref<OpenFile>,
    task: Flight,
    /// The bytes moved, or an error's class and cause.
    outcome: Arc<OnceLock<Result<usize, (i32, String)>>>,
}

impl Activity for PendingAccess {
    fn is_done(&self, tickets: &Tickets<'_>) -> bool {
        self.task.is_done(tickets)
    }

    fn conclude(&self, mode: CompletionMode) -> Completion {
        let Completion { mut status, mut error } = self.task.conclude_unlocked(mode);
        match self.outcome.get() {
            Some(Ok(moved)) => status = status_of(*moved),
            Some(Err((class, cause))) => error = Some(error!(*class, "{cause}")),
            None => {}
        }
        Completion { status, error: error.map(|error| error.through(&self.file.handle())) }
    }

    /// It is always too late, which the status then shows.
    fn cancel(&self) -> Result<()> {
        Ok(())
    }

    fn abandon(&self, _: Ref<Operation>) -> Result<()> {
        self.task.abandon()
    }
}
