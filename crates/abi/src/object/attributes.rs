//! Values that a program caches on an object. No lock is held while its callbacks run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use crate::prelude::*;

/// Between the predefined keys of the two ABIs.
const KEYS: Range<i32> = 1024..1 << 29;

/// The value of an attribute.
#[derive(Clone)]
pub enum Attribute {
    Pointer(Address),
    /// Fortran has set it, so C gets its address.
    #[cfg(mpich)]
    Integer(Arc<Address>),
}

impl Attribute {
    pub fn for_c(&self) -> Address {
        match self {
            Self::Pointer(pointer) => *pointer,
            #[cfg(mpich)]
            Self::Integer(integer) => Address(Arc::as_ptr(integer).expose_provenance()),
        }
    }
}

#[cfg(mpich)]
impl Attribute {
    pub fn new(word: Address, is_integer: bool) -> Self {
        if is_integer { Self::Integer(Arc::new(word)) } else { Self::Pointer(word) }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Integer(_))
    }

    /// What was set, which is what Fortran gets.
    pub fn word(&self) -> Address {
        if let Self::Integer(integer) = self { **integer } else { self.for_c() }
    }
}

/// An attribute key. Attributes keep it valid after the program has freed it.
pub struct Keyval {
    key: i32,
    /// The null handle of the objects that it is for.
    kind: usize,
    functions: AttributeFunctions,
    /// Set if the functions are another language's.
    foreign: OnceLock<Box<dyn AttributeCallbacks>>,
}

struct Keyvals {
    live: BTreeMap<i32, Weak<Keyval>>,
    /// Those that the program has not freed.
    held: BTreeMap<i32, Arc<Keyval>>,
    next: i32,
}

static KEYVALS: Guarded<Keyvals> =
    Guarded::new(Keyvals { live: BTreeMap::new(), held: BTreeMap::new(), next: KEYS.start });

impl Keyval {
    pub fn create<T: Kind>(copy: CopyFunction, delete: DeleteFunction, state: Address) -> i32 {
        let mut keyvals = KEYVALS.lock();
        let mut candidates = (keyvals.next..KEYS.end).chain(KEYS);
        let key =
            candidates.find(|key| !keyvals.live.contains_key(key)).expect("memory ends first");
        keyvals.next = key + 1;
        let (functions, foreign) = (AttributeFunctions { copy, delete, state }, OnceLock::new());
        let keyval = Arc::new(Self { key, kind: T::NULL.word(), functions, foreign });
        keyvals.live.insert(key, Arc::downgrade(&keyval));
        keyvals.held.insert(key, keyval);
        key
    }

    pub fn free<T: Kind>(key: InOut<i32>) -> Result<()> {
        let keyval = Self::find::<T>(key.get()?)?;
        KEYVALS.lock().held.remove(&keyval.key);
        key.set(KEYVAL_INVALID)
    }

    #[cfg(mpich)]
    pub fn call_through(key: i32, copy: CopyProxy, delete: DeleteProxy) -> Result<()> {
        let found = KEYVALS.lock().held.get(&key).cloned();
        let keyval = found.ok_or_else(|| error!(ERR_KEYVAL, "{key} is not an attribute key"))?;
        keyval.foreign.get_or_init(|| Box::new(Proxied(keyval.functions, copy, delete)));
        Ok(())
    }

    fn callbacks(&self) -> &dyn AttributeCallbacks {
        self.foreign.get().map_or(&self.functions, Box::as_ref)
    }

    fn find<T: Kind>(key: i32) -> Result<Arc<Self>> {
        let found = KEYVALS.lock().live.get(&key).and_then(Weak::upgrade);
        match found {
            Some(keyval) if keyval.kind == T::NULL.word() => Ok(keyval),
            _ => fail!(ERR_KEYVAL, "{key} is not a key that the program made for a {}", T::NOUN),
        }
    }
}

impl Drop for Keyval {
    fn drop(&mut self) {
        KEYVALS.lock().live.remove(&self.key);
    }
}

/// In the order in which they were set.
pub struct Attributes(Guarded<Vec<(Arc<Keyval>, Attribute)>>);

impl Attributes {
    pub const fn new() -> Self {
        Self(Guarded::new(Vec::new()))
    }

    pub fn set<T: Kind>(&self, owner: Handle<T>, key: i32, value: Address) -> Result<()> {
        self.store(owner, key, Attribute::Pointer(value))
    }

    pub fn store<T: Kind>(&self, owner: Handle<T>, key: i32, value: Attribute) -> Result<()> {
        let keyval = Keyval::find::<T>(key)?;
        self.remove(owner.word(), &keyval)?;
        self.0.lock().push((keyval, value));
        Ok(())
    }

    pub fn get<T: Kind>(&self, key: i32, value: AddressOut, found: Out<i32>) -> Result<()> {
        let known = self.load::<T>(key)?.map(|known| known.for_c());
        known.map(|known| value.set(known)).transpose()?;
        found.set(known.is_some().into())
    }

    pub fn load<T: Kind>(&self, key: i32) -> Result<Option<Attribute>> {
        Ok(self.value(&*Keyval::find::<T>(key)?))
    }

    pub fn delete<T: Kind>(&self, owner: Handle<T>, key: i32) -> Result<()> {
        self.remove(owner.word(), &*Keyval::find::<T>(key)?)
    }

    /// Deletes them all, the latest first.
    pub fn clear(&self, owner: usize) -> Result<()> {
        loop {
            let Some((keyval, _)) = self.0.lock().last().cloned() else { return Ok(()) };
            self.remove(owner, &keyval)?;
        }
    }

    /// Gives a duplicate of `owner` the attributes that their callbacks copy.
    pub fn copy_to(&self, owner: usize, copies: &Self) -> Result<()> {
        let originals = self.0.lock().clone();
        for (keyval, value) in originals {
            let copy = keyval.callbacks().copy(owner, keyval.key, &value)?;
            copies.0.lock().extend(copy.map(|copy| (keyval, copy)));
        }
        Ok(())
    }

    fn value(&self, keyval: &Keyval) -> Option<Attribute> {
        self.0
            .lock()
            .iter()
            .find(|(held, _)| held.key == keyval.key)
            .map(|(_, value)| value.clone())
    }

    fn remove(&self, owner: usize, keyval: &Keyval) -> Result<()> {
        if let Some(value) = self.value(keyval) {
            keyval.callbacks().delete(owner, keyval.key, &value)?;
            self.0.lock().retain(|(held, _)| held.key != keyval.key);
        }
        Ok(())
    }
}
