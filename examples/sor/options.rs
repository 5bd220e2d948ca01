//! The command line.

use std::ffi::OsString;
use std::fs::canonicalize;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

use lexopt::Arg::{Long, Short};
use lexopt::ValueExt;
use rmpi::{Comm, Error, Result};
use serde::{Deserialize, Serialize};

use crate::output::{check_replaceable, check_writable};

const USAGE: &str = "\
Solves Laplace's equation on a square whose top edge is 1 and whose other edges are 0.

Usage: rmpirun -n RANKS sor [OPTIONS]

  --size N           the interior is N x N cells [default: 512, or the checkpoint's]
  --tolerance T      stop once no cell changes by more than T in a sweep [default: 1e-9]
  --iterations K     stop after K sweeps in all at most [default: 100000]
  --output FILE.npy  save the interior for NumPy, as N x N float64
  --plot FILE.png    draw the interior, one pixel a cell
  --checkpoint FILE  save the state every 250 sweeps and at the end
  --restart FILE     go on from a checkpoint, on any number of ranks
  -h, --help         print this";

/// Eight terabytes of cells, and far from overflowing an index.
pub const SIZE_MAX: usize = 1_000_000;
pub const SIZE_DEFAULT: usize = 512;

#[derive(Default, Serialize, Deserialize)]
pub struct Options {
    pub size: Option<usize>,
    pub tolerance: f64,
    pub iterations: usize,
    /// Not a `PathBuf`, which serde refuses unless it is UTF-8.
    pub output: Option<OsString>,
    pub plot: Option<OsString>,
    pub checkpoint: Option<OsString>,
    pub restart: Option<OsString>,
    pub device: Option<String>,
}

impl Options {
    /// `None` if there is nothing to do but print the help, which this does. There is a `--device`
    /// if there are `devices` to choose from. Every rank calls it.
    pub fn from_command_line(world: &Comm, devices: &[&str]) -> Result<Option<Self>> {
        // Only rank 0 reads the command line, so a mistake in it is reported once.
        let parsed = (world.rank() == 0).then(|| Self::read(devices)).transpose()?;
        world.broadcast_object(0, parsed)
    }

    fn read(devices: &[&str]) -> Result<Option<Self>> {
        let parsed =
            Self::parse(devices).map_err(|error| Error::other(format!("{error} (see --help)")))?;
        let Some(options) = &parsed else {
            println!("{USAGE}");
            if !devices.is_empty() {
                let devices = devices.join(", ");
                println!(
                    "  --device KIND      sweep on one of {devices} [default: the best device]"
                );
            }
            return Ok(None);
        };
        options.check_files()?;
        Ok(parsed)
    }

    /// Fails if a file cannot be written, or if writing it would destroy another of the run's.
    fn check_files(&self) -> Result<()> {
        let real = |path: &Option<OsString>, check: fn(&Path) -> Result<_>| {
            path.as_deref().map(Path::new).map(check).transpose()
        };
        let output = ("--output", real(&self.output, check_replaceable)?);
        let plot = ("--plot", real(&self.plot, check_writable)?);
        let checkpoint = ("--checkpoint", real(&self.checkpoint, check_replaceable)?);
        let restart = ("--restart", self.restart.as_ref().and_then(|it| canonicalize(it).ok()));
        let rivals = [(&output, &plot), (&output, &checkpoint), (&plot, &checkpoint)];
        for rival in rivals.into_iter().chain([(&output, &restart), (&plot, &restart)]) {
            if let ((one, Some(path)), (other, Some(same))) = rival
                && path == same
            {
                return Err(format!("{one} and {other} both name {}", path.display()).into());
            }
        }
        Ok(())
    }

    fn parse(devices: &[&str]) -> Result<Option<Self>, lexopt::Error> {
        let mut options = Self { tolerance: 1e-9, iterations: 100_000, ..Self::default() };
        let mut words = lexopt::Parser::from_env();
        while let Some(word) = words.next()? {
            match word {
                Long("size") => {
                    let rule = format!("--size takes a whole number from 1 to {SIZE_MAX}");
                    options.size = Some(number(words.value()?, 1..=SIZE_MAX, &rule)?);
                }
                Long("tolerance") => {
                    let rule = "--tolerance takes a number that is not negative";
                    options.tolerance = number(words.value()?, 0.0..=f64::MAX, rule)?;
                }
                Long("iterations") => {
                    let rule = "--iterations takes a whole number of 1 or more";
                    options.iterations = number(words.value()?, 1..=usize::MAX, rule)?;
                }
                Long("output") => options.output = Some(words.value()?),
                Long("plot") => options.plot = Some(words.value()?),
                Long("checkpoint") => options.checkpoint = Some(words.value()?),
                Long("restart") => options.restart = Some(words.value()?),
                Long("device") if !devices.is_empty() => match words.value()?.string()? {
                    kind if devices.contains(&&kind[..]) => options.device = Some(kind),
                    other => Err(format!("--device takes {}, not {other:?}", devices.join(", ")))?,
                },
                Short('h') | Long("help") => return Ok(None),
                other => return Err(other.unexpected()),
            }
        }
        Ok(Some(options))
    }
}

fn number<T: FromStr + PartialOrd>(
    word: OsString,
    allowed: RangeInclusive<T>,
    rule: &str,
) -> Result<T, String> {
    let parsed = word.to_str().and_then(|text| text.parse().ok());
    parsed.filter(|value| allowed.contains(value)).ok_or_else(|| format!("{rule}, not {word:?}"))
}
