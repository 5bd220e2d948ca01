//! Datatypes.

mod array;
mod basic;
pub mod external;
mod map;
mod signature;
mod stored;

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rmpi::abi_support::{Label, Layout};

pub use self::array::{Distribution, darray, subarray};
pub use self::basic::{BASICS, Basic, Class, Number, PAIRS};
pub use self::map::{TypeMap, too_large};
pub use self::signature::Signature;
pub use self::stored::stored_map;
use crate::prelude::*;

/// Every predefined handle has a place below this.
const PLACES: usize = 256;

/// How a datatype was made, as `MPI_Type_get_contents` tells it.
#[derive(Clone, Default)]
pub struct Recipe {
    pub combiner: i32,
    pub integers: Vec<i32>,
    pub addresses: Vec<Aint>,
    pub large_counts: Vec<LargeCount>,
    pub datatypes: Vec<Ref<Type>>,
}

impl Recipe {
    /// Of the integers, addresses, large counts and datatypes.
    pub fn lengths(&self) -> [i64; 4] {
        [self.integers.len(), self.addresses.len(), self.large_counts.len(), self.datatypes.len()]
            .map(|length| length as i64)
    }

    /// Fortran's kinds count as predefined, though they have no constant.
    pub fn is_predefined(&self) -> bool {
        matches!(
            self.combiner,
            COMBINER_NAMED | COMBINER_F90_REAL | COMBINER_F90_COMPLEX | COMBINER_F90_INTEGER
        )
    }
}

pub struct Type {
    /// Its size, if any number of elements lie in one run from the buffer's address. It is below
    /// 2^32.
    dense_bytes: Option<usize>,
    label: Label,
    is_committed: AtomicBool,
    pub map: TypeMap,
    pub recipe: Recipe,
    pub name: Name,
    pub attributes: Attributes,
    /// For the latest count, since a program tends to repeat itself.
    layout: Guarded<Option<(Count, Layout)>>,
}

impl Kind for Type {
    const NULL: Datatype = DATATYPE_NULL;
    const NOUN: &str = "datatype";
    const CLASS: i32 = ERR_TYPE;

    #[inline]
    fn predefined(handle: Datatype) -> Option<&'static Object<Self>> {
        static TABLE: LazyLock<[Option<Box<Object<Type>>>; PLACES]> = LazyLock::new(Type::table);
        TABLE.get(handle.place())?.as_deref()
    }
}

impl Type {
    pub fn new(map: TypeMap, recipe: Recipe) -> Self {
        let is_dense =
            map.shape.is_contiguous() && map.data().start == 0 && map.extent() == map.bytes;
        Self {
            dense_bytes: u32::try_from(map.bytes)
                .ok()
                .filter(|_| is_dense)
                .map(|bytes| bytes as usize),
            label: map.label(),
            is_committed: AtomicBool::new(false),
            map,
            recipe,
            name: Name::new(),
            attributes: Attributes::new(),
            layout: Guarded::new(None),
        }
    }

    fn table() -> [Option<Box<Object<Self>>>; PLACES] {
        let mut table = [const { None }; PLACES];
        let basics = BASICS.iter().map(|basic| (basic.handle, TypeMap::basic(basic)));
        let pairs =
            PAIRS.iter().map(|&(pair, value, index)| (pair, TypeMap::pair(pair, value, index)));
        let markers = [LB, UB].map(|marker| (marker, TypeMap::marker(marker)));
        for (handle, map) in basics.chain(pairs).chain(markers) {
            let named = Self::new(map, Recipe { combiner: COMBINER_NAMED, ..Recipe::default() });
            named.commit();
            table[handle.place()] = Some(Box::new(Object::predefined(handle, named)));
        }
        table
    }

    /// A handle that the program must free, unless it is predefined. It is another datatype, so
    /// that freeing it deletes none of this one's attributes.
    pub fn handle_to_free(this: &Ref<Self>) -> Datatype {
        if this.recipe.is_predefined() {
            return this.handle();
        }
        let is_committed = AtomicBool::new(this.is_committed());
        Handle::new(Self { is_committed, ..Self::new(this.map.clone(), this.recipe.clone()) })
    }

    pub fn commit(&self) {
        self.is_committed.store(true, Relaxed);
    }

    pub fn is_committed(&self) -> bool {
        self.is_committed.load(Relaxed)
    }

    /// `None` unless it is committed and dense.
    #[inline]
    pub fn dense_bytes(&self) -> Option<usize> {
        self.dense_bytes.filter(|_| self.is_committed.load(Relaxed))
    }

    #[inline]
    pub fn label(&self) -> Label {
        self.label
    }

    /// The packed length of `count` elements that are about to be moved.
    pub fn bytes_of(&self, count: Count) -> Result<i64> {
        length(count)?;
        if !self.is_committed() {
            return fail!(ERR_TYPE, "the datatype is not committed: call MPI_Type_commit first");
        }
        self.map.bytes.checked_mul(count).ok_or_else(too_large)
    }

    pub fn layout(&self, count: Count) -> Result<Layout> {
        match &mut *self.layout.lock() {
            Some((known, layout)) if *known == count => Ok(layout.clone()),
            cached => Ok(cached.insert((count, self.map.layout(count)?)).1.clone()),
        }
    }
}

impl Datatype {
    /// The name of its constant, if it is one.
    pub fn constant_name(self) -> Option<String> {
        constant_name("DATATYPE_NULL", self.word() as i64)
    }
}
