//! `RMPI_OFFLOAD_REPORT`, and a target's tracks under `--trace`. The times are the device's own.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Write;
use std::sync::Mutex;
use std::time::Duration;

use rmpi::offload_support::{Timeline, world_rank};
use rmpi::{Comm, Error, Result};

use crate::backend::{Command, Lane};
use crate::queue::Mark;
use crate::{Site, locked};

const REPORT_VARIABLE: &str = "RMPI_OFFLOAD_REPORT";

/// What a command is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Label<'a> {
    /// `None` for messages, whose calls are the core's.
    pub(crate) site: Option<Site>,
    /// The kernel or the call.
    pub(crate) name: &'a str,
}

impl<'a> Label<'a> {
    pub(crate) const MESSAGES: Self = Self { site: None, name: "messages" };

    #[track_caller]
    pub(crate) fn here(name: &'a str) -> Self {
        Self { site: Some(std::panic::Location::caller()), name }
    }

    /// A program has few names, and the timeline keeps them to the end.
    fn interned(self) -> Label<'static> {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut names = locked(&NAMES);
        let name = names.get(self.name).copied().unwrap_or_else(|| String::from(self.name).leak());
        names.insert(name);
        Label { site: self.site, name }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    Kernel,
    Upload,
    Download,
    Within,
}

const WORK_NAMES: [&str; 4] = ["kernels", "to the target", "from the target", "within it"];

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    bytes: usize,
    ns: u64,
}

struct Running {
    mark: Mark,
    label: Label<'static>,
    work: Work,
    bytes: usize,
}

#[derive(Default)]
struct Records {
    /// By lane, oldest first.
    running: [VecDeque<Running>; 2],
    totals: BTreeMap<Label<'static>, [Total; 4]>,
}

pub(crate) struct Meter {
    /// 0 for no report, 1 for totals, and 2 for each call site too.
    level: u8,
    timeline: Option<Timeline>,
    rank: usize,
    pub(crate) target: String,
    records: Mutex<Records>,
}

impl Meter {
    /// `None` if nothing is to be measured.
    pub(crate) fn wanted_by(comm: &Comm) -> Result<Option<Self>> {
        let setting = std::env::var_os(REPORT_VARIABLE).unwrap_or_default();
        let level = match setting.to_string_lossy().trim() {
            "" | "0" => 0,
            "1" => 1,
            "2" => 2,
            other => {
                return Err(Error::Argument(format!(
                    "{REPORT_VARIABLE} is {other:?}, but must be 0, 1 or 2"
                )));
            }
        };
        let (timeline, rank) = (Timeline::of(comm), world_rank(comm));
        let is_wanted = level > 0 || timeline.is_some();
        Ok(is_wanted.then(|| Self {
            level,
            timeline,
            rank,
            target: String::new(),
            records: Mutex::default(),
        }))
    }

    pub(crate) fn note(&self, mark: &Mark, command: &Command<'_>, label: Label<'_>) {
        let (work, bytes) = match *command {
            Command::Launch { .. } => (Work::Kernel, 0),
            Command::Upload { bytes, .. } => (Work::Upload, bytes),
            Command::Download { bytes, .. } => (Work::Download, bytes),
            Command::Zero { bytes, .. } | Command::Copy { bytes, .. } => (Work::Within, bytes),
            Command::Marker => return,
        };
        let running = Running { mark: mark.clone(), label: label.interned(), work, bytes };
        locked(&self.records).running[mark.lane() as usize].push_back(running);
        self.collect();
    }

    /// Accounts for the commands that have ended.
    pub(crate) fn collect(&self) {
        let Records { running, totals } = &mut *locked(&self.records);
        for lane in running {
            while let Some(Running { mark, label, work, bytes }) =
                lane.pop_front_if(|it| it.mark.has_ended())
            {
                let Some(times) = mark.event().times() else { continue };
                let total = &mut totals.entry(label).or_default()[work as usize];
                *total = Total {
                    count: total.count + 1,
                    bytes: total.bytes + bytes,
                    ns: total.ns + times.end - times.start,
                };
                if let Some(timeline) = &self.timeline {
                    let lane = if mark.lane() == Lane::Compute { "" } else { ", copies" };
                    let fields = if bytes > 0 {
                        format!("{bytes} bytes {}", WORK_NAMES[work as usize])
                    } else {
                        String::new()
                    };
                    timeline.add(
                        &format!("{}{lane}", self.target),
                        (label.name, label.site),
                        fields,
                        times,
                    );
                }
            }
        }
    }

    fn report(&self) -> String {
        let (totals, mut all) = (&locked(&self.records).totals, [Total::default(); 4]);
        for (sum, total) in totals.values().flat_map(|totals| totals.iter().enumerate()) {
            let Total { count, bytes, ns } = all[sum];
            all[sum] =
                Total { count: count + total.count, bytes: bytes + total.bytes, ns: ns + total.ns };
        }
        let mut text =
            format!("rmpi: offload: rank {}, {}: {}\n", self.rank, self.target, describe(&all));
        for (Label { site, name }, totals) in totals.iter().filter(|_| self.level > 1) {
            let place =
                site.map(|site| format!(" at {}:{}", site.file(), site.line())).unwrap_or_default();
            let _ = writeln!(
                text,
                "rmpi: offload: rank {},   {name}{place}: {}",
                self.rank,
                describe(totals)
            );
        }
        text
    }
}

fn describe(totals: &[Total; 4]) -> String {
    let used = WORK_NAMES.iter().zip(totals).filter(|(_, total)| total.count > 0);
    let parts = Vec::from_iter(used.map(|(name, &Total { count, bytes, ns })| {
        let time = Duration::from_nanos(ns);
        match bytes {
            0 => format!("{count} {name} in {time:.1?}"),
            _ => format!("{bytes} bytes {name} in {time:.1?}"),
        }
    }));
    if parts.is_empty() { "idle".into() } else { parts.join(", ") }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let lasts =
            locked(&self.records).running.each_ref().map(|lane| Some(lane.back()?.mark.clone()));
        if !std::thread::panicking() {
            lasts.iter().flatten().for_each(|last| _ = last.wait());
        }
        self.collect();
        if self.level > 0 {
            eprint!("{}", self.report());
        }
    }
}
