//! The wrappers' own flags, in the spellings of Open MPI and of MPICH.

use std::ffi::OsStr;

pub enum Flag {
    /// Print the command instead of running it.
    Show,
    /// The same for a command that does not link.
    ShowCompiling,
    /// Print one part of it.
    ShowPart(Part),
    Compiler(String),
}

pub enum Part {
    Compiler,
    CompileFlags,
    LinkFlags,
    IncludeDirectories,
    LibraryDirectories,
    Libraries,
    Version,
}

impl Flag {
    /// `None` if it is the compiler's.
    pub fn parse(argument: &OsStr) -> Option<Self> {
        let name = argument.to_str()?.strip_prefix('-')?;
        let name = name.strip_prefix('-').unwrap_or(name);
        if let Some(("cc" | "cxx" | "CC", compiler)) = name.split_once('=') {
            return Some(Self::Compiler(compiler.into()));
        }
        Some(match &name.replace('_', "-")[..] {
            "show" | "showme" | "link-info" => Self::Show,
            "compile-info" => Self::ShowCompiling,
            "showme:command" => Self::ShowPart(Part::Compiler),
            "showme:compile" | "show-compile-info" => Self::ShowPart(Part::CompileFlags),
            "showme:link" | "show-link-info" => Self::ShowPart(Part::LinkFlags),
            "showme:incdirs" => Self::ShowPart(Part::IncludeDirectories),
            "showme:libdirs" => Self::ShowPart(Part::LibraryDirectories),
            "showme:libs" => Self::ShowPart(Part::Libraries),
            "showme:version" => Self::ShowPart(Part::Version),
            _ => return None,
        })
    }
}
