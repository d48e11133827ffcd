//! The key that signs access tokens. Agents are told what to trust through the vendor's own
//! channel, so a key can be rotated, or lost and made anew, without locking anyone out.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use sandyard_api::annotations::ROTATE;
use sandyard_protocol::token::{PublicKey, SigningKey};
use sandyard_providers::FENCE;
use secrecy::ExposeSecret;

use crate::cluster::{Stored, describe};
use crate::context::Context;

pub const KEY_SECRET: &str = "sandyard-signing-key";
const SIGNING: &str = "key";
/// The public half of the key before, so that its tokens last out their time.
const PREVIOUS: &str = "previous";
/// The value of the annotation that was last acted upon.
const ROTATION: &str = "rotation";

pub struct Keyring {
    pub signing: SigningKey,
    pub trusted: Vec<PublicKey>,
    /// Goes into config fingerprints, so that a new key reaches settled VMs too.
    pub id: String,
}

/// Creates the Secret if it is missing, and rotates it if its annotation asks.
pub async fn keyring(client: &Client, namespace: &str) -> anyhow::Result<Keyring> {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let failed =
        |error| anyhow!("cannot keep the signing key in {namespace}: {}", describe(&error));
    let damaged = || {
        format!("Secret {namespace}/{KEY_SECRET} is damaged; delete it, and a new key will be made")
    };
    let mut secret = match secrets.get_opt(KEY_SECRET).await.map_err(failed)? {
        Some(stored) => stored,
        None => {
            let metadata =
                ObjectMeta { name: Some(KEY_SECRET.to_owned()), ..ObjectMeta::default() };
            let mut fresh = Secret { metadata, ..Secret::default() };
            set(&mut fresh, SIGNING, SigningKey::generate().encode().expose_secret());
            secrets.create(&PostParams::default(), &fresh).await.map_err(failed)?
        }
    };
    if let Some(asked) = secret
        .annotation(ROTATE)
        .filter(|asked| Some(*asked) != get(&secret, ROTATION).as_ref())
        .cloned()
    {
        let outgoing = read(&secret).with_context(damaged)?.signing.public_key();
        set(&mut secret, PREVIOUS, &outgoing.to_string());
        set(&mut secret, SIGNING, SigningKey::generate().encode().expose_secret());
        set(&mut secret, ROTATION, &asked);
        secret =
            secrets.replace(KEY_SECRET, &PostParams::default(), &secret).await.map_err(failed)?;
    }
    read(&secret).with_context(damaged)
}

/// Follows the Secret for as long as the operator runs.
pub async fn follow_keyring(cx: Arc<Context>) {
    loop {
        cx.agents.key_changed.notified().await;
        match FENCE.guard(Box::pin(keyring(&cx.client, &cx.options.namespace))).await {
            Ok(keyring) if keyring.id == cx.agents.keyring.read().id => {}
            Ok(keyring) => {
                tracing::info!("the signing keys have changed");
                *cx.agents.keyring.write() = keyring;
                crate::triggers::visit_tenants(&cx, None);
            }
            Err(error) => {
                tracing::error!("keeping the signing key that is in use: {error:#}");
                tokio::time::sleep(Duration::from_secs(10)).await;
                cx.agents.key_changed.notify_one();
            }
        }
    }
}

fn read(secret: &Secret) -> anyhow::Result<Keyring> {
    let signing: SigningKey = get(secret, SIGNING).unwrap_or_default().parse()?;
    let previous = get(secret, PREVIOUS).map(|key| key.parse()).transpose()?;
    let trusted: Vec<_> = [signing.public_key()].into_iter().chain(previous).collect();
    Ok(Keyring { id: crate::fingerprint::fingerprint(&trusted), signing, trusted })
}

fn get(secret: &Secret, field: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&secret.data.as_ref()?.get(field)?.0).into_owned())
}

fn set(secret: &mut Secret, field: &str, value: &str) {
    secret.data.get_or_insert_default().insert(field.to_owned(), ByteString(value.into()));
}
