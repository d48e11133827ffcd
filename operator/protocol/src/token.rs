//! Access tokens: `v1.<payload>.<signature>`, where Ed25519 signs the text `v1.<payload>`.
//!
//! This is not a JWT. There is one algorithm and no header, so there is nothing to negotiate.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes,
};
use ed25519_dalek::{Signature, Signer};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The scope with which the operator configures an agent. No user is ever given it.
pub const ADMIN_SCOPE: &str = "admin";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    /// The one VM owner for which the token is good.
    pub aud: String,
    pub iat: u64,
    pub exp: u64,
    /// The request that the token answers.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sub: String,
    /// A token without a scope opens nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scope: Vec<String>,
}

impl Claims {
    /// Rounds outward to whole seconds, so that a token is never shorter-lived than asked.
    pub fn new(
        audience: &str,
        subject: &str,
        scope: &[&str],
        now: SystemTime,
        ttl: Duration,
    ) -> Self {
        let end = since_epoch(now) + ttl;
        Self {
            aud: audience.to_owned(),
            iat: since_epoch(now).as_secs(),
            exp: end.as_secs() + u64::from(end.subsec_nanos() > 0),
            sub: subject.to_owned(),
            scope: scope.iter().map(|&scope| scope.to_owned()).collect(),
        }
    }

    pub fn allows(&self, scope: &str) -> bool {
        self.scope.iter().any(|held| held == scope)
    }
}

/// Carries no cause, so that a caller cannot tell one refusal from another.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("unauthorized")]
pub struct Refused;

#[derive(Debug, thiserror::Error)]
#[error("not an Ed25519 key in base64url {0}")]
pub struct InvalidKey(&'static str);

/// The operator's private key. As text it is base64url PKCS#8.
#[derive(Clone)]
pub struct SigningKey(ed25519_dalek::SigningKey);

impl SigningKey {
    pub fn generate() -> Self {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).expect("the system has a source of randomness");
        Self::from_seed(&seed)
    }

    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(ed25519_dalek::SigningKey::from_bytes(seed))
    }

    pub fn encode(&self) -> SecretString {
        // Without the public half it is PKCS#8 version 1, which every library reads.
        let bare = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        BASE64.encode(bare.to_pkcs8_der().expect("a key has a DER form").as_bytes()).into()
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub fn mint(&self, claims: &Claims) -> SecretString {
        let payload = serde_json::to_vec(claims).expect("claims are plain data");
        let signed = format!("v1.{}", BASE64.encode(payload));
        let signature = BASE64.encode(self.0.sign(signed.as_bytes()).to_bytes());
        format!("{signed}.{signature}").into()
    }
}

impl FromStr for SigningKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        let der = BASE64.decode(text.trim()).ok();
        let key = der.and_then(|der| ed25519_dalek::SigningKey::from_pkcs8_der(&der).ok());
        key.map(Self).ok_or(InvalidKey("PKCS#8"))
    }
}

/// As text it is base64url SPKI.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(ed25519_dalek::VerifyingKey);

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64.encode(self.0.to_public_key_der().map_err(|_| fmt::Error)?))
    }
}

impl FromStr for PublicKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        let der = BASE64.decode(text.trim()).ok();
        let key = der.and_then(|der| ed25519_dalek::VerifyingKey::from_public_key_der(&der).ok());
        key.map(Self).ok_or(InvalidKey("SPKI"))
    }
}

impl TryFrom<String> for PublicKey {
    type Error = InvalidKey;

    fn try_from(text: String) -> Result<Self, InvalidKey> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

/// What a gate accepts: tokens for this audience, signed by one of these keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trust {
    pub audience: String,
    pub public_keys: Vec<PublicKey>,
}

impl Trust {
    /// Lets the operator see, before it sends any secret, that an address leads to the right agent
    /// and that this agent holds the current key.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        self.public_keys.iter().for_each(|key| hash.update(key.0.as_bytes()));
        hex::encode(&hash.chain_update(&self.audience).finalize()[..16])
    }

    pub fn verify(&self, token: &str, now: SystemTime) -> Result<Claims, Refused> {
        let (signed, signature) = token.rsplit_once('.').ok_or(Refused)?;
        // A further dot, as in a token with extra segments, is not base64url.
        let payload = decode(signed.strip_prefix("v1.").ok_or(Refused)?)?;
        let signature = Signature::from_slice(&decode(signature)?).map_err(|_| Refused)?;
        let signed_by =
            |key: &PublicKey| key.0.verify_strict(signed.as_bytes(), &signature).is_ok();
        if !self.public_keys.iter().any(signed_by) {
            return Err(Refused);
        }
        let claims: Claims = serde_json::from_slice(&payload).map_err(|_| Refused)?;
        let live = Duration::from_secs(claims.exp) > since_epoch(now);
        (live && claims.aud == self.audience && !claims.scope.is_empty())
            .then_some(claims)
            .ok_or(Refused)
    }
}

fn decode(segment: &str) -> Result<Vec<u8>, Refused> {
    BASE64.decode(segment).map_err(|_| Refused)
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn at(millis: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(millis)
    }

    fn key() -> SigningKey {
        SigningKey::from_seed(&[0; 32])
    }

    fn trust() -> Trust {
        Trust { audience: "ws-1".into(), public_keys: vec![key().public_key()] }
    }

    fn token(key: &SigningKey, audience: &str, scope: &[&str]) -> String {
        let claims = Claims::new(audience, "", scope, at(1_000_000), Duration::from_secs(600));
        key.mint(&claims).expose_secret().to_owned()
    }

    #[test]
    fn matches_the_test_vector() {
        assert_eq!(
            key().public_key().to_string(),
            "MCowBQYDK2VwAyEAO2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik"
        );
        assert_eq!(
            token(&key(), "ws-1", &[]),
            "v1.eyJhdWQiOiJ3cy0xIiwiaWF0IjoxMDAwLCJleHAiOjE2MDB9.Qmt7ICw2Zw5NTC9LVnBVqGBW2E-ynBRNhtkU_ppC-68XbMezvxvMkoGzKPLTfMW4FTkzZb0yJjpHP_zsupm_AA"
        );
    }

    #[test]
    fn a_good_token_is_accepted_until_the_instant_it_expires() {
        let token = token(&key(), "ws-1", &["exec"]);
        let claims = trust().verify(&token, at(1_599_999)).unwrap();
        assert!(claims.allows("exec") && !claims.allows(ADMIN_SCOPE));
        assert_eq!(trust().verify(&token, at(1_600_000)), Err(Refused));
    }

    #[test]
    fn everything_else_is_refused() {
        let good = token(&key(), "ws-1", &["exec"]);
        let admin = token(&key(), "ws-1", &[ADMIN_SCOPE]);
        let (admin_payload, _) = admin.rsplit_once('.').unwrap();
        let (_, good_signature) = good.rsplit_once('.').unwrap();
        for (case, token) in [
            ("empty", String::new()),
            ("no scope", token(&key(), "ws-1", &[])),
            ("another audience", token(&key(), "ws-10", &["exec"])),
            ("another key", token(&SigningKey::generate(), "ws-1", &["exec"])),
            ("swapped payload", format!("{admin_payload}.{good_signature}")),
            ("another version", good.replacen("v1", "v2", 1)),
            ("extra segment", format!("{good}.{good_signature}")),
            ("padding", format!("{good}==")),
        ] {
            assert_eq!(trust().verify(&token, at(1_000_000)), Err(Refused), "{case}");
        }
    }

    #[test]
    fn times_round_outward() {
        let claims = Claims::new("ws-1", "", &[], at(1_000_400), Duration::from_secs(600));
        assert_eq!((claims.iat, claims.exp), (1000, 1601));
    }

    #[test]
    fn a_key_survives_being_saved_with_a_newline() {
        let saved = format!("{}\r\n", key().encode().expose_secret());
        assert_eq!(saved.parse::<SigningKey>().unwrap().public_key(), key().public_key());
    }
}
