//! A rank for the launcher's tests. It uses the link directly, and prints what it is told.
//!
//! - `describe`: prints its job, after checking the exchange, the node's memory and its listener.
//! - `leave RANK HOW`: that rank leaves in some wrong way, while the others wait for it.
//! - `wait`: prints its process id, and waits for ever.
//! - `fetch-late`: under another launcher, rank 0 fetches the others' addresses after finishing.
//! - `dawdle FILE`: the last rank finishes late, after making the file, which all must then find.
//! - `child`: runs `describe` as a child process.
//! - `spawn ROUNDS HOSTS RANKS PROGRAM ARGS... [+ HOSTS RANKS ...]`: rank 0 spawns; `-` is no hosts,
//!   and `self` is this program.

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::{ExitCode, exit};
use std::time::Duration;

use rmpi_launch::rank::{Command, Job, Link, LinkError, Notice};

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match probe(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("link-probe: {error}");
            ExitCode::from(9)
        }
    }
}

fn probe(args: &[&str]) -> Outcome {
    let mut link = Link::claim()?.map_or_else(|| Link::alone(Job::alone()?), Ok)?;
    assert!(matches!(Link::claim(), Err(LinkError::AlreadyClaimed)));
    let rank = link.job().rank;
    match *args {
        ["describe"] => describe(&mut link)?,
        ["leave", leaver, how] => {
            link.exchange(b"")?;
            if leaver.parse() == Ok(rank) {
                return leave(link, how);
            } else if how == "slowly" {
                link.abort_for_lost_peer(1, "lost a peer");
            }
        }
        ["wait"] => {
            println!("{}", std::process::id());
            link.wait_notice()?;
        }
        ["fetch-late"] => return fetch_late(&link),
        ["dawdle", file] if rank == link.job().size - 1 => {
            std::thread::sleep(Duration::from_millis(500));
            File::create(file)?;
        }
        ["child"] => {
            let child =
                std::process::Command::new(std::env::current_exe()?).arg("describe").status();
            assert!(child?.success());
        }
        ["spawn", rounds, ref commands @ ..] if rank == 0 => {
            spawn(&link, rounds.parse()?, commands)?
        }
        _ => {}
    }
    finish(&link)?;
    if let ["dawdle", file] = args {
        File::open(file)?;
    }
    if let ["leave", _, "afterwards"] = args {
        std::thread::sleep(Duration::from_millis(200));
        println!("saved");
    }
    Ok(())
}

fn finish(link: &Link) -> Outcome {
    link.finish()?;
    assert_eq!(link.wait_notice()?, Notice::AllFinished);
    link.close();
    Ok(())
}

fn fetch_late(link: &Link) -> Outcome {
    let (book, job) = (link.address_book().ok_or("no address book")?, link.job());
    let (listener, addresses) = job.network.listen()?;
    book.publish(addresses[0].to_string().as_bytes())?;
    // Rank 2 keeps the barrier open until it is called.
    if job.rank == 2 {
        listener.accept()?;
    }
    link.finish()?;
    if job.rank == 0 {
        let fetch =
            |rank| -> Outcome<SocketAddr> { Ok(String::from_utf8(book.fetch(rank)?)?.parse()?) };
        println!("near={} far={}", fetch(1)?.ip(), fetch(2)?.ip());
        TcpStream::connect_timeout(&fetch(2)?, Duration::from_secs(20))?;
        // The barrier ends meanwhile, so these may fail, but must return and leave its notice.
        (0..job.size).cycle().take(50).for_each(|rank| drop(book.fetch(rank)));
    }
    assert_eq!(link.wait_notice()?, Notice::AllFinished);
    link.close();
    Ok(())
}

fn describe(link: &mut Link) -> Outcome {
    let memory = link.take_node_memory().map(|memory| File::from(memory).metadata()).transpose()?;
    assert!(memory.as_ref().is_none_or(|memory| memory.len() == 0));
    let job = link.job();
    let (listener, addresses) = job.network.listen()?;
    let addresses: Vec<String> = addresses.iter().map(SocketAddr::to_string).collect();
    let memory = memory.map_or("none".to_owned(), |memory| memory.ino().to_string());

    // Long enough to need several of PMI's values.
    let identity = format!("{} {:?} {}", job.id, job.secret, "x".repeat(1500));
    let contact = format!("{};{identity};{memory};{}", job.rank, addresses.join(","));
    let contacts = link.exchange(contact.as_bytes())?;
    let mut sharers = Vec::new();
    for (rank, contact) in contacts.iter().enumerate() {
        let fields: Vec<&str> = str::from_utf8(contact)?.split(';').collect();
        assert_eq!(fields[..2], [&rank.to_string(), &identity]);
        if fields[2] == memory && memory != "none" {
            sharers.push(rank.to_string());
        }
        if rank == (job.rank + 1) % job.size {
            let best: SocketAddr = fields[3].split(',').next().ok_or("no address")?.parse()?;
            TcpStream::connect_timeout(&best, Duration::from_secs(20))?;
        }
    }
    listener.accept()?;
    println!(
        "rank={} size={} node={} name={} app={} memory={} crowd={} cores={} parent={} listens={}",
        job.rank,
        contacts.len(),
        job.node_of_rank[job.rank],
        job.processor_name,
        job.app,
        if sharers.is_empty() { "none".to_owned() } else { sharers.join("+") },
        job.ranks_on_machine,
        job.cores_on_machine,
        job.parent.as_deref().unwrap_or("none"),
        addresses.join(","),
    );
    Ok(())
}

fn leave(link: Link, how: &str) -> Outcome {
    match how {
        "abort" => {
            print!("last words");
            link.abort(7, "gave up")
        }
        "abort-locked" => {
            let mut held = std::io::stdout().lock();
            writeln!(held, "held")?;
            std::thread::scope(|scope| scope.spawn(|| link.abort(256, "gave up")).join().unwrap())
        }
        "drop" => {
            drop(link);
            let _ = std::os::unix::process::CommandExt::exec(
                std::process::Command::new("sleep").arg("600"),
            );
            Err("cannot run sleep".into())
        }
        "afterwards" => finish(&link).map(|()| exit(5)),
        "slowly" => exit(3),
        code => exit(code.parse()?),
    }
}

fn spawn(link: &Link, rounds: u64, words: &[&str]) -> Outcome {
    let command = |words: &[&str]| -> Outcome<Command> {
        let [hosts, ranks, program, args @ ..] = words else {
            return Err("a short command".into());
        };
        let program = if *program == "self" { std::env::current_exe()? } else { program.into() };
        let mut command = Command::new(program, ranks.parse()?);
        command.args = args.iter().map(Into::into).collect();
        command.hosts = (*hosts != "-").then(|| hosts.to_string());
        Ok(command)
    };
    let commands = words.split(|word| *word == "+").map(command).collect::<Outcome<Vec<_>>>()?;
    let launcher = link.job().tracer_pid.unwrap_or(std::process::id());
    let mut counts = Vec::new();
    for round in 0..rounds {
        link.spawn(round, &commands, "port")?;
        match link.wait_notice()? {
            Notice::Spawned { request, outcome: Ok(()) } if request == round => {}
            Notice::Spawned { outcome: Err(why), .. } => println!("refused: {why}"),
            other => return Err(format!("unexpected {other:?}").into()),
        }
        if rounds > 1 && (round == 0 || round == rounds - 1) {
            counts.push(descriptors_at_rest(launcher)?);
        }
    }
    if let [first, last] = counts[..] {
        println!("first={first} last={last}");
    }
    Ok(())
}

/// Waits until the launcher has reaped every child but this process, then counts its descriptors.
fn descriptors_at_rest(launcher: u32) -> Outcome<usize> {
    let is_other_child = |entry: std::fs::DirEntry| {
        let status = std::fs::read_to_string(entry.path().join("status")).unwrap_or_default();
        status.contains(&format!("\nPPid:\t{launcher}\n"))
            && !status.contains(&format!("\nTgid:\t{}\n", std::process::id()))
    };
    while std::fs::read_dir("/proc")?.flatten().any(is_other_child) {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(std::fs::read_dir(format!("/proc/{launcher}/fd"))?.count())
}
