//! The ranks of the fault tests. Each first prints its rank, its process id and its daemon's.
//!
//! - `traffic SEED FILE`: random, checked traffic until `FILE` exists
//! - `survive SEED FILE DIRECTORY`: likewise, with plans, windows and files, and repairing
//! - `spawn-mortal`: spawns two ranks, of which one dies
//! - `receive`: every rank waits for a message from rank 0, which sleeps
//! - `receive-any`: rank 0 sends to rank 1 after a second, and rank 1 waits for anybody
//! - `starve descriptors|memory`: rank 1 runs out, and then needs more

mod random;
mod survivor;
mod traffic;

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use random::Random;
use rmpi::op::Sum;
use rmpi::{Comm, Result};
use rustix::process::{Resource, Rlimit, setrlimit};

/// The code with which a rank reports a wrong byte.
const WRONG: i32 = 99;

fn main() -> ExitCode {
    let (rank, daemon) = (std::env::var("RMPI_RANK"), std::os::unix::process::parent_id());
    let args = Vec::from_iter(std::env::args().skip(1));
    let introduce = |rank: String| println!("{rank} {} {daemon}", std::process::id());
    // A replacement learns its rank later, and nobody may die before all have begun.
    if args[0] != "survive" {
        introduce(rank.unwrap_or_default());
    }
    rmpi::run(|world| match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["traffic", seed, file] => traffic(&world, Random(seed.parse()?), file.as_ref()),
        ["survive", seed, file, directory] => {
            let comm = world.repair()?.comm;
            introduce(comm.rank().to_string());
            let work =
                survivor::Work { seed: seed.parse()?, bits: 21, directory: directory.into() };
            work.survive(comm, |_| Path::new(file).exists()).map(drop)
        }
        ["spawn-mortal"] => spawn_mortal(&world),
        ["receive"] => receive(&world),
        ["receive-any"] => receive_any(&world),
        ["starve", what] => starve(&world, what),
        _ => Err(format!("no such scene: {args:?}").into()),
    })
}

fn traffic(world: &Comm, mut plan: Random, last_orders: &Path) -> Result<()> {
    let rank = world.rank();
    for round in 0.. {
        if !traffic::round(world, &mut plan, 21)? {
            eprintln!("wrong byte on rank {rank} in round {round}");
            world.abort(WRONG);
        }
        if round % 8 == 7 {
            if round == 7 && rank == 0 {
                println!("under way");
            }
            if world.allreduce(u32::from(last_orders.exists()), Sum)? > 0 {
                break;
            }
        }
    }
    Ok(())
}

fn receive(world: &Comm) -> Result<()> {
    world.barrier()?;
    if world.rank() == 0 {
        println!("under way");
        std::thread::sleep(std::time::Duration::from_secs(600));
    }
    world.recv::<u8>(0, 0).map(drop)
}

fn receive_any(world: &Comm) -> Result<()> {
    world.barrier()?;
    if world.rank() == 1 {
        return world.recv::<u8>(rmpi::Any, 0).map(drop);
    }
    println!("under way");
    std::thread::sleep(std::time::Duration::from_secs(1));
    world.send(1, 0, &0_u8)
}

fn starve(world: &Comm, what: &str) -> Result<()> {
    const MESSAGE_BYTES: usize = 256 << 20;
    let limit = |resource, most| {
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })
            .map_err(std::io::Error::from)
    };
    match (what, world.rank()) {
        ("memory", 0) => world.send(1, 0, &vec![0_u8; MESSAGE_BYTES]),
        ("memory", _) => {
            limit(Resource::Data, MESSAGE_BYTES as u64 / 2)?;
            world.recv::<u8>(0, 0).map(drop)
        }
        (_, 0) => world.recv::<u8>(1, 0).map(drop),
        _ => {
            limit(Resource::Nofile, 64)?;
            let _hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
            world.ssend(0, 0, &0_u8)
        }
    }
}

fn spawn_mortal(world: &Comm) -> Result<()> {
    let Some(parent) = world.parent() else {
        let command = rmpi::Command::new(std::env::current_exe()?, 2).args(["spawn-mortal"]);
        let children = world.spawn(0, &command.survive())?;
        println!("{}", children.recv::<u8>(1, 0).unwrap_err());
        let survivors = children.shrink()?;
        return survivors.send(0, 0, &[7_u8]);
    };
    if world.rank() == 1 {
        std::process::exit(3);
    }
    println!("got {:?}", parent.shrink()?.recv::<u8>(0, 0)?.0);
    Ok(())
}
