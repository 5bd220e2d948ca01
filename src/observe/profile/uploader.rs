//! Takes a rank's records to the launcher, and compares their clocks.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rmpi_launch::profile::{RECORD_VARIABLE, Records, RoundTrip, clock_name};
use rmpi_launch::rank::Link;
use tokio::sync::Notify;

use super::Recorder;
use crate::engine::Observer;
use crate::locked::MutexExt;
use crate::{Error, Result};

/// A longer period loses more of a killed rank's records; a shorter one disturbs a running rank more.
const PERIOD_MIN: Duration = Duration::from_millis(500);
/// Bounds the uploads that reach the launcher each second.
const PERIOD_PER_RANK: Duration = Duration::from_millis(1);
/// The first of a series wakes every process on the way, so only later ones are quick.
const FIRST_ROUND_TRIPS: usize = 16;
const LATER_ROUND_TRIPS: usize = 4;

pub(crate) struct Uploader {
    events_max: Option<usize>,
    clock: Option<String>,
    /// The clock samples not uploaded yet; `None` after the last upload. It is held during each, which
    /// keeps them in order.
    round_trips: Mutex<Option<Vec<RoundTrip>>>,
    clock_answered: Notify,
    recorder: OnceLock<Arc<Recorder>>,
}

impl Uploader {
    /// `None` unless the launcher wants records. It blocks, and comes before the exchange of addresses.
    pub(crate) fn from_environment(link: &Link) -> Result<Option<Self>> {
        let Some(setting) = std::env::var_os(RECORD_VARIABLE).filter(|_| link.takes_reports())
        else {
            return Ok(None);
        };
        let events: usize = setting.to_string_lossy().trim().parse().map_err(|_| {
            Error::Start(format!("{RECORD_VARIABLE} is {setting:?}, but is for rmpirun to set"))
        })?;
        let events_max = (events > 0).then(|| events.div_ceil(link.job().size));
        let round_trips = (0..events_max.map_or(0, |_| FIRST_ROUND_TRIPS))
            .map(|_| link.compare_clocks().map_err(|error| Error::Start(error.to_string())));
        Ok(Some(Self {
            events_max,
            clock: clock_name(),
            round_trips: Mutex::new(Some(round_trips.collect::<Result<_>>()?)),
            clock_answered: Notify::new(),
            recorder: OnceLock::new(),
        }))
    }

    /// The rank's run begins with the first call.
    pub(crate) fn recorder(&self) -> &Arc<Recorder> {
        self.recorder.get_or_init(|| Recorder::start(self.events_max))
    }

    /// Runs on the helper thread, for as long as that does.
    pub(crate) async fn upload_periodically(&self, link: &Link) {
        let period = PERIOD_MIN.max(PERIOD_PER_RANK * link.job().size as u32);
        while self.round_trips.locked().is_some() {
            self.upload(link, false);
            tokio::time::sleep(period).await;
            for _ in (0..LATER_ROUND_TRIPS).filter(|_| self.recorder().keeps_events()) {
                link.ask_clock();
                self.clock_answered.notified().await;
            }
        }
    }

    pub(crate) fn add_clock_sample(&self, trip: RoundTrip) {
        self.round_trips.locked().iter_mut().for_each(|trips| trips.push(trip));
        self.clock_answered.notify_one();
    }

    /// After an upload that `is_last`, later calls do nothing.
    pub(crate) fn upload(&self, link: &Link, is_last: bool) {
        let mut pending = self.round_trips.locked();
        let Some(round_trips) = pending.take() else { return };
        *pending = (!is_last).then(Vec::new);
        let records = self.recorder().take(is_last);
        link.hand_over(Records { clock: self.clock.clone(), round_trips, ..records });
    }
}
