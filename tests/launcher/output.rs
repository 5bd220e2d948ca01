//! What ranks print and read.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Stdio;

use rustix::pty::{self, OpenptFlags};

use crate::support::{Run, Scratch, probe, rmpirun, rmpirun_sh};

#[test]
fn eighty_thousand_lines_arrive_whole_tagged_and_in_order() {
    let script = r#"i=0; while [ $i -lt 10000 ]; do
        case $i in *3) printf "%s " $RMPI_RANK; printf "%s\n" $i;; *) echo $RMPI_RANK $i;; esac
        i=$((i + 1)); done"#;
    let outcome = rmpirun_sh("-n 8 --tag-output", script).run().succeeds();
    let mut next = [0; 8];
    for line in outcome.stdout.lines() {
        let rank: usize = line[1..2].parse().unwrap();
        assert_eq!(line, format!("[{rank}] {rank} {}", next[rank]));
        next[rank] += 1;
    }
    assert_eq!(next, [10_000; 8]);
}

#[test]
fn a_line_stays_whole_across_a_pause_and_the_streams_stay_apart() {
    let outcome = rmpirun_sh("-n 3", "printf a; echo e >&2; sleep 0.3; printf b").run().succeeds();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("ab\nab\nab", "e\ne\ne\n"));
}

#[test]
fn text_printed_just_before_an_abort_is_kept() {
    let outcome = rmpirun("-n 4").arg(probe()).args(["leave", "2", "abort"]).run();
    assert_eq!(outcome.fails(7, &["rank 2 (", "): gave up\n"]).stdout, "last words");
}

#[test]
fn binary_data_passes_through_one_rank_unchanged() {
    let scratch = Scratch::new();
    let lines = (0..3_000_000_u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 24) as u8);
    let data: Vec<u8> = lines.chain(std::iter::repeat_n(0, 3_000_000)).collect();
    let input = File::open(scratch.file("data", &data)).unwrap();
    assert!(rmpirun("-n 3 cat").stdin(input).run().succeeds().stdout_bytes == data);
}

#[test]
fn stdin_goes_to_the_chosen_rank() {
    for (option, expected) in [("", "[0] hi\n"), ("--stdin 2", "[2] hi\n"), ("--stdin none", "")] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"hi\n").unwrap();
        drop(writer);
        assert_eq!(
            rmpirun(&format!("-n 3 -l {option} cat")).stdin(reader).run().succeeds().stdout,
            expected
        );
    }
}

#[test]
fn output_dir_gets_a_fresh_file_for_each_rank_and_stream() {
    let scratch = Scratch::new();
    scratch.file("logs/rank.1.stdout", "stale");
    let mut job = rmpirun_sh("-n 2 --output-dir logs", "echo out $RMPI_RANK; echo err >&2");
    let outcome = job.current_dir(&scratch.0).run().succeeds();
    let read = |name| std::fs::read_to_string(scratch.0.join("logs").join(name)).unwrap();
    assert_eq!(
        [read("rank.1.stdout"), read("rank.0.stderr"), outcome.stdout],
        ["out 1\n", "err\n", ""]
    );
}

#[test]
fn other_launchers_output_options_name_the_files_as_they_do() {
    let scratch = Scratch::new();
    let run = |options| {
        let mut job = rmpirun_sh(options, "echo out $RMPI_RANK; echo err >&2");
        job.current_dir(&scratch.0).run().succeeds()
    };
    let read = |name| std::fs::read_to_string(scratch.0.join(name)).unwrap();
    assert_eq!(run("-n 2 --output-filename log").lines(), ["out 0", "out 1"]);
    assert_eq!([read("log/1/rank.1/stdout"), read("log/1/rank.0/stderr")], ["out 1\n", "err\n"]);
    let outcome = run("-n 2 -outfile-pattern o.%r");
    assert_eq!([read("o.1"), outcome.stdout, outcome.stderr], ["out 1\n", "", "err\nerr\n"]);
    assert_eq!(run("-n 1 --merge-stderr-to-stdout").lines(), ["err", "out 0"]);
}

#[test]
fn a_pipe_is_shown_prompts_and_bars_while_their_rank_waits() {
    for (options, text) in [("-n 1", "name? "), ("-n 2", "\r10%"), ("-n 2", "name? ")] {
        let (mut shown, stdout) = std::io::pipe().unwrap();
        let (stdin, answer) = std::io::pipe().unwrap();
        let script = "[ $RMPI_RANK = 1 ] || { printf %s \"$0\"; cat; }";
        let mut job = rmpirun_sh(&format!("--timeout 60 {options}"), script);
        let running = job.arg(text).stdin(stdin).stdout(stdout).start();
        drop(job);
        let mut bytes = vec![0; text.len()];
        shown.read_exact(&mut bytes).unwrap();
        assert_eq!(bytes, text.as_bytes());
        drop(answer);
        running.finish().succeeds();
    }
}

#[test]
fn a_descendant_that_still_prints_is_heard_out() {
    assert_eq!(rmpirun_sh("-n 1", "(sleep 0.1; echo late) &").run().succeeds().stdout, "late\n");
}

#[test]
fn output_that_cannot_be_written_ends_the_job() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(rmpirun("-n 2 yes").stdout(writer).run().fails(141, &[]).stderr, "");
    let full = File::options().write(true).open("/dev/full").unwrap();
    rmpirun("-n 2 echo hi").stdout(full).run().fails(1, &["No space left"]);
}

#[test]
fn a_stalled_reader_costs_no_memory_and_holds_up_no_timeout() {
    let (_never_read, writer) = std::io::pipe().unwrap();
    let script = "yes & sleep 0.5; grep VmHWM /proc/$PPID/status > \"$0\"; wait";
    let scratch = Scratch::new();
    let report = scratch.0.join("peak");
    let mut job = rmpirun_sh("-n 1 --timeout 3", script);
    job.arg(&report).stdout(Stdio::from(writer)).run().fails(124, &["timed out"]);
    let report = std::fs::read_to_string(report).unwrap();
    let kilobytes: usize = report.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(kilobytes < 20_000, "{report}");
}

#[test]
fn a_terminal_is_shown_a_prompt_and_can_answer_it() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut user = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&user).unwrap();
    let terminal = || pty::ioctl_tiocgptpeer(&user, flags).unwrap();
    let script = "[ -t 1 ] && [ ! -t 2 ] && printf 'name? '; read name; echo \"hello $name\"";
    let job =
        rmpirun_sh("-n 1 -l --timeout 60", script).stdin(terminal()).stdout(terminal()).start();
    let expect = |user: &mut File, text: &str| {
        let mut shown = vec![0; text.len()];
        user.read_exact(&mut shown).unwrap();
        assert_eq!(String::from_utf8_lossy(&shown), text);
    };
    expect(&mut user, "[0] name? ");
    user.write_all(b"you\n").unwrap();
    expect(&mut user, "you\r\nhello you\r\n");
    job.finish().succeeds();
}
