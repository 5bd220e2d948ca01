//! A job's program, made ready to run on this host.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{Access, MemfdFlags};

use super::linkage::Linkage;
use crate::protocol::tree::{App, ROOT};
use crate::sys;
use crate::sys::process::{Process, Recipe};

/// The kernel's limit on the name of a memfd.
const MEMFD_NAME_BYTES_MAX: usize = 249;

/// These runtimes would keep finished lines in a buffer, which a crash loses.
const UNBUFFERED: [(&str, &str); 2] =
    [("PYTHONUNBUFFERED", "1"), ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")];

pub(super) struct Program {
    path: CString,
    args: Vec<CString>,
    /// `NAME=value` by name.
    env: BTreeMap<OsString, CString>,
    directory: Option<CString>,
    /// A preloaded program lives in memory, so no job leaves a file. An interpreter opens a
    /// script only after `exec`, so the script's ranks must keep this open.
    pub(super) image: Option<Rc<OwnedFd>>,
    pub(super) linkage: Linkage,
    /// It gets our `libmpi.so.12`.
    pub(super) has_mpich_abi: bool,
}

impl Program {
    pub(super) fn prepare(app: &App, host: usize) -> io::Result<Self> {
        // Another launcher's link, if rmpirun itself was given one, is not for its ranks.
        let inherited =
            std::env::vars_os().filter(|(name, _)| !name.as_bytes().starts_with(b"PMI_"));
        let defaults = UNBUFFERED.map(|(name, value)| (name.into(), value.into())).into_iter();
        let mut env: BTreeMap<_, _> =
            defaults.chain(inherited).chain(app.env.iter().cloned()).collect();
        let directory = match &app.directory {
            Some(asked) if !asked.is_dir() => {
                return Err(io::Error::other(format!("there is no directory {}", asked.display())));
            }
            Some(asked) => Some(asked),
            None => Some(&app.origin).filter(|origin| origin.is_dir()),
        };
        if let Some(directory) = directory
            && (host != ROOT || app.directory.is_some())
        {
            env.insert("PWD".into(), directory.into());
        }

        let image = app.image.as_ref().filter(|_| host != ROOT);
        let image = image.map(|bytes| load(&app.program, bytes)).transpose()?;
        let path = match &image {
            Some(image) => format!("/proc/{}/fd/{}", std::process::id(), image.as_raw_fd()).into(),
            None => {
                let places: Vec<&Path> =
                    [&app.origin].into_iter().chain(&app.directory).map(AsRef::as_ref).collect();
                let search = env.get(OsStr::new("PATH")).map(OsString::as_os_str);
                find_program(&app.program, search, &places)?
            }
        };
        let linkage = Linkage::of(&path);
        let has_mpich_abi = super::mpich_abi::provide(&linkage, &mut env)?;
        let entries =
            env.into_iter().map(|(name, value)| Ok((name.clone(), entry(&name, &value)?)));
        Ok(Self {
            path: c_string(&path)?,
            args: [&app.program]
                .into_iter()
                .chain(&app.args)
                .map(c_string)
                .collect::<Result<_, _>>()?,
            env: entries.collect::<io::Result<_>>()?,
            directory: directory.map(c_string).transpose()?,
            image: image.map(Rc::new),
            linkage,
            has_mpich_abi,
        })
    }

    /// Starts one rank. Its `variables` replace any of the same names.
    pub(super) fn start(
        &self,
        stdio: [BorrowedFd<'_>; 3],
        link: BorrowedFd<'_>,
        variables: &[(&str, String)],
        cpus: Option<&[usize]>,
    ) -> io::Result<(Process, OwnedFd)> {
        let own = variables.iter().map(|(name, value)| entry(name.as_ref(), value.as_ref()));
        let own = own.collect::<io::Result<Vec<_>>>()?;
        let shared =
            self.env.iter().filter(|(name, _)| !variables.iter().any(|own| **name == own.0));
        let env: Vec<&CStr> =
            shared.map(|(_, entry)| entry).chain(&own).map(AsRef::as_ref).collect();
        Process::start(&Recipe {
            path: &self.path,
            args: &self.args,
            env: &env,
            directory: self.directory.as_deref(),
            stdio,
            link: Some(link),
            cpus: cpus.map(crate::CpuMask::of),
            orphan_signal: libc::SIGKILL,
        })
    }
}

/// Looks for a bare name on the `search` path, and then, like a relative path, in `places`.
pub(crate) fn find_program(
    program: &OsStr,
    search: Option<&OsStr>,
    places: &[&Path],
) -> io::Result<PathBuf> {
    let is_bare = !program.as_bytes().contains(&b'/');
    let search = is_bare.then(|| search.unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref()));
    let directories = search.into_iter().flat_map(std::env::split_paths);
    let here = places.first().copied().unwrap_or(Path::new(""));
    let mut unusable = None;
    for directory in directories.chain(places.iter().map(PathBuf::from)) {
        let candidate = here.join(directory).join(program);
        match candidate.metadata() {
            Ok(found) if found.is_dir() && is_bare => {}
            Ok(found) if found.is_dir() => unusable = Some("it is a directory"),
            Ok(_) if rustix::fs::access(&candidate, Access::EXEC_OK).is_ok() => {
                return Ok(candidate);
            }
            Ok(_) => unusable = Some("it is not executable"),
            Err(_) => {}
        }
    }
    Err(match unusable {
        Some(why) => io::Error::new(io::ErrorKind::PermissionDenied, why),
        None => {
            let text = match (is_bare, Path::new(program).is_absolute()) {
                (true, _) => format!("not found on the PATH or in {}", here.display()),
                (_, false) => format!("not found from {}", here.display()),
                (_, true) => "not found".to_owned(),
            };
            io::Error::new(io::ErrorKind::NotFound, text)
        }
    })
}

/// The memory is named after the original, for [`original_of_preloaded`].
fn load(original: &OsStr, bytes: &[u8]) -> io::Result<OwnedFd> {
    let name = &original.as_bytes()[original.len().saturating_sub(MEMFD_NAME_BYTES_MAX)..];
    let image = rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC)?;
    sys::write_all(&image, bytes)?;
    Ok(image)
}

/// Turns what a preloaded rank sees as its own path into the path that it was copied from.
pub(crate) fn original_of_preloaded(path: &OsStr) -> &OsStr {
    let name = path.as_bytes().strip_prefix(b"/memfd:");
    name.and_then(|name| name.strip_suffix(b" (deleted)")).map_or(path, OsStr::from_bytes)
}

pub(super) fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    CString::new(text.as_ref().to_owned().into_vec())
        .map_err(|_| io::Error::other(format!("{:?} holds a zero byte", text.as_ref())))
}

pub(super) fn entry(name: &OsStr, value: &OsStr) -> io::Result<CString> {
    c_string([name, value].join(OsStr::new("=")))
}
