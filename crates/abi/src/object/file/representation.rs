//! Data representations: how a file holds values, and the way there and back.

use std::borrow::Cow;
use std::sync::Arc;

use rmpi::abi_support::Memory;

use crate::object::datatype::{Basic, TypeMap, external, stored_map, too_large};
use crate::prelude::*;

static REGISTERED: Guarded<Vec<Arc<Conversions>>> = Guarded::new(Vec::new());

/// A representation of the program's own.
pub struct Conversions {
    pub name: Vec<u8>,
    pub form: Form,
    pub read: ConversionFunction,
    pub write: ConversionFunction,
    pub extent: DatarepExtentFunction,
    pub state: Address,
}

#[derive(Clone)]
pub enum Representation {
    Native,
    /// The same as `Native`, since all ranks have one byte order.
    Internal,
    External32,
    Registered(Arc<Conversions>),
}

impl Representation {
    pub fn register(conversions: Conversions) -> Result<()> {
        let (mut registered, name) = (REGISTERED.lock(), &conversions.name);
        if Self::find(&registered, name).is_some() {
            let name = String::from_utf8_lossy(name);
            return fail!(ERR_DUP_DATAREP, "the data representation {name:?} exists already");
        }
        registered.push(Arc::new(conversions));
        Ok(())
    }

    fn find(registered: &[Arc<Conversions>], name: &[u8]) -> Option<Self> {
        let predefined = [Self::Native, Self::Internal, Self::External32];
        // Fortran programs write the predefined names in either case.
        let known = predefined.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        known
            .or_else(|| registered.iter().find(|it| it.name == name).cloned().map(Self::Registered))
    }

    pub fn named(name: Text) -> Result<Self> {
        let (found, name) = (Self::find(&REGISTERED.lock(), name.bytes()?), name.to_lossy()?);
        found.ok_or_else(|| error!(ERR_UNSUPPORTED_DATAREP, "{name:?} is no data representation"))
    }

    pub fn name(&self) -> &[u8] {
        match self {
            Self::Native => b"native",
            Self::Internal => b"internal",
            Self::External32 => b"external32",
            Self::Registered(conversions) => &conversions.name,
        }
    }

    /// Of one value in the file.
    fn bytes_of(&self, basic: &'static Basic) -> Result<i64> {
        match self {
            Self::Native | Self::Internal => Ok(basic.bytes()),
            Self::External32 => external::bytes(&basic.handle.get()?.map, 1),
            Self::Registered(it) => it.extent.call(basic.handle, it.state),
        }
    }

    /// Where a datatype's bytes lie in the file.
    pub fn map_of<'t>(&self, datatype: &'t Type) -> Result<Cow<'t, TypeMap>> {
        match self {
            Self::Native | Self::Internal => Ok(Cow::Borrowed(&datatype.map)),
            _ => stored_map(datatype, &|basic| self.bytes_of(basic)).map(Cow::Owned),
        }
    }

    /// `None` if the bytes of `data`, which has some, move as they are.
    pub(super) fn converter(
        &self,
        is_write: bool,
        (buffer, count, datatype): (Buffer, Count, Ref<Type>),
    ) -> Result<Option<Converter>> {
        let own = match self {
            Self::Native | Self::Internal => return Ok(None),
            Self::External32 => None,
            Self::Registered(it) if [it.read, it.write][usize::from(is_write)].is_null() => {
                return Ok(None);
            }
            Self::Registered(conversions) => Some(conversions.clone()),
        };
        let signature = &datatype.map.signature;
        let sizes = signature.census().map(|(_, basic)| Ok((basic.handle, self.bytes_of(basic)?)));
        let sizes = StoredSizes(sizes.collect::<Result<_>>()?);
        let file_bytes =
            signature.size(&|basic| sizes.of(basic)).and_then(|it| it.checked_mul(count));
        let (file_bytes, buffer) = (file_bytes.ok_or_else(too_large)?, buffer.exposed());
        Ok(Some(Converter { own, buffer, count, datatype, sizes, file_bytes }))
    }
}

/// The bytes that each of a datatype's basic datatypes takes in the file.
#[derive(Clone)]
struct StoredSizes(Vec<(Datatype, i64)>);

impl StoredSizes {
    fn of(&self, basic: &Basic) -> i64 {
        let found = self.0.iter().find(|(handle, _)| *handle == basic.handle);
        found.expect("it is in the signature").1
    }
}

/// What the start of a buffer is measured in.
#[derive(Clone, Copy)]
enum Unit {
    Values,
    NativeBytes,
    StoredBytes,
}

/// Converts one call's buffer.
#[derive(Clone)]
pub(super) struct Converter {
    /// `None` for `external32`.
    own: Option<Arc<Conversions>>,
    buffer: Address,
    count: Count,
    datatype: Ref<Type>,
    sizes: StoredSizes,
    file_bytes: i64,
}

impl Converter {
    pub(super) fn file_bytes(&self) -> usize {
        self.file_bytes as usize
    }

    /// The whole values among the first `amount` of the unit `given`, in the unit `wanted`.
    fn measure(&self, amount: i64, given: Unit, wanted: Unit) -> i64 {
        let [given, wanted] = [given, wanted].map(|unit| {
            move |basic: &'static Basic| match unit {
                Unit::Values => 1,
                Unit::NativeBytes => basic.bytes(),
                Unit::StoredBytes => self.sizes.of(basic),
            }
        });
        let measured = self.datatype.map.signature.measure(amount, &given, &wanted);
        measured.expect("the whole buffer was measured").0
    }

    pub(super) fn encode(&self, memory: &Memory) -> Result<Vec<u8>> {
        let mut stored = vec![0; self.file_bytes()];
        match &self.own {
            Some(own) => self.call(own, own.write, &mut stored)?,
            None => external::encode(&self.datatype.map, self.count, &memory.to_vec(), &mut stored),
        }
        Ok(stored)
    }

    /// Of `stored`, only the first `read` bytes were in the file. Gives how many of the buffer's
    /// bytes that fills.
    pub(super) fn decode(&self, stored: &mut [u8], read: usize, memory: &Memory) -> Result<usize> {
        let filled = self.measure(read as i64, Unit::StoredBytes, Unit::NativeBytes) as usize;
        if let Some(own) = &self.own {
            return self.call(own, own.read, &mut stored[..read]).map(|()| filled);
        }
        let mut native = vec![0; memory.bytes()];
        external::decode(&self.datatype.map, self.count, stored, &mut native);
        memory.unpack(&native[..filled]);
        Ok(filled)
    }

    fn call(
        &self,
        own: &Conversions,
        function: ConversionFunction,
        stored: &mut [u8],
    ) -> Result<()> {
        let values = self.measure(stored.len() as i64, Unit::StoredBytes, Unit::Values);
        // So that every count fits the `int` of the plain form.
        (0..values).step_by(i32::MAX as usize).try_for_each(|first| {
            let rest = &mut stored[self.measure(first, Unit::Values, Unit::StoredBytes) as usize..];
            let part = first..values.min(first + i64::from(i32::MAX));
            function.call(own.form, (self.buffer, self.datatype.handle()), part, rest, own.state)
        })
    }
}
