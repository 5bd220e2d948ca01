//! Replacing a file as a whole: the ranks write a *draft* beside it, which then takes its name.
//!
//! A file's draft always has the same name, so the one that a killed job leaves goes with the next
//! attempt. Rank 0 holds a lock on it, which tells a live draft from such a one.
//!
//! On another host that name may lead to another file: a leftover in a directory that is not shared,
//! or, through a stale cache, the last draft, which is now the old file. So a new draft holds a random
//! *token* until every rank has read it. Inode numbers would not do: they may differ between hosts.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{self, Disk};
use super::group::FileGroup;
use super::opened::Opened;
use super::{AccessMode, Coordination, File, damaged, invalid};
use crate::p2p::Site;
use crate::p2p::round::Kind;
use crate::sys::errno;
use crate::sys::file::{self as system, Lock};
use crate::{Comm, Error, Result};

/// No write reaches this byte, so its lock is in nobody's way.
const CLAIMED: Range<u64> = i64::MAX as u64 - 1..i64::MAX as u64;
/// Leaves room for the draft's affixes in a name of 255 bytes.
const NAME_BYTES_MAX: usize = 240;
/// As many as the kernel follows.
const LINKS_MAX: usize = 40;
const DRAFT_SUFFIX: &[u8] = b".partial";
const TOKEN_BYTES: usize = size_of::<u64>();
const READ_WRITE: AccessMode =
    AccessMode { read: true, write: true, create: false, exclusive: false, truncate: false };

impl Comm {
    /// Has `write` fill a new file, and puts that in the place of `path` once every rank has
    /// succeeded and all is on the storage device. Whatever fails or is killed, `path` is the old
    /// file or the new one, whole. It is a collective call.
    ///
    /// A rank on which `write` fails returns that error at once. The others get its cause from their
    /// next collective call on the file, or when their `write` has returned. The new file gets the
    /// old one's permissions, and a symbolic link is followed.
    ///
    /// ```
    /// # let path = std::env::temp_dir().join(format!("rmpi-doc-replace-{}", std::process::id()));
    /// # rmpi::local(3, |world| {
    /// let state = [world.rank() as u8; 2];
    /// world.replace_file(&path, |file| file.write_all(rmpi::Pointer::Shared, &state))?;
    /// assert_eq!(std::fs::read(&path)?, [0, 0, 1, 1, 2, 2]);
    /// # Ok(()) }).unwrap();
    /// # std::fs::remove_file(path).unwrap();
    /// ```
    #[track_caller]
    pub fn replace_file<T>(
        &self,
        path: impl AsRef<Path>,
        write: impl FnOnce(&File) -> Result<T>,
    ) -> Result<T> {
        let replacement = Replacement::begin(self, path.as_ref())?;
        let site = Location::caller();
        let value =
            write(&replacement.file).inspect_err(|error| replacement.give_up(error, site))?;
        replacement.finish()?;
        Ok(value)
    }
}

struct Replacement {
    /// `None` for a device, which is written in place. First, so that it is removed while it is open
    /// and no other file can have its inode.
    _draft: Option<Draft>,
    /// Only rank 0 has it.
    claim: Option<Claim>,
    file: File,
}

impl Replacement {
    #[track_caller]
    fn begin(comm: &Comm, path: &Path) -> Result<Self> {
        let (mut group, site) = (FileGroup::new(comm, path)?, Location::caller());
        group.has_abort_checks = true;
        let call = group.call(Kind::FileReplace, site);
        let token = RandomState::new().hash_one(path).to_ne_bytes();
        let first = call.on_root("write", || {
            let Some(claim) = Claim::create(path)? else {
                return Ok((Disk::open(path, READ_WRITE)?, None));
            };
            let disk = Disk::open(&claim.draft.path, READ_WRITE)?;
            disk.write_parts(0, &token, std::iter::once(0..TOKEN_BYTES))?;
            if comm.context.nodes().count() > 1 {
                disk.sync()?;
            }
            Ok((disk, Some(claim)))
        })?;
        let (first, claim) = first.map_or((None, None), |(disk, claim)| (Some(disk), claim));
        let name = claim.as_ref().map_or(&[][..], |claim| claim.draft.path.as_os_str().as_bytes());
        let notice = call.broadcast(0, [&token, name].concat())?;
        let (token, name) = notice.split_at_checked(TOKEN_BYTES).ok_or_else(damaged)?;
        if !(name.is_empty() || name.ends_with(DRAFT_SUFFIX)) {
            return Err(damaged());
        }
        let draft = (!name.is_empty()).then(|| Path::new(OsStr::from_bytes(name)));
        if let (Some(draft), None) = (draft, &claim) {
            // This has an NFS client check the names that it has cached.
            let _ = fs::File::open(directory_of(draft));
        }
        let mut opened = Opened::join(group, first, (draft.unwrap_or(path), READ_WRITE), site)?;
        opened.disk.awaits_sync = true;
        let draft = draft.map(|path| Draft::recognize(&opened, path, token, site)).transpose()?;
        Ok(Self { _draft: draft, claim, file: File(Arc::new(opened)) })
    }

    /// Tells the others, but waits for nobody: they may be waiting for this rank, outside the file.
    fn give_up(&self, error: &Error, site: Site) {
        let group = self.file.0.group.clone();
        let cause = match error {
            Error::File { rank, path, cause, .. }
                if *rank == group.comm.rank() && *path == group.path =>
            {
                let described = || io::Error::new(cause.kind(), cause.to_string());
                cause.raw_os_error().map_or_else(described, io::Error::from_raw_os_error)
            }
            _ => io::Error::other(format!("that rank gave up: {error}")),
        };
        let answer = move || group.check_for_abort(Err(cause), site);
        drop(self.file.0.enqueue(Coordination::Collective, site, answer));
    }

    #[track_caller]
    fn finish(self) -> Result<()> {
        let File(file) = &self.file;
        let call = file.begin_collective(Kind::FileReplace)?;
        file.check_writes(call, "replace")?;
        call.agree("sync", file.disk.sync())?;
        call.on_root("replace", || self.claim.as_ref().map_or(Ok(()), Claim::commit)).map(drop)
    }
}

/// Removes the draft when it is dropped, unless that has been renamed.
struct Draft {
    path: PathBuf,
    inode: u64,
}

impl Draft {
    /// Fails on every rank unless all find `token` in `file`, which is then emptied.
    fn recognize(file: &Opened, path: &Path, token: &[u8], site: Site) -> Result<Self> {
        let (call, mut found) = (file.group.call(Kind::FileReplace, site), [0; TOKEN_BYTES]);
        let inode = match file.disk.read_exact(0, &mut found) {
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
            Ok(()) if found == token => file.disk.metadata().map(|metadata| metadata.ino()),
            _ => Err(io::Error::other(format!(
                "its {} is not the one that rank 0 has made: is the directory shared?",
                path.display()
            ))),
        };
        let draft = Self { path: path.to_owned(), inode: call.agree("open", inode)? };
        // On every host, so that no cache keeps the token.
        let (rank, nodes) = (file.group.comm.rank(), file.group.comm.context.nodes());
        let leads = nodes.members(nodes.my_node())[0] as usize == rank;
        call.agree("write", if leads { file.disk.set_len(0) } else { Ok(()) })?;
        Ok(draft)
    }

    fn is_there(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|metadata| metadata.ino() == self.inode)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.is_there() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Rank 0's lock on the draft, and what it needs to rename it.
struct Claim {
    /// First, so that it is removed while it is locked.
    draft: Draft,
    locked: fs::File,
    target: PathBuf,
    /// The old file's, if there is one.
    permissions: Option<Permissions>,
}

impl Claim {
    /// Creates the draft for `path`, unless that is a device.
    fn create(path: &Path) -> io::Result<Option<Self>> {
        let permissions = match fs::metadata(path) {
            Ok(old) if old.is_file() => Some(old.permissions()),
            Ok(old) if old.is_dir() => {
                return Err(io::Error::from_raw_os_error(errno::IS_DIRECTORY));
            }
            Ok(old) if old.file_type().is_char_device() => return Ok(None),
            Ok(_) => return Err(invalid("it is no regular file")),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let target = follow_links(path);
        let name = target.file_name().filter(|_| !target.as_os_str().as_bytes().ends_with(b"/"));
        let name = name.ok_or_else(|| invalid("it is no file's name"))?.as_bytes();
        let name = [b".", &name[..name.len().min(NAME_BYTES_MAX)], DRAFT_SUFFIX].concat();
        let path = target.with_file_name(OsStr::from_bytes(&name));

        Self::remove_stale(&path)?;
        // No more readable than the old file, while the other ranks can still open it.
        let mode = permissions.as_ref().map_or(0o666, |old| old.mode() & 0o777 | 0o600);
        let mut options = fs::File::options();
        let locked =
            options.write(true).create_new(true).mode(mode).open(&path).map_err(|error| {
                let in_the_way = || io::Error::other(format!("{} is in the way", path.display()));
                if error.kind() == ErrorKind::AlreadyExists { in_the_way() } else { error }
            })?;
        let draft = Self::lock(&locked, &path, Lock::ExclusiveIfFree)?;
        Ok(Some(Self { draft, locked, target, permissions }))
    }

    /// Removes a draft at `path` that is known to be nobody's, and fails for any other.
    fn remove_stale(path: &Path) -> io::Result<()> {
        let open = |writes: bool| {
            let (mut options, flags) = (fs::File::options(), system::NOFOLLOW | system::NONBLOCK);
            options.read(!writes).write(writes).custom_flags(flags).open(path)
        };
        let (opened, lock) = match open(true) {
            // A draft gets the old file's permissions shortly before its name.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                (open(false), Lock::SharedIfFree)
            }
            opened => (opened, Lock::ExclusiveIfFree),
        };
        match opened {
            Ok(stale) => Self::lock(&stale, path, lock).map(drop),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => {
                let cause = format!("{} is in the way, and may be in use: {error}", path.display());
                Err(io::Error::other(cause))
            }
        }
    }

    /// Makes the draft at `path` this rank's own. A file system without locks refuses nobody.
    fn lock(file: &fs::File, path: &Path, lock: Lock) -> io::Result<Draft> {
        let locked = system::lock(file, &CLAIMED, lock);
        if locked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            return Err(taken());
        }
        let draft = Draft { path: path.to_owned(), inode: file.metadata()?.ino() };
        if draft.is_there() { Ok(draft) } else { Err(taken()) }
    }

    fn commit(&self) -> io::Result<()> {
        if let Some(permissions) = &self.permissions {
            // Some file systems have none.
            let _ = self.locked.set_permissions(permissions.clone());
        }
        disk::sync(&self.locked)?;
        // Only now, since the sync may take long.
        if !self.draft.is_there() {
            return Err(taken());
        }
        fs::rename(&self.draft.path, &self.target)?;
        match fs::File::open(directory_of(&self.target)) {
            // A directory may be writable and not readable.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            directory => disk::sync(&directory?),
        }
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

fn taken() -> io::Error {
    io::Error::new(ErrorKind::ResourceBusy, "somebody else is replacing it")
}

/// Where a chain of symbolic links ends, even if nothing is there yet.
fn follow_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), follow);
    chain.take(LINKS_MAX + 1).last().expect("it begins with the path")
}
