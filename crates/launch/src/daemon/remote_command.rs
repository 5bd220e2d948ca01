//! The `ssh` and `srun` commands that start daemons. Nothing of the job is on their command lines.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::{DAEMON_FLAG, SRUN_DAEMON_FLAG};
use crate::protocol::tree::{Reach, Remote};

/// Settings of the enclosing job or step that would reshape the daemons' step or its streams.
const SRUN_DEFAULTS: [&str; 15] = [
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_GPUS",
    "SLURM_GPU_BIND",
    "SLURM_LABELIO",
    "SLURM_NTASKS_PER_",
    "SLURM_STDERRMODE",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_PER_TASK",
    "SLURM_UNBUFFEREDIO",
    "SRUN_CPUS_PER_TASK",
    "SRUN_OUTPUT",
];

pub(super) struct RemoteCommand {
    pub(super) args: Vec<OsString>,
    pub(super) env: Vec<(OsString, OsString)>,
    /// What to send before anything else.
    pub(super) preamble: Vec<u8>,
}

impl RemoteCommand {
    /// Over ssh it starts the first of `hosts`, and through srun all of them.
    pub(super) fn new(
        reach: &Reach,
        hosts: &[Remote],
        step_options: &[String],
    ) -> io::Result<Self> {
        let mut env: Vec<_> = std::env::vars_os().collect();
        let Some(ssh) = &reach.ssh else {
            let is_default = |name: &OsStr| {
                SRUN_DEFAULTS.iter().any(|s| name.as_bytes().starts_with(s.as_bytes()))
            };
            env.retain(|(name, _)| !is_default(name));
            let daemon = reach.daemon.clone().map_or_else(std::env::current_exe, Ok)?;
            return Ok(Self {
                args: srun(&daemon, hosts, step_options),
                env,
                preamble: Vec::new(),
            });
        };
        let (command, preamble) = match &reach.daemon {
            Some(path) => {
                let path = quote(path.as_os_str().as_bytes());
                ([b"exec ", &path[..], b" ", DAEMON_FLAG.as_bytes()].concat(), Vec::new())
            }
            None => {
                let image = std::fs::read("/proc/self/exe")?;
                (receive_and_run(image.len()), image)
            }
        };
        let mut args = ssh.clone();
        if ssh.first().is_some_and(|program| Path::new(program).ends_with("ssh")) {
            // ssh keeps the first value of an option, so the user's own win. Nobody could answer
            // a prompt, and a terminal would mangle the stream.
            let seconds = (reach.patience_ms / 3000).max(1);
            let connect_timeout = format!("-oConnectTimeout={seconds}");
            args.extend(["-x", "-T", "-oBatchMode=yes", &connect_timeout].map(OsString::from));
        }
        if let Some(user) = &hosts[0].user {
            args.extend(["-l".into(), user.into()]);
        }
        args.extend([hosts[0].name.clone().into(), OsString::from_vec(command)]);
        Ok(Self { args, env, preamble })
    }
}

fn srun(daemon: &Path, hosts: &[Remote], further: &[String]) -> Vec<OsString> {
    let names: Vec<&str> = hosts.iter().map(|remote| remote.name.as_str()).collect();
    let options = [
        "srun",
        "--job-name=rmpirun",
        &format!("--nodes={}", hosts.len()),
        &format!("--ntasks={}", hosts.len()),
        &format!("--nodelist={}", names.join(",")),
        "--ntasks-per-node=1",
        // Each daemon gets all that the job has on its node, and so may a later step.
        "--whole",
        "--overlap",
        "--cpu-bind=none",
        "--mpi=none",
        "--export=ALL",
        "--input=all",
        "--kill-on-bad-exit=1",
    ]
    .map(OsString::from);
    let further = further.iter().map(Into::into);
    options.into_iter().chain(further).chain([daemon.into(), SRUN_DAEMON_FLAG.into()]).collect()
}

/// A command that reads a daemon of `bytes` from stdin, and runs it with no file left behind.
fn receive_and_run(bytes: usize) -> Vec<u8> {
    let script = format!(
        "f=$(mktemp) && exec 3<\"$f\" 4>\"$f\" && chmod 700 \"$f\" && rm \"$f\" && \
         head -c {bytes} >&4 && exec 4>&- && exec /proc/self/fd/3 {DAEMON_FLAG}"
    );
    [b"exec /bin/sh -c ", &quote(script.as_bytes())[..]].concat()
}

/// One word for any login shell.
fn quote(word: &[u8]) -> Vec<u8> {
    let pieces: Vec<&[u8]> = word.split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}
