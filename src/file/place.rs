//! Where in a file a Rust program reads or writes.

use super::queue::Coordination;
use super::transfer::{Start, Transfer};
use super::view::FileView;
use crate::data::ElementType;
use crate::{Element, Layout};

/// A position in a [`File`](crate::File) that moves past what is read or written at it. Both start
/// at byte 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pointer {
    /// This rank's own.
    Own,
    /// The one that all ranks share. Independent calls take their turns as they come, and in a
    /// collective call the ranks' buffers follow each other in rank order. A nonblocking collective
    /// call takes its turn once all ranks have started it, so a later independent call may come first.
    Shared,
}

/// Where in a [`File`](crate::File) a buffer's elements lie. Calls take anything that converts:
///
/// | argument | the elements lie |
/// |---|---|
/// | a `u64` | in a row, from that byte on |
/// | a [`Pointer`] | in a row, from where it is |
/// | [`layout.at(offset)`](Layout::at) | where the layout picks them: MPI's view |
#[derive(Clone, Debug)]
pub struct Place {
    view: FileView,
    start: Start,
    layout: Option<LayoutInfo>,
}

/// What a layout asks of the buffer.
#[derive(Clone, Copy, Debug)]
struct LayoutInfo {
    element: ElementType,
    bytes: usize,
    repeated: Option<usize>,
}

// No other integer may convert: a bare literal, as in `file.write(0, ..)`, would then be an `i32`.
impl From<u64> for Place {
    fn from(offset: u64) -> Self {
        Self { view: FileView::WHOLE, start: Start::At(offset), layout: None }
    }
}

impl From<Pointer> for Place {
    fn from(pointer: Pointer) -> Self {
        let start = if pointer == Pointer::Own { Start::Own } else { Start::Shared };
        Self { start, ..Self::from(0) }
    }
}

impl<T: Element> Layout<T> {
    /// Its elements of an array that lies in a [`File`](crate::File) from byte `offset` on. The
    /// buffer must have exactly as many.
    pub fn at(&self, offset: u64) -> Place {
        let (shape, repeated) = self.shape_and_repeat();
        Place {
            view: FileView::of_shape(offset, shape.clone(), shape.span().len() as i64),
            start: Start::At(0),
            layout: Some(LayoutInfo {
                element: ElementType::of::<T>(),
                bytes: shape.bytes(),
                repeated,
            }),
        }
    }
}

/// What a call knows of its buffer.
#[derive(Clone, Copy)]
pub(super) struct BufferInfo {
    pub(super) element: ElementType,
    pub(super) bytes: usize,
    pub(super) is_written: bool,
}

impl LayoutInfo {
    fn mistake(self, buffer: BufferInfo) -> Option<String> {
        if self.bytes != buffer.bytes || !self.element.agrees_with(buffer.element) {
            let count = |bytes: usize, element: ElementType| {
                format!("{} elements ({element})", bytes / element.bytes())
            };
            let (picked, held) =
                (count(self.bytes, self.element), count(buffer.bytes, buffer.element));
            return Some(format!("the layout picks {picked}, but the buffer has {held}"));
        }
        let index = self.repeated.filter(|_| buffer.is_written)?;
        Some(format!("the layout names element {index} twice, so it can only be read"))
    }
}

impl Place {
    #[track_caller]
    pub(super) fn transfer(self, coordination: Coordination, buffer: BufferInfo) -> Transfer {
        let Self { view, start, layout } = self;
        let mistake = layout.and_then(|layout| layout.mistake(buffer));
        Transfer { coordination, view, start, mistake, site: std::panic::Location::caller() }
    }
}
