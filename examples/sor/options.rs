//! The command line.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use lexopt::Arg::{Long, Short};
use rmpi::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::output::check_writable;

const USAGE: &str = "\
Solves Laplace's equation on a square whose top edge is 1 and whose other edges are 0.

Usage: rmpirun -n RANKS sor [OPTIONS]

  --size N           the interior is N x N cells [default: 512]
  --tolerance T      stop once no cell changes by more than T in a sweep [default: 1e-9]
  --iterations K     stop after K sweeps at most [default: 100000]
  --output FILE.npy  save the interior for NumPy, as N x N float64
  --plot FILE.png    draw the interior, one pixel a cell
  -h, --help         print this";

/// Eight terabytes of cells, and far from overflowing an index.
const SIZE_MAX: usize = 1_000_000;

#[derive(Serialize, Deserialize)]
pub struct Options {
    pub size: usize,
    pub tolerance: f64,
    pub iterations: usize,
    /// Not a `PathBuf`, which serde refuses unless it is UTF-8.
    pub output: Option<OsString>,
    pub plot: Option<OsString>,
}

impl Options {
    /// `None` if there is nothing to do but print the help, which this does.
    pub fn from_command_line() -> Result<Option<Self>> {
        let parsed =
            Self::parse().map_err(|error| Error::other(format!("{error} (see --help)")))?;
        let Some(options) = &parsed else {
            println!("{USAGE}");
            return Ok(None);
        };
        let paths = Vec::from_iter(options.output.iter().chain(&options.plot).map(PathBuf::from));
        let real_paths =
            paths.iter().map(|path| check_writable(path)).collect::<Result<Vec<_>>>()?;
        match &real_paths[..] {
            [output, plot] if output == plot => {
                Err(format!("--output and --plot both name {}", plot.display()).into())
            }
            _ => Ok(parsed),
        }
    }

    fn parse() -> Result<Option<Self>, lexopt::Error> {
        let mut options =
            Self { size: 512, tolerance: 1e-9, iterations: 100_000, output: None, plot: None };
        let mut words = lexopt::Parser::from_env();
        while let Some(word) = words.next()? {
            match word {
                Long("size") => {
                    let rule = format!("--size takes a whole number from 1 to {SIZE_MAX}");
                    options.size = number(words.value()?, 1..=SIZE_MAX, &rule)?;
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
