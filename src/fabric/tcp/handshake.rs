//! The messages by which both ends of a connection prove who they are. No I/O happens here.
//!
//! ```text
//! dialer                                        listener
//!   hello:     preamble, from, to, nonce, seal  ->
//!          <-  preamble, 0 or a refusal's code
//!          <-  challenge: nonce, seal
//!   proof:     seal                             ->
//!          <-  WELCOME
//! ```
//!
//! A seal is an HMAC-SHA-256, under the two jobs' key, of the message's role, the preamble (which
//! holds version and byte order), both identities and the nonces so far. The hello's seal turns
//! strangers away at once; the proof's shows that the hello was no recording.

use hmac_sha256::HMAC;

use super::keyring::{Identity, Key, Keyring};
use crate::fabric::PROTOCOL_VERSION;

const MAGIC: [u8; 4] = *b"rmpi";
/// Sent in native order, since payloads are too.
const BYTE_ORDER_MARK: u16 = 0x0102;

pub(crate) type Preamble = [u8; 8];
pub(crate) type Nonce = [u8; 16];
pub(super) type Seal = [u8; 32];

/// The length of a hello after its preamble.
pub(super) const HELLO_BYTES: usize = 2 * 12 + size_of::<Nonce>() + size_of::<Seal>();
pub(super) const CHALLENGE_BYTES: usize = size_of::<Nonce>() + size_of::<Seal>();
/// The listener's word for "go on".
pub(super) const WELCOME: u8 = 0;

/// Why a handshake ends, worded for the dialer's error. The numbers travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[repr(u8)]
pub(super) enum Refusal {
    #[error("something other than rmpi answers there")]
    Gibberish = 1,
    #[error("it speaks another version of the protocol: build all ranks with the same rmpi")]
    Version = 2,
    #[error("it has another byte order")]
    ByteOrder = 3,
    #[error("another rank or job answers there")]
    WrongRank = 4,
    #[error("it does not trust this job")]
    UnknownJob = 5,
    #[error("it does not share this job's secret")]
    WrongKey = 6,
    #[error("it has run out of file descriptors: raise `ulimit -n` on its host")]
    OutOfDescriptors = 7,
}

impl Refusal {
    pub(super) fn encode(self) -> Vec<u8> {
        [&preamble()[..], &[self as u8]].concat()
    }
}

/// What each side sends first. Its layout is the same in every version.
pub(crate) fn preamble() -> Preamble {
    let mut bytes = Preamble::default();
    bytes[..4].copy_from_slice(&MAGIC);
    bytes[4..6].copy_from_slice(&PROTOCOL_VERSION.to_be_bytes());
    bytes[6..].copy_from_slice(&BYTE_ORDER_MARK.to_ne_bytes());
    bytes
}

pub(super) fn check_preamble(theirs: &Preamble) -> Result<(), Refusal> {
    match theirs.iter().zip(preamble()).position(|(&theirs, ours)| theirs != ours) {
        None => Ok(()),
        Some(..4) => Err(Refusal::Gibberish),
        Some(4..6) => Err(Refusal::Version),
        Some(_) => Err(Refusal::ByteOrder),
    }
}

/// Reads the byte with which a listener lets the dialer go on, or not.
pub(super) fn check_welcome(code: u8) -> Result<(), Refusal> {
    use Refusal::*;
    if code == WELCOME {
        return Ok(());
    }
    let known = [Version, ByteOrder, WrongRank, UnknownJob, WrongKey, OutOfDescriptors];
    Err(known.into_iter().find(|&refusal| refusal as u8 == code).unwrap_or(Gibberish))
}

/// Keeps a seal made for one message from serving in another.
#[derive(Clone, Copy)]
enum Role {
    Hello,
    Challenge,
    Proof,
}

/// What both sides know once the hello has arrived.
pub(super) struct Handshake {
    pub key: Key,
    pub dialer: Identity,
    pub listener: Identity,
    pub dialer_nonce: Nonce,
}

impl Handshake {
    /// The dialer's first message, with its preamble.
    pub(super) fn hello(&self) -> Vec<u8> {
        [&self.opening()[..], &self.seal(Role::Hello, &[])].concat()
    }

    /// Reads a hello, less its preamble, that was sent to `me`.
    pub(super) fn from_hello(hello: &[u8], me: Identity, keys: &Keyring) -> Result<Self, Refusal> {
        let (dialer, rest) = Identity::decode(hello).ok_or(Refusal::Gibberish)?;
        let (listener, rest) = Identity::decode(rest).ok_or(Refusal::Gibberish)?;
        let (&dialer_nonce, seal) = rest.split_first_chunk().ok_or(Refusal::Gibberish)?;
        if listener != me || dialer == me {
            return Err(Refusal::WrongRank);
        }
        let key = keys.key(dialer.job).ok_or(Refusal::UnknownJob)?;
        let handshake = Self { key, dialer, listener, dialer_nonce };
        handshake.check_seal(Role::Hello, &[], seal)?;
        Ok(handshake)
    }

    /// The listener's answer to a good hello, with its preamble and welcome.
    pub(super) fn challenge(&self, nonce: &Nonce) -> Vec<u8> {
        [&preamble()[..], &[WELCOME], nonce, &self.seal(Role::Challenge, nonce)].concat()
    }

    /// Checks a challenge, less its preamble and welcome, and returns the dialer's proof.
    pub(super) fn prove(&self, challenge: &[u8]) -> Result<Seal, Refusal> {
        let (nonce, seal) =
            challenge.split_at_checked(size_of::<Nonce>()).ok_or(Refusal::Gibberish)?;
        self.check_seal(Role::Challenge, nonce, seal)?;
        Ok(self.seal(Role::Proof, nonce))
    }

    pub(super) fn check_proof(&self, nonce: &Nonce, proof: &[u8]) -> Result<(), Refusal> {
        self.check_seal(Role::Proof, nonce, proof)
    }

    fn opening(&self) -> Vec<u8> {
        let (dialer, listener) = (self.dialer.encode(), self.listener.encode());
        [&preamble()[..], &dialer, &listener, &self.dialer_nonce].concat()
    }

    fn sealed_text(&self, role: Role, listener_nonce: &[u8]) -> Vec<u8> {
        [&[role as u8], &self.opening()[..], listener_nonce].concat()
    }

    fn seal(&self, role: Role, listener_nonce: &[u8]) -> Seal {
        HMAC::mac(self.sealed_text(role, listener_nonce), self.key)
    }

    fn check_seal(&self, role: Role, listener_nonce: &[u8], seal: &[u8]) -> Result<(), Refusal> {
        let seal = seal.try_into().map_err(|_| Refusal::Gibberish)?;
        let genuine = HMAC::verify(self.sealed_text(role, listener_nonce), self.key, seal);
        if genuine { Ok(()) } else { Err(Refusal::WrongKey) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const KEY: Key = [0xA5; 32];
    const LISTENER: Identity = Identity { job: 7, rank: 1 };
    const NONCE: Nonce = [2; 16];

    fn dialer() -> Handshake {
        let dialer = Identity { job: 7, rank: 0 };
        Handshake { key: KEY, dialer, listener: LISTENER, dialer_nonce: [1; 16] }
    }

    fn hear(hello: &[u8]) -> Result<Handshake, Refusal> {
        Handshake::from_hello(hello, LISTENER, &Keyring::new(7, KEY))
    }

    /// A good exchange: hello, challenge and proof, as the decoders take them.
    fn exchange() -> [Vec<u8>; 3] {
        let hello = dialer().hello()[8..].to_vec();
        let challenge = hear(&hello).unwrap().challenge(&NONCE)[9..].to_vec();
        let proof = dialer().prove(&challenge).unwrap().to_vec();
        [hello, challenge, proof]
    }

    fn accepts(step: usize, message: &[u8]) -> bool {
        match step {
            0 => hear(message).is_ok(),
            1 => dialer().prove(message).is_ok(),
            _ => dialer().check_proof(&NONCE, message).is_ok(),
        }
    }

    #[test]
    fn every_bit_of_every_message_counts() {
        assert_eq!(exchange().map(|message| message.len()), [HELLO_BYTES, CHALLENGE_BYTES, 32]);
        for (step, message) in exchange().iter().enumerate() {
            assert!(accepts(step, message));
            assert!(!message.windows(4).any(|bytes| bytes == &KEY[..4]), "the key travels");
            for bit in 0..message.len() * 8 {
                let mut altered = message.clone();
                altered[bit / 8] ^= 1 << (bit % 8);
                assert!(!accepts(step, &altered), "message {step}, bit {bit}");
            }
        }
    }

    #[test]
    fn a_seal_serves_once() {
        let [_, challenge, proof] = exchange();
        assert!(!accepts(2, &challenge[16..]), "the listener's own seal, sent back");
        assert_eq!(dialer().check_proof(&[3; 16], &proof), Err(Refusal::WrongKey));
        let later = Handshake { dialer_nonce: [4; 16], ..dialer() };
        assert_eq!(later.prove(&challenge), Err(Refusal::WrongKey));
    }

    #[test]
    fn preambles_say_what_differs() {
        let altered = |alter: fn(&mut Preamble)| {
            let mut bytes = preamble();
            alter(&mut bytes);
            check_preamble(&bytes)
        };
        assert_eq!(altered(|_| ()), Ok(()));
        assert_eq!(altered(|bytes| *bytes = *b"GET / HT"), Err(Refusal::Gibberish));
        assert_eq!(altered(|bytes| bytes[5] += 1), Err(Refusal::Version));
        assert_eq!(altered(|bytes| bytes.swap(6, 7)), Err(Refusal::ByteOrder));
    }

    proptest! {
        #[test]
        fn noise_is_refused(step in 0..3usize, kept in 0..32usize, noise in vec(any::<u8>(), 0..80)) {
            let message = [&exchange()[step][..kept.min(24)], &noise].concat();
            prop_assert!(!accepts(step, &message));
        }
    }
}
