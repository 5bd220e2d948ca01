//! Code for a target, and how many times a launch runs it.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use rmpi::offload_support::name_of_element;
use rmpi::{Error, Result};

use crate::backend::{Declared, Function, Module, Passed};
use crate::memory::Device;

/// The text of some kernels, in OpenCL C or CUDA C++, for [`Target::compile`](crate::Target::compile).
///
/// A few macros let one text serve both:
///
/// | macro | OpenCL | CUDA |
/// |---|---|---|
/// | `KERNEL` | `__kernel` | `extern "C" __global__` |
/// | `GLOBAL` | `__global` | nothing |
/// | `GLOBAL_X`, `GLOBAL_Y`, `GLOBAL_Z` | `get_global_id`, as a `long` | the thread's index in the grid |
#[derive(Clone, Debug)]
pub struct KernelSource {
    definitions: String,
    text: String,
    allows_fma: bool,
}

impl KernelSource {
    /// With no definitions, and fused multiply-adds allowed.
    pub fn new(text: impl Into<String>) -> Self {
        Self { definitions: String::new(), text: text.into(), allows_fma: true }
    }

    /// Puts `#define name value` before the text.
    #[must_use]
    pub fn define(mut self, name: &str, value: impl Display) -> Self {
        let _ = writeln!(self.definitions, "#define {name} {value}");
        self
    }

    /// Keeps the compiler from fusing a product and a sum, so that they round as Rust's do.
    #[must_use]
    pub fn without_fma(self) -> Self {
        Self { allows_fma: false, ..self }
    }

    pub(crate) fn allows_fma(&self) -> bool {
        self.allows_fma
    }

    /// All of it, with the lines numbered as the program has them.
    pub(crate) fn after(&self, prelude: &str) -> String {
        format!(
            "{prelude}{}#line 1\n{}",
            self.definitions,
            self.text.trim_start_matches('\u{feff}')
        )
    }
}

/// Compiled kernels, from [`Target::compile`](crate::Target::compile).
pub struct Program {
    pub(crate) module: Arc<dyn Module>,
    pub(crate) device: Arc<Device>,
}

impl Program {
    /// The kernel of this name. CUDA finds only those that are `extern "C"`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let function =
            self.module.clone().function(name).map_err(|cause| self.device.error(cause))?;
        Ok(Kernel { function, name: name.into(), device: self.device.clone() })
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a program on {}", self.device.traits().name)
    }
}

/// What a target can launch: from [`Program::kernel`] or [`Target::function`](crate::Target::function).
pub struct Kernel {
    pub(crate) function: Box<dyn Function>,
    pub(crate) name: String,
    pub(crate) device: Arc<Device>,
}

impl Kernel {
    /// Compares the arguments with what the compiler has said of the parameters.
    pub(crate) fn check(&self, arguments: &[Passed]) -> Result<()> {
        let Some(parameters) = self.function.parameters() else { return Ok(()) };
        let refuse = |cause: fmt::Arguments<'_>| {
            Err(Error::Argument(self.device.blame(format_args!("{} {cause}", self.name))))
        };
        if parameters.len() != arguments.len() {
            return refuse(format_args!(
                "takes {} arguments, but is given {}",
                parameters.len(),
                arguments.len()
            ));
        }
        for (number, (parameter, argument)) in (1..).zip(parameters.iter().zip(arguments)) {
            let (is_pointer, bytes, element) = match *argument {
                Passed::Value { ref bytes, element } => (false, bytes.len(), element),
                Passed::Memory { element, .. } => (true, size_of::<u64>(), element),
                Passed::Object { .. } => {
                    return refuse(format_args!("is given an object, which only a rank takes"));
                }
            };
            let is_raw_memory =
                is_pointer && element == rmpi::offload_support::element_code::<u8>();
            let fits = parameter.is_pointer.is_none_or(|it| it == is_pointer)
                && parameter.bytes.is_none_or(|it| it == bytes)
                && parameter.element.is_none_or(|it| it == element || is_raw_memory);
            if !fits {
                let given = Declared {
                    is_pointer: Some(is_pointer),
                    bytes: Some(bytes),
                    element: Some(element),
                };
                return refuse(format_args!(
                    "takes {parameter} as argument {number}, but is given {given}"
                ));
            }
        }
        Ok(())
    }
}

impl Display for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.is_pointer, self.element.map(name_of_element), self.bytes) {
            (Some(true), Some(element), _) => write!(f, "a pointer to {element}"),
            (Some(true), None, _) => write!(f, "a pointer"),
            (_, Some(element), Some(bytes)) => write!(f, "a value of {element} ({bytes} bytes)"),
            (_, Some(element), None) => write!(f, "a value of {element}"),
            (_, None, Some(bytes)) => write!(f, "{bytes} bytes"),
            (_, None, None) => write!(f, "a value"),
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.name, self.device.traits().name)
    }
}

/// How many threads a launch has, along up to three axes. It is made from a number or an array, whose
/// first axis is the fastest.
///
/// A device runs threads in groups, and may round an extent up to whole ones. So a kernel must ignore
/// the indices that lie beyond its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub(crate) items: [usize; 3],
    pub(crate) group: Option<[usize; 3]>,
    pub(crate) axes: u8,
}

fn padded<const D: usize>(counts: [usize; D]) -> [usize; 3] {
    const { assert!(matches!(D, 1..=3), "an extent has 1 to 3 axes") };
    std::array::from_fn(|axis| counts.get(axis).copied().unwrap_or(1))
}

impl Extent {
    /// With the shape of a work group, or block, which the target otherwise picks.
    pub fn grouped<const D: usize>(items: [usize; D], group: [usize; D]) -> Self {
        Self { group: Some(padded(group)), ..items.into() }
    }

    /// Whether its groups have threads, and rounding up to them cannot overflow.
    pub(crate) fn is_sound(&self) -> bool {
        let rounded = |axis: usize| {
            self.items[axis].checked_next_multiple_of(self.group.map_or(1, |it| it[axis]))
        };
        (0..3).all(|axis| rounded(axis).is_some())
    }
}

impl From<usize> for Extent {
    fn from(items: usize) -> Self {
        [items].into()
    }
}

impl<const D: usize> From<[usize; D]> for Extent {
    fn from(items: [usize; D]) -> Self {
        Self { items: padded(items), group: None, axes: D as u8 }
    }
}
