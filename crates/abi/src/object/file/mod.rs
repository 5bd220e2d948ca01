//! Open files.

mod access;
mod representation;

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rmpi::abi_support::{FileView, ParallelFile};

pub use self::access::{FileAccess, Whence};
pub use self::representation::{Conversions, Representation};
use super::datatype::too_large;
use crate::error::BoundHandler;
use crate::prelude::*;

/// Other libraries choose a driver by these. Here all mean the file system that holds the file.
const PREFIXES: [&str; 8] =
    ["ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "pvfs2:", "beegfs:"];

pub struct OpenFile {
    pub core: ParallelFile,
    pub mode: i32,
    /// To be deleted when it is closed, from whichever directory.
    pub delete_on_close: Option<PathBuf>,
    pub session: Option<Ref<SessionState>>,
    pub handler: HandlerSlot,
    pub hints: Hints,
    pub view: Guarded<Arc<View>>,
    /// How many bytes a split collective has moved, until its end call.
    pub split: Guarded<Option<usize>>,
}

impl Kind for OpenFile {
    const NULL: File = FILE_NULL;
    const NOUN: &str = "file";
    const CLASS: i32 = ERR_FILE;

    fn handler(&self) -> Option<&HandlerSlot> {
        Some(&self.handler)
    }
}

impl OpenFile {
    /// That of `MPI_FILE_NULL`: new files inherit it, and it takes the errors that have no file.
    pub fn default_handler() -> &'static HandlerSlot {
        static SLOT: LazyLock<HandlerSlot> = LazyLock::new(|| {
            let slot = HandlerSlot::new();
            slot.set(Handler::returning());
            slot
        });
        &SLOT
    }

    /// Sends `error` to the [default handler](Self::default_handler).
    pub fn with_default_handler(error: Error) -> Error {
        error.through(&BoundHandler(Self::default_handler().get(), FILE_NULL.word()))
    }

    pub fn path_of(name: Text) -> Result<&'static Path> {
        let name = name.bytes()?;
        let bare = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix.as_bytes()));
        Ok(Path::new(OsStr::from_bytes(bare.unwrap_or(name))))
    }

    /// The error class for what the system reported.
    pub fn class_of(cause: &std::io::Error) -> i32 {
        match cause.kind() {
            ErrorKind::NotFound => ERR_NO_SUCH_FILE,
            ErrorKind::PermissionDenied => ERR_ACCESS,
            ErrorKind::AlreadyExists => ERR_FILE_EXISTS,
            ErrorKind::StorageFull => ERR_NO_SPACE,
            ErrorKind::QuotaExceeded => ERR_QUOTA,
            ErrorKind::ReadOnlyFilesystem => ERR_READ_ONLY,
            ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => ERR_FILE_IN_USE,
            ErrorKind::InvalidFilename | ErrorKind::IsADirectory | ErrorKind::NotADirectory => {
                ERR_BAD_FILE
            }
            ErrorKind::InvalidInput => ERR_ARG,
            _ => ERR_IO,
        }
    }

    pub fn view(&self) -> Arc<View> {
        self.view.lock().clone()
    }

    pub fn require_writable(&self) -> Result<()> {
        if self.mode & MODE_RDONLY != 0 {
            return fail!(ERR_READ_ONLY, "the file was opened with MPI_MODE_RDONLY");
        }
        Ok(())
    }

    pub fn require_random_access(&self) -> Result<()> {
        if self.mode & MODE_SEQUENTIAL != 0 {
            let rule = "can only be read or written at the shared pointer";
            return fail!(ERR_UNSUPPORTED_OPERATION, "a file with MPI_MODE_SEQUENTIAL {rule}");
        }
        Ok(())
    }
}

impl File {
    /// As [`get`](Self::get), where a bad handle's error goes to the handler of `MPI_FILE_NULL`.
    pub fn opened(self) -> Result<&'static Object<OpenFile>> {
        self.get().map_err(OpenFile::with_default_handler)
    }
}

/// What `MPI_File_set_view` was given, and what the core makes of it.
pub struct View {
    pub displacement: Offset,
    pub etype: Ref<Type>,
    pub filetype: Ref<Type>,
    pub representation: Representation,
    /// In the file. It is not zero.
    pub etype_bytes: u64,
    pub core: FileView,
}

impl View {
    pub fn new(
        displacement: Offset,
        [etype, filetype]: [Datatype; 2],
        representation: Representation,
        mode: i32,
    ) -> Result<Self> {
        let (etype, filetype) = (etype.get()?.share(), filetype.get()?.share());
        let (etype_bytes, filetype_bytes) = (etype.bytes_of(1)?, filetype.bytes_of(1)?);
        if etype_bytes == 0 {
            return fail!(ERR_TYPE, "the etype is empty");
        }
        if filetype_bytes % etype_bytes != 0 {
            let sizes = format!("it has {filetype_bytes} bytes, and the etype {etype_bytes}");
            return fail!(ERR_TYPE, "the filetype is not made of etypes: {sizes}");
        }
        let tile = representation.map_of(&filetype)?;
        if tile.data().start < 0 {
            return fail!(ERR_IO, "the filetype has a negative displacement");
        }
        if !tile.shape.ascends() && mode & MODE_RDONLY == 0 {
            return fail!(ERR_IO, "the filetype goes back or overlaps, in a file that is written");
        }
        let core = FileView::new(displacement as u64, tile.layout(1)?, tile.extent());
        let etype_bytes = representation.map_of(&etype)?.bytes as u64;
        Ok(Self { displacement, etype, filetype, representation, etype_bytes, core })
    }

    /// The bytes of the view that come before `offset` etypes.
    pub fn position_of(&self, offset: Offset) -> Result<u64> {
        if offset < 0 {
            return fail!(ERR_ARG, "the offset {offset} is negative");
        }
        Ok(offset.checked_mul(self.etype_bytes as i64).ok_or_else(too_large)? as u64)
    }

    pub fn offset_of(&self, position: u64) -> Offset {
        (position / self.etype_bytes) as Offset
    }

    /// The byte of the file at `position`.
    pub fn locate(&self, position: u64) -> Result<Offset> {
        self.core.locate(position).try_into().map_err(|_| too_large())
    }
}
