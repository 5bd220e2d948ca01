//! Resident data in sends, receives and files.

use rmpi::{Error, FileMode, Layout};

use crate::harness::{Kind, assert_fails, job, numbers, pair};
use crate::kernels::kernel;

on_every_target! {
    data_of_any_length_travels_between_hosts_and_targets
    a_message_waits_for_the_kernels_on_its_buffer
    requests_and_scopes_keep_many_messages_in_order
    layouts_are_packed_and_unpacked_on_the_target
    a_short_message_leaves_the_rest_of_its_buffer
    a_wrong_message_is_an_error_and_leaves_the_buffer
    a_scope_that_fails_gives_its_buffers_back
    a_rank_sends_to_itself_and_to_files
}

/// Around the lengths at which a message changes its way.
const COUNTS: [usize; 8] = [0, 1, 1000, 8191, 8192, 65_537, 300_000, 1_100_000];

fn data_of_any_length_travels_between_hosts_and_targets(kind: Kind) {
    pair(kind, |world, target| {
        for (seed, count) in COUNTS.into_iter().enumerate() {
            let (expected, mut values) = (numbers(count, seed), target.zeroed::<f64>(count)?);
            if world.rank() == 0 {
                world.send(1, 0, &expected)?;
                assert_eq!(world.recv_into(1, 0, &mut values)?.count, count);
                world.ssend(1, 0, &values)?;
            } else {
                world.recv_into(0, 0, &mut values)?;
                world.send(0, 0, &values)?;
                assert!(world.recv::<f64>(0, 0)?.0 == expected, "{count}");
            }
            assert!(values.to_vec()? == expected, "{count}");
        }
        Ok(())
    });
}

fn a_message_waits_for_the_kernels_on_its_buffer(kind: Kind) {
    pair(kind, |world, target| {
        let (fill, other) = (kernel(target, "late_fill")?, 1 - world.rank());
        for count in [3, 20_000, 200_000] {
            let (mut out, mut into) = (target.zeroed::<f64>(count)?, target.zeroed::<f64>(count)?);
            target.launch(&fill, 1, (&mut out, world.rank() as f64 * 1e7, count))?;
            target.launch(&fill, 1, (&mut into, -1e9, count))?;
            world.sendrecv(other, 0, &out, other, 0, &mut into)?;
            // It must not reach a message that has been sent.
            target.launch(&fill, 1, (&mut out, -1e9, count))?;
            assert!(into.to_vec()? == numbers(count, other), "{count}");

            target.launch(&fill, 1, (&mut out, world.rank() as f64 * 1e7, count))?;
            world.bsend(other, 1, &out)?;
            world.sendrecv_in_place(other, 2, other, 2, &mut out)?;
            assert!(
                world.recv::<f64>(other, 1)?.0 == numbers(count, other)
                    && out.to_vec()? == numbers(count, other)
            );
        }
        Ok(())
    });
}

fn requests_and_scopes_keep_many_messages_in_order(kind: Kind) {
    pair(kind, |world, target| {
        let (fill, other) = (kernel(target, "late_fill")?, 1 - world.rank());
        let (counts, mut sends) = ([5, 100_000, 7, 30_000, 1], Vec::new());
        for (seed, count) in counts.into_iter().enumerate() {
            let mut out = target.zeroed::<f64>(count)?;
            target.launch(&fill, 1, (&mut out, seed as f64 * 1e7, count))?;
            sends.push(world.isend(other, 0, out)?);
            world.isend(other, 0, vec![seed])?;
        }
        for (seed, count) in counts.into_iter().enumerate() {
            let (values, _) = world.irecv(other, 0, target.zeroed::<f64>(count)?)?.wait()?;
            assert!(
                values.to_vec()? == numbers(count, seed)
                    && world.recv::<usize>(other, 0)?.0 == [seed]
            );
        }
        let (sent, mut into) = (rmpi::wait_all(sends)?, target.zeroed::<f64>(50_010)?);
        let (out, mut part) = (sent[1].part(9..50_009)?, into.part_mut(5..50_005)?);
        world.scope(|scope| {
            scope.irecv(other, 1, &mut part).and(scope.isend(other, 1, &out)).map(drop)
        })?;
        assert!(into.to_vec()? == [&[0.0; 5], &numbers(50_009, 1)[9..], &[0.0; 5]].concat());
        Ok(())
    });
}

fn layouts_are_packed_and_unpacked_on_the_target(kind: Kind) {
    fn check<T: rmpi_offload::Plain + PartialEq>(
        world: &rmpi::Comm,
        target: &rmpi_offload::Target,
        value: fn(usize) -> T,
    ) -> rmpi::Result<()> {
        let (other, length) = (1 - world.rank(), 60 * 70 * 80);
        let ragged = (0..3000).map(|at| 100 * at + at % 7..100 * at + 8 + at % 53);
        let layouts = [
            Layout::strided(3..4, 1000, 80)?,
            Layout::strided(16..48, 4000, 80)?,
            Layout::subarray([60, 70, 80], [1..59, 2..69, 3..77])?,
            Layout::indexed(ragged.rev())?,
            Layout::indexed([7..9, 2..3])?,
            Layout::strided(5..50, 1, 0)?,
        ];
        let grid = |rank: usize| Vec::from_iter((0..length + 1).map(|at| value(at + 3 * rank)));
        for (layout, first) in layouts.iter().flat_map(|layout| [(layout, 0), (layout, 1)]) {
            let (mut expected, out, mut into) =
                (grid(5), target.resident(&grid(world.rank()))?, target.resident(&grid(5))?);
            let (theirs, alone) = (grid(other), world.self_comm());
            alone.sendrecv(
                0,
                0,
                &layout.view(&theirs[first..])?,
                0,
                0,
                &mut layout.view_mut(&mut expected[first..])?,
            )?;
            let (out, mut part) = (out.part(first..)?, into.part_mut(first..)?);
            world.sendrecv(other, 0, &out.view(layout)?, other, 0, &mut part.view_mut(layout)?)?;
            assert!(into.to_vec()? == expected, "{layout:?} from {first}");
        }
        assert_fails(target.zeroed::<T>(10)?.view(&layouts[0]), &["the layout needs a slice of"]);
        Ok(())
    }
    pair(kind, |world, target| {
        check(world, target, |at| at as f64)?;
        check(world, target, |at| at as f32)?;
        check(world, target, |at| [at as u8, (at >> 8) as u8, 1])
    });
}

fn a_short_message_leaves_the_rest_of_its_buffer(kind: Kind) {
    pair(kind, |world, target| {
        let (other, pairs) = (1 - world.rank(), Layout::strided(0..2, 50_000, 4)?);
        for count in [3, 40_001] {
            let out = target.resident(&numbers(count, 1))?;
            let (mut plain, mut strided) =
                (target.zeroed::<f64>(100_000)?, target.zeroed::<f64>(200_000)?);
            assert_eq!(world.sendrecv(other, 0, &out, other, 0, &mut plain)?.count, count);
            world.sendrecv(other, 0, &out, other, 0, &mut strided.view_mut(&pairs)?)?;
            let expected = |at: usize| if at < count { 1e7 + at as f64 } else { 0.0 };
            assert!(plain.to_vec()?.into_iter().eq((0..100_000).map(expected)));
            let spread =
                (0..200_000).map(|at| if at % 4 < 2 { expected(at / 4 * 2 + at % 4) } else { 0.0 });
            assert!(strided.to_vec()?.into_iter().eq(spread));
        }
        Ok(())
    });
}

fn a_wrong_message_is_an_error_and_leaves_the_buffer(kind: Kind) {
    pair(kind, |world, target| {
        for count in [4, 100_000] {
            let (other, out) = (1 - world.rank(), target.resident(&numbers(count, 1))?);
            let (mut short, mut integers) =
                (target.zeroed::<f64>(count - 1)?, target.zeroed::<i64>(count)?);
            assert!(matches!(
                world.sendrecv(other, 0, &out, other, 0, &mut short),
                Err(Error::Truncated { .. })
            ));
            assert_fails(
                world.sendrecv(other, 0, &out, other, 0, &mut integers),
                &["sent f64", "expects i64"],
            );
            assert!(
                short.to_vec()? == vec![0.0; count - 1] && integers.to_vec()? == vec![0; count]
            );
        }
        Ok(())
    });
}

fn a_scope_that_fails_gives_its_buffers_back(kind: Kind) {
    pair(kind, |world, target| {
        let (fill, count) = (kernel(target, "late_fill")?, 300_000);
        let mut values = target.zeroed::<f64>(count)?;
        if world.rank() == 0 {
            target.launch(&fill, 1, (&mut values, 0.0, count))?;
            assert_fails(
                world.scope(|scope| scope.isend(1, 0, &values).and(Err::<(), _>("enough".into()))),
                &["enough"],
            );
            values.write(&numbers(count, 1))?;
            world.send(1, 1, &values)?;
            return world.send(1, 2, &values);
        }
        world.probe(0, 1)?;
        assert_fails(
            world.scope(|scope| scope.irecv(0, 1, &mut values).and(Err::<(), _>("enough".into()))),
            &["enough"],
        );
        world.recv_into(0, 0, &mut values)?;
        let mut next = target.zeroed::<f64>(count)?;
        world.recv_into(0, 2, &mut next)?;
        assert!(values.to_vec()? == numbers(count, 0) && next.to_vec()? == numbers(count, 1));
        Ok(())
    });
}

fn a_rank_sends_to_itself_and_to_files(kind: Kind) {
    job(kind, 1, move |world, target| {
        let (fill, count) = (kernel(target, "late_fill")?, 150_000);
        let (mut one, mut other) = (target.zeroed::<f64>(count)?, target.zeroed::<f64>(count)?);
        target.launch(&fill, 1, (&mut one, 0.0, count))?;
        world.sendrecv(0, 0, &one, 0, 0, &mut other)?;
        assert!(other.to_vec()? == numbers(count, 0));

        let path =
            std::env::temp_dir().join(format!("rmpi-offload-{}-{kind:?}", std::process::id()));
        target.launch(&fill, 1, (&mut one, 1e7, count))?;
        world.replace_file(&path, |file| file.write_all(0, &one))?;
        world.open_file(&path, FileMode::Read)?.read_all(0, &mut other)?;
        std::fs::remove_file(path)?;
        assert!(other.to_vec()? == numbers(count, 1));
        Ok(())
    });
}
