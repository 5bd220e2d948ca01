//! Published names: one file each, in a directory that only the user can read. Jobs on hosts that
//! share it find each other with no server.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, process};

use crate::prelude::*;

fn file_of(service: &[u8]) -> Result<PathBuf> {
    let chosen =
        env::var_os("RMPI_NAMES").filter(|directory| !directory.is_empty()).map(PathBuf::from);
    let Some(directory) = chosen.or_else(|| Some(env::home_dir()?.join(".cache/rmpi/names")))
    else {
        return fail!(ERR_SERVICE, "there is no home directory for names: set RMPI_NAMES");
    };
    let escape = |&byte: &u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' => char::from(byte).to_string(),
        _ => format!("%{byte:02x}"),
    };
    Ok(directory.join(service.iter().map(escape).collect::<String>() + ".port"))
}

fn failure(class: i32, doing: &str, file: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound if doing == "read" => Error::new(
            class,
            format_args!("the name is not published: there is no {}", file.display()),
        ),
        _ => Error::new(class, format_args!("cannot {doing} {}: {cause}", file.display())),
    }
}

/// Replaces what a job that was killed may have left.
pub fn publish(service: &[u8], port: &[u8]) -> Result<()> {
    let file = file_of(service)?;
    let fresh = file.with_extension(process::id().to_string());
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(file.parent().unwrap_or(&file))?;
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&fresh)?
            .write_all(port)?;
        fs::rename(&fresh, &file)
    };
    write().map_err(|cause| failure(ERR_SERVICE, "write", &file, cause))
}

pub fn look_up(service: &[u8]) -> Result<Vec<u8>> {
    let file = file_of(service)?;
    fs::read(&file).map_err(|cause| failure(ERR_NAME, "read", &file, cause))
}

pub fn unpublish(service: &[u8], port: &[u8]) -> Result<()> {
    if look_up(service).map_err(|error| error.classed(ERR_SERVICE))? != port {
        return fail!(ERR_SERVICE, "the name is published for another port");
    }
    let file = file_of(service)?;
    fs::remove_file(&file).map_err(|cause| failure(ERR_SERVICE, "remove", &file, cause))
}
