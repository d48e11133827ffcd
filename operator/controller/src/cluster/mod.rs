//! Talking to the API server: watches into caches, a queue for each kind, and guarded writes.

mod cache;
mod control;
mod pass;

use std::fmt::Debug;

use kube::{Api, Client, Resource, ResourceExt};
use sandyard_api::Reason;
use sandyard_api::conditions::Summarized;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use cache::{Cache, Change, watch};
pub use control::{Next, control};
pub use pass::{Pass, Turn};

use crate::context::Context;

/// A type that the operator keeps a cache of.
pub trait Watched:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
    fn cache(cx: &Context) -> &Cache<Self>;

    /// Queues whatever a change to one of these bears upon.
    fn changed(cx: &Context, change: &Change<Self>);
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

/// The API server's own words, without the debug dump that kube's errors add.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}
