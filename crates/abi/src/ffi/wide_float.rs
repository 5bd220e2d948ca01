//! The floating-point types that Rust lacks, through `wide_float.c`.

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Format {
    Half,
    LongDouble,
    Quad,
}

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Shape {
    Real,
    Complex,
    /// A value, then an `int`.
    Located,
}

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Arithmetic {
    Sum,
    Product,
    Min,
    Max,
}

unsafe extern "C" {
    fn rmpi_combine(
        _: Format,
        _: Shape,
        _: Arithmetic,
        left: *const u8,
        right: *mut u8,
        bytes: usize,
    ) -> i32;
    #[link_name = "rmpi_long_double_to_quad"]
    pub safe fn long_double_to_quad(value: &mut [u8; 16]);
    #[link_name = "rmpi_quad_to_long_double"]
    pub safe fn quad_to_long_double(value: &mut [u8; 16]);
}

#[derive(Clone, Copy)]
pub struct Kernel(pub Format, pub Shape, pub Arithmetic);

impl Kernel {
    pub fn element_bytes(self) -> usize {
        let value = if let Format::Half = self.0 { 2 } else { 16 };
        match self.1 {
            Shape::Real => value,
            Shape::Complex => 2 * value,
            Shape::Located => value + size_of::<i32>(),
        }
    }

    /// `right = left ∘ right`. Returns whether the C compiler had the format.
    pub fn apply(self, left: &[u8], right: &mut [u8]) -> bool {
        assert!(left.len() == right.len() && left.len().is_multiple_of(self.element_bytes()));
        // SAFETY: both hold that many bytes, in whole elements.
        unsafe {
            rmpi_combine(self.0, self.1, self.2, left.as_ptr(), right.as_mut_ptr(), left.len()) != 0
        }
    }
}
