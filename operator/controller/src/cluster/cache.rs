//! A reflector that also takes the answers to our own writes, so that a pass never starts from an
//! object older than the last pass left it.

use std::collections::HashSet;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc;
use kube::core::error_boundary::InvalidObject;
use kube::core::{DeserializeGuard, ObjectMeta};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::runtime::{WatchStreamExt, reflector};
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;

use super::{Stored, Watched};
use crate::context::Context;

pub struct Cache<K: Watched> {
    store: Store<K>,
    writer: Mutex<Writer<K>>,
    /// Leads to the kind's controller, once that runs. It starts by visiting every object.
    queue: Mutex<Option<mpsc::UnboundedSender<ObjectRef<K>>>>,
    unhurried: Mutex<HashSet<ObjectRef<K>>>,
    /// Settled objects that are due a pass. Queued all at once, thousands would each take a task,
    /// and keep a new object waiting behind them.
    backlog: Mutex<HashSet<ObjectRef<K>>>,
    has_backlog: Notify,
}

/// An object's creation, update or deletion.
pub struct Change<K> {
    pub before: Option<Arc<K>>,
    pub after: Option<Arc<K>>,
}

impl<K> Change<K> {
    pub fn object(&self) -> &K {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has at least one side")
    }

    /// A creation or a deletion affects every part.
    pub fn affects<'a, T: PartialEq>(&'a self, part: impl Fn(&'a K) -> T) -> bool {
        self.before.as_deref().map(&part) != self.after.as_deref().map(&part)
    }
}

impl<K: Watched> Cache<K> {
    pub fn new() -> Self {
        let (store, mut writer) = reflector::store();
        // Lists are merged in object by object, so the store need not wait for its first.
        writer.apply_watcher_event(&Event::InitDone);
        Self {
            store,
            writer: Mutex::new(writer),
            queue: Mutex::default(),
            unhurried: Mutex::default(),
            backlog: Mutex::default(),
            has_backlog: Notify::new(),
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(name).within(namespace))
    }

    /// For cluster-scoped kinds.
    pub fn named(&self, name: &str) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(name))
    }

    pub fn filter(&self, wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.store.state_filter(wanted)
    }

    pub fn any(&self, wanted: impl Fn(&K) -> bool) -> bool {
        self.store.find(wanted).is_some()
    }

    /// Asks for a pass over the object.
    pub fn visit(&self, object: &K) {
        self.enqueue(key(object));
    }

    pub fn visit_all(&self, wanted: impl Fn(&K) -> bool) {
        self.filter(wanted).iter().for_each(|object| self.visit_in_turn(object));
    }

    /// Asks for a pass, behind those over any objects that someone is waiting for.
    pub fn visit_in_turn(&self, object: &K) {
        if !object.is_settled() {
            return self.visit(object);
        }
        self.backlog.lock().insert(key(object));
        self.has_backlog.notify_one();
    }

    /// Waits for a backlog, and queues some of it.
    pub(super) async fn release_backlog(&self, at_most: usize) {
        self.has_backlog.notified().await;
        let mut backlog = self.backlog.lock();
        backlog.extract_if(|_| true).take(at_most).for_each(|key| self.enqueue(key));
        match backlog.is_empty() {
            true => backlog.shrink_to_fit(),
            false => self.has_backlog.notify_one(),
        }
    }

    /// Asks for a pass within a few seconds, so that a thousand changes to a count cost one write.
    pub fn visit_soon(&self, object: &K) {
        self.unhurried.lock().insert(key(object));
    }

    pub(super) fn flush_unhurried(&self) {
        std::mem::take(&mut *self.unhurried.lock()).into_iter().for_each(|key| self.enqueue(key));
    }

    fn enqueue(&self, key: ObjectRef<K>) {
        if let Some(queue) = &*self.queue.lock() {
            queue.unbounded_send(key).ok();
        }
    }

    pub(super) fn open_queue(&self) -> (Store<K>, mpsc::UnboundedReceiver<ObjectRef<K>>) {
        let (sender, receiver) = mpsc::unbounded();
        *self.queue.lock() = Some(sender);
        self.visit_all(|_| true);
        (self.store.clone(), receiver)
    }

    /// Takes the answer to a write, unless the watch is already past it.
    pub(super) fn accept_answer(&self, cx: &Context, object: K) {
        self.put(cx, object, |held, new| {
            held.is_some_and(|held| held.uid_str() == new.uid_str() && is_newer(new, held))
        });
    }

    fn put(&self, cx: &Context, mut object: K, accept: impl Fn(Option<&K>, &K) -> bool) {
        let key = key(&object);
        let mut writer = self.writer.lock();
        let before = self.store.get(&key);
        if accept(before.as_deref(), &object) {
            slim(&mut object);
            writer.apply_watcher_event(&Event::Apply(object));
            drop(writer);
            K::changed(cx, &Change { before, after: self.store.get(&key) });
        }
    }

    fn remove(&self, cx: &Context, key: &ObjectRef<K>) {
        if let Some(before) = self.store.get(key) {
            self.writer.lock().apply_watcher_event(&Event::Delete(K::clone(&before)));
            K::changed(cx, &Change { before: Some(before), after: None });
        }
    }
}

/// Starts the watch that feeds a kind's cache. The future ends once the cache is full.
pub fn watch<K: Watched>(
    cx: &Arc<Context>,
    tasks: &mut JoinSet<()>,
) -> impl Future<Output = ()> + use<K> {
    let (filled, is_filled) = oneshot::channel();
    let (cx, mut filled) = (cx.clone(), Some(filled));
    tasks.spawn(async move {
        let api = Api::all(cx.client.clone());
        let listed = || filled.take().into_iter().for_each(|filled| filled.send(()).unwrap_or(()));
        reflect(&cx, api, readable::<K>, listed).await
    });
    async { is_filled.await.unwrap_or_default() }
}

/// One unreadable object must not fail the whole watch.
fn readable<K: Watched>(guarded: DeserializeGuard<K>) -> Option<K> {
    let log = |error: &InvalidObject| {
        let ObjectMeta { namespace, name, .. } = &error.metadata;
        tracing::error!(kind = %K::kind(&()), namespace, name, %error, "unreadable");
    };
    guarded.0.inspect_err(log).ok()
}

/// Keeps the cache true to `api`, and calls `listed` after each whole list. The watch of a single
/// namespace ends if it is forbidden, and any other goes on for good.
pub(super) async fn reflect<K: Watched, Sent>(
    cx: &Context,
    api: Api<Sent>,
    unwrap: fn(Sent) -> Option<K>,
    mut listed: impl FnMut(),
) where
    Sent: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let (cache, kind) = (K::cache(cx), K::kind(&()));
    let namespace = api.namespace().map(str::to_owned);
    let restarts = cx.metrics.watch_restarts(&kind);
    // The server ends each watch by then, so the client's read timeout tells of one gone silent.
    let config = watcher::Config::default().timeout(cx.options.watch_timeout.as_secs() as u32);
    let mut events = pin!(watcher::watcher(api, config.page_size(100)).default_backoff());
    let mut unlisted = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => {
                let held =
                    cache.filter(|it| namespace.is_none() || it.meta().namespace == namespace);
                unlisted = held.iter().map(|object| key(&**object)).collect();
            }
            Ok(Event::InitApply(sent)) => {
                unlisted.remove(&key(&sent));
                // Versions may have gone backwards, if the cluster was restored.
                let differs = |held: Option<&K>, new: &K| {
                    held.is_none_or(|held| version(held) != version(new))
                };
                unwrap(sent).into_iter().for_each(|object| cache.put(cx, object, differs));
            }
            Ok(Event::InitDone) => {
                std::mem::take(&mut unlisted).iter().for_each(|key| cache.remove(cx, key));
                listed();
            }
            Ok(Event::Apply(sent)) => {
                let newer = |held: Option<&K>, new: &K| held.is_none_or(|held| is_newer(new, held));
                unwrap(sent).into_iter().for_each(|object| cache.put(cx, object, newer));
            }
            Ok(Event::Delete(sent)) => cache.remove(cx, &key(&sent)),
            Err(error) if namespace.is_some() && is_forbidden(&error) => return,
            Err(error) => {
                restarts.inc();
                tracing::warn!(%kind, namespace, %error, "reopening a watch");
            }
        }
    }
}

fn is_forbidden(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    let (InitialListFailed(error) | WatchStartFailed(error)) = error else { return false };
    matches!(error, kube::Error::Api(status) if status.is_forbidden())
}

pub(super) fn key<K: Watched>(object: &impl Resource) -> ObjectRef<K> {
    let mut key = ObjectRef::new(object.name_str());
    key.namespace = object.namespace();
    key
}

/// Kubernetes guarantees that the versions of one resource type are increasing decimal numbers.
fn version(object: &impl Resource) -> u128 {
    object
        .meta()
        .resource_version
        .as_ref()
        .and_then(|version| version.parse().ok())
        .unwrap_or_default()
}

fn is_newer<K: Resource>(object: &K, than: &K) -> bool {
    version(object) > version(than)
}

/// Drops the metadata that we never read. It is most of a small object, and kubectl's
/// last-applied annotation holds a Secret's whole content.
fn slim<K: Resource>(object: &mut K) {
    let meta = object.meta_mut();
    meta.managed_fields = None;
    meta.owner_references = None;
    meta.annotations = meta.annotations.take().and_then(|mut annotations| {
        annotations.retain(|key, _| key.starts_with("sandyard.dev/"));
        (!annotations.is_empty()).then_some(annotations)
    });
    // Only a Namespace's labels are ever matched.
    if meta.namespace.is_some() {
        meta.labels = None;
    }
}
