//! The owner's recovery key, which opens a store's files on another machine.
//!
//! The store has only the public half, to which it encrypts each file's secret with HPKE (RFC 9180)
//! in base mode: DHKEM(X25519, HKDF-SHA256), HKDF-SHA256 and AES-256-GCM.

use std::convert::Infallible;

use hpke::aead::AesGcm256;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as X25519;
use hpke::rand_core::{TryCryptoRng, TryRng, utils};
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};
use zeroize::Zeroizing;

use crate::{Platform, PlatformError};

const INFO: &[u8] = b"sealkv file secret";
const KEY_LEN: usize = 32;

/// The owner's half: an X25519 private key. It is zeroed on drop.
#[derive(Clone)]
pub struct RecoveryKey(pub Zeroizing<[u8; KEY_LEN]>);

/// The store's half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecoveryPublicKey(pub [u8; KEY_LEN]);

impl RecoveryKey {
    /// A new key.
    ///
    /// # Errors
    /// There are no random bytes.
    pub fn generate(platform: &dyn Platform) -> Result<Self, PlatformError> {
        let mut key = Self(Zeroizing::new([0; KEY_LEN]));
        platform.fill_random(&mut *key.0)?;
        Ok(key)
    }

    fn private(&self) -> <X25519 as Kem>::PrivateKey {
        Deserializable::from_bytes(&*self.0).expect("any 32 bytes are an X25519 key")
    }

    /// The half that a store is given.
    #[must_use]
    pub fn public(&self) -> RecoveryPublicKey {
        RecoveryPublicKey(X25519::sk_to_pk(&self.private()).to_bytes().into())
    }

    /// What [`RecoveryPublicKey::seal`] was given, if that was for this key and is unchanged.
    #[must_use]
    pub fn open(&self, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (encapsulated, ciphertext) = sealed.split_at_checked(KEY_LEN)?;
        let secret = hpke::single_shot_open::<AesGcm256, HkdfSha256, X25519>(
            &OpModeR::Base,
            &self.private(),
            &Deserializable::from_bytes(encapsulated).ok()?,
            INFO,
            ciphertext,
            b"",
        );
        secret.ok().map(Zeroizing::new)
    }
}

impl RecoveryPublicKey {
    /// Encrypts `secret`: the encapsulated key, then the ciphertext with its tag.
    ///
    /// # Errors
    /// There are no random bytes, or this is a point of low order, which would hide nothing.
    pub fn seal(&self, platform: &dyn Platform, secret: &[u8]) -> Result<Vec<u8>, PlatformError> {
        let mut random = Random { platform, outcome: Ok(()) };
        let sealed = Deserializable::from_bytes(&self.0).and_then(|key| {
            hpke::single_shot_seal_with_rng::<AesGcm256, HkdfSha256, X25519>(
                &OpModeS::Base,
                &key,
                INFO,
                secret,
                b"",
                &mut random,
            )
        });
        random.outcome?;
        let (encapsulated, ciphertext) =
            sealed.map_err(|_| PlatformError("the recovery key is no X25519 public key".into()))?;
        Ok([&encapsulated.to_bytes()[..], &ciphertext].concat())
    }
}

/// The library wants a source that cannot fail, so a failure is kept until it has returned.
struct Random<'p> {
    platform: &'p dyn Platform,
    outcome: Result<(), PlatformError>,
}

impl TryRng for Random<'_> {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        if let Err(error) = self.platform.fill_random(bytes) {
            self.outcome = Err(error);
        }
        Ok(())
    }
}

impl TryCryptoRng for Random<'_> {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Mode, Native, Proof};

    #[test]
    fn only_the_right_key_opens_an_unchanged_secret() {
        let [key, other] = [0, 1].map(|_| RecoveryKey::generate(&Native).unwrap());
        let sealed = key.public().seal(&Native, &[7; 32]).unwrap();
        assert_eq!(sealed.len(), 80);
        assert_eq!(key.open(&sealed).unwrap()[..], [7; 32]);
        assert_ne!(sealed, key.public().seal(&Native, &[7; 32]).unwrap());
        assert!(other.open(&sealed).is_none());
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert!(key.open(&changed).is_none() && key.open(&sealed[..at]).is_none());
        }
    }

    #[test]
    fn a_point_of_low_order_is_refused() {
        assert!(RecoveryPublicKey([0; 32]).seal(&Native, &[7; 32]).is_err());
    }

    #[test]
    fn nothing_is_sealed_without_random_bytes() {
        struct Dry;
        impl Platform for Dry {
            fn mode(&self) -> Mode {
                Mode::Native
            }
            fn fill_random(&self, _: &mut [u8]) -> Result<(), PlatformError> {
                Err(PlatformError("dry".into()))
            }
            fn prove(&self, data: &[u8; 64]) -> Result<Proof, PlatformError> {
                Native.prove(data)
            }
        }
        let public = RecoveryKey::generate(&Native).unwrap().public();
        assert_eq!(public.seal(&Dry, &[7; 32]), Err(PlatformError("dry".into())));
    }
}
