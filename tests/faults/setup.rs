//! Fuzzes the making of communicators, windows and files, on three ranks or more.
//!
//! A fabric written in safe code damages what it carries. The ranks may then get
//! errors or wrong values, or wait for ever, but none may panic or lose memory that it has borrowed.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rmpi::fabric::{Fabric, Inbox, Peer};
use rmpi::op::Sum;
use rmpi::{Comm, Fabrics, FileMode, Layout, Options, Pointer, Result, SplitType, Window};
use rustix::event::{EventfdFlags, eventfd};

use crate::allocator::{POISONED_BYTES, assert_no_huge_allocation};
use crate::random::Random;
use crate::support::{DEADLINE, Scratch};

/// Each rank's node, and the fabrics. Without shared memory, the ranks of a node also use the faulty
/// one, so what a rank has said can come back to it damaged.
type Cluster = (&'static [usize], Fabrics);

const CLUSTERS: [Cluster; 6] = [
    (&[0, 0, 1], Fabrics::Tcp),
    (&[0, 0, 1], Fabrics::ShmTcp),
    (&[0, 1, 0, 1], Fabrics::Tcp),
    (&[0, 1, 0, 1], Fabrics::ShmTcp),
    (&[0, 1, 1, 1, 2], Fabrics::ShmTcp),
    (&[0, 1, 2], Fabrics::ShmTcp),
];
/// Most damage spares a write's first header, so that it reaches the layers above the engine.
const HEADER_WORDS: usize = 4;
/// A damaged job that is quiet for so long is ended. Ending it too early only tests less.
const QUIET_TIME: Duration = Duration::from_millis(30);

/// Changes the words of a write, and says whether it did.
type Damage = Box<dyn FnMut(&mut [u64]) -> bool + Send>;

/// Each with the rank that wrote it.
type Writes = VecDeque<(usize, Vec<u8>)>;

#[derive(Default)]
struct State {
    /// By rank: its doorbell, and what has been written to it.
    inboxes: Vec<(Arc<OwnedFd>, Writes)>,
    damage: Option<Damage>,
    is_damaged: bool,
    writes: usize,
    ranks_ready: usize,
    ranks_done: usize,
}

#[derive(Default)]
struct Network(Mutex<State>, Condvar);

impl Network {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Lets no damage begin before all ranks are here.
    fn gather(&self, size: usize) {
        let mut state = self.state();
        state.ranks_ready += 1;
        self.1.notify_all();
        let waited = self.1.wait_timeout_while(state, DEADLINE, |state| state.ranks_ready < size);
        assert!(!waited.unwrap().1.timed_out(), "a rank never became ready");
    }

    /// Returns once all ranks are done, or the damage seems to have stopped them.
    fn await_end(&self) {
        let (mut state, start) = (self.state(), Instant::now());
        loop {
            let (writes, is_busy) =
                (state.writes, |it: &mut State| it.ranks_done < it.inboxes.len());
            state = self.1.wait_timeout_while(state, QUIET_TIME, is_busy).unwrap().0;
            if !is_busy(&mut state) || (state.is_damaged && state.writes == writes) {
                return;
            }
            assert!(start.elapsed() < DEADLINE, "the job never came to rest");
        }
    }
}

struct End {
    rank: usize,
    /// By rank.
    peers: Vec<Option<Peer>>,
    network: Arc<Network>,
    doorbell: Arc<OwnedFd>,
}

impl Fabric for End {
    fn name(&self) -> &'static str {
        "fuzz"
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn add_peer(&mut self, peer: Peer, _: &[u8]) -> io::Result<()> {
        self.peers[peer.index()] = Some(peer);
        Ok(())
    }

    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut write = Vec::from_iter(parts.iter().map(|part| &**part)).concat();
        let (taken, state) = (write.len(), &mut *self.network.state());
        if let (Some(damage), true) = (&mut state.damage, state.ranks_ready == self.peers.len()) {
            let mut words: Vec<u64> = bytemuck::pod_collect_to_vec(&write);
            state.is_damaged |= damage(&mut words);
            write.copy_from_slice(&bytemuck::cast_slice(&words)[..taken]);
        }
        let (doorbell, inbox) = &mut state.inboxes[peer.index()];
        inbox.push_back((self.rank, write));
        state.writes += 1;
        rustix::io::write(doorbell, &1_u64.to_ne_bytes())?;
        Ok(taken)
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        let mut state = self.network.state();
        let writes = std::mem::take(&mut state.inboxes[self.rank].1);
        if writes.is_empty() {
            return false;
        }
        rustix::io::read(&self.doorbell, &mut [0; 8]).unwrap();
        drop(state);
        writes.iter().for_each(|(from, bytes)| inbox.deliver(self.peers[*from].unwrap(), bytes));
        true
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }
}

type Scene = fn(&Comm, &Path) -> Result<()>;

/// Plays `scene` while each rank has borrowed its part of an earlier window.
fn play(world: &Comm, scene: Scene, directory: &Path, network: &Network) -> Result<()> {
    let earlier = world.window_from(vec![7_u8; POISONED_BYTES])?;
    let borrowed = earlier.own_part()?;
    network.gather(world.size());
    let outcome = scene(world, directory);
    assert!(borrowed.iter().all(|&byte| byte == 7), "borrowed memory was freed or written");
    outcome
}

struct Verdict {
    is_damaged: bool,
    /// Of the ranks that failed.
    errors: Vec<String>,
}

/// `case` names the run if it fails.
fn run((nodes, fabrics): Cluster, scene: Scene, damage: Option<Damage>, case: &str) -> Verdict {
    let (network, directory) = (Arc::new(Network::default()), Scratch::new());
    network.state().damage = damage;
    let (size, shared) = (nodes.len(), network.clone());
    let options = Options::new().fabrics(fabrics).nodes(nodes.iter().copied());
    let options = options.network(move || {
        let doorbell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let inboxes = &mut shared.state().inboxes;
        inboxes.push((doorbell.clone(), VecDeque::new()));
        Ok(End {
            rank: inboxes.len() - 1,
            peers: vec![None; size],
            network: shared.clone(),
            doorbell,
        })
    });

    // Each rank plays on a second thread, so that its first can end a job that is stuck.
    let (report, reports) = std::sync::mpsc::channel();
    let ended = options.local(size, |world| -> Result<()> {
        let (own, path, report) = (network.clone(), directory.0.clone(), report.clone());
        std::thread::spawn(move || {
            let play = std::panic::AssertUnwindSafe(|| play(&world, scene, &path, &own));
            let _ = report.send(std::panic::catch_unwind(play));
            own.state().ranks_done += 1;
            own.1.notify_all();
        });
        network.await_end();
        Err("enough".into())
    });
    let ended = ended.unwrap_err().to_string();
    assert!(!ended.contains("panic"), "{case}: {ended}");
    let outcome = |_| match reports.recv_timeout(DEADLINE) {
        Ok(Ok(outcome)) => outcome.err().map(|error| error.to_string()),
        Ok(Err(_)) => panic!("{case}: a rank panicked"),
        Err(_) => panic!("{case}: a rank still waits in a job that has failed"),
    };
    let errors = Vec::from_iter((0..size).filter_map(outcome));
    assert!(!errors.iter().any(|error| error.contains("panic")), "{case}: {errors:?}");
    assert_no_huge_allocation(case);
    Verdict { is_damaged: network.state().is_damaged, errors }
}

/// Makes enough calls for its nodes to set up their shared memory, and then to use it.
fn use_communicator(comm: &Comm) -> Result<()> {
    for _ in 0..3 {
        comm.barrier()?;
        comm.allreduce(1.0_f64, Sum)?;
        comm.allgather(&[comm.rank()])?;
    }
    Ok(())
}

fn duplicate(world: &Comm, _: &Path) -> Result<()> {
    use_communicator(&world.dup()?)?;
    use_communicator(&world.idup()?.wait()?)
}

fn split(world: &Comm, _: &Path) -> Result<()> {
    use_communicator(&world.split(world.rank() / 4, -(world.rank() as i64))?)?;
    use_communicator(&world.split_type(SplitType::Shared, 0)?)
}

fn part_len(comm: &Comm) -> usize {
    100 + 300 * comm.rank()
}

/// No other rank may reach a part that is borrowed, however it thinks that the parts lie.
fn use_window(comm: &Comm, window: &Window<u64>) -> Result<()> {
    let (mut own, mark) = (window.own_part()?, comm.rank() as u64 + 1);
    assert_eq!(own.len(), part_len(comm));
    own.fill(mark);
    let met = comm.barrier();
    assert!(own.iter().all(|&value| value == mark), "two parts overlap");
    drop(own);
    met?;
    let next = (comm.rank() + 1) % comm.size();
    let epoch = window.lock(next)?;
    epoch.put(next, window.part_len(next)?.saturating_sub(1), &[0])?;
    epoch.end()
}

fn allocated_window(world: &Comm, _: &Path) -> Result<()> {
    use_window(world, &world.window(part_len(world))?)
}

fn window_after_split(world: &Comm, path: &Path) -> Result<()> {
    allocated_window(&world.split(0, -(world.rank() as i64))?, path)
}

fn shared_window(world: &Comm, _: &Path) -> Result<()> {
    let node = world.split(0, 0)?.split_type(SplitType::Shared, 0)?;
    let window = node.shared_window(part_len(&node))?;
    use_window(&node, &window)?;
    assert!(window.freeze()?.len() >= part_len(&node));
    Ok(())
}

fn vector_window(world: &Comm, _: &Path) -> Result<()> {
    let window = world.window_from(vec![0; part_len(world)])?;
    use_window(world, &window)?;
    assert_eq!(window.into_vec()?.len(), part_len(world));
    Ok(())
}

fn dynamic_window(world: &Comm, _: &Path) -> Result<()> {
    let mut window = world.dynamic_window::<u64>()?;
    let index = window.attach(vec![0; 5])?;
    window.fence(|epoch| epoch.put((world.rank() + 1) % world.size(), 4, &[1]))?;
    assert_eq!(window.detach(index)?.len(), 5);
    Ok(())
}

/// Its runs are short and interleaved, so the ranks send them to each other.
fn file(world: &Comm, directory: &Path) -> Result<()> {
    let (rank, file) = (world.rank(), world.open_file(directory.join("a"), FileMode::Create)?);
    let column = Layout::<u64>::subarray([8, world.size()], [0..8, rank..rank + 1])?;
    file.write_all(column.at(0), &[rank as u64; 8])?;
    file.read_all(column.at(0), &mut [0_u64; 8])?;
    file.seek(Pointer::Shared, 3)?;
    file.write_all(Pointer::Shared, &[1_u8; 5])?;
    file.close()
}

fn replaced_file(world: &Comm, directory: &Path) -> Result<()> {
    // The cause of a failure travels as text.
    if world.open_file(directory, FileMode::Read).is_ok() {
        return Err("a directory was opened".into());
    }
    world.replace_file(directory.join("b"), |file| file.write_all(Pointer::Shared, &[1_u8; 5]))
}

const SCENES: [Scene; 9] = [
    duplicate,
    split,
    allocated_window,
    window_after_split,
    shared_window,
    vector_window,
    dynamic_window,
    file,
    replaced_file,
];

/// Spares the first writes, so that late steps are reached too, and then damages some.
fn random_damage(mut random: Random) -> Damage {
    let (mut spared, rarity, mut seen) = (random.scaled(7), 1 + random.scaled(4), vec![0]);
    Box::new(move |words| {
        seen.extend_from_slice(words);
        let first = if random.below(16) == 0 { 0 } else { HEADER_WORDS };
        if words.len() <= first {
            return false;
        }
        spared = spared.saturating_sub(1);
        if spared > 0 || random.below(rarity) > 0 {
            return false;
        }
        let word = &mut words[first + random.below(words.len() - first)];
        *word = match random.below(6) {
            0 => *word ^ 1 << random.below(64),
            1 => *word ^ 1 << random.below(13),
            2 => word.wrapping_add_signed([-2, -1, 1, 2][random.below(4)]),
            3 => [0, 1, 1 << 31, u32::MAX.into(), i64::MAX as u64, u64::MAX][random.below(6)],
            4 => seen[random.below(seen.len())],
            _ => random.word(),
        };
        true
    })
}

/// Flips `bit` in each word of payload in turn, one in a run. Returns how many runs failed.
fn flip_each_word(cluster: Cluster, scene: Scene, bit: u32) -> usize {
    let flip = |chosen: usize| {
        let mut left = Some(chosen);
        let damage = move |words: &mut [u64]| {
            let (Some(index), Some(payload)) = (left, words.get_mut(HEADER_WORDS..)) else {
                return false;
            };
            left = index.checked_sub(payload.len());
            payload.get_mut(index).map(|word| *word ^= 1 << bit).is_some()
        };
        run(cluster, scene, Some(Box::new(damage)), &format!("bit {bit} of word {chosen}"))
    };
    let verdicts = (0..).map(flip).take_while(|verdict| verdict.is_damaged);
    verdicts.filter(|verdict| !verdict.errors.is_empty()).count()
}

#[test]
fn every_scene_succeeds_without_damage() {
    for (index, scene) in SCENES.into_iter().enumerate() {
        for cluster in CLUSTERS {
            let case = format!("scene {index} on {cluster:?}");
            assert_eq!(run(cluster, scene, None, &case).errors, [""; 0], "{case}");
        }
    }
}

/// The ids of the two windows differ in that bit.
#[test]
fn a_window_never_takes_the_id_of_an_earlier_one() {
    assert!(flip_each_word(CLUSTERS[0], vector_window, 1) > 0);
}

#[test]
fn a_damaged_length_never_makes_parts_overlap() {
    assert!(flip_each_word(CLUSTERS[4], allocated_window, 11) > 0);
}

#[test]
fn damage_causes_no_panic_and_frees_no_borrowed_memory() {
    let fuzz = |seed: u64| {
        let mut random = Random(seed);
        let (cluster, scene) =
            (CLUSTERS[random.below(CLUSTERS.len())], seed as usize % SCENES.len());
        run(cluster, SCENES[scene], Some(random_damage(random)), &format!("seed {seed}"))
    };
    assert!(crate::seeds(450).map(fuzz).filter(|verdict| !verdict.errors.is_empty()).count() > 0);
}
