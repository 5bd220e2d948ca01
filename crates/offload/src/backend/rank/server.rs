//! The side that does the work.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rmpi::offload_support::{Row, decode, encode, now_ns};
use rmpi::{Any, Comm, Error, Result};

use super::call::{Call, Given};
use super::wire::{REPLY_TAG, REQUEST_TAG, Reply, Request};
use crate::backend::{Address, Outcome, Passed};
use crate::memory::HostMemory;

/// What every server has in place of `kernels/walk.c`.
const WALK: &str = "rmpi::walk";

type Body<'f> = Box<dyn FnMut(&mut Call<'_>) -> Result<()> + 'f>;

/// Makes this rank a [`Target`](crate::Target) for others, which run its functions by name.
///
/// A function is ordinary Rust. It may keep state, and communicate. Its error or panic goes back to
/// the caller, and the server goes on.
pub struct Server<'f> {
    functions: BTreeMap<String, Body<'f>>,
}

impl<'f> Server<'f> {
    /// One with no functions yet, which can already hold data.
    pub fn new() -> Self {
        Self { functions: BTreeMap::new() }.define(WALK, walk)
    }

    /// Adds a function, in place of any other of that name.
    #[must_use]
    pub fn define(
        mut self,
        name: &str,
        body: impl FnMut(&mut Call<'_>) -> Result<()> + 'f,
    ) -> Self {
        self.functions.insert(name.into(), Box::new(body));
        self
    }

    /// Works for these ranks of `comm`, until each has made its target and dropped it.
    #[track_caller]
    pub fn serve(mut self, comm: &Comm, clients: impl IntoIterator<Item = usize>) -> Result<()> {
        let mut heaps: HashMap<_, _> =
            clients.into_iter().map(|it| (it, Heap::default())).collect();
        while !heaps.is_empty() {
            let (request, status) = comm.recv::<u8>(Any, REQUEST_TAG)?;
            let client = status.source.expect("the wildcard is no null peer");
            let heap = heaps.get_mut(&client).ok_or_else(|| {
                Error::Argument(format!(
                    "rank {client} has sent work, but is none of the server's clients"
                ))
            })?;
            let (request, began) = (decode(&request, client)?, now_ns());
            let (mut objects, mut payload) = (Vec::new(), None);
            let outcome = match request {
                Request::Allocate { memory, bytes } => heap.allocate(memory, bytes),
                Request::Free { memory } => Ok(_ = heap.0.remove(&memory)),
                Request::Zero { to, bytes } => heap.bytes_mut(to, bytes).map(|it| it.fill(0)),
                Request::Upload { to } => {
                    let message = comm.mprobe(client, REQUEST_TAG)?;
                    match heap.bytes_mut(to, message.status().bytes) {
                        Ok(into) => Ok(_ = message.recv_into(into)?),
                        Err(cause) => Err(cause),
                    }
                }
                Request::Download { from, bytes } => {
                    heap.bytes(from, bytes).map(|it| payload = Some(it.to_vec()))
                }
                Request::Copy { from, to, bytes } => {
                    let copy = heap.bytes(from, bytes).map(<[u8]>::to_vec);
                    copy.and_then(|copy| {
                        heap.bytes_mut(to, bytes).map(|it| it.copy_from_slice(&copy))
                    })
                }
                Request::Find { name } => self.find(&name).map(drop),
                Request::Launch { name, items, arguments } => {
                    let run =
                        |body: &mut Body<'f>| heap.run(body, (comm, client), &items, arguments);
                    let outcome = self.find(&name).and_then(run);
                    outcome
                        .map(|written| objects = written)
                        .map_err(|cause| format!("{name} {cause}"))
                }
                Request::Marker => Ok(()),
                Request::Close => Ok(_ = heaps.remove(&client)),
            };
            let reply = Reply { outcome: outcome.map(|()| objects), took_ns: now_ns() - began };
            // The client may be computing, and a request that is dropped lets its send finish.
            for message in [encode(&reply)?].into_iter().chain(payload) {
                comm.isend(client, REPLY_TAG, message)?;
            }
        }
        Ok(())
    }

    fn find(&mut self, name: &str) -> Outcome<&mut Body<'f>> {
        if self.functions.contains_key(name) {
            return Ok(self.functions.get_mut(name).expect("it is there"));
        }
        Err(format!("it has no function {name:?}, only {self:?}"))
    }
}

impl Default for Server<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Server<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.functions.keys().filter(|name| *name != WALK)).finish()
    }
}

/// One client's memory.
#[derive(Default)]
struct Heap(HashMap<u64, Outcome<HostMemory>>);

const MISSING: &str = "is given memory twice, to be written, or memory that it lacks";

impl Heap {
    fn allocate(&mut self, memory: u64, bytes: usize) -> Outcome<()> {
        let allocated = HostMemory::zeroed(bytes).ok_or(format!("no memory for {bytes} bytes"));
        self.0.entry(memory).or_insert(allocated).as_ref().map(drop).map_err(String::clone)
    }

    fn bytes(&self, at: Address, bytes: usize) -> Outcome<&[u8]> {
        let memory = self.0.get(&at.memory).ok_or(MISSING)?.as_ref()?;
        Ok(memory.get(at.offset..).and_then(|rest| rest.get(..bytes)).ok_or(MISSING)?)
    }

    fn bytes_mut(&mut self, at: Address, bytes: usize) -> Outcome<&mut [u8]> {
        self.bytes(at, bytes)?;
        let memory = self.0.get_mut(&at.memory).and_then(|it| it.as_mut().ok());
        Ok(&mut memory.expect("it was just read")[at.offset..][..bytes])
    }

    /// Gives the objects that `body` has written.
    fn run(
        &mut self,
        body: &mut Body<'_>,
        (comm, client): (&Comm, usize),
        items: &[usize],
        mut arguments: Vec<Passed>,
    ) -> Outcome<Vec<Vec<u8>>> {
        // What is written leaves the heap meanwhile, a heap for each argument, so borrows cannot clash.
        let mut take = |argument: &Passed| match argument {
            Passed::Memory { at, is_written: true, .. } => {
                Self(self.0.remove_entry(&at.memory).into_iter().collect())
            }
            _ => Self::default(),
        };
        let mut taken = Vec::from_iter(arguments.iter().map(&mut take));
        let mut unencodable = Vec::from_iter(arguments.iter().map(|_| None));
        let given = arguments.iter_mut().zip(&mut taken).zip(&mut unencodable).map(
            |((argument, own), failure)| {
                Ok(match argument {
                    Passed::Value { bytes, element } => Given::Value(bytes, *element),
                    &mut Passed::Memory { at, bytes, element, is_written: true } => {
                        Given::Written(own.bytes_mut(at, bytes)?, element)
                    }
                    &mut Passed::Memory { at, bytes, element, .. } => {
                        Given::Read(self.bytes(at, bytes)?, element)
                    }
                    Passed::Object { bytes, is_written: true } => {
                        Given::WrittenObject(bytes, failure)
                    }
                    Passed::Object { bytes, .. } => Given::Object(bytes),
                })
            },
        );
        let outcome = given.collect::<Outcome<_>>().and_then(|given| {
            let mut call = Call::new(comm, client, items, given);
            match catch_unwind(AssertUnwindSafe(|| body(&mut call))) {
                Ok(outcome) => outcome.map_err(|error| format!("failed: {error}")),
                Err(panic) => {
                    let text = panic.downcast_ref::<&str>().copied();
                    let text = text.or(panic.downcast_ref::<String>().map(String::as_str));
                    Err(format!("panicked: {}", text.unwrap_or("(no message)")))
                }
            }
        });
        self.0.extend(taken.into_iter().flat_map(|own| own.0));
        outcome?;
        unencodable
            .into_iter()
            .flatten()
            .next()
            .map_or(Ok(()), |error| Err(format!("failed: {error}")))?;
        let written = |argument| match argument {
            Passed::Object { bytes, is_written: true } => Some(bytes),
            _ => None,
        };
        Ok(arguments.into_iter().filter_map(written).collect())
    }
}

/// Packs or unpacks, with the arguments of the kernel.
fn walk(call: &mut Call<'_>) -> Result<()> {
    type Arguments<'a> = (&'a [u8], &'a mut [u8], &'a [Row], i64, i64, i64, i32, i32);
    let (from, to, rows, origin, bytes, _, _, packs): Arguments<'_> = call.arguments()?;
    let (mut at, end) = (0, bytes as usize);
    for_each_run(rows, (&rows[0], 0), origin, &mut |place, bytes| {
        let (place, bytes) = (place as usize, bytes.min(end - at));
        let (source, destination) = if packs == 1 { (place, at) } else { (at, place) };
        to[destination..][..bytes].copy_from_slice(&from[source..][..bytes]);
        at += bytes;
        bytes > 0
    });
    Ok(())
}

/// Goes on while `visit` returns true, and returns whether it has.
fn for_each_run(
    rows: &[Row],
    (row, depth): (&Row, usize),
    origin: i64,
    visit: &mut impl FnMut(i64, usize) -> bool,
) -> bool {
    assert!(depth < 64 && row.count > 0, "the table is no layout's");
    (0..row.count).all(|item| {
        let place = origin.wrapping_add(row.offset).wrapping_add(row.stride.wrapping_mul(item));
        match &rows[row.first as usize..][..row.rows as usize] {
            [] => visit(place, row.item_bytes as usize),
            parts => parts.iter().all(|part| for_each_run(rows, (part, depth + 1), place, visit)),
        }
    })
}
