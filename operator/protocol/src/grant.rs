//! The answer to an AccessRequest. It is stored where others can read it, so it travels in a
//! libsodium sealed box (`crypto_box_seal`) to a key that the asker made for the occasion.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use crypto_box::aead::OsRng;
use crypto_box::{PublicKey, SecretKey};
use serde::{Deserialize, Serialize};

/// Not `Debug`, since the token and the links are secrets.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// Where the agent serves `/.sandyard/`. At some vendors a sleeping VM has no address.
    pub url: Option<String>,
    pub token: String,
    /// For a browser, by scope: `terminal` and each `preview:NAME`. Each opens nothing else.
    pub links: BTreeMap<String, String>,
    /// In seconds since the epoch.
    pub expires_at: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not a usable X25519 public key in base64")]
    InvalidKey,
    #[error("the answer was not sealed to this key")]
    NotForUs,
}

/// Whom to seal a grant to.
pub struct Recipient(PublicKey);

impl Recipient {
    pub fn parse(base64: &str) -> Result<Self, Error> {
        let bytes: Option<[u8; 32]> =
            BASE64.decode(base64.trim()).ok().and_then(|bytes| bytes.try_into().ok());
        // With a point of small order, such as a buffer left at zero, anyone could open the box.
        let is_sound = |bytes: &[u8; 32]| {
            curve25519_dalek::MontgomeryPoint(*bytes).mul_clamped([1; 32]).to_bytes() != [0; 32]
        };
        bytes.filter(is_sound).map(|bytes| Self(bytes.into())).ok_or(Error::InvalidKey)
    }

    /// The box, in base64.
    pub fn seal(&self, grant: &Grant) -> String {
        let json = serde_json::to_vec(grant).expect("a grant is plain data");
        BASE64.encode(self.0.seal(&mut OsRng, &json).expect("a grant fits in a box"))
    }
}

/// The asker's key, for one request.
pub struct OneTimeKey(SecretKey);

impl OneTimeKey {
    pub fn generate() -> Self {
        Self(SecretKey::generate(&mut OsRng))
    }

    /// For the request's `publicKey`.
    pub fn public_key(&self) -> String {
        BASE64.encode(self.0.public_key())
    }

    pub fn open(&self, sealed: &str) -> Result<Grant, Error> {
        let json = BASE64.decode(sealed).ok().and_then(|sealed| self.0.unseal(&sealed).ok());
        json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or(Error::NotForUs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_asker_can_open_a_grant() {
        let grant =
            Grant { url: None, token: "v1.a.b".into(), links: BTreeMap::new(), expires_at: 1 };
        let key = OneTimeKey::generate();
        let sealed = Recipient::parse(&format!("{}\n", key.public_key())).unwrap().seal(&grant);
        assert!(key.open(&sealed) == Ok(grant));
        assert!(OneTimeKey::generate().open(&sealed) == Err(Error::NotForUs));
    }

    #[test]
    fn a_key_that_would_hide_nothing_is_refused() {
        let mut one = [0; 32];
        one[0] = 1;
        for key in [BASE64.encode([0; 32]), BASE64.encode(one), BASE64.encode([9; 31]), "?".into()]
        {
            assert!(Recipient::parse(&key).is_err(), "{key}");
        }
    }
}
