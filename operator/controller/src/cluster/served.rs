//! Secrets and ConfigMaps are watched a namespace at a time, and only where an object names one. So
//! the operator needs no right to them elsewhere, and one that is granted later needs no restart.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::Api;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::cache::reflect;
use super::rights::{READ, Right};
use super::{Watched, describe};
use crate::bootstrap::Store;
use crate::context::{ConfigMapMeta, Context, SecretMeta};
use crate::{retry, triggers};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    Opening,
    Open,
    Forbidden,
}

type Watch = (watch::Receiver<Sight>, AbortOnDropHandle<()>);

pub struct Served {
    cx: Weak<Context>,
    watches: Mutex<BTreeMap<String, BTreeMap<Store, Watch>>>,
}

impl Served {
    pub fn new(cx: Weak<Context>) -> Self {
        Self { cx, watches: Mutex::default() }
    }

    /// Starts the watch unless it runs, and says how it stands.
    pub fn watch(&self, store: Store, namespace: &str) -> Sight {
        let start = || {
            let cx = self.cx.upgrade().expect("it is part of the context");
            let ((sight, seen), namespace) = (watch::channel(Sight::Opening), namespace.to_owned());
            let task = match store {
                Store::Secret => tokio::spawn(keep::<SecretMeta>(cx, namespace, sight)),
                Store::ConfigMap => tokio::spawn(keep::<ConfigMapMeta>(cx, namespace, sight)),
            };
            (seen, AbortOnDropHandle::new(task))
        };
        let mut watches = self.watches.lock();
        let stores = watches.entry(namespace.to_owned()).or_default();
        *stores.entry(store).or_insert_with(start).0.borrow()
    }

    /// Waits until none of the namespace's watches is still opening.
    pub async fn settled(&self, namespace: &str) {
        while let Some(mut sight) = self.opening(namespace) {
            if sight.wait_for(|sight| *sight != Sight::Opening).await.is_err() {
                return;
            }
        }
    }

    pub fn forget(&self, namespace: &str) {
        self.watches.lock().remove(namespace);
    }

    fn opening(&self, namespace: &str) -> Option<watch::Receiver<Sight>> {
        let watches = self.watches.lock();
        let mut sights = watches.get(namespace)?.values().map(|(sight, _)| sight);
        sights.find(|sight| *sight.borrow() == Sight::Opening).cloned()
    }
}

async fn keep<K>(cx: Arc<Context>, namespace: String, sight: watch::Sender<Sight>)
where
    K: Watched<Scope = NamespaceResourceScope>,
{
    let report = |now| {
        if sight.send_replace(now) != now {
            triggers::visit_tenants(&cx, Some(&namespace));
        }
    };
    let mut tries = 0_u32;
    loop {
        // Asking first keeps refusals out of the cluster's audit log.
        let right = Right::to::<K>(READ).within(&namespace);
        match cx.call_api(right.lacking(cx.client.clone())).await {
            Ok(None) => {
                // Inside a `DeserializeGuard`, kube would ask for the contents too.
                let api = Api::<K>::namespaced(cx.client.clone(), &namespace);
                reflect(&cx, api, Some, || report(Sight::Open)).await;
                tries = 0;
            }
            Ok(Some(_)) => report(Sight::Forbidden),
            Err(error) => {
                tracing::warn!(namespace, error = describe(&error), "cannot check rights")
            }
        }
        tries = tries.saturating_add(1);
        tokio::time::sleep(retry::delay(tries, FIRST_RETRY, LONGEST_RETRY)).await;
    }
}
