//! A Provider's brokered keys. They are read once for each change, however many VMs they go to.

mod key;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use sandyard_api::conditions::Verdict;
use sandyard_api::network::BrokeredCredential;
use sandyard_api::{Provider, Reason};
use tokio::sync::OnceCell;

pub use key::Key;

use crate::bootstrap::Store;
use crate::cluster::Stored;
use crate::context::Context;
use crate::fingerprint::fingerprint;
use crate::triggers;

#[derive(Default)]
pub struct Broker {
    /// Changes with any key, and is made from none.
    pub version: String,
    /// Those that could be read. Workspaces go without the others.
    pub keys: Vec<Key>,
    unreadable: Option<Verdict>,
    verified: OnceCell<Verdict>,
}

impl Broker {
    /// Tries the keys that ask for it, until there is a clear answer.
    pub async fn verdict(&self) -> Verdict {
        if let Some(verdict) = &self.unreadable {
            return verdict.clone();
        }
        let verify = async || {
            let results = futures::future::join_all(self.keys.iter().map(Key::verify)).await;
            let troubles = results.into_iter().filter_map(Result::err);
            match troubles.min_by_key(|trouble| trouble.reason != Reason::KeyRejected) {
                None => Ok(Verdict::new(Reason::Available, "The brokered keys are in use")),
                Some(trouble) if trouble.reason == Reason::KeyRejected => Ok(trouble),
                Some(unclear) => Err(unclear),
            }
        };
        self.verified.get_or_try_init(verify).await.cloned().unwrap_or_else(|unclear| unclear)
    }
}

/// By the name of their Provider.
#[derive(Default)]
pub struct Brokers(Mutex<HashMap<String, Arc<Broker>>>);

impl Brokers {
    pub fn get(&self, provider: &str) -> Arc<Broker> {
        self.0.lock().get(provider).cloned().unwrap_or_default()
    }

    pub fn remove(&self, provider: &str) {
        self.0.lock().remove(provider);
    }
}

/// Must succeed before the account is connected, or its VMs would lose their keys at a restart.
pub async fn refresh(cx: &Context, provider: &Provider) -> Result<(), Verdict> {
    let credentials = &provider.spec.brokered_credentials;
    let version_of = |credential: &BrokeredCredential| {
        Store::Secret.version(cx, &cx.options.namespace, &credential.secret_ref.name)
    };
    let version =
        fingerprint(&(credentials, credentials.iter().map(version_of).collect::<Vec<_>>()));
    if cx.brokers.get(provider.name_str()).version == version {
        return Ok(());
    }
    let mut broker = Broker { version, ..Broker::default() };
    for credential in credentials {
        let value = crate::provider::read_key(cx, &credential.secret_ref).await;
        match value.and_then(|value| Key::new(credential, &value)) {
            Ok(key) => broker.keys.push(key),
            // That says nothing about the key, so the last one stays in use.
            Err(verdict) if verdict.reason == Reason::ClusterUnavailable => return Err(verdict),
            Err(verdict) => drop(broker.unreadable.get_or_insert(verdict)),
        }
    }
    cx.brokers.0.lock().insert(provider.name_str().to_owned(), Arc::new(broker));
    triggers::visit_tenants(cx, None);
    Ok(())
}
