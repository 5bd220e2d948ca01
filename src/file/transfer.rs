//! One read or write, from its arguments to its agreed outcome.

use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::AcqRel;

use super::group::Call;
use super::invalid;
use super::opened::Opened;
use super::queue::Coordination;
use super::two_phase::TwoPhase;
use super::view::{Access, FileView};
use crate::Result;
use crate::data::{Region, RegionMut};
use crate::p2p::Site;
use crate::p2p::round::Kind;

/// From this length on, a run is cheaper to write where it is than to send to an aggregator.
const WRITTEN_RUN_BYTES_MIN: usize = 256 << 10;
/// Readers do not exclude each other, so shorter runs are worth reading where they are.
const READ_RUN_BYTES_MIN: usize = 8 << 10;

/// Where in a stream a transfer begins.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// After this many bytes.
    At(u64),
    /// At this rank's pointer.
    Own,
    /// At the shared pointer. In a collective call, the ranks follow each other in their order.
    Shared,
}

/// Whether a read that meets the end of the file gives a count or an error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ShortRead {
    Counted,
    Failure,
}

/// All about a read or write but its buffer.
pub(super) struct Transfer {
    pub(super) coordination: Coordination,
    pub(super) view: FileView,
    pub(super) start: Start,
    /// Why the arguments make no sense. A collective call goes on, so that all ranks hear of it.
    pub(super) mistake: Option<String>,
    pub(super) site: Site,
}

/// Makes a buffer's elements valid again, however a read ends.
struct RepairGuard<'r>(RegionMut<'r>);

impl Drop for RepairGuard<'_> {
    fn drop(&mut self) {
        self.0.repair(self.0.bytes());
    }
}

impl Transfer {
    /// Takes its `bytes` from the pointer now, so that the next call begins after them.
    pub(super) fn claim(mut self, file: &Opened, bytes: usize) -> Result<Self> {
        self.start = match (self.start, self.coordination) {
            (Start::Own, _) => Start::At(file.own_pointer.fetch_add(bytes as u64, AcqRel)),
            (Start::Shared, Coordination::Independent) => {
                Start::At(file.shared_pointer.fetch_add(bytes as u64, self.site)?)
            }
            (start, _) => start,
        };
        Ok(self)
    }

    /// As [`claim`](Self::claim), for a blocking call, which follows the nonblocking collectives.
    pub(super) fn claim_in_turn(self, file: &Opened, bytes: usize) -> Result<Self> {
        if self.coordination == Coordination::Collective {
            file.await_queue(self.coordination, self.site)?;
        }
        self.claim(file, bytes)
    }

    fn call<'f>(&self, file: &'f Opened, kinds: [Kind; 2]) -> Result<Option<Call<'f>>> {
        let kind = kinds[usize::from(matches!(self.start, Start::Shared))];
        (self.coordination == Coordination::Collective)
            .then(|| file.group.begin(kind, self.site))
            .transpose()
    }

    fn access(
        &self,
        file: &Opened,
        call: Option<Call<'_>>,
        bytes: usize,
    ) -> Result<io::Result<Access<'_>>> {
        let start = match (self.start, call) {
            (Start::At(start), _) => start,
            (Start::Shared, Some(call)) => {
                let lengths = call.allgather(bytes as u64)?;
                let after = |lengths: &[u64], start| {
                    lengths.iter().fold(start, |sum: u64, &bytes| sum.saturating_add(bytes))
                };
                // In one step, since independent calls may move the pointer at any time.
                let take = || file.shared_pointer.fetch_add(after(&lengths, 0), self.site);
                let rank = file.group.comm.rank();
                let first = call.allgather(if rank == 0 { take()? } else { 0 })?[0];
                after(&lengths[..rank], first)
            }
            _ => unreachable!("a transfer is claimed before it runs"),
        };
        Ok(match &self.mistake {
            Some(mistake) => Err(invalid(mistake)),
            None => self.view.access(start, bytes),
        })
    }

    pub(super) fn write(&self, file: &Opened, from: Region<'_>) -> Result<()> {
        file.remember_failure(self.try_write(file, &from))
    }

    fn try_write(&self, file: &Opened, from: &Region<'_>) -> Result<()> {
        let call = self.call(file, [Kind::FileWrite, Kind::FileWriteOrdered])?;
        let access = file.disk.check_writable().and(self.access(file, call, from.bytes())?);
        let access = from.finish().map_err(io::Error::other).and(access);
        let was_read = |()| from.finish().map_err(io::Error::other);
        let directly =
            |access: io::Result<Access<'_>>| file.disk.write(&access?, from).and_then(was_read);
        let Some(call) = call else { return file.group.local_error("write", directly(access)) };

        let offered = offer(file, &access, WRITTEN_RUN_BYTES_MIN).cloned();
        let outcome = match TwoPhase::propose(call, &file.disk, offered.as_ref())? {
            Some(two_phase) if offered.is_some() => two_phase.write(from)?.and_then(was_read),
            Some(two_phase) => two_phase.write(from)?.and_then(|()| directly(access)),
            None => directly(access),
        };
        call.agree("write", outcome)
    }

    /// Gives how many bytes it read.
    pub(super) fn read(
        &self,
        file: &Opened,
        into: RegionMut<'_>,
        short: ShortRead,
    ) -> Result<usize> {
        let call = self.call(file, [Kind::FileRead, Kind::FileReadOrdered])?;
        let RepairGuard(into) = &mut RepairGuard(into);
        let access = self.access(file, call, into.bytes())?;
        let gathered = match call {
            Some(call) => read_in_two_phases(file, call, &access, into)?,
            None => Ok(None),
        };
        let outcome = access.and_then(|access| {
            let read = gathered?.map_or_else(|| file.disk.read(&access, into), Ok)?;
            if read < access.bytes && short == ShortRead::Failure {
                let (size, end) = (file.disk.metadata()?.len(), access.bounds.end);
                let cause = format!("the file has {size} bytes, but the read needs {end}");
                return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
            }
            into.finish().map_err(io::Error::other)?;
            if !into.repair(read) {
                let cause = format!("it holds bytes that are no valid {}", into.element());
                return Err(io::Error::new(ErrorKind::InvalidData, cause));
            }
            Ok(read)
        });
        match call {
            Some(call) => call.agree("read", outcome),
            None => file.group.local_error("read", outcome),
        }
    }
}

/// The access, if its runs are short enough for two-phase I/O. An atomic one must stay in one
/// rank's hands.
fn offer<'a, 't>(
    file: &Opened,
    access: &'a io::Result<Access<'t>>,
    long_run_bytes: usize,
) -> Option<&'a Access<'t>> {
    let may_be_gathered = file.group.comm.size() > 1 && !file.is_atomic();
    let access = access.as_ref().ok().filter(|access| may_be_gathered && access.ascends);
    access.filter(|access| access.bytes > 0 && access.run_bytes() < long_run_bytes)
}

/// Gives how many bytes this rank was sent, or `None` if it has yet to read its own.
fn read_in_two_phases(
    file: &Opened,
    call: Call<'_>,
    access: &io::Result<Access<'_>>,
    into: &mut RegionMut<'_>,
) -> Result<io::Result<Option<usize>>> {
    // What reaches past the end is read once the ranks have met: another may yet extend the file.
    let offered = offer(file, access, READ_RUN_BYTES_MIN).filter(|access| {
        file.disk.metadata().is_ok_and(|now| now.is_file() && access.bounds.end <= now.len())
    });
    Ok(match TwoPhase::propose(call, &file.disk, offered)? {
        Some(two_phase) => two_phase.read(into)?.map(|()| offered.map(|it| it.bytes)),
        None => Ok(None),
    })
}
