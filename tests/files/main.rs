//! Parallel files, as a program uses them.

mod mistakes;
mod replacing;
mod scenes;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::Path;
use std::sync::mpsc;

use rmpi::{Comm, Fabrics, FileMode, Layout, Options, Pointer, Result};
use scenes::Block;
use support::{DEADLINE, Run, Scratch, program, rmpirun};

/// Runs a job of threads, and panics if it hangs.
fn try_job<T: Send + 'static>(
    (options, ranks): (Options, usize),
    directory: &Scratch,
    main: impl Fn(&Comm, &Path) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let (directory, (done, outcome)) = (directory.0.clone(), mpsc::channel());
    let job = move || options.local(ranks, |world| main(&world, &directory));
    std::thread::spawn(move || done.send(job()).is_ok());
    outcome.recv_timeout(DEADLINE).expect("the job hung")
}

#[track_caller]
fn job<T: Send + 'static>(
    ranks: usize,
    directory: &Scratch,
    main: impl Fn(&Comm, &Path) -> Result<T> + Send + Sync + 'static,
) -> Vec<T> {
    try_job((Options::new(), ranks), directory, main).unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn every_scene_plays_on_threads() {
    for scene in scenes::ALL {
        for ranks in [1, 2, 5] {
            job(ranks, &Scratch::new(), scene);
        }
        try_job((Options::new().fabrics(Fabrics::Tcp), 3), &Scratch::new(), scene).unwrap();
    }
}

#[test]
fn every_scene_plays_on_processes() {
    for job in ["-n 3", "-n 5 -npernode 2", "-n 4 -npernode 2 --check"] {
        let directory = Scratch::new();
        rmpirun(job).arg(program("file-ranks")).arg("scenes").arg(&directory.0).run().succeeds();
    }
}

#[test]
fn an_array_is_read_back_on_any_number_of_ranks() {
    let directory = Scratch::new();
    job(6, &directory, |world, directory| {
        let block = Block::new(world, [101, 67], [0, 0], 0)?;
        world.replace_file(directory.join("array"), |file| block.write(file))
    });
    for ranks in [1, 4, 7] {
        job(ranks, &directory, |world, directory| {
            let file = world.open_file(directory.join("array"), FileMode::Read)?;
            Block::new(world, [101, 67], [0, 0], 0)?.assert_read(&file)
        });
    }
}

/// How many system calls of the kind `counter` this thread makes in `work`.
fn count(counter: &str, work: impl FnOnce() -> Result<()>) -> Result<usize> {
    let so_far = || -> Result<usize> {
        let counters = fs::read_to_string("/proc/thread-self/io")?;
        Ok(counters.lines().find_map(|line| line.strip_prefix(counter)).unwrap().parse()?)
    };
    let before = so_far()?;
    work()?;
    Ok(so_far()? - before)
}

#[test]
fn collective_calls_gather_small_pieces() {
    const ROWS: usize = 100_000;
    let counts = job(4, &Scratch::new(), |world, directory| {
        let file = world.open_file(directory.join("columns"), FileMode::Create)?;
        let column = Layout::<u64>::strided(world.rank()..world.rank() + 1, ROWS, 4)?.at(0);
        let mut values = vec![7_u64; ROWS];
        Ok([
            count("syscw: ", || file.write(column.clone(), &values))?,
            count("syscw: ", || file.write_all(column.clone(), &values))?,
            count("syscw: ", || {
                (0..100).try_for_each(|_| file.write_all(Pointer::Shared, b"line\n"))
            })?,
            count("rchar: ", || file.read_all(column.clone(), &mut values))?,
        ])
    });
    let [alone, together, lines, read_bytes] =
        std::array::from_fn(|at| counts.iter().map(|counts| counts[at]).sum::<usize>());
    // Waking another thread counts as a write too.
    assert!(alone >= 4 * ROWS && together < 50 && lines < 200, "{counts:?}");
    assert!(read_bytes < 4 * 8 * ROWS + 4096, "each byte is read once: {counts:?}");
}

#[test]
fn a_dropped_write_is_finished_before_its_rank() {
    let directory = Scratch::new();
    job(3, &directory, |world, directory| {
        let file = world.open_file(directory.join("dropped"), FileMode::Create)?;
        drop(file.iwrite_all(Pointer::Shared, vec![1_u8; 1 << 20])?);
        file.iwrite((3 + world.rank() as u64) << 20, vec![1_u8; 1 << 20]).map(drop)
    });
    assert!(fs::read(directory.0.join("dropped")).unwrap() == vec![1; 6 << 20]);
}
