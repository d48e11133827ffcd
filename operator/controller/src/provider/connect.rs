//! From a Provider's spec and Secret to a live account.

use std::sync::Arc;

use sandyard_api::conditions::Verdict;
use sandyard_api::provider::SecretKeyReference;
use sandyard_api::{Provider, Reason};
use sandyard_providers::Connection;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::RwLock;

use crate::bootstrap::Store;
use crate::broker;
use crate::cluster::Stored;
use crate::context::Context;
use crate::inventory::{self, Account, Settings};
use crate::machine::vendor_trouble;

/// On failure an earlier connection stays in use. So when a whole folder is deleted, key and all,
/// the VMs can still be deleted.
pub async fn connect(cx: &Arc<Context>, provider: &Provider) -> Result<Arc<Account>, Verdict> {
    broker::refresh(cx, provider).await?;
    let (name, settings) = (provider.name_str(), settings(cx, provider)?);
    let limit = provider.spec.limits.as_ref().and_then(|limits| limits.requests_per_minute);
    let budget = cx.accounts.budget(name, &settings, limit);
    let earlier = cx.accounts.get(name);
    if let Some(account) = earlier.as_ref().filter(|account| account.settings == settings) {
        return Ok(account.clone());
    }

    let connection = Connection {
        installation: settings.installation.clone(),
        endpoint: settings.endpoint.clone(),
        key: match &provider.spec.credentials_secret_ref {
            Some(reference) => Some(read_key(cx, reference).await?),
            None => None,
        },
        budget: budget.metered(cx.metrics.meter(name)),
    };
    let vendor =
        settings.vendor.connect(connection).map_err(|error| vendor_trouble(name, &error))?;
    let id = settings.account_id();
    let same_vms = earlier
        .as_ref()
        .filter(|earlier| earlier.id == id && earlier.settings.endpoint == settings.endpoint);
    let account = Arc::new(Account {
        provider: name.to_owned(),
        vendor,
        inventory: same_vms.map(|earlier| earlier.inventory.clone()).unwrap_or_default(),
        in_service: earlier
            .as_ref()
            .map_or_else(|| Arc::new(RwLock::new(true)), |earlier| earlier.in_service.clone()),
        id,
        settings,
    });
    cx.accounts
        .insert(account.clone(), inventory::keep_listing(cx.clone(), account.clone(), budget));
    Ok(account)
}

fn settings(cx: &Context, provider: &Provider) -> Result<Settings, Verdict> {
    let spec = &provider.spec;
    let unusable = |error| {
        Verdict::new(Reason::Unsupported, format!("The vendor's settings cannot be used: {error}."))
    };
    Ok(Settings {
        vendor: serde_json::from_value(spec.vendor()).map_err(unusable)?,
        installation: spec.installation_id.clone(),
        endpoint: spec.endpoint.clone(),
        credentials: spec.credentials_secret_ref.as_ref().map(|secret| {
            (
                secret.name.clone(),
                secret.key.clone(),
                Store::Secret.version(cx, &cx.options.namespace, &secret.name),
            )
        }),
    })
}

pub async fn read_key(
    cx: &Context,
    reference: &SecretKeyReference,
) -> Result<SecretString, Verdict> {
    let (namespace, name) = (&cx.options.namespace, &reference.name);
    let secret = Store::Secret
        .read(cx, namespace, name)
        .await?
        .ok_or_else(|| Store::Secret.missing(namespace, name))?;
    Ok(secret.text(&reference.key)?.expose_secret().trim().into())
}
