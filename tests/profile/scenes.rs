//! The ranks that the tests of `--report` and `--trace` run. The first argument names the scene.

use std::pin::Pin;
use std::process::ExitCode;
use std::task::{Context, Waker};
use std::time::Duration;

use rmpi::op::Sum;
use rmpi::{Any, Comm, Result};
use rustix::time::{ClockId, clock_gettime};
use tracing::info_span;
use tracing_subscriber::prelude::*;

fn main() -> ExitCode {
    let scene = std::env::args().nth(1).expect("a scene");
    if scene == "subscriber-before" {
        subscribe(false);
    } else if scene == "layer" {
        subscribe(true);
    }
    rmpi::run(|world| match &scene[..] {
        "ring" => ring(&world, 10),
        "long-ring" => ring(&world, 500),
        "halo" => halo(&world),
        "ping-pong" => ping_pong(&world),
        "straggler" => straggler(&world),
        "awaited-straggler" => awaited_straggler(&world),
        "overtaking" => overtaking(&world),
        "threads" => threads(&world),
        "deadlock" => ring(&world, 1).and_then(|()| world.recv::<u8>(Any, 1).map(drop)),
        "failure" => ring(&world, 1).and(Err(rmpi::Error::other("on purpose"))),
        "spawn" => spawn(&world),
        "child" => world.barrier(),
        "subscriber-inside" => {
            subscribe(true);
            spans(&world)
        }
        "spans" | "subscriber-before" | "layer" => spans(&world),
        _ => panic!("no scene {scene}"),
    })
}

/// The program's own log, on stdout.
fn subscribe(with_layer: bool) {
    let log = tracing_subscriber::fmt::layer().with_ansi(false);
    tracing_subscriber::registry().with(log).with(with_layer.then(rmpi::TraceLayer::new)).init();
}

fn ring(world: &Comm, rounds: usize) -> Result<()> {
    let next = (world.rank() + 1) % world.size();
    for _ in 0..rounds {
        world.sendrecv_in_place(next, 0, Any, 0, &mut [0_u8; 100])?;
    }
    Ok(())
}

fn halo(world: &Comm) -> Result<()> {
    let mut halo = world.cart([0], [true])?.halo([1000], 100)?;
    (0..10).try_for_each(|_| halo.exchange(&mut [0_u8; 1200]))
}

/// These calls have shortcuts through the engine.
fn ping_pong(world: &Comm) -> Result<()> {
    let other = 1 - world.rank();
    (0..2000).try_for_each(|turn| match turn % 2 == other {
        true => world.send(other, 0, &[0_u8]),
        false => world.recv_into(other, 0, &mut [0_u8]).map(drop),
    })
}

/// All wait for rank 1.
fn straggler(world: &Comm) -> Result<()> {
    world.barrier()?;
    if world.rank() == 1 {
        std::thread::sleep(Duration::from_secs(1));
    }
    world.allreduce(1, Sum)?; // the long wait
    world.ibarrier()?.wait()
}

/// Rank 0 only awaits rank 1, while rank 2 computes beside its future.
fn awaited_straggler(world: &Comm) -> Result<()> {
    let executor = tokio::runtime::Builder::new_current_thread().build()?;
    world.barrier()?;
    if world.rank() == 1 {
        std::thread::sleep(Duration::from_secs(1));
        return world.send(0, 0, &0).and_then(|()| world.send(2, 0, &0));
    }
    let mut request = world.irecv(1, 0, vec![0])?; // the long await
    let poll = Pin::new(&mut request).poll(&mut Context::from_waker(Waker::noop()));
    let cpu_time =
        || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).expect("it is positive");
    let began = cpu_time();
    while world.rank() == 2 && cpu_time() < began + Duration::from_secs(1) {}
    if poll.is_pending() { executor.block_on(request).map(drop) } else { Ok(()) }
}

/// Each message has a length of its own, and they are received in another order than sent.
fn overtaking(world: &Comm) -> Result<()> {
    let twin = world.dup()?;
    if world.rank() == 0 {
        let sends = [(world, 1, 1), (&twin, 1, 2), (world, 2, 3 << 20), (world, 1, 4)];
        let sends = sends.map(|(comm, tag, bytes)| comm.isend(1, tag, vec![0_u8; bytes]));
        rmpi::wait_all(sends.into_iter().collect::<Result<Vec<_>>>()?)?;
    } else {
        world.recv::<u8>(0, 2)?;
        twin.recv::<u8>(Any, Any)?;
        world.scope(|scope| scope.irecv(0, 1, Vec::leak(vec![0_u8; 9])).map(drop))?;
        world.recv::<u8>(Any, Any)?;
    }
    world.send(world.rank(), 0, &[0_u8; 5])?;
    world.recv::<u8>(world.rank(), 0).map(drop)
}

/// Four threads of rank 0 wait at once.
fn threads(world: &Comm) -> Result<()> {
    if world.rank() == 1 {
        std::thread::sleep(Duration::from_millis(300));
        return (0..4).try_for_each(|tag| world.send(0, tag, &[1_u8]));
    }
    std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|tag| scope.spawn(move || world.recv::<u8>(1, tag)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap().map(drop))
    })
}

fn spawn(world: &Comm) -> Result<()> {
    let child = rmpi::Command::new(std::env::current_exe()?, 2).args(["child"]);
    world.spawn(0, &child).map(drop)
}

fn spans(world: &Comm) -> Result<()> {
    tracing::info!("the program's own event");
    let long = "é".repeat(1000);
    info_span!("a \"step\"\\\n", number = 7, long).in_scope(|| world.barrier())?;
    let (outer, inner) = (info_span!("left first").entered(), info_span!("left last").entered());
    drop((outer, inner));
    std::thread::spawn(|| info_span!("elsewhere").in_scope(|| ())).join().unwrap();
    Ok(())
}
