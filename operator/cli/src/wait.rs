//! Waiting for the operator, and saying what for.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::NamespaceResourceScope;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use sandyard_api::conditions::{Summarized, Verdict};
use sandyard_api::{Health, Workspace};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, Outage, is_forbidden};
use crate::output::note;

/// A shorter wait passes in silence.
const QUIET: Duration = Duration::from_secs(1);
/// How long the operator may take to say anything at all.
const FIRST_WORD: Duration = Duration::from_mins(1);

pub trait Watched:
    Summarized + Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static
{
    /// What the operator says of the spec as it is now.
    fn verdict(&self) -> Option<Verdict> {
        self.summary()
            .filter(|it| Some(it.observed_generation) == self.meta().generation)?
            .verdict()
    }
}

impl<K> Watched for K where
    K: Summarized + Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static
{
}

/// Waits until the object is Ready or Stalled, in a status that `counts`.
pub async fn until_settled<K>(
    cluster: &Cluster,
    object: K,
    counts: impl Fn(&K) -> bool,
) -> Result<(K, Verdict)>
where
    K: Watched + Resource<Scope = NamespaceResourceScope>,
{
    let (progress, messages) = watch::channel(None);
    let judge = |object: &K| {
        let verdict = object.verdict().filter(|_| counts(object))?;
        progress.send_replace(Some(verdict.message.clone()));
        matches!(verdict.reason.health(), Health::Ready | Health::Stalled).then_some(verdict)
    };
    tokio::select! {
        biased;
        settled = follow(cluster, object, judge) => settled,
        silence = narrate(messages) => Err(silence.into()),
    }
}

/// A Workspace that stalls is an error.
pub async fn until_ready(
    cluster: &Cluster,
    workspace: Workspace,
    counts: impl Fn(&Workspace) -> bool,
) -> Result<Workspace> {
    let (workspace, verdict) = until_settled(cluster, workspace, counts).await?;
    if verdict.reason.health() == Health::Stalled {
        bail!("{} See `kubectl sandyard why {}`.", verdict.message, workspace.name_any());
    }
    Ok(workspace)
}

/// Waits until `judge` has something to say. It starts from the version in hand, which spares the
/// list that kube's `watcher` begins with.
pub async fn follow<K, T>(
    cluster: &Cluster,
    mut object: K,
    judge: impl Fn(&K) -> Option<T>,
) -> Result<(K, T)>
where
    K: Watched + Resource<Scope = NamespaceResourceScope>,
{
    let (api, name): (Api<K>, _) = (cluster.api().await?, object.name_any());
    let params = WatchParams::default().fields(&format!("metadata.name={name}"));
    let explain = |error| cluster.explain(error);
    loop {
        let version = object.resource_version().unwrap_or_default();
        let mut events = api.watch(&params, &version).await.map_err(explain)?.boxed();
        loop {
            if let Some(judgement) = judge(&object) {
                return Ok((object, judgement));
            }
            match events.try_next().await {
                Ok(Some(WatchEvent::Added(next) | WatchEvent::Modified(next))) => object = next,
                Ok(Some(WatchEvent::Bookmark(_))) => {}
                Ok(Some(WatchEvent::Deleted(_))) => {
                    let last = object.verdict().map(|verdict| verdict.message).unwrap_or_default();
                    return Err(anyhow!("{} {name} was removed meanwhile. {last}", K::kind(&())));
                }
                Err(error) if is_forbidden(&error) => return Err(explain(error)),
                Ok(Some(WatchEvent::Error(_)) | None) | Err(_) => break,
            }
        }
        sleep(QUIET).await;
        object = api.get(&name).await.map_err(explain)?;
    }
}

/// Prints each new message, and returns only if there is never one.
async fn narrate(mut messages: watch::Receiver<Option<String>>) -> Outage {
    sleep(QUIET).await;
    if messages.borrow().is_none() {
        note("Waiting for the operator");
    }
    if timeout(FIRST_WORD, messages.wait_for(Option::is_some)).await.is_err() {
        return Outage("The operator has not answered in a minute. Check that it runs.".to_owned());
    }
    let mut shown = None;
    loop {
        let message = messages.borrow_and_update().clone();
        if message != shown {
            message.iter().for_each(note);
            shown = message;
        }
        messages.changed().await.expect("the sender outlives the narrator");
    }
}
