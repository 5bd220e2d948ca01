//! Collectives of serde objects.
//!
//! An object travels as its encoding and a last byte. A rank that has none to give sends why, so
//! every call runs to its end on every rank, and leaves nothing behind for the next.

use std::panic::Location;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{blocks_of, check};
use crate::collective::{self, Intent, Sink, Source};
use crate::data::object;
use crate::p2p::Site;
use crate::p2p::round::Kind;
use crate::{Comm, Error, Parts, Result};

/// # Collectives of objects
///
/// These take the same types as [`send_object`](Self::send_object). If an object cannot be
/// serialized or decoded, no rank is left waiting: the call fails on the rank where that happened,
/// and on those that were to receive the object or a result made from it.
impl Comm {
    /// Gives every rank the root's `object`, which must be `Some`. The other ranks' is ignored.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let read = (world.rank() == 0).then(|| vec!["--size".to_owned(), "64".to_owned()]);
    /// let arguments = world.broadcast_object(0, read)?;
    /// assert_eq!(arguments, ["--size", "64"]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast_object<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        object: Option<T>,
    ) -> Result<T> {
        let site = Location::caller();
        let no_object =
            || Error::Argument("the root of broadcast_object gave None".into()).at(site);
        let mut own = (self.rank() == root).then(|| object.ok_or_else(no_object));
        let mut encoding = own.as_mut().map(|own| self.pack(own, site)).unwrap_or_default();
        self.run(intent(Kind::BroadcastObject, root), Source::InPlace, Sink::vec(&mut encoding))?;
        own.unwrap_or_else(|| unpack(&encoding, root, site))
    }

    /// Gives the root every rank's `object`, in rank order.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// if let Some(stars) = world.gather_object(0, &"*".repeat(world.rank()))? {
    ///     assert_eq!(stars, ["", "*", "**"]);
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn gather_object<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        object: &T,
    ) -> Result<Option<Vec<T>>> {
        let (mut own, site) = (Ok(object), Location::caller());
        let encoding = self.pack(&mut own, site);
        let encodings =
            self.run_for_parts(intent(Kind::GatherObject, root), Source::of(&encoding))?;
        own?;
        (self.rank() == root).then(|| unpack_each(&encodings, site)).transpose()
    }

    /// Gives each rank its own of the root's `objects`, which are one for each rank. The other
    /// ranks' are ignored.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let files = if world.rank() == 0 { vec!["a.dat", "b.dat", "c.dat"] } else { Vec::new() };
    /// let mine: String = world.scatter_object(0, files.into_iter().map(String::from))?;
    /// assert_eq!(mine, ["a.dat", "b.dat", "c.dat"][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn scatter_object<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        objects: impl IntoIterator<Item = T>,
    ) -> Result<T> {
        let site = Location::caller();
        let (encodings, failure) =
            if self.rank() == root { self.pack_each(objects, site) } else { Default::default() };
        let encoding =
            self.run_for_vec(intent(Kind::ScatterObject, root), blocks_of(&encodings))?;
        failure.map_or_else(|| unpack(&encoding, root, site), Err)
    }

    /// Gives every rank every rank's `object`, in rank order.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// assert_eq!(world.allgather_object(&"*".repeat(world.rank()))?, ["", "*", "**"]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn allgather_object<T: Serialize + DeserializeOwned>(&self, object: &T) -> Result<Vec<T>> {
        let (mut own, site) = (Ok(object), Location::caller());
        let encoding = self.pack(&mut own, site);
        let encodings =
            self.run_for_parts(intent(Kind::AllgatherObject, 0), Source::of(&encoding))?;
        own.and_then(|_| unpack_each(&encodings, site))
    }

    /// Sends each rank its own of `objects`, which are one for each rank, and returns what each had
    /// for this one.
    ///
    /// ```
    /// # rmpi::local(2, |world| {
    /// let letters = (0..2).map(|to| format!("from {} to {to}", world.rank()));
    /// assert_eq!(world.alltoall_object(letters)?[1], format!("from 1 to {}", world.rank()));
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn alltoall_object<T: Serialize + DeserializeOwned>(
        &self,
        objects: impl IntoIterator<Item = T>,
    ) -> Result<Vec<T>> {
        let site = Location::caller();
        let (encodings, failure) = self.pack_each(objects, site);
        let encodings =
            self.run_for_parts(intent(Kind::AlltoallObject, 0), blocks_of(&encodings))?;
        failure.map_or_else(|| unpack_each(&encodings, site), Err)
    }

    /// Combines every rank's `object`, and gives the root the result.
    ///
    /// `combine` must be associative, and need not be commutative: its left argument always stands
    /// for lower ranks than its right.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// let digit = world.rank().to_string();
    /// if let Some(digits) = world.reduce_object(2, digit, |left, right| left + &right)? {
    ///     assert_eq!(digits, "0123");
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn reduce_object<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        object: T,
        mut combine: impl FnMut(T, T) -> T,
    ) -> Result<Option<T>> {
        let combine = |left: Result<T>, right: Result<T>| Ok(combine(left?, right?));
        let (intent, site) = (intent(Kind::ReduceObject, root), Location::caller());
        let signature = intent.check(&self.context).map(|()| intent.signature(&self.context))?;
        let subtotal = collective::blocking(&self.context, signature, async |round| {
            let pack = |subtotal: &mut Result<T>| self.pack(subtotal, site);
            let unpack = |encoding: &[u8], from| unpack(encoding, from, site);
            collective::reduce_object(round, root, Ok(object), combine, pack, unpack).await
        })??;
        Ok((self.rank() == root).then_some(subtotal))
    }

    /// The encoding for `outcome`, which becomes an error if its object cannot be serialized.
    fn pack<T: Serialize>(&self, outcome: &mut Result<T>, site: Site) -> Vec<u8> {
        let encode = |object| self.encoding_of(object, site);
        outcome.as_ref().map_err(Error::clone).and_then(encode).unwrap_or_else(|error| {
            let encoding = self.failure_notice(&error);
            *outcome = Err(error);
            encoding
        })
    }

    /// An encoding for each rank, and why they all stand for a failure if they do.
    #[track_caller]
    fn pack_each<T: Serialize>(
        &self,
        objects: impl IntoIterator<Item = T>,
        site: Site,
    ) -> (Vec<Vec<u8>>, Option<Error>) {
        let objects = Vec::from_iter(objects);
        let encode = |()| objects.iter().map(|object| self.encoding_of(object, site)).collect();
        match check::one_for_each_rank("objects", objects.len(), self.size()).and_then(encode) {
            Ok(encodings) => (encodings, None),
            Err(error) => (vec![self.failure_notice(&error); self.size()], Some(error)),
        }
    }

    fn encoding_of<T: Serialize>(&self, object: &T, site: Site) -> Result<Vec<u8>> {
        let mut encoding = object::encode(object, self.context.is_checked().then_some(site))
            .map_err(|error| error.at(site))?;
        encoding.push(HOLDS_OBJECT);
        Ok(encoding)
    }

    /// The encoding that stands for an object that this rank could not give.
    fn failure_notice(&self, error: &Error) -> Vec<u8> {
        let text = match error {
            Error::InvalidData(relayed) if relayed.contains(FAILURE) => relayed.clone(),
            _ => format!("rank {} {FAILURE}: {error}", self.rank()),
        };
        [text.as_bytes(), &[HOLDS_FAILURE]].concat()
    }
}

const FAILURE: &str = "had no object to give";

// An encoding's last byte.
const HOLDS_OBJECT: u8 = 0;
const HOLDS_FAILURE: u8 = 1;

fn intent(kind: Kind, root: usize) -> Intent {
    Intent::moving::<u8>(kind).root(root)
}

fn unpack_each<T: DeserializeOwned>(encodings: &Parts<u8>, site: Site) -> Result<Vec<T>> {
    encodings.iter().enumerate().map(|(from, encoding)| unpack(encoding, from, site)).collect()
}

fn unpack<T: DeserializeOwned>(encoding: &[u8], from: usize, site: Site) -> Result<T> {
    match encoding {
        [bytes @ .., HOLDS_OBJECT] => Ok(object::decode(bytes, from, site)?.0),
        [text @ .., _] | text => Err(Error::InvalidData(String::from_utf8_lossy(text).into())),
    }
}
