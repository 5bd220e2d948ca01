//! Where in the program a call was made.

use std::fmt;
use std::panic::Location;
use std::sync::OnceLock;

/// A call's file and line.
pub(crate) type Site = &'static Location<'static>;

/// Gives the MPI function whose call was recorded at a site, if it was one.
pub type SiteNamer = fn(&Location<'_>) -> Option<&'static str>;

static SITE_NAMER: OnceLock<SiteNamer> = OnceLock::new();

/// Has reports name a C caller's MPI function, since it has no Rust call site.
pub fn name_sites_with(namer: SiteNamer) {
    SITE_NAMER.get_or_init(|| namer);
}

/// The MPI function behind `site`, if the call came through the C ABI.
pub(crate) fn function_at(site: &Location<'_>) -> Option<&'static str> {
    SITE_NAMER.get()?(site)
}

/// The end of an error's text, in the words of a deadlock report.
pub(super) struct At(pub(super) Option<Site>);

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |site| write!(f, ", at {}:{}", site.file(), site.line()))
    }
}
