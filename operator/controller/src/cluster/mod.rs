//! Talking to the API server: watches into caches, a queue for each kind, and guarded writes.

mod cache;
mod control;
mod pass;
mod preflight;
mod rights;
mod served;

use std::fmt::Debug;
use std::time::Duration;

use anyhow::Context as _;
use kube::{Api, Client, Config, Resource, ResourceExt};
use sandyard_api::Reason;
use sandyard_api::conditions::Summarized;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use cache::{Cache, Change, watch};
pub use control::{Next, control};
pub use pass::{Pass, Turn};
pub use preflight::preflight;
pub use served::{Served, Sight};

use crate::context::Context;

/// How late the server may be in ending a watch. Two seconds more, and kube would reopen it unseen.
const WATCH_GRACE: Duration = Duration::from_secs(3);

/// A connection that stays silent for longer than a watch lasts is taken for dead.
pub async fn config(watch_timeout: Duration) -> anyhow::Result<Config> {
    let mut config = Config::infer().await.context("cannot find a cluster; set KUBECONFIG")?;
    config.read_timeout = Some(watch_timeout + WATCH_GRACE);
    config.reset_reader_on_write = true;
    Ok(config)
}

/// Gives a request the deadline that kube's client lacks.
pub async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> kube::Result<T> {
    let answer = tokio::time::timeout(limit, request).await;
    answer.map_err(|elapsed| kube::Error::Service(elapsed.into()))?
}

/// A type that the operator keeps a cache of.
pub trait Watched:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
    fn cache(cx: &Context) -> &Cache<Self>;

    /// Queues whatever a change to one of these bears upon.
    fn changed(cx: &Context, change: &Change<Self>);

    /// Whether nobody is waiting for it. This matters only for a kind that comes in thousands.
    fn is_settled(&self) -> bool {
        false
    }

    /// Whether it has a VM that is booted and running. The time taken to become so is measured.
    fn is_up(&self) -> bool {
        false
    }
}

/// A type that the operator has a controller for.
pub trait Kind: Watched + Summarized<Status: Serialize + PartialEq + Send + Sync> {
    fn api(&self, client: Client) -> Api<Self>;

    /// Fails only if the API server does. Any other trouble belongs in status.
    fn reconcile(pass: &mut Pass<Self>) -> impl Future<Output = kube::Result<Next>> + Send;
}

/// Metadata without the `Option`s that cannot be `None` on a stored object.
pub trait Stored: ResourceExt {
    fn ns(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    fn name_str(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    fn uid_str(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    fn generation(&self) -> i64 {
        self.meta().generation.unwrap_or_default()
    }

    fn created(&self) -> jiff::Timestamp {
        self.meta().creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
    }

    fn annotation(&self, key: &str) -> Option<&String> {
        self.annotations().get(key)
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == sandyard_api::FINALIZER)
    }
}

impl<K: Resource> Stored for K {}

/// Whether a verdict says only that an account has yet to be listed, as after a restart. What status
/// said about this spec then stands, and is not worth a write.
pub fn is_no_news(object: &impl Summarized, reason: Reason) -> bool {
    reason == Reason::Connecting && object.current_summary().is_some()
}

/// The API server's own words or the innermost cause, without what kube's errors wrap them in.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => anyhow::Chain::new(other).last().unwrap_or(other).to_string(),
    }
}
