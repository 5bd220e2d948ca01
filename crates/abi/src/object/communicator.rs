//! Communicators: the core's, with their attributes, names, hints and error handlers.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rmpi::abi_support::{self, Endpoint};

use super::Adjacency;
use crate::prelude::*;
use crate::{check, process};

/// The core's communicator. It is unset before `MPI_Init`, and until an `MPI_Comm_idup` is done.
///
/// Under `--check` it lies apart, so that every call takes the path of an unset one. The usual path
/// then needs no test for that option.
pub struct Core {
    unchecked: OnceLock<rmpi::Comm>,
    checked: OnceLock<rmpi::Comm>,
}

impl Core {
    pub fn set(&self, core: rmpi::Comm) {
        let place = if abi_support::is_checked(&core) { &self.checked } else { &self.unchecked };
        place.get_or_init(|| core);
    }

    pub fn get(&self) -> Option<&rmpi::Comm> {
        self.unchecked().or(self.checked.get())
    }

    #[inline(always)]
    pub fn unchecked(&self) -> Option<&rmpi::Comm> {
        self.unchecked.get()
    }

    #[inline(always)]
    pub fn is_checked(&self) -> bool {
        self.checked.get().is_some()
    }
}

pub struct Communicator {
    pub core: Core,
    pub topology: Option<Arc<Topology>>,
    /// Worked out of the topology by the first neighbor collective.
    pub adjacency: OnceLock<Box<Adjacency>>,
    /// The session that it derives from.
    pub session: Option<Ref<SessionState>>,
    pub handler: HandlerSlot,
    pub attributes: Attributes,
    pub name: Name,
    pub hints: Hints,
    pub buffer: AttachedBuffer,
    /// How many partitioned requests there have been, by whether they send, rank and tag.
    partitioned: Guarded<BTreeMap<(bool, i32, i32), u64>>,
}

static WORLD: Object<Communicator> = Object::predefined(COMM_WORLD, Communicator::pending());
static ALONE: Object<Communicator> = Object::predefined(COMM_SELF, Communicator::pending());
/// The others that the program has handles for, by handle.
static GIVEN: Guarded<BTreeMap<usize, Ref<Communicator>>> = Guarded::new(BTreeMap::new());

impl Kind for Communicator {
    const NULL: Comm = COMM_NULL;
    const NOUN: &str = "communicator";
    const CLASS: i32 = ERR_COMM;

    #[inline]
    fn predefined(handle: Comm) -> Option<&'static Object<Self>> {
        if handle == COMM_WORLD { Some(&WORLD) } else { (handle == COMM_SELF).then_some(&ALONE) }
    }

    fn handler(&self) -> Option<&HandlerSlot> {
        Some(&self.handler)
    }

    fn given(object: &Ref<Self>) {
        GIVEN.lock().insert(object.handle().word(), object.clone());
    }

    fn taken(handle: Comm) {
        GIVEN.lock().remove(&handle.word());
    }
}

impl Communicator {
    /// Promises that a program can make, and that `MPI_Comm_get_info` gives back.
    pub const HINTS: &[&str] = &[
        "mpi_assert_no_any_tag",
        "mpi_assert_no_any_source",
        "mpi_assert_exact_length",
        "mpi_assert_allow_overtaking",
        "mpi_assert_strict_persistent_collective_ordering",
        "mpi_assert_memory_alloc_kinds",
    ];

    const fn pending() -> Self {
        Self {
            core: Core { unchecked: OnceLock::new(), checked: OnceLock::new() },
            topology: None,
            adjacency: OnceLock::new(),
            session: None,
            handler: HandlerSlot::new(),
            attributes: Attributes::new(),
            name: Name::new(),
            hints: Hints::new(),
            buffer: AttachedBuffer::new(),
            partitioned: Guarded::new(BTreeMap::new()),
        }
    }

    pub fn new(core: rmpi::Comm) -> Self {
        Self::pending().with_core(core)
    }

    fn with_core(self, core: rmpi::Comm) -> Self {
        self.core.set(core);
        self
    }

    /// Gives the predefined ones their ranks.
    pub fn initialize(world: &rmpi::Comm) {
        WORLD.core.set(world.clone());
        ALONE.core.set(world.self_comm());
    }

    /// What the program's handle `word` stands for. Any value is safe, since none is dereferenced.
    pub fn look_up(word: usize) -> Option<Ref<Self>> {
        let predefined = [&WORLD, &ALONE].into_iter().find(|comm| comm.handle().word() == word);
        predefined.map(Object::share).or_else(|| GIVEN.lock().get(&word).cloned())
    }

    /// The communicator whose handler gets the errors of no object. Before MPI 4.0 it was the
    /// world's, so that serves a program which has set no other.
    pub fn of_stray_errors() -> Comm {
        if ALONE.handler.is_set() { COMM_SELF } else { COMM_WORLD }
    }

    /// A communicator that inherits from this one, and has no ranks yet.
    pub fn new_child(&self, topology: Option<Arc<Topology>>) -> Self {
        let new_child = Self { topology, session: self.session.clone(), ..Self::pending() };
        new_child.handler.set(self.handler.get());
        new_child
    }

    /// The handle of a communicator that was made from this one, or the null handle.
    pub fn derive(&self, core: Option<rmpi::Comm>, topology: Option<Topology>) -> Comm {
        let derived = |core| self.new_child(topology.map(Arc::new)).with_core(core);
        core.map(derived).map_or(COMM_NULL, Handle::new)
    }

    #[inline(always)]
    pub fn core(&self) -> Result<&rmpi::Comm> {
        self.core.unchecked().map_or_else(|| self.checked_core(), Ok)
    }

    #[cold]
    #[inline(never)]
    fn checked_core(&self) -> Result<&rmpi::Comm> {
        let process = process::get()?;
        let is_predefined =
            [&WORLD, &ALONE].iter().any(|comm| std::ptr::eq::<Self>(&***comm, self));
        match self.core.get() {
            Some(core) => check::thread(|| process.driver.lock().has_waiters()).map(|()| core),
            None if is_predefined => fail!(
                ERR_COMM,
                "MPI_COMM_WORLD and MPI_COMM_SELF need MPI_Init, and a session is not enough"
            ),
            None => fail!(ERR_COMM, "the communicator awaits MPI_Comm_idup"),
        }
    }

    #[inline]
    pub fn endpoint(&self) -> Result<Endpoint<'_>> {
        self.core().map(abi_support::endpoint)
    }

    /// The core's communicator. Fails for an intercommunicator.
    pub fn intra(&self) -> Result<&rmpi::Comm> {
        match self.core()? {
            core if abi_support::is_inter(core) => {
                fail!(ERR_COMM, "this call does not take an intercommunicator")
            }
            core => Ok(core),
        }
    }

    /// The core's intercommunicator. Fails for any other.
    pub fn inter(&self) -> Result<rmpi::Intercomm> {
        abi_support::as_inter(self.core()?)
            .map_or_else(|| fail!(ERR_COMM, "this call needs an intercommunicator"), Ok)
    }

    /// The channel of a new partitioned request. Those match in the order in which they were made.
    pub fn next_channel(&self, is_send: bool, rank: i32, tag: i32) -> u64 {
        let mut counts = self.partitioned.lock();
        let count = counts.entry((is_send, rank, tag)).or_default();
        std::mem::replace(count, *count + 1)
    }

    /// Fails unless a buffered send of `bytes` has a buffer to go through.
    pub fn check_buffer(&self, bytes: usize) -> Result<()> {
        let of_session = || self.session.as_ref()?.buffer.room();
        match self.buffer.room().or_else(of_session).or_else(|| AttachedBuffer::of_process().room())
        {
            room if bytes <= room.unwrap_or(0) => Ok(()),
            Some(room) => {
                fail!(ERR_BUFFER, "the message has {bytes} bytes, but the attached buffer {room}")
            }
            None => fail!(ERR_BUFFER, "no buffer is attached: call MPI_Buffer_attach first"),
        }
    }
}
