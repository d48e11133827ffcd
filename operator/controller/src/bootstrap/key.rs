//! The key that signs access tokens. If it is lost a new one is made, and agents are told to trust
//! that through the vendor's own channel.

use anyhow::{Context as _, anyhow, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use sandyard_protocol::token::SigningKey;
use secrecy::ExposeSecret;

use crate::cluster::describe;

const SECRET: &str = "sandyard-signing-key";
const FIELD: &str = "key";

pub async fn signing_key(client: &Client, namespace: &str) -> anyhow::Result<SigningKey> {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let fresh = Secret {
        metadata: ObjectMeta { name: Some(SECRET.to_owned()), ..ObjectMeta::default() },
        string_data: Some(
            [(FIELD.to_owned(), SigningKey::generate().encode().expose_secret().to_owned())].into(),
        ),
        ..Secret::default()
    };
    let stored = match secrets.get_opt(SECRET).await.transpose() {
        Some(stored) => stored,
        None => match secrets.create(&PostParams::default(), &fresh).await {
            Err(kube::Error::Api(status)) if status.code == 409 => secrets.get(SECRET).await,
            Err(kube::Error::Api(status)) if status.code == 404 => {
                bail!(
                    "there is no namespace {namespace}; run `kubectl create namespace {namespace}`"
                )
            }
            created => created,
        },
    };
    let stored = stored.map_err(|error| {
        anyhow!("cannot keep the signing key in {namespace}: {}", describe(&error))
    })?;
    let encoded = stored.data.unwrap_or_default().remove(FIELD).unwrap_or_default();
    String::from_utf8_lossy(&encoded.0).parse().with_context(|| {
        format!("Secret {namespace}/{SECRET} is damaged; delete it, and a new key will be made")
    })
}
