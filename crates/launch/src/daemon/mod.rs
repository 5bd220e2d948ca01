//! A host's daemon: it runs the host's ranks, and the daemons below it in the tree.
//!
//! It decides nothing. Its owner's loop gives it [`Down`] messages and ready tokens, and collects
//! its messages for the head from [`Daemon::next_news`].

mod branch;
mod connection;
mod context;
mod echo;
mod framing;
mod handlers;
mod launch;
mod linkage;
mod mpich_abi;
mod other_mpi;
mod output;
mod program;
mod rank;
mod remote_command;
mod serve;
mod strays;

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use context::Token;
pub(crate) use mpich_abi::{ABI_VARIABLE, check_abi};
pub(crate) use program::{find_program, original_of_preloaded};
pub(crate) use serve::{DAEMON_FLAG, SRUN_DAEMON_FLAG, serve};

use self::branch::{Attempt, Branch};
use self::context::{Context, Event};
use self::rank::Rank;
use crate::hosts::slurm_step_options;
use crate::protocol::spare::Request;
use crate::protocol::tree::{Down, Reach, Remote, Up};
use crate::protocol::wire::Message;
use crate::sys::poller::Poller;
use crate::sys::socket;

/// How long the daemons below have to exit once told, before their ssh or srun is ended.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Daemon {
    context: Context,
    /// Ranks and branches have a key that is never reused, so a late token or timer finds nothing.
    ranks: BTreeMap<u64, Rank>,
    branches: BTreeMap<u64, Branch>,
    /// By the key of the branch that was turned away.
    retries: BTreeMap<u64, Attempt>,
}

impl Daemon {
    pub(crate) fn new(host: usize, poller: &Poller) -> io::Result<Self> {
        let context = Context::new(host, poller)?;
        Ok(Self {
            context,
            ranks: BTreeMap::new(),
            branches: BTreeMap::new(),
            retries: BTreeMap::new(),
        })
    }

    /// Serves the process that this daemon lives in, as rank 0 of job 0.
    pub(crate) fn adopt(&mut self, link: OwnedFd) -> io::Result<()> {
        let rank = Rank::adopted(link, &mut self.context)?;
        self.ranks.insert(rank.key, rank);
        Ok(())
    }

    pub(crate) fn next_news(&mut self) -> Option<Up> {
        self.context.news.pop_front()
    }

    pub(crate) fn obey(&mut self, order: Down) {
        let addressee = order.addressee();
        let mut frame = None;
        for branch in self.branches.values_mut().filter(|branch| branch.leads_to(addressee)) {
            branch.send(Arc::clone(frame.get_or_insert_with(|| order.encode().into())));
        }
        if addressee.is_none_or(|host| host == self.context.host) {
            self.carry_out(order);
            self.ranks.retain(|_, rank| !rank.retire(&mut self.context));
        }
    }

    fn carry_out(&mut self, order: Down) {
        let (ranks, context) = (self.ranks.values_mut(), &mut self.context);
        match order {
            Down::YouAre { .. } | Down::Roll { .. } | Down::Beat { .. } => {}
            Down::Grow { reach, hosts, .. } => self.grow(&reach, &hosts),
            Down::Launch { job, plan } => {
                let started = launch::launch(job, &plan, ranks.len(), context);
                self.ranks.extend(started.into_iter().map(|rank| (rank.key, rank)));
            }
            Down::ToJob { job, message } => {
                let frame: Arc<[u8]> = message.encode().into();
                ranks.filter(|rank| rank.job == job).for_each(|rank| rank.send(frame.clone()));
            }
            Down::ToRank { job, rank, message, .. } => ranks
                .filter(|found| (found.job, found.rank) == (job, rank))
                .for_each(|found| found.send(message.encode().into())),
            Down::Kill { job, rank, .. } => ranks
                .filter(|found| (found.job, found.rank) == (job, rank))
                .for_each(|found| found.signal(libc::SIGKILL)),
            Down::Signal { signal } => self.signal(signal),
            Down::SignalHandlers { signal } => {
                handlers::signal_handlers(
                    &Vec::from_iter(ranks.filter_map(|it| it.group())),
                    signal,
                );
            }
            Down::Stop { job, signal, grace_ms } => ranks
                .filter(|rank| job.is_none_or(|job| job == rank.job))
                .for_each(|rank| rank.stop(signal, Duration::from_millis(grace_ms), context)),
            Down::Written { bytes, .. } => context.written(bytes),
            Down::Input { bytes, .. } => ranks.for_each(|rank| rank.give_input(&bytes, context)),
        }
    }

    /// Signals this host's ranks.
    fn signal(&self, signal: i32) {
        self.ranks.values().for_each(|rank| rank.signal(signal));
    }

    /// One srun starts all that need the same options. Over ssh each branch's first host starts the
    /// rest of its share.
    fn grow(&mut self, reach: &Reach, hosts: &[Remote]) {
        let shares: Vec<(Vec<String>, Vec<Remote>)> = if reach.ssh.is_some() {
            let share = hosts.len().div_ceil(reach.fanout.max(1)).max(1);
            hosts.chunks(share).map(|hosts| (Vec::new(), hosts.to_vec())).collect()
        } else {
            let (mut options, mut shares) = (slurm_step_options(), BTreeMap::<_, Vec<_>>::new());
            for host in hosts {
                shares
                    .entry(options.remove(&host.name).unwrap_or_default())
                    .or_default()
                    .push(host.clone());
            }
            shares.into_iter().collect()
        };
        let deadline = Instant::now() + Duration::from_millis(reach.patience_ms);
        for (step_options, hosts) in shares {
            for hosts in hosts.chunks(if reach.is_flat { 1 } else { hosts.len() }) {
                let (hosts, step_options) = (hosts.to_vec(), step_options.clone());
                self.start_branch(&Attempt { reach: reach.clone(), hosts, step_options, deadline });
            }
        }
    }

    fn start_branch(&mut self, attempt: &Attempt) {
        match Branch::start(attempt, &mut self.context) {
            Ok(branch) => drop(self.branches.insert(branch.key, branch)),
            Err(cause) => {
                let hosts = attempt.hosts.iter().map(|remote| remote.host).collect();
                self.context.news.push_back(Up::Lost { hosts, cause });
            }
        }
    }

    /// When [`handle_timers`](Self::handle_timers) next has work.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.context.next_timer()
    }

    pub(crate) fn handle_timers(&mut self) {
        while let Some(token) = self.context.take_due_timer() {
            self.handle(token);
        }
    }

    pub(crate) fn handle(&mut self, token: Token) {
        let context = &mut self.context;
        match token {
            Token::Outputs => context.ready_outputs().into_iter().for_each(|one| self.handle(one)),
            Token::Spare => {
                let (mut request, mut asker) = (Request::default(), None);
                let _ = socket::receive(&context.spare_socket, &mut request, &mut asker);
                let link = self.ranks.values().find_map(|rank| rank.link_for(&request, context));
                asker.zip(link).map(|(asker, link)| socket::send(asker, &[0], Some(link)));
            }
            Token::Rank(key, event) => {
                let Some(rank) = self.ranks.get_mut(&key) else { return };
                rank.handle(event, context);
                if rank.retire(context) {
                    self.ranks.remove(&key);
                }
            }
            Token::Branch(key, Event::Retry) => {
                self.retries.remove(&key).iter().for_each(|attempt| self.start_branch(attempt));
            }
            Token::Branch(key, event) => {
                let Some(branch) = self.branches.get_mut(&key) else { return };
                if let ControlFlow::Break(retry) = branch.handle(event, context) {
                    self.retries.extend(retry.map(|attempt| (key, attempt)));
                    self.branches.remove(&key);
                }
            }
            Token::Signals | Token::Owner => {}
        }
    }

    /// Kills what is left of the ranks, and waits for the daemons below to exit.
    pub(crate) fn shut_down(&mut self) {
        self.ranks.clear();
        self.branches.values_mut().for_each(Branch::hang_up);
        self.context.mark.kill_bearers();
        let deadline = Instant::now() + FAREWELL_PATIENCE;
        std::mem::take(&mut self.branches)
            .into_values()
            .for_each(|branch| branch.await_exit(deadline));
    }
}
