//! Each rank finds out where it runs.
//!
//! `cargo run --release -- -n 8 -npernode 2 --example hello`

use std::process::ExitCode;

use rmpi::SplitType;

fn main() -> ExitCode {
    rmpi::run(|world| {
        // The ranks that share this rank's memory.
        let node = world.split_type(SplitType::Shared, 0)?;

        // The first ranks of all nodes form a communicator, and their ranks in it number the nodes.
        let leaders = world.split((node.rank() == 0).then_some(0), 0)?;
        let mut place = leaders.map_or([0, 0], |leaders| [leaders.rank(), leaders.size()]);
        node.broadcast(0, &mut place)?;
        let [node_index, nodes] = place;

        println!(
            "Hello from rank {} of {}: node {node_index} of {nodes} ({}), local rank {} of {}",
            world.rank(),
            world.size(),
            world.processor_name(),
            node.rank(),
            node.size(),
        );
        Ok(())
    })
}
