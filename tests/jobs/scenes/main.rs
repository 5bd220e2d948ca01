//! The ranks of the tests in `tests/jobs`. The first argument picks a scene.

mod endings;
mod loads;
mod seccomp;

use std::process::ExitCode;

use rmpi::{Comm, Result};

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["describe"] => rmpi::run(describe),
        ["own-subscriber"] => {
            tracing_subscriber::fmt().with_max_level(tracing::Level::INFO).init();
            rmpi::run(describe)
        }
        ["late-subscriber"] => rmpi::run(|world| {
            tracing_subscriber::fmt().with_max_level(tracing::Level::INFO).init();
            describe(world)
        }),
        ["exit-code", code] => rmpi::run(|world| endings::choose_code(&world, code.parse()?)),
        ["init", how] => endings::init(how),
        ["fail", how] => rmpi::run(|world| endings::fail(&world, how)),
        ["fail-within-ok"] => rmpi::run(|world| Ok(endings::fail(&world, "error"))),
        ["drop-receives"] => rmpi::run(endings::drop_receives),
        ["barrier"] => rmpi::run(|world| world.barrier()),
        ["idle", how] => loads::idle(how),
        ["flood", count] => rmpi::run(|world| loads::flood(&world, count.parse()?)),
        ["send-and-compute", directory] => {
            rmpi::run(|world| loads::send_and_compute(&world, directory.as_ref()))
        }
        ["exchange-for-ever"] => rmpi::run(loads::exchange_for_ever),
        ["refused", calls, round] => {
            rmpi::run(|world| loads::refused(&world, calls, round.parse()?))
        }
        ["huge"] => rmpi::run(loads::huge),
        _ => panic!("no such scene: {args:?}"),
    }
}

/// Prints the rank's place, as the library and as the environment give it.
fn describe(world: Comm) -> Result<()> {
    let mut heard = [world.rank()];
    world.sendrecv_in_place((world.rank() + 1) % world.size(), 0, rmpi::Any, 0, &mut heard)?;
    let nodes = world.allgather(&[world.node()])?;
    let local_size = nodes.iter().filter(|&&node| node == world.node()).count();
    let place = [world.rank(), world.size(), world.node(), world.local_rank(), local_size];
    let variables = ["RANK", "SIZE", "NODE", "LOCAL_RANK", "LOCAL_SIZE"]
        .map(|name| std::env::var(format!("RMPI_{name}")).unwrap_or_default());
    tracing::info!("the program's own event");
    println!(
        "library={} environment={} heard={} name={}",
        place.map(|number| number.to_string()).join(","),
        variables.join(","),
        heard[0],
        world.processor_name(),
    );
    Ok(())
}
