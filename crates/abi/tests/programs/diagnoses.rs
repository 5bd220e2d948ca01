//! What `--check` and the deadlock detector say of C programs.

use crate::{build, outcome};

#[test]
fn check_names_each_mistake_and_spares_its_twin() {
    let program = build("checked", "checked", &["-pthread"]);
    for (mistake, fails, phrases) in [
        (
            "overlap",
            true,
            &["MPI_Irecv: the receive buffer overlaps that of a pending MPI_Irecv"][..],
        ),
        ("changed", true, &["MPI_Wait: the send buffer of MPI_Isend was changed"]),
        ("changed-input", true, &["the send buffer of MPI_Iallreduce was changed"]),
        ("changed-persistent", true, &["the send buffer of MPI_Start was changed"]),
        ("thread", true, &["MPI_Barrier: this is not the main thread", "MPI_THREAD_FUNNELED"]),
        ("together", true, &["another thread is in a call, which MPI_THREAD_SERIALIZED forbids"]),
        ("window", false, &["rank 1 never freed 1 window from MPI_Win_create"]),
        ("open", false, &["never completed 1 request from MPI_Isend", "irecv from rank 0, tag 9"]),
    ] {
        let (code, text) = outcome(&["--check"], &program, &[mistake, "wrong"]);
        assert!((code != Some(0)) == fails && phrases.iter().all(|it| text.contains(it)), "{text}");
        for (flags, version) in [(&["--check"][..], "twin"), (&[], "wrong")] {
            assert_eq!(outcome(flags, &program, &[mistake, version]), (Some(0), "ok\n".into()));
        }
    }
}

fn waiting(flags: &[&str], how: &str) -> (Option<i32>, String) {
    outcome(flags, &build("waiting", &format!("waiting-{how}"), &["-pthread"]), &[how])
}

#[test]
fn an_idle_pool_does_not_put_off_the_verdict_on_a_funneled_program() {
    let (code, text) = waiting(&[], "funneled");
    assert!(code == Some(1) && text.contains("deadlock: no rank can ever proceed"), "{text}");
}

#[test]
fn a_thread_that_was_never_declared_may_still_send() {
    for how in ["late", "turns"] {
        assert_eq!(waiting(&[], how), (Some(0), "ok\n".into()));
    }
}

#[test]
fn a_thread_that_waits_for_input_holds_nothing_up() {
    assert_eq!(waiting(&[], "funneled-reader"), (Some(0), "ok\n".into()));
}

#[test]
fn a_timer_fires_and_its_handler_runs_to_its_end() {
    for how in ["alarm", "timer"] {
        let (code, text) = waiting(&[], how);
        assert!(code == Some(7) && !text.contains("deadlock"), "{text}");
    }
}

#[test]
fn a_verdict_can_be_only_a_warning() {
    let (code, text) = waiting(&["--on-deadlock", "warn", "--timeout", "5"], "plain");
    let warnings = text.matches("warning: deadlock: no rank can ever proceed").count();
    assert_eq!((code, warnings), (Some(124), 1), "{text}");
}

#[test]
fn ranks_that_only_poll_are_a_probable_deadlock_once() {
    let (code, text) = waiting(&[], "poll");
    assert_eq!((code, text.matches("probable deadlock").count()), (Some(0), 1), "{text}");
    assert!(text.contains("rank 0: polling with test or iprobe, with unfinished irecv"), "{text}");
}

#[test]
fn ranks_that_poll_between_their_work_are_none() {
    std::thread::scope(|scope| {
        for how in ["talk", "compute"] {
            scope.spawn(move || assert_eq!(waiting(&[], how), (Some(0), "ok\n".into())));
        }
    });
}

#[test]
fn an_exit_without_finalize_is_called_that() {
    let (code, text) = waiting(&[], "exit");
    assert!(code == Some(1) && text.contains("it never called MPI_Finalize"), "{text}");
}
