//! `#[derive(Data)]`.
#![forbid(unsafe_code)]

use std::marker::PhantomData;

use rmpi::call::{Allreduce, Alltoall, Blocks, Broadcast};
use rmpi::op::{Reducible, Sum};
use rmpi::{Any, Comm, Data, Error, Fabrics, Layout, Options, Partition, Result, Tuple, View};

use crate::{allocations, alone, assert_fails, on, on_each_fabric};

/// It has no zero.
#[derive(Clone, Copy, Debug, PartialEq, Data)]
#[repr(u16)]
enum Phase {
    Solid = 3,
    Liquid = 700,
}

#[derive(Clone, Copy, Debug, PartialEq, Data)]
struct Marked<T: Copy = u8, const N: usize = 2>(bool, [T; N], PhantomData<fn()>);

#[derive(Clone, Copy, Debug, PartialEq, Data)]
struct Particle {
    alive: bool,
    at: [f64; 3],
    phase: Phase,
    bonds: [(u8, Marked<u32>); 2],
    letter: char,
}

const PACKED_BYTES: usize = 1 + 24 + 2 + 2 * (1 + 1 + 8) + 4;

fn particle(number: usize) -> Particle {
    let bond =
        |salt: usize| ((number + salt) as u8, Marked(salt == 1, [number as u32, 7], PhantomData));
    Particle {
        alive: number.is_multiple_of(3),
        at: [number as f64, 0.5, -1.0],
        phase: [Phase::Solid, Phase::Liquid][number % 2],
        bonds: [bond(1), bond(2)],
        letter: 'é',
    }
}

fn particles(numbers: impl IntoIterator<Item = usize>) -> Vec<Particle> {
    numbers.into_iter().map(particle).collect()
}

fn pass_on<T: Data>(world: &Comm, value: &T, mut into: T) -> Result<T> {
    world.sendrecv((world.rank() + 1) % world.size(), 0, value, Any, 0, &mut into)?;
    Ok(into)
}

#[test]
fn one_value_is_a_buffer_in_generic_code_too() {
    on_each_fabric(2, |world| {
        let (rank, other) = (world.rank(), 1 - world.rank());
        assert_eq!(pass_on(&world, &particle(rank), particle(9))?, particle(other));
        assert_eq!(pass_on(&world, &Phase::Liquid, Phase::Solid)?, Phase::Liquid);
        assert_eq!(pass_on(&world, &[rank; 2], [9; 2])?, [other; 2]);
        let mut pair = (0_u8, particle(9));
        world.sendrecv(other, 0, &(7_u8, particle(rank)), other, 0, &mut pair)?;
        assert_eq!(pair, (7, particle(other)));
        let mut one = particle(rank);
        world.call(Broadcast::new(1, &mut one))?;
        assert_eq!(one, particle(1));
        Ok(())
    });
}

#[test]
fn messages_of_every_length_keep_every_field() {
    on_each_fabric(2, |world| {
        for count in [0, 1, 2, 5, 1000, 100_000] {
            let (other, out) = (1 - world.rank(), particles(world.rank()..world.rank() + count));
            let (arrived, status) = world.sendrecv_vec::<Particle>(other, 0, &out, other, 0)?;
            assert!(arrived == particles(other..other + count), "{count}");
            assert_eq!((status.count, status.bytes), (count, count * PACKED_BYTES));
        }
        Ok(())
    });
}

#[test]
fn only_the_fields_travel_in_the_order_of_their_declaration() {
    #[derive(Clone, Copy, Data)]
    struct Padded(u8, u32, u16);
    alone(|world| {
        world.send(
            0,
            0,
            &[Padded(1, u32::from_ne_bytes([2, 3, 4, 5]), u16::from_ne_bytes([6, 7])); 2],
        )?;
        assert_eq!(world.probe(0, 0)?.count, 2);
        assert_eq!(world.recv::<u8>(0, 0)?.0, [1, 2, 3, 4, 5, 6, 7].repeat(2));
        Ok(())
    });
}

#[test]
fn a_struct_of_the_same_size_and_another_shape_is_refused() {
    #[derive(Clone, Copy, Debug, Data)]
    struct Ours(f32, u32);
    #[derive(Clone, Copy, Debug, Data)]
    struct Theirs(u32, f32);
    #[derive(Clone, Copy, Debug, Data)]
    struct Renamed {
        inner: [f32; 1],
        id: u32,
    }
    on_each_fabric(2, |world| {
        let other = 1 - world.rank();
        let both = "structs of (u32, f32) with tag 0, but the receive expects structs of";
        assert_fails(world.sendrecv(other, 0, &Theirs(1, 2.0), other, 0, &mut Ours(0.0, 0)), both);
        assert_fails(
            world.sendrecv_vec::<[u32; 2]>(other, 0, &Ours(1.0, 2), other, 0),
            "of 8 bytes",
        );
        assert_eq!(world.sendrecv_vec::<Renamed>(other, 0, &Ours(1.0, 2), other, 0)?.0[0].id, 2);
        assert_eq!(
            world.sendrecv_vec::<Tuple<(f32, u32)>>(other, 0, &Ours(1.0, 2), other, 0)?.0,
            [Tuple((1.0, 2))]
        );
        let outcome = match world.rank() {
            0 => world.allgather(&[Ours(1.0, 2)]).map(drop),
            _ => world.allgather(&[Theirs(1, 2.0)]).map(drop),
        };
        assert!(matches!(outcome, Err(Error::Collective { .. })), "{outcome:?}");
        Ok(())
    });
}

#[test]
fn an_invalid_field_is_an_error_and_left_blank() {
    // Where the packed form has a bool, the enum, a nested bool and the char.
    let damages = [(0, 2), (25, 9), (38, 0xff), (49, 0x77)];
    let blanks: [fn(&mut Particle); 4] = [
        |it| it.alive = false,
        |it| it.phase = Phase::Solid,
        |it| it.bonds[1].1.0 = false,
        |it| it.letter = '\0',
    ];
    on_each_fabric(1, move |world| {
        for (count, ((place, byte), blank)) in [1, 7, 3000]
            .into_iter()
            .flat_map(|count| damages.into_iter().zip(blanks).map(move |it| (count, it)))
        {
            let mut expected = particles(3..3 + count);
            let mut bytes = world.sendrecv_vec::<u8>(0, 0, &expected, 0, 0)?.0;
            bytes[(count - 1) * PACKED_BYTES + place] = byte;
            blank(&mut expected[count - 1]);

            let mut all = particles(std::iter::repeat_n(1, 2 * count));
            assert_fails(world.sendrecv(0, 0, &bytes, 0, 0, &mut all), "not valid");
            assert!(all[..count] == expected);
            let every_other = Layout::strided(1..2, count, 2)?;
            assert_fails(
                world.sendrecv(0, 0, &bytes, 0, 0, &mut every_other.view_mut(&mut all)?),
                "not valid",
            );
            assert!(all.iter().skip(1).step_by(2).eq(&expected));
            assert_fails(world.call(Alltoall::new(&bytes, &mut all[..count])), "not valid");
            assert!(all[..count] == expected);
        }
        Ok(())
    });
}

#[test]
fn an_invalid_field_is_found_in_a_long_array_within_a_struct() {
    #[derive(Clone, Copy, Debug, PartialEq, Data)]
    struct Table(u8, [(bool, u32); 40], [bool; 9]);
    alone(|world| {
        let valid = [Table(1, [(true, 5); 40], [true; 9]); 3];
        for place in [1, 196, 201, 209].map(|place| 2 * 210 + place) {
            let (mut bytes, mut into) = (world.sendrecv_vec::<u8>(0, 0, &valid, 0, 0)?.0, valid);
            bytes[place] = 2;
            assert_fails(world.sendrecv(0, 0, &bytes, 0, 0, &mut into), "not valid");
            bytes[place] = 0;
            assert_eq!(world.sendrecv_vec::<u8>(0, 0, &into, 0, 0)?.0, bytes);
        }
        Ok(())
    });
}

fn collectives(world: Comm) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    assert_eq!(world.allgather(&[particle(rank)])?, particles(0..size));
    assert_eq!(world.iallgatherv(particles(0..rank))?.wait()?[size - 1], particles(0..size - 1));
    assert_eq!(world.scatter(1, &particles(0..size))?, [particle(rank)]);
    let parts = Vec::from_iter((0..size).map(|to| particles(std::iter::repeat_n(rank, to * 200))));
    assert!(world.alltoallv(&parts)?[2] == particles(std::iter::repeat_n(2, rank * 200)));
    assert_eq!(world.alltoall_sparse([((rank + 1) % size, [particle(5)])])?[0].1, [particle(5)]);

    let mut some = particles(0..rank);
    world.broadcast_vec(2, &mut some)?;
    assert_eq!(some, particles(0..2));
    let mut gathered = particles(std::iter::repeat_n(9, 2 * size));
    let ranges = Vec::from_iter((0..size).map(|from| 2 * from..2 * from + 1));
    world.gatherv_into(1, &[particle(rank)], &mut gathered, &ranges)?;
    let expected = (0..size).flat_map(|from| [if rank == 1 { from } else { 9 }, 9]);
    assert_eq!(gathered, particles(expected));

    let farthest =
        |one: Particle, other: Particle| if other.at[0] > one.at[0] { other } else { one };
    assert_eq!(world.allreduce(particle(rank), farthest)?, particle(size - 1));
    assert_eq!(world.exscan(particle(rank), farthest)?, rank.checked_sub(1).map(particle));
    let mut many = particles(rank..rank + 5000);
    world.allreduce_in_place(&mut many, farthest)?;
    assert!(many == particles(size - 1..size + 4999));

    let ring = world.cart([0], [true])?;
    let (before, after) = ((rank + size - 1) % size, (rank + 1) % size);
    assert_eq!(ring.neighbor_allgatherv(&[particle(rank)])?.values(), particles([before, after]));
    let mut line = particles([9, rank, 9]);
    ring.halo([1], 1)?.exchange(&mut line)?;
    assert_eq!(line, particles([before, rank, after]));
    let mut pair = particles([rank, 9]);
    world.ghosts(&Partition::even(0..size, size)?, [after])?.exchange(&mut pair)?;
    assert_eq!(pair, particles([rank, after]));
    Ok(())
}

#[test]
fn collectives_and_plans_take_padded_structs() {
    on_each_fabric(3, collectives);
    on(Options::new().nodes([0, 0, 1, 1, 2]), 5, collectives);
}

#[test]
fn a_number_of_the_programs_own_is_summed() {
    #[derive(Clone, Copy, Debug, PartialEq, Data)]
    struct Mean(f64, u8);
    impl Reducible<Sum> for Mean {
        fn combine(self, other: Self) -> Self {
            Self(self.0 + other.0, self.1 + other.1)
        }
    }
    fn totals<T: Reducible<Sum>>(world: &Comm, mut values: Vec<T>) -> Result<Vec<T>> {
        world.scope(|scope| scope.start(Allreduce::in_place(&mut values, Sum)).map(drop))?;
        Ok(values)
    }
    on_each_fabric(3, |world| {
        assert_eq!(totals(&world, vec![Mean(0.5, 1); 300])?, [Mean(1.5, 3); 300]);
        assert_eq!(totals(&world, vec![2_i16])?, [6]);
        Ok(())
    });
}

#[test]
fn padded_messages_of_changing_lengths_allocate_nothing() {
    on(Options::new().fabrics(Fabrics::Shm), 1, |world| {
        let (out, mut into) = (particles(0..200), particles(0..200));
        let mut turn = |count: usize| {
            world.sendrecv(0, 0, &out[..count], 0, 0, &mut into[..count])?;
            let field = View::of(out[..count].iter().map(|it| &it.letter));
            world.call(Alltoall::new(Blocks::new([field]), &mut ['a'; 200][..count])).map(drop)
        };
        (197..200).try_for_each(&mut turn)?;
        let (outcome, seen) = allocations::during(|| (2..190).try_for_each(&mut turn));
        assert_eq!(seen.count, 0);
        outcome
    });
}
