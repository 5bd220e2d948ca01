//! Writes timelines in Chrome's trace event format: a process a rank, a track a thread.

use std::fmt::{self, Display, Write as _};
use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::timeline::Spot;
use super::{Event, Passage, Timeline};

pub(crate) struct TraceFile {
    out: BufWriter<File>,
    separator: &'static str,
    /// Viewers want each thread's number to be unique in the file, and take 0 for the idle task.
    threads_written: usize,
    arrows_written: usize,
}

/// A slice that has begun.
struct Open {
    index: usize,
    label: usize,
    /// A span may be left before those inside it. Its slice then ends with theirs.
    has_ended: bool,
}

impl TraceFile {
    /// Finds out whether `path` can be written, and leaves it as it is.
    pub(crate) fn probe(path: &Path) -> io::Result<()> {
        match File::create_new(path) {
            Ok(_) => std::fs::remove_file(path),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(path).map(drop)
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, File::create(path)?);
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { out, separator: "\n", threads_written: 0, arrows_written: 0 })
    }

    pub(crate) fn close(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }

    /// `of_job` follows the number of each rank in its name.
    pub(crate) fn add(&mut self, timeline: &Timeline<'_>, of_job: &str) -> io::Result<()> {
        let mut pids = Vec::new();
        for (rank, run) in timeline.runs.iter().enumerate() {
            let pid = self.threads_written + 1;
            self.threads_written += run.threads.len().max(1);
            pids.push(pid);
            let track = Track { pid, thread: 0 };
            let name = format!("rank {rank}{of_job} ({})", run.host);
            self.metadata(track, "process_name", format_args!(r#""name":{}"#, Quoted(&name)))?;
            self.metadata(track, "process_sort_index", format_args!(r#""sort_index":{pid}"#))?;
            for (thread, name) in run.threads.iter().enumerate() {
                let track = Track { pid, thread };
                self.metadata(track, "thread_name", format_args!(r#""name":{}"#, Quoted(name)))?;
            }
            self.add_slices(timeline, rank, pid)?;
        }
        for arrow in &timeline.arrows {
            self.arrows_written += 1;
            let id = self.arrows_written;
            for (spot, phase) in [(arrow.from, r#""s""#), (arrow.to, r#""f","bp":"e""#)] {
                let (_, thread, _) = timeline.runs[spot.0].events[spot.1].basics();
                let (track, time) = (Track { pid: pids[spot.0], thread }, timeline.time(spot));
                self.event(format_args!(
                    r#""ph":{phase},"name":"message","cat":"rmpi","id":{id},{track},"ts":{}"#,
                    Micros(time)
                ))?;
            }
        }
        Ok(())
    }

    fn add_slices(&mut self, timeline: &Timeline<'_>, rank: usize, pid: usize) -> io::Result<()> {
        let run = &timeline.runs[rank];
        let mut stacks: Vec<Vec<Open>> = run.threads.iter().map(|_| Vec::new()).collect();
        for (index, event) in run.events.iter().enumerate() {
            let ((_, thread, label), time) = (event.basics(), timeline.time((rank, index)));
            let stack = &mut stacks[thread];
            match event {
                Event::Begin { .. } | Event::Send { .. } => {
                    stack.push(Open { index, label, has_ended: false });
                }
                Event::Match { .. } => {
                    self.slice(timeline, (rank, index), pid, time.saturating_add(1), true)?;
                }
                Event::End { .. } => {
                    let is_it = |open: &&mut Open| open.label == label && !open.has_ended;
                    if let Some(open) = stack.iter_mut().rfind(is_it) {
                        open.has_ended = true;
                    }
                    while let Some(open) = stack.pop_if(|open| open.has_ended) {
                        self.slice(timeline, (rank, open.index), pid, time, true)?;
                    }
                }
            }
        }
        let end = timeline.time((rank, run.events.len()));
        for open in stacks.into_iter().flatten() {
            self.slice(timeline, (rank, open.index), pid, end, open.has_ended)?;
        }
        match run.totals.as_ref().map_or(0, |totals| totals.events_dropped) {
            0 => Ok(()),
            dropped => self.event(format_args!(
                r#""ph":"i","s":"p","name":"{dropped} events dropped","cat":"rmpi",{},"ts":{}"#,
                Track { pid, thread: 0 },
                Micros(end)
            )),
        }
    }

    fn slice(
        &mut self,
        timeline: &Timeline<'_>,
        spot: Spot,
        pid: usize,
        end: u64,
        has_ended: bool,
    ) -> io::Result<()> {
        let (run, begin) = (&timeline.runs[spot.0], timeline.time(spot));
        let event = &run.events[spot.1];
        let (_, thread, label) = event.basics();
        let label = &run.labels[label];
        let describe = |side: &str, &Passage { peer, tag, is_collective, bytes, .. }: &Passage| {
            let tag = if is_collective { String::new() } else { format!(r#","tag":{tag}"#) };
            if (peer as usize) < timeline.runs.len() {
                format!(r#","{side}":{peer}{tag},"bytes":{bytes}"#)
            } else {
                format!(r#","{side}":"another job"{tag},"bytes":{bytes}"#)
            }
        };
        let details = match event {
            Event::Send { passage, .. } => describe("to", passage),
            Event::Match { passage, .. } => describe("from", passage),
            Event::Begin { fields, .. } if !fields.is_empty() => {
                format!(r#","fields":{}"#, Quoted(fields))
            }
            Event::Begin { .. } | Event::End { .. } => String::new(),
        };
        self.event(format_args!(
            r#""ph":"X","name":{},"cat":"{}",{},"ts":{},"dur":{},"args":{{"at":{}{details}{}}}"#,
            Quoted(&label.name),
            if label.is_span { "span" } else { "rmpi" },
            Track { pid, thread },
            Micros(begin),
            Micros(end - begin),
            Quoted(&label.site),
            if has_ended { "" } else { r#","unfinished":true"# },
        ))
    }

    fn metadata(&mut self, track: Track, name: &str, args: fmt::Arguments<'_>) -> io::Result<()> {
        self.event(format_args!(r#""ph":"M","name":"{name}",{track},"args":{{{args}}}"#))
    }

    fn event(&mut self, members: fmt::Arguments<'_>) -> io::Result<()> {
        write!(self.out, "{}{{{members}}}", std::mem::replace(&mut self.separator, ",\n"))
    }
}

#[derive(Clone, Copy)]
struct Track {
    pid: usize,
    thread: usize,
}

impl Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#""pid":{},"tid":{}"#, self.pid, self.pid + self.thread)
    }
}

/// Nanoseconds, in the format's unit.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// A JSON string.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        let mut rest = self.0;
        while let Some(at) = rest.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            write!(f, "{}\\u{:04x}", &rest[..at], rest.as_bytes()[at])?;
            rest = &rest[at + 1..];
        }
        write!(f, "{rest}\"")
    }
}
