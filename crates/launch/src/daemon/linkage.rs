//! What an ELF file says about how it was built and linked.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use elf::ElfStream;
use elf::abi::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_STRTAB, PT_LOAD};
use elf::endian::AnyEndian;

/// No soname is longer. A library without one may be named by a longer path, and is no MPI's.
const NAME_BYTES_MAX: usize = 256;
const LIBRARIES_MAX: usize = 1024;

/// Empty for a script or a static program.
#[derive(Default)]
pub(super) struct Linkage {
    pub(super) needed: Vec<String>,
    /// An old-style `RPATH` outranks the library path, unless there is a `RUNPATH` too.
    pub(super) has_rpath: bool,
}

impl Linkage {
    pub(super) fn of(program: &Path) -> Self {
        open(program).and_then(|file| Self::read(&file)).unwrap_or_default()
    }

    /// Finds the names by their address, since a program needs no section headers.
    fn read(file: &File) -> Option<Self> {
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
        let segments = elf.segments().clone();
        let dynamic = elf.dynamic().ok()??;
        let values = |tag| dynamic.iter().filter(move |it| it.d_tag == tag).map(|it| it.d_val());
        let address = values(DT_STRTAB).next()?;
        let names = segments.iter().filter(|it| it.p_type == PT_LOAD).find_map(|segment| {
            let offset = address.checked_sub(segment.p_vaddr).filter(|&it| it < segment.p_filesz);
            segment.p_offset.checked_add(offset?)
        })?;
        let name = |offset| {
            let mut name = [0; NAME_BYTES_MAX];
            file.read_at(&mut name, names.checked_add(offset)?).ok()?;
            Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
        };
        Some(Self {
            needed: values(DT_NEEDED).take(LIBRARIES_MAX).filter_map(name).collect(),
            has_rpath: values(DT_RPATH).next().is_some() && values(DT_RUNPATH).next().is_none(),
        })
    }

    pub(super) fn needs(&self, is_it: impl Fn(&str) -> bool) -> bool {
        self.needed.iter().any(|library| is_it(library))
    }
}

/// Compilers sign the section `.comment`. `None` if that was stripped.
pub(super) fn is_rust(library: &Path) -> Option<bool> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(open(library)?).ok()?;
    let comment = *elf.section_header_by_name(".comment").ok()??;
    Some(String::from_utf8_lossy(elf.section_data(&comment).ok()?.0).contains("rustc"))
}

fn open(path: &Path) -> Option<File> {
    // Opening anything else, such as a pipe, might block.
    path.is_file().then(|| File::open(path).ok())?
}
