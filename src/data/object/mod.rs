//! Serde objects as bytes. This is the only module that knows of bincode.

mod limited;

use std::any::type_name;

use bincode::config::{Configuration, Fixint, LittleEndian, legacy};
use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::limited::Limits;
use crate::{Error, Result};

/// Integers of fixed width are the quicker, and make more wrong types show as a wrong length.
const FORMAT: Configuration<LittleEndian, Fixint> = legacy();

pub(crate) fn encode<T: Serialize + ?Sized>(object: &T) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec(object, FORMAT)
        .map_err(|error| cannot_encode(type_name::<T>(), error))
}

/// Decodes all of `bytes`, which rank `from` sent.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], from: usize) -> Result<T> {
    let limits = Limits::for_message(bytes.len());
    match bincode::serde::seed_decode_from_slice(limits.seed::<T>(), bytes, FORMAT) {
        Ok((object, used)) if used == bytes.len() => Ok(object),
        failed => Err(cannot_decode(type_name::<T>(), bytes.len(), from, failed.map(|it| it.1))),
    }
}

#[cold]
fn cannot_encode(type_name: &str, error: EncodeError) -> Error {
    let cause = match error {
        EncodeError::OtherString(text) => text,
        EncodeError::Serde(_) => {
            "bincode needs each sequence's length up front, so #[serde(flatten)] cannot work".into()
        }
        other => other.to_string(),
    };
    Error::Argument(format!("cannot serialize a {type_name}: {cause}"))
}

/// `used` is how many of the `bytes` made an object.
#[cold]
fn cannot_decode(
    type_name: &str,
    bytes: usize,
    from: usize,
    used: Result<usize, DecodeError>,
) -> Error {
    let cause = match used {
        Ok(used) => format!("{} are left over", bytes - used),
        Err(DecodeError::UnexpectedEnd { .. }) => "they end too soon".into(),
        Err(DecodeError::OtherString(text)) => text,
        Err(DecodeError::Serde(_)) => {
            "bincode cannot read untagged, internally tagged or flattened types".into()
        }
        Err(other) => other.to_string(),
    };
    Error::InvalidData(format!("the {bytes} bytes from rank {from} are no {type_name}: {cause}"))
}
