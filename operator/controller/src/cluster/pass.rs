//! One pass over one object, and the only way in which a controller writes.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::Status;
use kube::runtime::events::{Event, EventType};
use parking_lot::Mutex;
use sandyard_api::FINALIZER;
use sandyard_api::conditions::Summary;
use serde::Serialize;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;

use super::{Kind, Stored, describe, within};
use crate::context::Context;

const API_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_EVENT_BYTES: usize = 1024;

/// A place among the passes that may be busy at once.
#[derive(Clone)]
pub struct Turn(Arc<Mutex<Place>>);

struct Place {
    permit: Option<OwnedSemaphorePermit>,
    away: Duration,
}

impl Turn {
    const PATIENCE: Duration = Duration::from_millis(50);

    pub(super) async fn wait(turns: &Arc<Semaphore>) -> Self {
        let permit = turns.clone().acquire_owned().await.ok();
        Self(Arc::new(Mutex::new(Place { permit, away: Duration::ZERO })))
    }

    /// Lets another pass in if `work` is slow, so that one slow vendor holds up nothing else.
    pub async fn yield_if_slow<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, began) = (pin!(work), Instant::now());
        let output = match tokio::time::timeout(Self::PATIENCE, &mut work).await {
            Ok(output) => output,
            Err(_) => {
                self.0.lock().permit.take();
                work.await
            }
        };
        self.0.lock().away += began.elapsed();
        output
    }

    /// How long the pass has spent on vendors and VMs.
    pub(super) fn time_away(&self) -> Duration {
        self.0.lock().away
    }
}

/// Every write is conditional on the version that the pass holds, and the pass goes on from the
/// answer. So none can land on a newer spec, or on a successor of the same name.
pub struct Pass<K> {
    pub cx: Arc<Context>,
    pub object: Arc<K>,
    pub turn: Turn,
}

impl<K: Kind> Pass<K> {
    pub(super) fn new(cx: Arc<Context>, object: Arc<K>, turn: Turn) -> Self {
        Self { cx, object, turn }
    }

    pub async fn add_finalizer(&mut self) -> kube::Result<()> {
        if self.object.has_finalizer() {
            return Ok(());
        }
        let finalizers = [self.object.finalizers(), &[FINALIZER.to_owned()]].concat();
        self.write("/metadata/finalizers", &finalizers).await
    }

    pub async fn remove_finalizer(&mut self) -> kube::Result<()> {
        let mut finalizers = self.object.finalizers().to_vec();
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        self.write("/metadata/finalizers", &finalizers).await
    }

    /// Writes nothing if nothing differs. New trouble is announced as an Event too.
    pub async fn write_status(&mut self, status: &K::Status) -> kube::Result<()> {
        if self.object.status() == Some(status) {
            return Ok(());
        }
        let before = self.object.summary().and_then(Summary::reason);
        self.write("/status", status).await?;
        match K::summary_of(status).verdict().filter(|verdict| Some(verdict.reason) != before) {
            Some(verdict) if verdict.reason.is_trouble() => {
                self.warn(verdict.reason.into(), &verdict.message).await
            }
            Some(verdict) => tracing::info!(reason = %verdict.reason, "{}", verdict.message),
            None => {}
        }
        Ok(())
    }

    pub async fn delete(&self) -> kube::Result<()> {
        let preconditions = Preconditions { uid: self.object.uid(), resource_version: None };
        let (api, params) = (
            self.object.api(self.cx.client.clone()),
            DeleteParams::default().preconditions(preconditions),
        );
        self.cx.metrics.count_write(&K::kind(&()));
        self.cx.call_api(api.delete(self.object.name_str(), &params)).await.map(drop)
    }

    /// Fails with a conflict unless the API server still holds this very version. For use before
    /// destroying something, which a lagging cache must never cause.
    pub async fn confirm(&self) -> kube::Result<()> {
        let stored = self
            .cx
            .call_api(self.object.api(self.cx.client.clone()).get_metadata(self.object.name_str()))
            .await?;
        if stored.resource_version() == self.object.resource_version() {
            return Ok(());
        }
        Err(kube::Error::Api(
            Status::failure("the cache is behind", "Conflict").with_code(409).boxed(),
        ))
    }

    pub async fn announce(&self, reason: &str, note: &str) {
        tracing::info!(reason, "{note}");
        self.publish(EventType::Normal, reason, note).await;
    }

    pub async fn warn(&self, reason: &str, note: &str) {
        tracing::warn!(reason, "{note}");
        self.publish(EventType::Warning, reason, note).await;
    }

    async fn publish(&self, type_: EventType, reason: &str, note: &str) {
        let note = Some(note[..note.floor_char_boundary(MAX_EVENT_BYTES)].to_owned());
        let event = Event {
            type_,
            reason: reason.to_owned(),
            note,
            action: "Reconcile".to_owned(),
            secondary: None,
        };
        self.cx.metrics.count_write("Event");
        // A namespace that is being deleted takes no Events, and that must not hold anything up.
        if let Err(error) =
            self.cx.call_api(self.cx.events.publish(&event, &self.object.object_ref(&()))).await
        {
            tracing::debug!(error = describe(&error), "cannot record an Event");
        }
    }

    async fn write(&mut self, path: &str, value: &impl Serialize) -> kube::Result<()> {
        let operations = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.object.resource_version()},
            {"op": "add", "path": path, "value": value},
        ]);
        let patch =
            Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        let params =
            PatchParams { field_manager: Some("sandyard".to_owned()), ..PatchParams::default() };
        let (api, name) = (self.object.api(self.cx.client.clone()), self.object.name_str());
        self.cx.metrics.count_write(&K::kind(&()));
        let answer = match path {
            "/status" => self.cx.call_api(api.patch_status(name, &params, &patch)).await?,
            _ => self.cx.call_api(api.patch(name, &params, &patch)).await?,
        };
        K::cache(&self.cx).accept_answer(&self.cx, answer.clone());
        self.object = Arc::new(answer);
        Ok(())
    }
}

impl Context {
    /// Makes one API call, in its turn and with a deadline.
    pub async fn call_api<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> kube::Result<T> {
        let _permit = self.api_calls.acquire().await;
        within(API_TIMEOUT, request).instrument(tracing::debug_span!("API call")).await
    }
}
