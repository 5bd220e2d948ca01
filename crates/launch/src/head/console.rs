//! Writes the ranks' output and the launcher's own lines.
//!
//! Threads do the writing, so that a reader who is slow or stopped holds up the ranks' output, and
//! never a signal, a timeout or a failure.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::mpsc;

use rustix::fs::FileType;

use super::mailbox::{Letter, Sender};
use super::output_files::{Author, OutputFiles};
use crate::cli::Options;
use crate::protocol::tree::{Sink, Stream};
use crate::sys;

/// A host is told of its written output in steps of this much, a fraction of its allowance.
const CREDIT_STEP_BYTES: usize = 256 << 10;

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
    all_to_stdout: bool,
    unwritten_pieces: usize,
    uncredited_bytes: HashMap<usize, usize>,
}

impl Console {
    pub(super) fn new(options: &Options, mail: Sender) -> Self {
        let identity = |stat: rustix::fs::Stat| (stat.st_dev, stat.st_ino);
        let merged = rustix::fs::fstat(io::stdout()).map(identity)
            == rustix::fs::fstat(io::stderr()).map(identity);
        let pen =
            Pen { tag: options.tag_output, files: options.output_files.clone(), open_line: None };
        Self {
            pen,
            mail,
            writers: [None, None],
            merged,
            all_to_stdout: options.merge_streams,
            unwritten_pieces: 0,
            uncredited_bytes: HashMap::new(),
        }
    }

    /// Empties the ranks' files, so that none is left over from another run.
    pub(super) fn prepare(&self, job: usize, size: usize) -> Result<(), String> {
        for (files, stream) in self.pen.files.iter().zip([Stream::Stdout, Stream::Stderr]) {
            let Some(files) = files else { continue };
            for path in (0..size).map(|rank| files.path((job, rank), stream)) {
                let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
                made.and_then(|()| File::create(&path))
                    .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
            }
        }
        Ok(())
    }

    /// Where the ranks' `stream` ends up.
    pub(super) fn sink(&self, stream: Stream) -> Sink {
        let (stdout, stderr, stream) = (io::stdout(), io::stderr(), self.destination(stream));
        let own = if stream == Stream::Stdout { stdout.as_fd() } else { stderr.as_fd() };
        let kind = rustix::fs::fstat(own).map(|stat| FileType::from_raw_mode(stat.st_mode));
        match (&self.pen.files[stream as usize], rustix::termios::tcgetwinsize(own)) {
            (Some(_), _) => Sink::File,
            (_, Ok(size)) => Sink::Terminal { rows: size.ws_row, columns: size.ws_col },
            _ if matches!(kind, Ok(FileType::Fifo | FileType::Socket)) => Sink::Pipe,
            _ => Sink::File,
        }
    }

    fn destination(&self, stream: Stream) -> Stream {
        if self.all_to_stdout { Stream::Stdout } else { stream }
    }

    pub(super) fn print(&mut self, host: usize, author: Author, stream: Stream, bytes: Vec<u8>) {
        let stream = self.destination(stream);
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
    /// By stream.
    files: [Option<OutputFiles>; 2],
    /// Who wrote last, if they left their line unfinished.
    open_line: Option<(Option<Author>, Stream)>,
}

impl Pen {
    fn write(&mut self, piece: &Piece, mail: &Sender) {
        let outcome = self.deliver(piece);
        mail.post(Letter::Written { host: piece.host, bytes: piece.bytes.len(), outcome });
    }

    fn deliver(&mut self, piece: &Piece) -> io::Result<()> {
        if let Some((files, author)) = self.files[piece.stream as usize].as_ref().zip(piece.author)
        {
            let path = files.path(author, piece.stream);
            OpenOptions::new().append(true).open(path)?.write_all(&piece.bytes)?;
            if files.replace_usual_output() {
                return Ok(());
            }
        }
        match piece.stream {
            Stream::Stdout => sys::write_all(io::stdout(), &self.lay_out(piece)),
            Stream::Stderr => sys::write_all(io::stderr(), &self.lay_out(piece)),
        }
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
