use serde::Serialize;
use sha2::{Digest, Sha256};

/// 24 hex digits that stand for a value. Some end up in VM names and tags, so the method is fixed:
/// SHA-256 of the JSON form.
pub fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("only plain data is fingerprinted");
    hex::encode(&Sha256::digest(json)[..12])
}
