//! `RMPI_LOG`: `tracing` output on stderr, tagged by rank.

use std::fmt;
use std::time::Instant;

use tracing::Dispatch;
use tracing::dispatcher;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::NoSubscriber;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::layer::SubscriberExt;

use crate::observe::profile::{FallbackSubscriber, YieldToProgram};
use crate::{Error, Result};

/// One rank's log. It is installed thread by thread, never globally, and not at all if the program
/// has a subscriber of its own. It leaves a thread that makes one later.
#[derive(Clone)]
pub(super) struct Log(Option<Dispatch>);

struct RankAndTime(usize, Instant);

impl FormatTime for RankAndTime {
    fn format_time(&self, writer: &mut Writer<'_>) -> fmt::Result {
        write!(writer, "[rank {}] {:.6}", self.0, self.1.elapsed().as_secs_f64())
    }
}

impl Log {
    pub(super) fn from_environment(rank: usize) -> Result<Self> {
        let Some(setting) = std::env::var_os("RMPI_LOG").filter(|setting| !setting.is_empty())
        else {
            return Ok(Self(None));
        };
        let level: LevelFilter = setting.to_string_lossy().trim().parse().map_err(|_| {
            Error::Start(format!(
                "RMPI_LOG is {setting:?}, but must be off, error, warn, info, debug or trace"
            ))
        })?;
        // Any crate of the program can turn the color feature on, and stderr is a pipe.
        let format = tracing_subscriber::fmt().with_ansi(false);
        let format = format.with_max_level(level).with_writer(std::io::stderr);
        let program_has_none = dispatcher::get_default(Dispatch::is::<NoSubscriber>);
        let format = format.with_timer(RankAndTime(rank, Instant::now()));
        Ok(Self(program_has_none.then(|| format.finish().with(YieldToProgram).into())))
    }

    pub(super) fn dispatch(&self) -> Option<Dispatch> {
        self.0.clone()
    }

    /// Logs this thread's events while the guard lives.
    pub(super) fn enter(&self) -> Option<FallbackSubscriber> {
        self.0.as_ref().map(FallbackSubscriber::enter)
    }
}
