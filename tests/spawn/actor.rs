//! The program that the tests of spawn and ports run. Its first argument names its part, in which it
//! asserts what it sees.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use rmpi::op::Sum;
use rmpi::{Comm, Command, Intercomm, Reach, Result};

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    rmpi::run(|world| match args[..] {
        ["several"] => several(&world),
        ["describe", ..] => describe(&world, &args[1..]),
        ["missing"] => missing(&world),
        ["generations", first, second] => generations(&world, [first, second]),
        ["child", host] => child(&world, host),
        ["grandchild"] => join_elders(&parent_of(&world).merge(true)?, &world),
        ["rounds", rounds] => spawn_rounds(&world, rounds.parse()?),
        ["once"] => once(&world),
        ["leave-first"] => world.spawn(0, &me(2, ["outlive"])?)?.disconnect(),
        ["outlive"] => outlive(&world),
        ["doomed"] => world.spawn(0, &me(2, ["fail"])?)?.barrier(),
        ["fail"] if world.rank() == 1 => Err("the child gave up".into()),
        ["fail"] => world.barrier(),
        ["serve", reach] => serve(&world, reach),
        ["call", name] => all_reach_each_other(&world.connect(0, name)?.merge(true)?),
        ["mute", name] => mute(&world, name),
        ["listen"] => listen(&world),
        _ => Err(format!("no such part: {args:?}").into()),
    })
}

fn me<'a>(ranks: usize, args: impl IntoIterator<Item = &'a str>) -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?, ranks).args(args))
}

fn parent_of(world: &Comm) -> Intercomm {
    world.parent().expect("this part is spawned")
}

fn several(world: &Comm) -> Result<()> {
    assert!(world.parent().is_none());
    let root = world.size() - 1;
    let commands = [
        me(2, ["describe", "a b", "", "$HOME"])?.env("FLAVOUR", "x\ny"),
        me(1, ["describe"])?.directory("/"),
    ];
    let children =
        world.spawn_multiple(root, if world.rank() == root { &commands } else { &[] })?;
    let heard = children.allgatherv::<u8>(&[])?;
    let here = std::env::current_dir()?;
    let first = format!(r#"of 3 app 0 ["a b", "", "$HOME"] Ok("x\ny") {here:?}"#);
    let expected = [
        format!("0 {first}"),
        format!("1 {first}"),
        r#"2 of 3 app 1 [] Err(NotPresent) "/""#.into(),
    ];
    assert_eq!(Vec::from_iter(heard.iter().map(String::from_utf8_lossy)), expected);
    children.disconnect()
}

fn describe(world: &Comm, args: &[&str]) -> Result<()> {
    let (rank, size, app) = (world.rank(), world.size(), world.app());
    let text = format!(
        "{rank} of {size} app {app} {args:?} {:?} {:?}",
        std::env::var("FLAVOUR"),
        std::env::current_dir()?
    );
    let parent = parent_of(world);
    assert_eq!(parent.name(), "parent");
    parent.allgatherv(text.as_bytes())?;
    parent.disconnect()?;
    assert!(world.parent().is_none());
    Ok(())
}

fn missing(world: &Comm) -> Result<()> {
    let attempts = [
        (vec![Command::new("/no/such/program", 2)], "/no/such/program"),
        (vec![me(1, ["once"])?, Command::new("no-such-program", 1)], "no-such-program"),
        (vec![Command::new("true", 1)], "cannot spawn"),
        (vec![me(0, ["once"])?], "cannot spawn"),
        (vec![], "cannot spawn"),
    ];
    for (commands, phrase) in attempts {
        let complaint = world.spawn_multiple(0, &commands).unwrap_err().to_string();
        assert!(complaint.contains(phrase), "{complaint}");
        println!("{complaint}");
    }
    round(world)
}

/// Every pair exchanges a message that is long enough for a rendezvous.
fn all_reach_each_other(all: &Comm) -> Result<()> {
    const LENGTH: usize = 50_000;
    let parts = all.alltoallv((0..all.size()).map(|to| vec![100 * all.rank() + to; LENGTH]))?;
    assert!(parts.iter().eq((0..all.size()).map(|from| vec![100 * from + all.rank(); LENGTH])));
    let (node, size) = (all.split_type(rmpi::SplitType::Shared, 0)?.size(), all.size());
    println!("rank={} of={size} node={node} host={}", all.rank(), all.processor_name());
    all.clone().disconnect()
}

/// Spawns two ranks on `host`, with `-` for anywhere.
fn spawn_on(world: &Comm, host: &str, args: &[&str]) -> Result<Intercomm> {
    let command = me(2, args.iter().copied())?;
    world.spawn(0, &if host == "-" { command } else { command.hosts(host) })
}

/// The parents take no part in their children's spawn, and meet the grandchildren in `intercomm`.
fn generations(world: &Comm, [first, second]: [&str; 2]) -> Result<()> {
    let children = spawn_on(world, first, &["child", second])?;
    all_reach_each_other(&world.intercomm(0, &children, 0, 0)?.merge(false)?)
}

fn child(world: &Comm, host: &str) -> Result<()> {
    join_elders(&spawn_on(world, host, &["grandchild"])?.merge(false)?, &parent_of(world))
}

/// Only the leader's `bridge` leads to them.
fn join_elders(descendants: &Comm, bridge: &Comm) -> Result<()> {
    all_reach_each_other(&descendants.intercomm(0, bridge, 0, 0)?.merge(true)?)
}

fn round(world: &Comm) -> Result<()> {
    let children = world.spawn(0, &me(2, ["once"])?)?;
    assert_eq!(children.allreduce(0, Sum)?, 2);
    children.disconnect()
}

fn once(world: &Comm) -> Result<()> {
    let parent = parent_of(world);
    parent.allreduce(1, Sum)?;
    parent.disconnect()
}

fn spawn_rounds(world: &Comm, rounds: usize) -> Result<()> {
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let resident_bytes = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
    };
    let children = || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap();
        let lists = threads.filter_map(|thread| {
            std::fs::read_to_string(thread.ok()?.path().join("children")).ok()
        });
        lists.collect::<String>()
    };
    let counted_round = |number| round(world).map(|()| println!("round {number}"));
    (0..rounds / 5).try_for_each(counted_round)?;
    let (settled_descriptors, settled_bytes) = (descriptors(), resident_bytes());
    (rounds / 5..rounds).try_for_each(counted_round)?;

    let began = Instant::now();
    while descriptors() > settled_descriptors || !children().is_empty() {
        assert!(
            began.elapsed() < Duration::from_secs(30),
            "{} descriptors after {settled_descriptors}",
            descriptors()
        );
        // Any call lets the rank see who has exited.
        world.iprobe(rmpi::Any, 0)?;
        std::thread::sleep(Duration::from_millis(5));
    }
    let growth = resident_bytes().saturating_sub(settled_bytes);
    assert!(growth < 256 << 10, "memory grew by {growth} bytes");
    println!("grew={growth}");
    Ok(())
}

/// Works on once the parent's process is gone.
fn outlive(world: &Comm) -> Result<()> {
    parent_of(world).disconnect()?;
    std::thread::sleep(Duration::from_millis(700));
    println!("sum={}", world.allreduce(1, Sum)?);
    Ok(())
}

fn serve(world: &Comm, reach: &str) -> Result<()> {
    let reach = if reach == "any" { Reach::AnyHost } else { Reach::ThisHost };
    let port = (world.rank() == 0).then(|| world.open_port(reach)).transpose()?;
    port.iter().for_each(|port| println!("{}", port.name()));
    all_reach_each_other(&world.accept(0, port.as_ref())?.merge(false)?)
}

/// Connects, and then says nothing until it is killed.
fn mute(world: &Comm, name: &str) -> Result<()> {
    let _server = world.connect(0, name)?;
    println!("connected");
    std::thread::sleep(Duration::from_secs(120));
    Ok(())
}

fn listen(world: &Comm) -> Result<()> {
    let port = world.open_port(Reach::ThisHost)?;
    println!("{}", port.name());
    println!("{}", world.accept(0, &port)?.recv::<u8>(0, 0).unwrap_err());
    round(world)
}
