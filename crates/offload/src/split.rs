//! Sharing a range between the host and targets.

use std::ops::Range;
use std::time::Instant;

use rmpi::Result;

/// A slow worker keeps so much of an even share, so that its speed is still measured.
const SHARE_MIN: f64 = 1.0 / 64.0;

/// Shares a slice among workers by the speed that each has shown, so that they finish together.
///
/// ```
/// let (mut split, mut squares) = (rmpi_offload::Split::new(2), [0; 100]);
/// split.run(&mut squares, |_worker, range, squares| {
///     // Worker 1 would be `target.run(&kernel, range.len(), (range.start, Out(squares)))`.
///     range.zip(squares).for_each(|(index, square)| *square = index * index);
///     Ok(())
/// })?;
/// assert_eq!(squares[99], 9801);
/// # Ok::<(), rmpi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Split {
    /// They add up to 1.
    shares: Vec<f64>,
}

impl Split {
    /// For so many `workers`, and at least one, who begin with even shares.
    pub fn new(workers: usize) -> Self {
        let workers = workers.max(1);
        Self { shares: vec![1.0 / workers as f64; workers] }
    }

    /// Each worker's fraction of the next run.
    pub fn shares(&self) -> &[f64] {
        &self.shares
    }

    /// Calls `work` for all workers at once, each with its number, its range and that part of `values`.
    /// It must return only when the part is done. Worker 0 runs on this thread.
    pub fn run<T: Send>(
        &mut self,
        mut values: &mut [T],
        work: impl Fn(usize, Range<usize>, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let timed = |(worker, range, part): (usize, Range<usize>, &mut [T])| {
            let (began, count) = (Instant::now(), range.len());
            if count == 0 {
                return Ok(None);
            }
            work(worker, range, part)
                .map(|()| Some(count as f64 / began.elapsed().as_secs_f64().max(1e-9)))
        };
        let ranges = self.ranges(values.len());
        let mut parts = ranges.into_iter().enumerate().map(|(worker, range)| {
            let part = values.split_off_mut(..range.len()).expect("the ranges add up");
            (worker, range, part)
        });
        let speeds = std::thread::scope(|scope| {
            let first = parts.next().expect("there is a worker");
            let others = Vec::from_iter(parts.map(|part| scope.spawn(|| timed(part))));
            let join = |it: std::thread::ScopedJoinHandle<'_, _>| {
                it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            Vec::from_iter([timed(first)].into_iter().chain(others.into_iter().map(join)))
        });
        if let Some(speeds) = speeds.into_iter().collect::<Result<Option<Vec<_>>>>()? {
            self.learn(&speeds);
        }
        Ok(())
    }

    /// Each worker gets at least one of `count`, while there are enough.
    fn ranges(&self, count: usize) -> Vec<Range<usize>> {
        let (workers, mut start, mut sum) = (self.shares.len(), 0, 0.0);
        let free = count.saturating_sub(workers);
        let range = |(worker, share): (usize, &f64)| {
            sum += share;
            let earned =
                if worker + 1 == workers { free } else { free.min((sum * free as f64) as usize) };
            let end = earned + count.min(worker + 1);
            std::mem::replace(&mut start, end)..end
        };
        self.shares.iter().enumerate().map(range).collect()
    }

    /// Goes half way, so that one run that was disturbed does not swing the next.
    fn learn(&mut self, speeds: &[f64]) {
        let floor = SHARE_MIN * speeds.iter().sum::<f64>() / speeds.len() as f64;
        let total: f64 = speeds.iter().map(|speed| speed.max(floor)).sum();
        for (share, speed) in self.shares.iter_mut().zip(speeds) {
            *share = (*share + speed.max(floor) / total) / 2.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_follow_speeds_and_starve_nobody() {
        let mut split = Split::new(3);
        (0..20).for_each(|_| split.learn(&[1.0, 9.0, 1e-9]));
        let lengths = Vec::from_iter(split.ranges(1000).iter().map(Range::len));
        assert_eq!(lengths, [100, 893, 7]);
        assert_eq!(split.ranges(3), [0..1, 1..2, 2..3]);
        assert_eq!(split.ranges(1), [0..1, 1..1, 1..1]);
    }
}
