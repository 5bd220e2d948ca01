//! Serde objects as bytes. This is the only module that knows of bincode.

mod limited;
mod note;

use std::any::type_name;
use std::panic::Location;

use bincode::config::{Configuration, Fixint, LittleEndian, legacy};
use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::limited::Limits;
use crate::error::Site;
use crate::{Error, Result};

/// Integers of fixed width are the quicker, and make more wrong types show as a wrong length.
const FORMAT: Configuration<LittleEndian, Fixint> = legacy();

/// `checked_at` is the call's site under `--check`.
pub(crate) fn encode<T: Serialize + ?Sized>(
    object: &T,
    checked_at: Option<&Location<'_>>,
) -> Result<Vec<u8>> {
    let mut bytes = bincode::serde::encode_to_vec(object, FORMAT)
        .map_err(|error| cannot_encode(type_name::<T>(), error))?;
    checked_at.inspect(|site| note::append(&mut bytes, type_name::<T>(), site));
    Ok(bytes)
}

/// Decodes all of `bytes`, which rank `from` sent, for the call at `site`. It also gives how many
/// were the object's own.
pub(crate) fn decode<T: DeserializeOwned>(
    bytes: &[u8],
    from: usize,
    site: Site,
) -> Result<(T, usize)> {
    let limits = Limits::for_message(bytes.len());
    match bincode::serde::seed_decode_from_slice(limits.seed::<T>(), bytes, FORMAT) {
        Ok((object, used)) if used == bytes.len() => Ok((object, used)),
        outcome => {
            let (own, note) = note::split(bytes).unzip();
            note.inspect(|note| note.compare(from, type_name::<T>(), site));
            let own_bytes = own.unwrap_or(bytes).len();
            let failure = match outcome {
                Ok((object, used)) if used == own_bytes => return Ok((object, used)),
                Ok((_, used)) if used > own_bytes => {
                    Err(DecodeError::UnexpectedEnd { additional: used - own_bytes })
                }
                failed => failed.map(|(_, used)| used),
            };
            Err(cannot_decode(type_name::<T>(), own_bytes, from, failure).at(site))
        }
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
