//! The result as `.npy` and `.png` files. No rank ever holds the whole square.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rmpi::{Comm, Error, Result};

use crate::options::Options;
use crate::solver::Solver;

const ROW_TAG: u32 = 0;

/// Finds out before the solve whether `path` can be written, and changes nothing. Returns the
/// file's real path.
pub fn check_writable(path: &Path) -> Result<PathBuf> {
    let probe = || match File::create_new(path) {
        Ok(_) => path.canonicalize().and_then(|real| fs::remove_file(path).map(|()| real)),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            File::options().write(true).open(path).and_then(|_| path.canonicalize())
        }
        Err(error) => Err(error),
    };
    probe().map_err(cannot_write(path))
}

/// As [`check_writable`], for a file that all ranks write.
pub fn check_replaceable(path: &Path) -> Result<PathBuf> {
    if path.metadata().is_ok_and(|old| old.file_type().is_fifo()) {
        return Err(cannot_write(path)(io::Error::other(
            "all ranks write it, so it cannot be a pipe",
        )));
    }
    check_writable(path)
}

/// Finds out before the solve whether all ranks can replace `path`, by beginning to and giving up.
/// Every rank calls it.
pub fn rehearse_replacing(world: &Comm, path: &Path) -> Result<()> {
    let mut has_begun = false;
    let outcome = world.replace_file(path, |_| {
        has_begun = true;
        Err("it is only a rehearsal".into())
    });
    if has_begun { Ok(()) } else { outcome }
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| format!("cannot write {}: {error}", path.display()).into()
}

/// Writes the files that `options` names. Every rank calls it.
pub fn write(solver: &Solver, options: &Options) -> Result<()> {
    type Format = fn(&Solver, &Path) -> Result<()>;
    let formats: [(_, Format); 2] = [(&options.output, write_npy), (&options.plot, write_png)];
    for (path, format) in formats {
        let Some(path) = path.as_deref().map(Path::new) else { continue };
        format(solver, path)?;
        if solver.cart.rank() == 0 {
            println!("wrote {}", path.display());
        }
    }
    Ok(())
}

/// Version 1.0 of NumPy's format: a text header padded to a multiple of 64 bytes, then the values.
fn write_npy(solver: &Solver, path: &Path) -> Result<()> {
    let (size, order) = (solver.size, if cfg!(target_endian = "little") { '<' } else { '>' });
    let text =
        format!("{{'descr': '{order}f8', 'fortran_order': False, 'shape': ({size}, {size}), }}");
    let text = format!("{text:117}\n");
    let length = (text.len() as u16).to_le_bytes();
    let header = [&b"\x93NUMPY\x01\x00"[..], &length, text.as_bytes()].concat();
    solver.cart.replace_file(path, |file| {
        solver.write(file, header.len() as u64)?;
        if solver.cart.rank() == 0 { file.write(0, &header) } else { Ok(()) }
    })
}

/// A picture is compressed as one stream, so rank 0 gets the rows one at a time.
fn write_png(solver: &Solver, path: &Path) -> Result<()> {
    if solver.cart.rank() > 0 {
        return solver.own_rows().try_for_each(|row| solver.cart.send(0, ROW_TAG, row));
    }
    let save = || {
        let mut file = BufWriter::new(File::create(path)?);
        draw(&mut file, solver.size, collect_rows(solver))?;
        file.flush()
    };
    save().map_err(|error| error.downcast().unwrap_or_else(cannot_write(path)))
}

type Row = io::Result<Vec<f64>>;

/// The square's rows from the top, each put together on rank 0 from the ranks that share it.
fn collect_rows(solver: &Solver) -> impl Iterator<Item = Row> {
    let (mut own_rows, pieces) = (solver.own_rows(), solver.columns.ranges());
    let blocks = solver.rows.ranges().iter().enumerate();
    blocks.flat_map(|(down, rows)| rows.clone().map(move |_| down)).map(move |down| {
        let mut row = vec![0.0; solver.size];
        for (rank, columns) in (down * pieces.len()..).zip(pieces) {
            let piece = &mut row[columns.clone()];
            match rank {
                0 => piece.copy_from_slice(own_rows.next().expect("rank 0 has the first rows")),
                _ => drop(solver.cart.recv_into(rank, ROW_TAG, piece).map_err(io::Error::other)?),
            }
        }
        Ok(row)
    })
}

/// From cold to hot.
const COLOURS: [[f64; 3]; 5] = [
    [12.0, 16.0, 64.0],
    [104.0, 40.0, 140.0],
    [208.0, 64.0, 88.0],
    [248.0, 156.0, 40.0],
    [255.0, 248.0, 196.0],
];
/// Few enough that the steps between them show as isotherms.
const SHADES: u8 = 25;

fn draw(file: impl Write, size: usize, rows: impl Iterator<Item = Row>) -> io::Result<()> {
    let mut encoder = png::Encoder::new(file, size as u32, size as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(Vec::from_iter((0..SHADES).flat_map(colour_of)));
    let mut image = encoder.write_header()?;
    let mut pixels = image.stream_writer()?;
    let shade_of = |value: f64| ((value * f64::from(SHADES)) as u8).min(SHADES - 1);
    for row in rows {
        pixels.write_all(&Vec::from_iter(row?.into_iter().map(shade_of)))?;
    }
    pixels.finish()?;
    Ok(image.finish()?)
}

fn colour_of(shade: u8) -> [u8; 3] {
    let place = (f64::from(shade) + 0.5) / f64::from(SHADES) * (COLOURS.len() - 1) as f64;
    let (colder, hotter) = (COLOURS[place as usize], COLOURS[place as usize + 1]);
    [0, 1, 2].map(|part| (colder[part] + (hotter[part] - colder[part]) * place.fract()) as u8)
}
