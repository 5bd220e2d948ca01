//! Particles that drift through a periodic box, which a grid of ranks shares. They migrate to the rank
//! whose cell they enter, and those near a border are ghosts on the ranks beyond it.
//!
//!     rmpirun -n 8 --example particles --features derive

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use rmpi::op::Sum;
use rmpi::{Cart, Comm, Result};

const PARTICLES: u32 = 1500;
const STEPS: usize = 10;
/// Opposite charges annihilate within this distance.
const REACH: f64 = 0.04;

#[derive(Clone, Copy, PartialEq, rmpi::Data)]
enum Charge {
    Plus,
    Minus,
}

#[derive(Clone, Copy, rmpi::Data)]
struct Particle {
    at: [f64; 3],
    velocity: [f32; 3],
    id: u32,
    charge: Charge,
    has_migrated: bool,
}

impl Particle {
    fn new(id: u32) -> Self {
        let random =
            |salt: usize| (f64::from(id * 7 + salt as u32).sin() * 43758.5).rem_euclid(1.0);
        let velocity = std::array::from_fn(|axis| (random(3 + axis) as f32 - 0.5) / 10.0);
        let charge = if id.is_multiple_of(2) { Charge::Plus } else { Charge::Minus };
        Self { at: std::array::from_fn(random), velocity, id, charge, has_migrated: false }
    }

    fn meets(&self, other: &Self) -> bool {
        let gaps = (0..3).map(|axis| self.at[axis] - other.at[axis]).map(|gap| gap - gap.round());
        self.charge != other.charge && gaps.map(|gap| gap * gap).sum::<f64>() < REACH * REACH
    }
}

/// The rank whose cell holds a point, which may lie outside the box.
fn owner(cart: &Cart<3>, at: [f64; 3]) -> usize {
    let cell = |axis: usize| (at[axis] * cart.dims()[axis] as f64).floor() as isize;
    cart.rank_of(std::array::from_fn(cell)).expect("the box is periodic")
}

/// The ranks whose cells are within reach of a point.
fn near(cart: &Cart<3>, at: [f64; 3]) -> BTreeSet<usize> {
    let corner =
        |bits: usize| std::array::from_fn(|axis| at[axis] + [-REACH, REACH][bits >> axis & 1]);
    (0..8).map(|bits| owner(cart, corner(bits))).collect()
}

/// Sends each particle to its rank, and gives those that came.
fn deliver(cart: &Cart<3>, mail: impl Iterator<Item = (usize, Particle)>) -> Result<Vec<Particle>> {
    let mut by_rank = BTreeMap::<usize, Vec<Particle>>::new();
    mail.for_each(|(rank, particle)| by_rank.entry(rank).or_default().push(particle));
    Ok(cart.alltoall_sparse(by_rank)?.into_iter().flat_map(|(_, arrived)| arrived).collect())
}

/// How many survive, the sum of their ids, and how many of them have changed ranks.
fn simulate(world: &Comm) -> Result<[u32; 3]> {
    let cart = world.cart([0; 3], [true; 3])?;
    let is_own = |particle: &Particle| owner(&cart, particle.at) == cart.rank();
    let mut own = Vec::from_iter((0..PARTICLES).map(Particle::new).filter(is_own));
    for _ in 0..STEPS {
        for Particle { at, velocity, .. } in &mut own {
            *at =
                std::array::from_fn(|axis| (at[axis] + f64::from(velocity[axis])).rem_euclid(1.0));
        }
        let leaving = own.extract_if(.., |particle| !is_own(particle));
        let arrived = deliver(&cart, leaving.map(|it| (owner(&cart, it.at), it)))?;
        own.extend(arrived.into_iter().map(|it| Particle { has_migrated: true, ..it }));

        // A rank is near its own particles, so they come back with the ghosts.
        let copies =
            own.iter().flat_map(|&it| near(&cart, it.at).into_iter().map(move |to| (to, it)));
        let around = deliver(&cart, copies)?;
        own.retain(|particle| !around.iter().any(|other| particle.meets(other)));
    }
    let migrants = own.iter().filter(|particle| particle.has_migrated).count() as u32;
    cart.allreduce([own.len() as u32, own.iter().map(|it| it.id).sum(), migrants], Sum)
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        let [survivors, ids, migrants] = simulate(&world)?;
        if world.rank() == 0 {
            assert_eq!(simulate(&world.self_comm())?, [survivors, ids, 0], "one rank disagrees");
            println!(
                "{survivors} of {PARTICLES} particles survive, as on one rank; {migrants} have migrated"
            );
        }
        Ok(())
    })
}
