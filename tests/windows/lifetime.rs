//! Making, dropping and forgetting windows.

use rmpi::op::{NoOp, Sum};
use rmpi::{Any, Error};

use crate::harness::{Layout, everywhere, everywhere_staged};
use crate::next;

#[test]
fn a_part_is_served_after_its_owner_has_dropped_the_window() {
    everywhere_staged(5, |world, stage| {
        let window = world.window::<u64>(1)?;
        if world.rank() < 4 {
            drop(window);
            stage.advance();
            return Ok(());
        }
        stage.wait_for(4);
        let epoch = window.lock_shared(Any)?;
        for rank in 0..4 {
            epoch.accumulate(rank, 0, &[7], Sum)?;
            assert_eq!(epoch.fetch_and_op(rank, 0, 0, NoOp)?, 7);
        }
        epoch.end()
    });
}

#[test]
fn many_windows_live_side_by_side() {
    everywhere(3, |world| {
        let windows: Vec<_> =
            (0..300).map(|_| world.window::<usize>(1)).collect::<Result<_, _>>()?;
        for (index, window) in windows.iter().enumerate() {
            window.lock(next(&world))?.put(next(&world), 0, &[index])?;
        }
        world.barrier()?;
        for (index, window) in windows.iter().enumerate() {
            assert_eq!(*window.own_part()?, [index]);
        }
        Ok(())
    });
}

#[test]
fn memory_goes_back_once_all_ranks_have_dropped_the_window() {
    /// A length that no other test's mapping has.
    const BYTES: usize = 77 << 20;
    let mappings = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        // Registering a part with a card can split its mapping, so this counts the last pieces.
        let end_in_file = |line: &str| {
            let hex = |word| usize::from_str_radix(word, 16).ok();
            let mut fields = line.split(' ');
            let ((start, end), offset) = (fields.next()?.split_once('-')?, fields.nth(1)?);
            Some(hex(end)? - hex(start)? + hex(offset)?)
        };
        let windows = maps.lines().filter(|line| line.contains("rmpi-window"));
        windows.filter_map(end_in_file).filter(|&bytes| bytes > 2 * BYTES).count()
    };
    Layout::Mixed.run(6, |world| {
        let window = world.window::<u8>(BYTES)?;
        assert_eq!(mappings(), 6);
        world.barrier()?;
        drop(window);
        while mappings() > 0 {
            std::thread::yield_now();
        }
        Ok(())
    });
}

#[test]
fn forgetting_only_leaks() {
    everywhere(3, |world| {
        let (kept, dropped, to) =
            (world.window::<u8>(1)?, world.window::<u8>(1 << 20)?, next(&world));
        let epoch = dropped.lock_shared(to)?;
        epoch.put(to, 0, &vec![1; 1 << 20])?;
        epoch.put(to, 0, &[2])?;
        std::mem::forget(epoch.iget(to, 0, vec![0; 1 << 20])?);
        std::mem::forget(epoch);
        if world.rank() == 1 {
            std::mem::forget(kept);
        }
        Ok(())
    });
}

#[test]
fn a_window_that_cannot_be_made_fails_on_every_rank() {
    everywhere(3, |world| {
        for len in [1 << 47, usize::MAX] {
            let refusal = world.window::<u64>(if world.rank() == 2 { len } else { 1 }).unwrap_err();
            assert!(refusal.to_string().contains("cannot get the memory of a window"), "{refusal}");
        }
        let differing = match world.rank() {
            0 => world.window::<u32>(2).map(drop),
            _ => world.window::<u64>(1).map(drop),
        };
        assert!(matches!(differing, Err(Error::Collective { .. })));
        assert!(matches!(world.window::<u8>(1)?.freeze(), Err(Error::Argument(_))));
        Ok(())
    });
    Layout::Mixed.run(3, |world| {
        assert!(world.shared_window::<u8>(1).unwrap_err().to_string().contains("use split_type"));
        Ok(())
    });
}
