//! The loop of a daemon that ssh or srun started. Its parent is at the other end of stdin and
//! stdout, and when that link ends or falls silent, so do the host's ranks.

use std::io;
use std::time::Instant;

use rustix::event::PollFlags;
use rustix::io::Errno;

use super::echo::Echoes;
use super::{Daemon, Token, framing};
use crate::liveness::Vigil;
use crate::protocol::stream::Inbox;
use crate::protocol::tree::{Down, Up};
use crate::protocol::wire::Wire;
use crate::sys::poller::Poller;
use crate::sys::signals::{self, Signals};
use crate::sys::{self, socket};

pub(crate) const DAEMON_FLAG: &str = "--internal-daemon";
pub(crate) const SRUN_DAEMON_FLAG: &str = "--internal-srun-daemon";

pub(crate) fn serve(under_srun: bool) -> io::Result<()> {
    let slurm_name = std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| sys::hostname());
    let mut uplink = Uplink { slurm_name: under_srun.then_some(slurm_name), ..Uplink::default() };
    uplink.write(&framing::greeting())?;
    let Some(host) = uplink.learn_host()? else { return Ok(()) };

    // A write to a link that has been cut would never return.
    rustix::io::ioctl_fionbio(io::stdin(), true)?;
    rustix::io::ioctl_fionbio(io::stdout(), true)?;
    sys::raise_descriptor_limit();
    let poller = Poller::new()?;
    let signals = poller.watch(Signals::catch()?, Token::Signals.into())?;
    let _stdin = poller.watch(io::stdin(), Token::Owner.into())?;
    let mut daemon = Daemon::new(host, &poller)?;
    daemon.context.news.push_back(Up::Ready { host });
    let outcome = relay(&mut daemon, &mut uplink, &poller, &signals.source);
    daemon.shut_down();
    outcome
}

fn relay(
    daemon: &mut Daemon,
    uplink: &mut Uplink,
    poller: &Poller,
    signals: &Signals,
) -> io::Result<()> {
    let mut echoes = Echoes::default();
    loop {
        std::iter::from_fn(|| echoes.release()).for_each(|order| daemon.obey(order));
        while let Some(order) = uplink.inbox.next().map_err(io::Error::other)? {
            match order {
                Down::Beat { timeout_ms } => uplink.vigil.hear_beat(timeout_ms),
                order => {
                    uplink.vigil.is_excused |= order == Down::Signal { signal: libc::SIGSTOP };
                    let order =
                        if uplink.slurm_name.is_some() { echoes.hold(order) } else { Some(order) };
                    order.into_iter().for_each(|order| daemon.obey(order));
                }
            }
        }
        let beat_is_due = uplink.vigil.take_beat(Instant::now()).map_err(io::Error::other)?;
        if beat_is_due && uplink.unsent.is_empty() {
            daemon.context.news.push_back(Up::Beat);
        }
        let mut bytes = Vec::new();
        daemon.context.news.drain(..).for_each(|news| news.put(&mut bytes));
        uplink.write(&bytes)?;
        let room =
            (!uplink.unsent.is_empty()).then(|| poller.watch(io::stdout(), Token::Owner.into()));
        let mut room = room.transpose()?;
        room.iter_mut().for_each(|stdout| stdout.want(false, true));

        let deadline = [daemon.deadline(), uplink.vigil.deadline(), echoes.deadline()]
            .into_iter()
            .flatten()
            .min();
        for token in poller.wait(deadline)? {
            match Token::from(token) {
                Token::Owner if !uplink.read(&mut daemon.context.buffer)? => return Ok(()),
                Token::Signals => match signals.next() {
                    Some(signal) if signals::ends_job(signal) || signals::is_users(signal) => {
                        echoes.receive(signal);
                        daemon
                            .context
                            .news
                            .push_back(Up::Signalled { host: daemon.context.host, signal });
                    }
                    Some(signal) => daemon.signal(signal),
                    None => {}
                },
                token => daemon.handle(token),
            }
        }
        daemon.handle_timers();
    }
}

#[derive(Default)]
struct Uplink {
    inbox: Inbox,
    /// Bytes waiting for the link. The head's flow control bounds the output among them.
    unsent: Vec<u8>,
    vigil: Vigil,
    /// This node's name, if srun started the daemon.
    slurm_name: Option<String>,
}

impl Uplink {
    /// Sends what there is room for, and keeps the rest.
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &self.slurm_name {
            Some(name) => self.unsent.extend(framing::wrap(name, bytes)),
            None => self.unsent.extend_from_slice(bytes),
        }
        while !self.unsent.is_empty() {
            match rustix::io::write(io::stdout(), &self.unsent) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(Errno::AGAIN) => break,
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Reads once; false at the link's end.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<bool> {
        match rustix::io::read(io::stdin(), &mut *buffer) {
            Ok(0) | Err(Errno::CONNRESET) => return Ok(false),
            Ok(count) => {
                self.inbox.extend(&buffer[..count]);
                self.vigil.silence.end();
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    /// `None` if the parent has given up already.
    fn learn_host(&mut self) -> io::Result<Option<usize>> {
        loop {
            match self.inbox.next().map_err(io::Error::other)? {
                Some(Down::YouAre { host }) => return Ok(Some(host)),
                Some(Down::Roll { hosts }) => {
                    let me = hosts.iter().find(|one| Some(&one.name) == self.slurm_name.as_ref());
                    let stranger = || io::Error::other("this node is not among the job's hosts");
                    return me.map(|me| Some(me.host)).ok_or_else(stranger);
                }
                Some(_) => return Err(io::Error::other("the parent spoke out of turn")),
                None => socket::wait(io::stdin(), PollFlags::IN)?,
            }
            if !self.read(&mut [0; 4096])? {
                return Ok(None);
            }
        }
    }
}
