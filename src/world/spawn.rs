//! Starting a new job from a running one.
//!
//! The root opens a port, and the launcher gives its name to the new ranks, which connect to it
//! before their `main` begins.

use std::ffi::OsString;
use std::path::PathBuf;
use std::slice;

use rmpi_launch::rank as launch;

use super::port::{Port, on_helper};
use crate::{Comm, Error, Intercomm, Result};

/// One program of a job to [`spawn`](Comm::spawn).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Command(launch::Command);

impl Command {
    /// `ranks` copies of `program`: a path, or a name to find on the `PATH` or in the caller's
    /// directory.
    pub fn new(program: impl Into<OsString>, ranks: usize) -> Self {
        Self(launch::Command::new(program, ranks))
    }

    /// Adds arguments. They are passed byte for byte, through no shell.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.0.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, beside those that the launcher was told to export.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.0.env.push((name.into(), value.into()));
        self
    }

    /// Says where to run it, as `rmpirun --host` does. Otherwise it takes free slots on the
    /// launcher's hosts, or runs on the caller's.
    pub fn hosts(mut self, hosts: impl Into<String>) -> Self {
        self.0.hosts = Some(hosts.into());
        self
    }

    /// Lets all jobs go on when one of the new ranks dies, as `rmpirun --survive` does for every rank. It
    /// needs `rmpirun`.
    pub fn survive(mut self) -> Self {
        self.0.survives = Some(true);
        self
    }

    /// Sets its working directory, which is otherwise the caller's.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.0.directory = Some(directory.into());
        self
    }
}

impl Comm {
    /// Starts a job with a world of its own, and joins this group with it. All ranks make the call,
    /// and only the root uses `command`. The new ranks find their side with [`parent`](Self::parent).
    ///
    /// A program that is missing, or exits before it has joined its job, is an error on all ranks.
    /// A later failure in either job ends both, unless it is [survived](Command::survive).
    /// A [`local`](crate::local) job cannot spawn.
    ///
    /// ```standalone_crate
    /// use rmpi::op::Sum;
    /// use rmpi::{Command, Root};
    ///
    /// fn main() -> std::process::ExitCode {
    ///     rmpi::run(|world| match world.parent() {
    ///         None => {
    ///             let workers = world.spawn(0, &Command::new(std::env::current_exe()?, 3))?;
    ///             assert_eq!(workers.reduce(Root::This, 0_usize, Sum)?, Some(3));
    ///             workers.disconnect()
    ///         }
    ///         Some(parent) => {
    ///             parent.reduce(Root::Remote(0), world.rank(), Sum)?;
    ///             parent.disconnect()
    ///         }
    ///     })
    /// }
    /// ```
    #[track_caller]
    pub fn spawn(&self, root: usize, command: &Command) -> Result<Intercomm> {
        self.spawn_multiple(root, slice::from_ref(command))
    }

    /// As [`spawn`](Self::spawn), with the ranks of all `commands` in one world, in order. Each finds
    /// the index of its command in [`app`](Self::app).
    #[track_caller]
    pub fn spawn_multiple(&self, root: usize, commands: &[Command]) -> Result<Intercomm> {
        self.meet(root, false, |context| {
            let rank_state = context.rank_state();
            let commands: Vec<_> = commands.iter().map(|command| command.0.clone()).collect();
            let names_hosts = commands.iter().any(|command| command.hosts.is_some());
            let port =
                Port::open(rank_state, names_hosts || !rank_state.job().network.loopback_only)?;
            let started =
                rank_state.supervisor().clone().spawn(rank_state, &commands, port.name())?;
            match on_helper(context, started)? {
                Ok(Ok(())) => port.next_caller(context),
                Ok(Err(cause)) => Err(Error::Connect(format!("cannot spawn: {cause}"))),
                Err(_) => Err(Error::Finished),
            }
        })
    }

    /// The intercommunicator to the group that spawned this job, until it is disconnected.
    pub fn parent(&self) -> Option<Intercomm> {
        self.context.rank_state().parent().clone().map(|context| Intercomm(Comm { context }))
    }

    /// Called on the world of a job that has just started.
    pub(super) fn join_parent(&self) -> Result<()> {
        let rank_state = self.context.rank_state();
        let Some(name) = &rank_state.job().parent else { return Ok(()) };
        let parent = self
            .connect(0, name)
            .map_err(|cause| Error::Start(format!("failed to reach the parent job: {cause}")))?;
        parent.set_name("parent");
        *rank_state.parent() = Some(parent.0.context);
        Ok(())
    }
}
