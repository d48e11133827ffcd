//! Egress rules, and brokered keys as the vendor's secrets.
//!
//! Secrets belong to the organization, and a sandbox's list of them is fixed for its life. So each
//! sandbox lists a row of names of its own, most of which never exist. The row is filled from the
//! start and emptied from the end, so whatever fails, the first gap is the end of it.

use reqwest::RequestBuilder;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::Runtime;
use super::client::Intent;
use super::wire::NAME_LABEL;
use crate::{Error, ErrorKind, Injection, Network, Result, Tags};

const MAX_SECRETS: usize = 16;
const MAX_SECRET_BYTES: usize = 8192;

pub fn admit(network: &Network) -> Result<()> {
    let too_long = |it: &Injection| it.value.expose_secret().len() > MAX_SECRET_BYTES;
    if network.injections.len() > MAX_SECRETS || network.injections.iter().any(too_long) {
        let message = format!(
            "Runtime Cloud brokers up to {MAX_SECRETS} keys, of up to {MAX_SECRET_BYTES} characters"
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// No list lets everything out, and an empty one nothing.
pub fn rules(network: &Network) -> Value {
    network.allow.as_ref().map_or(json!({}), |hosts| json!({"allowOutbound": hosts}))
}

/// A secret's name is also that of a variable in the guest, which holds a placeholder.
pub fn secret_names(sandbox: &str) -> impl Iterator<Item = String> {
    let stem = sandbox.to_ascii_uppercase().replace('-', "_");
    (0..MAX_SECRETS).map(move |place| format!("SANDYARD_{stem}_{place}"))
}

impl Runtime {
    pub(super) async fn store_secrets(&self, sandbox: &str, keys: &[Injection]) -> Result<()> {
        for (name, key) in secret_names(sandbox).zip(keys) {
            let secret = json!({
                "value": key.value.expose_secret(),
                "hosts": [key.host],
                "header": key.header,
                // Left out, it would reach every sandbox of the organization.
                "scope": {"labelsAny": [{Tags::INSTALLATION: self.installation, NAME_LABEL: sandbox}]},
            });
            let fill = |request: RequestBuilder| request.json(&secret);
            self.client.send(Intent::SetSecret, &["secrets", &name], fill).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_secrets(&self, sandbox: &str, keep: usize) -> Result<()> {
        let mut spare = Vec::new();
        for name in secret_names(sandbox).skip(keep) {
            match self.client.find(Intent::Read, &["secrets", &name]).await? {
                Some(_) => spare.push(name),
                None => break,
            }
        }
        for name in spare.iter().rev() {
            self.client.find(Intent::Delete, &["secrets", name]).await?;
        }
        Ok(())
    }
}
