//! Arguments, resident data and signals.

use rmpi_offload::{Extent, In, InOut, Out, Split, Value};

use crate::harness::{Kind, assert_fails, job, numbers};
use crate::kernels::kernel;

on_every_target! {
    slices_go_in_and_come_out_at_any_length
    an_extent_has_up_to_three_axes
    resident_data_stays_and_its_parts_are_arguments
    a_signal_is_tested_waited_for_awaited_dropped_or_forgotten
    transfers_keep_their_order_with_kernels
    a_loop_stops_on_a_condition_that_the_target_keeps
    a_split_covers_every_element_once
    threads_share_a_target
    wrong_arguments_are_refused_and_the_target_goes_on
    a_full_target_is_an_error
}

fn slices_go_in_and_come_out_at_any_length(kind: Kind) {
    job(kind, 1, |_, target| {
        let axpy = kernel(target, "axpy")?;
        for count in [0, 1, 1000, 100_003] {
            let (x, mut y) = (numbers(count, 1), numbers(count, 0));
            target.run(&axpy, count, (2.0, In(&x), InOut(&mut y), count))?;
            target.launch(&axpy, count, (-1.0, In(&x), InOut(&mut y), count))?.wait()?;
            assert!(y.iter().enumerate().all(|(at, &y)| y == at as f64 + x[at]));
        }
        Ok(())
    });
}

fn an_extent_has_up_to_three_axes(kind: Kind) {
    job(kind, 1, |_, target| {
        let number = kernel(target, "number")?;
        let extents = [
            (Extent::from(70), [70, 1, 1]),
            ([33, 9].into(), [33, 9, 1]),
            ([5, 4, 3].into(), [5, 4, 3]),
            (Extent::grouped([5, 4, 3], [4, 3, 2]), [5, 4, 3]),
        ];
        for (extent, lengths @ [width, height, depth]) in extents {
            let mut cells = vec![-1_i64; (width * height * depth) as usize];
            target.run(&number, extent, (Out(&mut cells), Value::<[i64; 3]>(lengths)))?;
            let place =
                |at: i64| at / (width * height) * 10_000 + at / width % height * 100 + at % width;
            assert!((0..).zip(cells).all(|(at, cell)| cell == place(at)));
        }
        Ok(())
    });
}

fn resident_data_stays_and_its_parts_are_arguments(kind: Kind) {
    job(kind, 1, |_, target| {
        let (axpy, ones) = (kernel(target, "axpy")?, target.resident(&[1.0; 2000])?);
        let (mut y, mut expected) = (target.zeroed::<f64>(2000)?, vec![0.0; 2000]);
        // OpenCL can point to the start of some of these, and not of others.
        for range in [0..2000, 3..10, 512..1025, 1999..2000, 7..7] {
            let count = range.len();
            target.launch(
                &axpy,
                count,
                (2.0, ones.part(range.clone())?, y.part_mut(range.clone())?, count),
            )?;
            expected[range].iter_mut().for_each(|it| *it += 2.0);
        }
        assert_eq!(y.to_vec()?, expected);
        y.part_mut(1..=2)?.write(&[8.0, 9.0])?;
        y.part_mut(3..4)?.start_copy_from(&*ones.part(..1)?)?;
        assert_eq!(y.part(..5)?.to_vec()?, [2.0, 8.0, 9.0, 1.0, 4.0]);
        assert!(target.zeroed::<u8>(0)?.to_vec()?.is_empty());
        Ok(())
    });
}

fn a_signal_is_tested_waited_for_awaited_dropped_or_forgotten(kind: Kind) {
    job(kind, 1, |_, target| {
        let (fill, mut out) = (kernel(target, "late_fill")?, [0.0; 2]);
        let mut signal = target.launch(&fill, 1, (Out(&mut out), 1.0, 2_usize))?;
        while !signal.test()? {}
        assert!(signal.test()?);
        drop(signal);
        assert_eq!(out, [1.0, 2.0]);

        let signal = target.launch(&fill, 1, (Out(&mut out), 3.0, 2_usize))?;
        tokio::runtime::Builder::new_current_thread().build()?.block_on(signal)?;
        assert_eq!(out, [3.0, 4.0]);

        target.launch(&fill, 1, (Out(&mut out), 5.0, 2_usize))?;
        assert_eq!(out, [5.0, 6.0]);

        // A forgotten signal would keep a rank's target open, and its server serving.
        if target.api().is_some() {
            std::mem::forget(target.launch(&fill, 1, (Out(&mut out), 7.0, 2_usize))?);
            target.wait()?;
            assert_eq!(out, [5.0, 6.0]);
        }
        Ok(())
    });
}

fn transfers_keep_their_order_with_kernels(kind: Kind) {
    job(kind, 1, |_, target| {
        let (fill, axpy, count) = (kernel(target, "late_fill")?, kernel(target, "axpy")?, 1000);
        let (mut x, mut y) = (target.zeroed::<f64>(count)?, target.zeroed::<f64>(count)?);
        let (mut filled, mut sums) = (vec![0.0; count], vec![0.0; count]);
        target.launch(&fill, 1, (&mut x, 0.0, count))?;
        let reading = x.start_read(&mut filled)?;
        x.start_write(&numbers(count, 1))?;
        let writing = y.start_write(&numbers(count, 0))?;
        target.after(&writing)?;
        target.launch(&axpy, count, (-1.0, &x, &mut y, count))?;
        y.start_read(&mut sums)?.wait()?;
        reading.wait()?;
        assert_eq!((filled, sums), (numbers(count, 0), vec![-1e7; count]));
        Ok(())
    });
}

fn a_loop_stops_on_a_condition_that_the_target_keeps(kind: Kind) {
    job(kind, 1, |_, target| {
        let halve = kernel(target, "halve")?;
        for (rounds_max, rounds) in [(1_000_000, 41), (41, 41), (40, 40), (0, 0)] {
            let (mut state, mut stop) =
                (target.resident(&[2_f64.powi(40), 0.0])?, target.zeroed(1)?);
            let mut launches = 0;
            let has_stopped = target.repeat_until(&mut stop, rounds_max, |stop| {
                launches += 1;
                target.launch(&halve, 1, (&mut state, stop)).map(drop)
            })?;
            assert_eq!((has_stopped, state.to_vec()?[1]), (rounds == 41, f64::from(rounds)));
            assert!(launches <= rounds + 32);
        }
        Ok(())
    });
}

fn a_split_covers_every_element_once(kind: Kind) {
    job(kind, 1, |_, target| {
        let (axpy, x) = (kernel(target, "axpy")?, numbers(10_000, 0));
        let (mut split, mut y) = (Split::new(2), vec![0.0; x.len()]);
        for _ in 0..5 {
            split.run(&mut y, |worker, range, y| match worker {
                0 => {
                    y.iter_mut().zip(&x[range]).for_each(|(y, x)| *y += x);
                    Ok(())
                }
                _ => target.run(
                    &axpy,
                    range.len(),
                    (1.0, In(&x[range.clone()]), InOut(y), range.len()),
                ),
            })?;
        }
        assert!(y.iter().zip(&x).all(|(y, x)| *y == 5.0 * x));
        assert_ne!(split.shares(), [0.5, 0.5]);
        Ok(())
    });
}

fn threads_share_a_target(kind: Kind) {
    job(kind, 1, |_, target| {
        let (axpy, ones) = (kernel(target, "axpy")?, target.resident(&[1.0; 500])?);
        let work = |a: f64| {
            let mut y = target.zeroed::<f64>(500)?;
            for round in 1..=50 {
                target.launch(&axpy, 500, (a, &ones, &mut y, 500_usize))?;
                assert_eq!(y.to_vec()?, [a * f64::from(round); 500]);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads = [1.0, 2.0, 3.0].map(|a| scope.spawn(move || work(a)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

fn wrong_arguments_are_refused_and_the_target_goes_on(kind: Kind) {
    job(kind, 1, |_, target| {
        let (axpy, mut y) = (kernel(target, "axpy")?, target.zeroed::<f64>(4)?);
        let name = target.to_string();
        let run = target.run(&axpy, 4, (1.0, In(&[1.0; 4]), &mut y));
        assert_fails(run, &["rank 0", &name, "axpy", "takes 4 arguments, but is given 3"]);
        assert_fails(
            target.run(&axpy, 4, (1_f32, In(&[1.0; 4]), &mut y, 4_usize)),
            &["argument 1", "f32"],
        );
        assert_fails(target.run(&axpy, 4, (1.0, 1_i32, &mut y, 4_usize)), &["argument 2", "i32"]);
        assert_fails(
            target.run(&axpy, Extent::grouped([4], [0]), (1.0, In(&[1.0; 4]), &mut y, 4_usize)),
            &["cannot run"],
        );
        assert_fails(y.write(&[0.0; 5]), &["4 resident elements do not match 5"]);
        assert_fails(y.part(2..5), &["2..5 is no part of 4 elements"]);
        assert_fails(kernel(target, "axpz"), &["rank 0", "axpz"]);
        target.run(&axpy, 4, (1.0, In(&[1.0; 4]), &mut y, 4_usize))?;
        assert_eq!(y.to_vec()?, [1.0; 4]);
        Ok(())
    });
}

fn a_full_target_is_an_error(kind: Kind) {
    job(kind, 1, |_, target| {
        assert_fails(
            target.zeroed::<f64>(1 << 47),
            &["rank 0", "no memory for 1125899906842624 bytes"],
        );
        assert_fails(target.zeroed::<f64>(usize::MAX), &["no memory"]);
        assert_eq!(target.resident(&[7_u8])?.to_vec()?, [7]);
        Ok(())
    });
}
