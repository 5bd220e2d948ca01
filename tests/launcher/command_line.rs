//! Flags, arguments, variables and directories.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::{RMPIRUN, Run, Scratch, command, rmpirun, rmpirun_sh};

#[test]
fn more_ranks_than_cores_run_with_no_ssh_to_be_found() {
    let mut job = rmpirun("--oversubscribe --allow-run-as-root -np 40 -H localhost /bin/echo hi");
    let outcome = job.env("PATH", "/nonexistent").run().succeeds();
    assert_eq!((outcome.lines(), &*outcome.stderr), (vec!["hi"; 40], ""));
}

#[test]
fn exceeding_stated_slots_starts_nothing() {
    let refused = rmpirun("-n 5 -H localhost:4 echo hi").run();
    assert_eq!(refused.fails(2, &["5 ranks", "4 slots", "--oversubscribe"]).stdout, "");
    assert_eq!(
        rmpirun("-n 5 -H localhost:4 --oversubscribe echo hi").run().succeeds().lines().len(),
        5
    );
}

#[test]
fn ranks_get_our_variables_and_those_that_wrappers_read() {
    let script = "echo $RMPI_RANK/$RMPI_SIZE $RMPI_NODE $RMPI_LOCAL_RANK/$RMPI_LOCAL_SIZE \
                  $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE \
                  $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE \
                  $MPI_LOCALRANKID/$MPI_LOCALNRANKS $PMI_FD.";
    let mut job = rmpirun_sh("-n 3 -ppn 2", script);
    let outcome =
        job.env("RMPI_RANK", "77").env("PMI_FD", "3").run().fails(0, &["2 virtual nodes"]);
    let expected =
        ["0/3 0 0/2 0/3 0/2 0/2 .", "1/3 0 1/2 1/3 1/2 1/2 .", "2/3 1 0/1 2/3 0/1 0/1 ."];
    assert_eq!(outcome.lines(), expected);
    assert_eq!(outcome.stderr.lines().count(), 1);
}

#[test]
fn arguments_arrive_byte_for_byte() {
    let args: [&[u8]; 8] = [b"", b"a b", b"'\"", b"$HOME", b"x\ny", b"\xff\xfe", b":", b"-n"];
    let mut job = rmpirun("-n 1 -- printf <%s>");
    let outcome = job.args(args.map(OsStr::from_bytes)).run().succeeds();
    assert_eq!(outcome.stdout_bytes, args.map(|arg| [b"<", arg, b">"].concat()).concat());
    assert_eq!(rmpirun("-n1 echo a -- b : c").run().succeeds().stdout, "a -- b : c\n");
}

#[test]
fn several_programs_share_one_world() {
    let script = "echo $RMPI_RANK/$RMPI_SIZE $RMPI_APPNUM $ALL $G $OWN $0";
    let mut job = rmpirun_sh("-x ALL=1 -genv G 2 -n 2 -env OWN a", script);
    job.args(["first", ":", "-n", "1", "-x", "OWN=b", "sh", "-c", script, "second"]);
    assert_eq!(
        job.run().succeeds().lines(),
        ["0/3 0 1 2 a first", "1/3 0 1 2 a first", "2/3 1 1 2 b second"]
    );
    rmpirun("-n 2 true : true").run().fails(2, &["needs -n"]);
    rmpirun("-n 2 true :").run().fails(2, &["no program"]);
}

#[test]
fn an_app_file_reads_as_people_save_it() {
    let scratch = Scratch::new();
    let text =
        "\u{feff}# ocean\r\n-n 2 printf '%s\\n' \"a b\"\r\n\r\n\t-np 1 \\\r\n  echo c # air\\";
    let job = rmpirun("-l --app").arg(scratch.file("good", text)).run();
    assert_eq!(job.succeeds().lines(), ["[0] a b", "[1] a b", "[2] c"]);
    for (text, why) in [
        ("-n 1 true\n-n x true", "bad:2: -n: `x`"),
        ("\n\necho 'a", "bad:3: a quote"),
        ("-n 2", "bad:1:"),
    ] {
        rmpirun("--app").arg(scratch.file("bad", text)).run().fails(2, &[why]);
    }
}

#[test]
fn a_program_is_found_from_the_launchers_directory_and_runs_in_wdir() {
    let scratch = Scratch::new();
    scratch.program("where", scratch.file("sub/script", "#!/bin/sh\nbasename \"$(pwd -P)\""));
    for program in ["./where", "where"] {
        let job = rmpirun("-n 1 --wdir sub").arg(program).current_dir(&scratch.0).run();
        assert_eq!(job.succeeds().stdout, "sub\n");
    }
    rmpirun("-n 1 --wdir /nonexistent true").run().fails(126, &["no directory /nonexistent"]);
}

#[test]
fn a_program_that_cannot_run_is_named_once() {
    let missing =
        rmpirun("-n 8 no-such-program").run().fails(127, &["`no-such-program`", "not found"]);
    assert_eq!(missing.stderr.lines().count(), 1);
    let scratch = Scratch::new();
    let text = scratch.file("text", "words");
    rmpirun("-n 2").arg(&text).run().fails(126, &["not executable"]);
    rmpirun("-n 2").arg(scratch.program("junk", text)).run().fails(126, &["#! line"]);
    rmpirun("-n 1 sleep 600 : -n 1 /nonexistent").run().fails(127, &["rank 1"]);
}

#[test]
fn bad_options_are_explained() {
    for (options, why) in [
        ("--hostfil h true", "`--hostfile`"),
        ("--tag-ouput true", "`--tag-output`"),
        ("--prefix /opt true", "`--prefix` (see"),
        ("--features x true", "needs --bin"),
        ("-n 16000000 true", "for each host"),
        ("-n 0 true", "above 0"),
        ("-n 99999999999 true", "more than"),
        ("-n", "missing"),
        ("-n 2", "no program"),
        ("--timeout nan true", "seconds"),
        ("--fabrics ib true", "shm:tcp, shm or tcp"),
        ("--fabrics shm -n 4 -N 2 true", "2 nodes"),
        ("--bind-to rack true", "`rack`"),
        ("--map-by ppr:2:rack true", "ppr:N:node"),
        ("--affinity compact --bind-to core true", "cannot be combined"),
        ("--stdin 2 -n 2 true", "no rank 2"),
        ("--oversubscribe=no true", "takes no value"),
        ("-f /nonexistent true", "cannot read /nonexistent"),
    ] {
        rmpirun(options).run().fails(2, &[why]);
    }
    rmpirun("true").env("RMPI_FABRICS", "ib").run().fails(2, &["RMPI_FABRICS"]);
}

#[test]
fn mca_settings_are_ignored_with_a_notice() {
    let outcome = rmpirun("--mca btl self,tcp -n 1 echo hi")
        .run()
        .fails(0, &["ignoring `--mca btl self,tcp`"]);
    assert_eq!(outcome.stdout, "hi\n");
}

#[test]
fn other_launchers_settings_choose_ssh_and_the_network() {
    let scratch = Scratch::new();
    let agent =
        scratch.program("agent", scratch.file("text", "#!/bin/sh\necho \"with $1 $2\" >&2"));
    let mut job = rmpirun("-H far --mca plm_rsh_args -q --mca plm_rsh_agent");
    job.arg(agent).arg("true").run().fails(1, &["with -q far"]);
    rmpirun("--mca btl_tcp_if_include 10.0.0.0/99 true").run().fails(2, &["10.0.0.0/99"]);
    let fabrics = |options| rmpirun(options).env("I_MPI_FABRICS", "ofi").run().succeeds().stderr;
    assert!(fabrics("-n 2 -N 1 true").contains("(fabrics ofi)"));
    assert!(fabrics("-n 2 -N 1 --fabrics shm:tcp true").contains("(fabrics shm:tcp)"));
}

#[test]
fn a_login_that_sshd_turns_away_is_tried_again_until_the_time_is_up() {
    let scratch = Scratch::new();
    let script = "#!/bin/sh\necho >>tries\n[ $(wc -l <tries) = \"$LAST\" ] && exec sh -c \"$2\"\n\
                  echo 'kex_exchange_identification: Connection closed by remote host' >&2; exit 255";
    let ssh = scratch.program("login", scratch.file("text", script));
    let job = |options, last| {
        let mut job = rmpirun(options);
        job.env("RMPI_SSH", &ssh).env("LAST", last).current_dir(&scratch.0).run()
    };
    assert_eq!(job("-H far echo hi", "3").succeeds().stdout, "hi\n");
    job("-H far --launch-timeout 3 true", "0").fails(1, &["on far"]);
}

#[test]
fn the_universe_is_what_the_hosts_have_room_for() {
    let universe =
        |options| rmpirun_sh(options, "echo $RMPI_UNIVERSE_SIZE").run().succeeds().stdout;
    assert_eq!([universe("-n 1 -H localhost:5"), universe("-n 1 -usize 9")], ["5\n", "9\n"]);
}

#[test]
fn help_and_version() {
    assert!(rmpirun("--help").run().succeeds().stdout.contains("-npernode, -ppn N"));
    assert_eq!(
        rmpirun("--version").run().succeeds().stdout.trim(),
        concat!("rmpirun ", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn the_descriptor_limit_is_raised_or_else_named() {
    let under = |limit| {
        command("sh")
            .args(["-c", &format!("ulimit {limit}; exec \"$0\" -n 40 true"), RMPIRUN])
            .run()
    };
    under("-Sn 64").succeeds();
    under("-n 64").fails(126, &["ulimit -n"]);
    // Enough for one rank, but below the number of its link.
    let mut one = command("sh");
    one.args(["-c", "ulimit -n 48; exec \"$0\" -n 1 true", RMPIRUN])
        .run()
        .fails(126, &["ulimit -n"]);
}

#[test]
fn cargo_builds_the_target() {
    let scratch = Scratch::new();
    scratch.file(
        "Cargo.toml",
        "[package]\nname = \"demo\"\nedition = \"2024\"\n[features]\nextra = []\n[workspace]\n",
    );
    scratch.file(
        "examples/two.rs",
        r#"fn main() { println!("{} {}", cfg!(debug_assertions), cfg!(feature = "extra")) }"#,
    );
    let source =
        r#"fn main() { println!("{} {:?}", cfg!(debug_assertions), std::env::args().nth(1)) }"#;
    scratch.file("src/main.rs", source);
    scratch.file("examples/one.rs", source);
    let job = |options| {
        let mut job = rmpirun(options);
        job.current_dir(&scratch.0).env("CARGO_TARGET_DIR", scratch.0.join("target"));
        job
    };
    let installed = job("-n 1 --bin demo --size").env_remove("CARGO").run().succeeds();
    assert_eq!(installed.stdout, "false Some(\"--size\")\n");
    let under_cargo = job("-n 1 --example one -- :").env("CARGO", env!("CARGO")).run().succeeds();
    assert_eq!(under_cargo.stdout, format!("{} Some(\":\")\n", cfg!(debug_assertions)));
    let chosen =
        job("-n 1 -p demo --features extra --profile dev --example two").env_remove("CARGO").run();
    assert_eq!(chosen.succeeds().stdout, "true true\n");
    job("--example three").run().fails(1, &["could not build the example `three`"]);
}
