//! What only a rank can do as a target.

use std::collections::BTreeMap;

use rmpi::Comm;
use rmpi_offload::{Object, ObjectMut, Out, Server, Target};
use serde::{Deserialize, Serialize};

use crate::harness::{assert_fails, ranks};

/// Rank 0 runs `client`, on rank 1's `server`.
fn serving(server: fn() -> Server<'static>, client: fn(&Comm, &Target) -> rmpi::Result<()>) {
    ranks(2, 2, move |world| match world.rank() {
        0 => client(&world, &Target::rank(&world, 1)?),
        _ => server().serve(&world, [0]),
    });
}

trait Shape: Send {
    fn state(&self) -> (bool, f64);
    fn area(&self) -> f64;
}

struct Square(f64);
struct Triangle(f64);

impl Shape for Square {
    fn state(&self) -> (bool, f64) {
        (true, self.0)
    }

    fn area(&self) -> f64 {
        self.0 * self.0
    }
}

impl Shape for Triangle {
    fn state(&self) -> (bool, f64) {
        (false, self.0)
    }

    fn area(&self) -> f64 {
        self.0 * self.0 / 2.0
    }
}

impl Serialize for Box<dyn Shape> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.state().serialize(to)
    }
}

impl<'de> Deserialize<'de> for Box<dyn Shape> {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (is_square, side) = Deserialize::deserialize(from)?;
        Ok(if is_square { Box::new(Square(side)) } else { Box::new(Triangle(side)) })
    }
}

#[test]
fn objects_go_with_their_pointers_and_come_back() {
    type Shapes = BTreeMap<String, Box<dyn Shape>>;
    let server = || {
        Server::new().define("measure", |call| {
            let (Object(shapes), mut lines): (Object<Shapes>, ObjectMut<'_, Vec<String>>) =
                call.arguments()?;
            lines.extend(shapes.iter().map(|(name, shape)| format!("{name}: {}", shape.area())));
            Ok(())
        })
    };
    serving(server, |_, target| {
        let shapes = Shapes::from([
            ("a".into(), Box::new(Square(3.0)) as _),
            ("b".into(), Box::new(Triangle(2.0)) as _),
        ]);
        let (measure, mut lines) = (target.function("measure")?, vec!["areas".to_owned()]);
        target.run(&measure, 1, (Object(&shapes), Object(&mut lines)))?;
        assert_eq!(lines, ["areas", "a: 9", "b: 2"]);
        assert_fails(
            target.run(&measure, 1, (Object(&shapes), Object(&lines))),
            &["argument 2", "an object to read"],
        );
        assert_fails(target.run(&measure, 1, (Object(&1_u8), Object(&mut lines))), &["argument 1"]);
        assert_eq!(lines.len(), 3);
        Ok(())
    });
}

#[test]
fn a_function_communicates_and_a_launch_does_not_wait_for_it() {
    let server = || {
        Server::new().define("ask", |call| {
            let (answer,): (&mut [u32],) = call.arguments()?;
            call.comm().send(call.client(), 5, &20_u32)?;
            call.comm().recv_into(call.client(), 5, answer).map(drop)
        })
    };
    serving(server, |world, target| {
        let mut answer = [0_u32];
        let mut signal = target.launch(&target.function("ask")?, 1, (Out(&mut answer),))?;
        let question = world.recv::<u32>(1, 5)?.0[0];
        assert!(!signal.test()?);
        world.send(1, 5, &(question + 1))?;
        signal.wait()?;
        assert_eq!(answer, [21]);
        Ok(())
    });
}

#[test]
fn a_panic_or_an_error_returns_to_the_caller_even_if_its_signal_is_dropped() {
    let server = || {
        Server::new().define("refuse", |_| Err("not today".into())).define("index", |call| {
            let (values, at): (&mut [u8], usize) = call.arguments()?;
            values[at] = 1;
            Ok(())
        })
    };
    serving(server, |_, target| {
        let (index, mut values) = (target.function("index")?, target.zeroed::<u8>(2)?);
        let panicked = ["rank 0, target rank 1", "index panicked: index out of bounds"];
        assert_fails(target.run(&index, 1, (&mut values, 2_usize)), &panicked);
        assert_fails(target.run(&index, 1, (&values, 0_usize)), &["takes &mut [u8]", "to read"]);
        assert_fails(target.run(&target.function("refuse")?, 1, ()), &["refuse failed: not today"]);

        target.launch(&index, 1, (&mut values, 2_usize))?;
        assert_fails(target.wait(), &panicked);
        target.launch(&index, 1, (Out(&mut [0_u8]), 2_usize))?;
        assert_fails(values.to_vec(), &panicked);

        target.run(&index, 1, (&mut values, 1_usize))?;
        assert_eq!(values.to_vec()?, [0, 1]);
        assert_fails(
            target.function("other"),
            &[r#"no function "other", only ["index", "refuse"]"#],
        );
        Ok(())
    });
}

#[test]
fn one_server_keeps_state_for_several_clients() {
    ranks(4, 2, |world| {
        if world.rank() > 0 {
            assert_fails(Target::rank(&world, world.rank()), &["its own target"]);
            assert_fails(Target::rank(&world, 4), &["out of range"]);
            let target = Target::rank(&world, 0)?;
            return target.run(&target.function("add")?, 1, (&target.resident(&[world.rank()])?,));
        }
        let mut total = 0;
        let server = Server::new()
            .define("add", |call| call.arguments().map(|(terms,): (&[usize],)| total += terms[0]));
        server.serve(&world, 1..4)?;
        assert_eq!(total, 6);
        Ok(())
    });
}

#[test]
fn a_rank_that_never_serves_fails_the_wait() {
    let outcome = rmpi::local(2, |world| {
        if world.rank() == 0 {
            let target = Target::rank(&world, 1)?;
            assert_fails(target.resident(&[1]), &["target rank 1", "it is lost"]);
            assert_fails(target.wait(), &["it is lost"]);
        }
        Ok(())
    });
    assert_fails(outcome, &["deadlock"]);
}
