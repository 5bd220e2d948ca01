//! Jobs on different hosts that spawn each other or meet through a port.

use crate::hosts::{nothing_is_left, on_rig, over_ssh, ssh_command};
use crate::support::{RMPIRUN, Run, Scratch, command, program};

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn jobs_on_different_hosts_merge() {
    // With no launcher, a program looks for `rmpirun` beside itself.
    let directory = Scratch::new();
    directory.program("rmpirun", RMPIRUN);
    let actor = directory.program("actor", program("spawn-actor"));
    on_rig("ssh", || {
        // The first two jobs meet on loopback, and must listen anew for the third.
        let job = over_ssh("-n 2").arg(&actor).args(["generations", "-", "h2:2"]).run();
        assert_eq!(job.succeeds().column("host"), "head head head head h2 h2");
        let job = command(&actor)
            .env("RMPI_SSH", ssh_command())
            .args(["generations", "h1:2", "h2,h1"])
            .run();
        assert_eq!(job.succeeds().column("host"), "head h1 h1 h2 h1");

        let mut server = over_ssh("-H h1:2").arg(&actor).args(["serve", "any"]).start();
        let caller = over_ssh("-H h2:2").arg(&actor).arg("call").arg(server.line()).run();
        assert_eq!(caller.succeeds().column("rank"), "2 3");
        server.finish().succeeds();
        nothing_is_left();
    });
}
