//! Runs one kind's passes: one at a time for each object, and any number of objects side by side.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use kube::runtime::controller::{Action, Config, Error, applier};
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use sandyard_api::{Health, Reason};
use sandyard_providers::FENCE;
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::cache::key;
use super::{Kind, Pass, Stored, Turn, describe};
use crate::context::Context;
use crate::metrics::Stopwatch;
use crate::retry;

/// Passes that may be busy at once. One that waits on a vendor gives up its [`Turn`].
const TURNS: usize = 32;
const UNHURRIED_PERIOD: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(200);

/// When an object needs its next pass, unless a change brings it sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Next {
    // Declared from the most urgent, so that `min` picks among several.
    Now,
    Poll(Duration),
    /// After a wait that grows with each such pass in a row, up to this.
    BackOff(Duration),
    At(Timestamp),
    OnChange,
}

impl Next {
    pub fn after_trouble(reason: Reason) -> Self {
        Self::BackOff(match (reason, reason.health()) {
            (Reason::Connecting, _) => Duration::from_secs(2),
            (Reason::ImagePreparing, _) => Duration::from_secs(15),
            (_, Health::Stalled) => Duration::from_mins(5),
            _ => Duration::from_mins(1),
        })
    }
}

struct Controller<K: Kind> {
    cx: Arc<Context>,
    turns: Arc<Semaphore>,
    failures: Mutex<HashMap<ObjectRef<K>, u32>>,
    /// For objects that are being worked on.
    stopwatches: Mutex<HashMap<ObjectRef<K>, Box<Stopwatch>>>,
}

pub async fn control<K: Kind>(cx: Arc<Context>) {
    let (store, queue) = K::cache(&cx).open_queue();
    let controller = Arc::new(Controller::<K> {
        cx,
        turns: Arc::new(Semaphore::new(TURNS)),
        failures: Mutex::default(),
        stopwatches: Mutex::default(),
    });
    let passes = applier(
        // In a task of its own, a pass that panics takes no other object with it.
        |object, controller: Arc<Controller<K>>| {
            tokio::spawn(controller.visit(key(&*object)).in_current_span())
        },
        |object, _panic, controller| {
            controller.schedule(key(&*object), Next::BackOff(Duration::from_mins(5)))
        },
        controller.clone(),
        store,
        queue.map(Ok::<_, Infallible>),
        Config::default(),
    );
    let passes = passes.for_each(async |result| {
        if let Err(Error::ObjectNotFound(gone)) = result {
            let mut key = ObjectRef::new(&gone.name);
            key.namespace = gone.namespace;
            controller.failures.lock().remove(&key);
            controller.stopwatches.lock().remove(&key);
        }
    });
    let flushes = async {
        loop {
            tokio::time::sleep(UNHURRIED_PERIOD).await;
            K::cache(&controller.cx).flush_unhurried();
        }
    };
    let releases = async {
        loop {
            K::cache(&controller.cx).release_backlog(2 * TURNS).await;
            // Those get in line for their turns, and then this waits behind them.
            tokio::time::sleep(Duration::from_millis(1)).await;
            Turn::wait(&controller.turns).await;
        }
    };
    tokio::select! { () = passes => (), () = flushes => (), () = releases => () }
}

impl<K: Kind> Controller<K> {
    async fn visit(self: Arc<Self>, key: ObjectRef<K>) -> Action {
        let queued = Instant::now();
        // Or a Secret that has yet to be listed would be taken for missing.
        Box::pin(self.cx.served.settled(key.namespace.as_deref().unwrap_or_default())).await;
        let turn = Turn::wait(&self.turns).await;
        // Boxed, so that the thousands that may be waiting for a turn stay small. The fence around
        // the whole pass holds back its calls to agents and to the API server too.
        let next = Box::pin(FENCE.guard(Box::pin(self.pass(&key, turn, queued)))).await;
        self.schedule(key, next)
    }

    async fn pass(&self, key: &ObjectRef<K>, turn: Turn, queued: Instant) -> Next {
        let (kind, namespace) = (K::kind(&()), key.namespace.as_deref());
        let mut stopwatch = self.stopwatches.lock().remove(key).unwrap_or_default();
        let object = K::cache(&self.cx).get(namespace.unwrap_or_default(), &key.name);
        let Some(object) = object.filter(|object| !object.is_deleting() || object.has_finalizer())
        else {
            return Next::OnChange;
        };
        let (began, was_up) = (Instant::now(), object.is_up());
        let mut pass = Pass::new(self.cx.clone(), object, turn);
        let span = tracing::debug_span!("pass", %kind, namespace, name = key.name);
        let next = Self::next_after(K::reconcile(&mut pass).instrument(span).await);
        self.cx.metrics.count_pass(&kind, began.elapsed());

        stopwatch.add_pass(queued..Instant::now(), pass.turn.time_away(), next);
        if pass.object.is_up() && !was_up {
            self.cx.metrics.count_start(&stopwatch);
        } else if matches!(next, Next::Now | Next::Poll(_) | Next::BackOff(_)) {
            self.stopwatches.lock().insert(key.clone(), stopwatch);
        }
        next
    }

    fn next_after(result: kube::Result<Next>) -> Next {
        result.unwrap_or_else(|error| {
            match &error {
                kube::Error::Api(status) if matches!(status.code, 404 | 409) => {
                    tracing::debug!("changed meanwhile")
                }
                _ => tracing::warn!(error = describe(&error), "the API server refused or failed"),
            }
            Next::after_trouble(Reason::ClusterUnavailable)
        })
    }

    fn schedule(&self, key: ObjectRef<K>, next: Next) -> Action {
        let mut failures = self.failures.lock();
        let count = failures.remove(&key).unwrap_or_default().saturating_add(1);
        match next {
            Next::Now => Action::requeue(Duration::ZERO),
            Next::Poll(delay) => Action::requeue(delay),
            Next::BackOff(longest) => {
                failures.insert(key, count);
                Action::requeue(retry::delay(count, FIRST_RETRY, longest))
            }
            Next::At(time) => {
                Action::requeue(self.cx.now().duration_until(time).try_into().unwrap_or_default())
            }
            Next::OnChange => Action::await_change(),
        }
    }
}
