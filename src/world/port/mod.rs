//! Ports, through which separate jobs find each other, and parting again.

mod handshake;

use std::sync::{Arc, mpsc as blocking};
use std::time::Duration;
use std::{fmt, io};

use tokio::net::TcpStream;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

use self::handshake::Name;
use crate::collective;
use crate::comm::Meeting;
use crate::context::{Context, RankState};
use crate::fabric::tcp::{answering, fresh_nonce};
use crate::p2p::round::{Kind, Signature};
use crate::sys::poll::task;
use crate::{Comm, Error, Intercomm, Result};

/// How often a rank that waits for another job looks whether its own has failed.
const FAILURE_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// From where a [`Port`] can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// It listens on loopback only.
    ThisHost,
    /// It listens on the interfaces and ports that the job may use.
    AnyHost,
}

/// Where another job can [`connect`](Comm::connect) to this one. Dropping it closes it, and fails the
/// calls that were waiting there.
///
/// ```
/// use rmpi::Reach;
///
/// let (tell, hear) = std::sync::mpsc::sync_channel(1);
/// let server = std::thread::spawn(move || {
///     rmpi::local(1, |world| {
///         let port = world.open_port(Reach::ThisHost)?;
///         tell.send(port.name().to_owned()).unwrap();
///         let clients = world.accept(0, &port)?;
///         clients.allgather(&[0; 0])?;
///         clients.disconnect()
///     })
/// });
/// let name = hear.recv().unwrap();
/// rmpi::local(2, |world| {
///     let server = world.connect(0, &name)?;
///     assert_eq!(server.remote_size(), 1);
///     server.allgather(&[world.rank() as i32])?;
///     server.disconnect()
/// })?;
/// server.join().unwrap()?;
/// # Ok::<(), rmpi::Error>(())
/// ```
pub struct Port {
    name: String,
    is_across_hosts: bool,
    callers: Arc<Mutex<mpsc::UnboundedReceiver<TcpStream>>>,
    _listener: JoinSet<()>,
}

impl Port {
    /// One line of text for the other job. It is a password too: whoever has it can connect.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn open(rank_state: &RankState, across_hosts: bool) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let (helper, (listener, addresses)) =
                (rank_state.helper()?, rank_state.foreign_network().listen(across_hosts)?);
            let name = Name { token: fresh_nonce()?, addresses };
            let (mut owner, (queue, callers)) = (JoinSet::new(), mpsc::unbounded_channel());
            owner.spawn_on(
                task(handshake::serve(answering(listener, helper)?, name.token, queue)),
                helper,
            );
            let (is_across_hosts, callers) =
                (name.is_across_hosts(), Arc::new(Mutex::new(callers)));
            Ok(Self { name: name.to_string(), is_across_hosts, callers, _listener: owner })
        };
        open().map_err(|cause| Error::Connect(format!("cannot open a port: {cause}")))
    }

    pub(super) fn next_caller(&self, context: &Context) -> Result<TcpStream> {
        let callers = self.callers.clone();
        let caller =
            on_helper(
                context,
                async move { handshake::accept_next(&mut *callers.lock().await).await },
            )?;
        caller.map_err(|cause| Error::Connect(format!("cannot accept on the port: {cause}")))
    }
}

/// Leaves out the name.
impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").finish_non_exhaustive()
    }
}

/// # Other jobs
///
/// Ranks of different jobs talk over tcp, whatever fabrics each job uses within itself.
impl Comm {
    /// Opens a port on this rank. It is no collective call. [`Port`] has an example.
    pub fn open_port(&self, reach: Reach) -> Result<Port> {
        Port::open(self.context.rank_state(), reach == Reach::AnyHost)
    }

    /// Waits for another group to [`connect`](Self::connect), and joins it with this one. All ranks
    /// make the call, and only the root needs a `port`. Callers are served in turn.
    #[track_caller]
    pub fn accept<'p>(&self, root: usize, port: impl Into<Option<&'p Port>>) -> Result<Intercomm> {
        let port = port.into().filter(|_| self.rank() == root);
        self.meet(root, port.is_some_and(|port| port.is_across_hosts), |context| {
            let missing = || {
                Error::Argument(format!("rank {root} is the root of an accept, but has no port"))
            };
            port.ok_or_else(missing)?.next_caller(context)
        })
    }

    /// Joins this group with the one that [`accept`](Self::accept)s on the port called `name`. All
    /// ranks make the call, and only the root uses `name`.
    ///
    /// It waits for as long as the port is open. A port that is closed or cannot be reached is an
    /// error.
    #[track_caller]
    pub fn connect(&self, root: usize, name: &str) -> Result<Intercomm> {
        let name = Name::parse(name).filter(|_| self.rank() == root);
        self.meet(root, name.as_ref().is_some_and(Name::is_across_hosts), |context| {
            let name = name.ok_or_else(|| {
                Error::Argument("a port's name looks like `rmpi:TOKEN@ADDRESS:PORT`".into())
            })?;
            let stream = on_helper(context, handshake::call(name))?;
            stream.map_err(|cause| Error::Connect(format!("cannot connect to the port: {cause}")))
        })
    }

    /// Waits until all ranks have finished their sends and receives on this communicator, and drops
    /// it. Once two jobs have disconnected all that they share, either can exit without the other.
    #[track_caller]
    pub fn disconnect(self) -> Result<()> {
        let context = self.context;
        context
            .runtime()
            .enter()
            .wait(|engine| (!engine.is_busy_on(context.id())).then_some(()))?;
        crate::collective::blocking(&context, Signature::plain(Kind::Disconnect), async |round| {
            collective::barrier(round).await?;
            if round.context().is_inter() {
                collective::swap(round, &[], &mut []).await
            } else {
                Ok(())
            }
        })?;
        let (rank_state, foreign_peers) =
            (context.rank_state().clone(), context.foreign_peers().clone());
        rank_state.parent().take_if(|parent| Arc::ptr_eq(parent, &context));
        drop(context);
        rank_state.foreign_network().dismiss(foreign_peers);
        Ok(())
    }

    /// Makes an intercommunicator with the group at the other end of the stream that the root gets
    /// from `reach`.
    #[track_caller]
    pub(super) fn meet(
        &self,
        root: usize,
        across_hosts: bool,
        reach: impl FnOnce(&Context) -> Result<TcpStream>,
    ) -> Result<Intercomm> {
        let (context, mut reach, mut line) = (&*self.context, Some(reach), None);
        let swap = |ours: &[u8]| {
            let mut stream = match line.take() {
                Some(stream) => stream,
                None => reach.take().expect("a meeting ends at its first error")(context)?,
            };
            let ours = ours.to_vec();
            let theirs;
            (theirs, line) = on_helper(context, async move {
                (handshake::swap(&mut stream, ours).await, Some(stream))
            })?;
            theirs.map_err(|cause| {
                Error::Connect(format!("the other job left while it was connecting: {cause}"))
            })
        };
        Meeting::new(self, root, swap)?.hold(across_hosts)
    }
}

impl Intercomm {
    /// As [`Comm::disconnect`], for both groups. [`Comm::parent`] then no longer finds it.
    #[track_caller]
    pub fn disconnect(self) -> Result<()> {
        self.0.disconnect()
    }
}

/// Waits for `work` outside the engine, as a rank that computes does: no message can end the wait, but a
/// failure in `context` does.
pub(super) fn on_helper<T: Send + 'static>(
    context: &Context,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let (mut owner, (done, outcome)) = (JoinSet::new(), blocking::channel());
    owner
        .spawn_on(task(async move { drop(done.send(work.await)) }), context.rank_state().helper()?);
    loop {
        match outcome.recv_timeout(FAILURE_CHECK_INTERVAL) {
            Ok(value) => return Ok(value),
            Err(blocking::RecvTimeoutError::Disconnected) => return Err(Error::Finished),
            Err(blocking::RecvTimeoutError::Timeout) => context.require_whole()?,
        }
    }
}
