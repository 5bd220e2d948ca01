//! Writes the ranks' output and the launcher's own lines.
//!
//! Threads do the writing, so that a reader who is slow or stopped holds up the ranks' output, and
//! never a signal, a timeout or a failure.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use super::mailbox::{Letter, Sender};
use crate::cli::Options;
use crate::protocol::tree::Stream;
use crate::sys;

/// A host is told of its written output in steps of this much, a fraction of its allowance.
const CREDIT_STEP_BYTES: usize = 256 << 10;

/// A job, and a rank in it.
type Author = (usize, usize);

struct Piece {
    /// Both are `None` for the launcher's own lines.
    host: Option<usize>,
    author: Option<Author>,
    stream: Stream,
    bytes: Vec<u8>,
}

pub(super) struct Console {
    pen: Pen,
    mail: Sender,
    /// By stream, each started on first use.
    writers: [Option<mpsc::Sender<Piece>>; 2],
    /// Both streams go to one place, so they share a writer and its idea of the open line.
    merged: bool,
    unwritten_pieces: usize,
    uncredited_bytes: HashMap<usize, usize>,
}

impl Console {
    pub(super) fn new(options: &Options, mail: Sender) -> Self {
        let identity = |stat: rustix::fs::Stat| (stat.st_dev, stat.st_ino);
        let merged = rustix::fs::fstat(io::stdout()).map(identity)
            == rustix::fs::fstat(io::stderr()).map(identity);
        let pen =
            Pen { tag: options.tag_output, directory: options.output_dir.clone(), open_line: None };
        let uncredited_bytes = HashMap::new();
        Self { pen, mail, writers: [None, None], merged, unwritten_pieces: 0, uncredited_bytes }
    }

    /// Empties the files of `--output-dir`, so that none is left over from another run.
    pub(super) fn prepare(&self, job: usize, size: usize) -> Result<(), String> {
        let Some(directory) = &self.pen.directory else { return Ok(()) };
        let create = || {
            std::fs::create_dir_all(directory)?;
            let files = (0..size).flat_map(|rank| [(rank, Stream::Stdout), (rank, Stream::Stderr)]);
            files
                .map(|(rank, stream)| file(directory, (job, rank), stream))
                .try_for_each(|path| File::create(path).map(drop))
        };
        create().map_err(|error| format!("cannot write in {}: {error}", directory.display()))
    }

    pub(super) fn print(&mut self, host: usize, author: Author, stream: Stream, bytes: Vec<u8>) {
        self.write(Piece { host: Some(host), author: Some(author), stream, bytes });
    }

    pub(super) fn say(&mut self, text: &str) {
        let bytes = format!("rmpirun: {}\n", text.trim_end()).into_bytes();
        self.write(Piece { host: None, author: None, stream: Stream::Stderr, bytes });
    }

    /// Counts a piece as written, and returns the credit that a host is now due.
    pub(super) fn written(&mut self, host: Option<usize>, bytes: usize) -> Option<(usize, usize)> {
        self.unwritten_pieces -= 1;
        let due = self.uncredited_bytes.entry(host?).or_default();
        *due += bytes;
        (*due >= CREDIT_STEP_BYTES).then_some(host?).map(|host| (host, std::mem::take(due)))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unwritten_pieces == 0
    }

    fn write(&mut self, piece: Piece) {
        self.unwritten_pieces += 1;
        let writer = &mut self.writers[if self.merged { 0 } else { piece.stream as usize }];
        let writer = writer.get_or_insert_with(|| {
            let (writer, pieces) = mpsc::channel();
            let (mut pen, mail) = (self.pen.clone(), self.mail.clone());
            let write_all = move || pieces.iter().for_each(|piece| pen.write(&piece, &mail));
            let _ = std::thread::Builder::new().name("output".into()).spawn(write_all);
            writer
        });
        // No thread could be started, and that may be just what there is to say.
        if let Err(mpsc::SendError(piece)) = writer.send(piece) {
            self.pen.write(&piece, &self.mail);
        }
    }
}

#[derive(Clone)]
struct Pen {
    tag: bool,
    directory: Option<PathBuf>,
    /// Who wrote last, if they left their line unfinished.
    open_line: Option<(Option<Author>, Stream)>,
}

impl Pen {
    fn write(&mut self, piece: &Piece, mail: &Sender) {
        let outcome = match (&self.directory, piece.author, piece.stream) {
            (Some(directory), Some(author), stream) => {
                let file = OpenOptions::new().append(true).open(file(directory, author, stream));
                file.and_then(|mut file| file.write_all(&piece.bytes))
            }
            (_, _, Stream::Stdout) => sys::write_all(io::stdout(), &self.lay_out(piece)),
            (_, _, Stream::Stderr) => sys::write_all(io::stderr(), &self.lay_out(piece)),
        };
        mail.post(Letter::Written { host: piece.host, bytes: piece.bytes.len(), outcome });
    }

    /// Adds tags, and ends a line that somebody else left open.
    fn lay_out(&mut self, piece: &Piece) -> Vec<u8> {
        let writer = (piece.author, piece.stream);
        let tag = match piece.author.filter(|_| self.tag) {
            Some((0, rank)) => format!("[{rank}] "),
            Some((job, rank)) => format!("[{job},{rank}] "),
            None => String::new(),
        };
        let mut text = Vec::with_capacity(piece.bytes.len() + 1);
        if self.open_line.take_if(|open| *open != writer).is_some() {
            text.push(b'\n');
        }
        for line in piece.bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.open_line.is_none() {
                text.extend_from_slice(tag.as_bytes());
            }
            text.extend_from_slice(line);
            self.open_line = (!line.ends_with(b"\n")).then_some(writer);
        }
        text
    }
}

fn file(directory: &Path, (job, rank): Author, stream: Stream) -> PathBuf {
    let job = if job == 0 { String::new() } else { format!("job.{job}.") };
    let stream = if stream == Stream::Stdout { "stdout" } else { "stderr" };
    directory.join(format!("{job}rank.{rank}.{stream}"))
}
