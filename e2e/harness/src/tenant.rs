//! One namespace, as a user of it sees the API.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::events::v1::Event;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::core::GroupVersionKind;
use kube::{Api, Client, Resource, ResourceExt};
use sandyard_api::Reason;
use sandyard_api::conditions::{READY, RECONCILING, STALLED, Summarized, Summary};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::eventually;

const CLUSTER_SCOPED: [&str; 3] = ["Provider", "Namespace", "ValidatingAdmissionPolicyBinding"];

pub trait Object:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

#[derive(Clone)]
pub struct Tenant {
    client: Client,
    pub namespace: String,
}

impl Tenant {
    pub(crate) async fn create(client: Client, namespace: &str) -> Result<Self> {
        let tenant = Self { client, namespace: namespace.to_owned() };
        tenant
            .apply_value(
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            )
            .await?;
        Ok(tenant)
    }

    /// A server-side apply of each YAML document, with unknown fields refused as kubectl has them.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        for document in serde_saphyr::from_multiple::<Value>(yaml)? {
            self.apply_value(document).await?;
        }
        Ok(())
    }

    pub async fn apply_value(&self, document: Value) -> Result<()> {
        let object: DynamicObject = serde_json::from_value(document)?;
        let kind =
            GroupVersionKind::try_from(object.types.as_ref().context("a document has no kind")?)?;
        let api = self.dynamic(&ApiResource::from_gvk(&kind), object.metadata.namespace.as_deref());
        let params = PatchParams::apply("e2e").force().validation_strict();
        api.patch(&object.name_any(), &params, &Patch::Apply(&object)).await?;
        Ok(())
    }

    /// Applies one of Sandyard's kinds, given its spec as YAML.
    pub async fn put<K: Object>(&self, name: &str, spec: &str) -> Result<()> {
        let spec: Value = serde_saphyr::from_str(spec)?;
        self.apply_value(json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": {"name": name}, "spec": spec})).await
    }

    /// As `data`, because a later apply would never take away a key that came as `stringData`.
    pub async fn put_secret(&self, name: &str, data: &[(&str, &str)]) -> Result<()> {
        let data = data.iter().map(|(key, value)| (key, ByteString(value.as_bytes().into())));
        let data = BTreeMap::from_iter(data);
        self.apply_value(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}),
        )
        .await
    }

    /// A merge patch.
    pub async fn patch<K: Object>(&self, name: &str, patch: Value) -> Result<()> {
        self.api::<K>().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    /// The same, for what only the operator should write.
    pub async fn patch_status<K: Object>(&self, name: &str, status: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"status": status}));
        self.api::<K>().patch_status(name, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    pub async fn edit<K: Object>(&self, name: &str, spec: Value) -> Result<()> {
        self.patch::<K>(name, json!({"spec": spec})).await
    }

    pub async fn annotate<K: Object>(&self, name: &str, key: &str, value: &str) -> Result<()> {
        self.patch::<K>(name, json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Returns without waiting for finalizers.
    pub async fn begin_deleting<K: Object>(&self, name: &str) -> Result<()> {
        self.api::<K>().delete(name, &DeleteParams::default()).await?;
        Ok(())
    }

    pub async fn delete<K: Object>(&self, name: &str) -> Result<()> {
        self.begin_deleting::<K>(name).await?;
        self.gone::<K>(name).await
    }

    pub async fn gone<K: Object>(&self, name: &str) -> Result<()> {
        let what = format!("{} {name} to go", K::kind(&()));
        eventually(&what, async || Ok(self.find::<K>(name).await?.is_none().then_some(()))).await
    }

    pub async fn find<K: Object>(&self, name: &str) -> Result<Option<K>> {
        Ok(self.api::<K>().get_opt(name).await?.map(DynamicObject::try_parse).transpose()?)
    }

    pub async fn get<K: Object>(&self, name: &str) -> Result<K> {
        self.find(name).await?.with_context(|| format!("there is no {} {name}", K::kind(&())))
    }

    pub async fn list<K: Object>(&self) -> Result<Vec<K>> {
        let objects = self.api::<K>().list(&ListParams::default()).await?;
        Ok(objects.into_iter().map(DynamicObject::try_parse).collect::<Result<_, _>>()?)
    }

    /// Waits for a status that describes the current spec and is as wanted. Every status that is
    /// seen on the way must obey the rules.
    pub async fn until<K: Object + Summarized>(
        &self,
        name: &str,
        what: &str,
        wanted: impl Fn(&K::Status) -> bool,
    ) -> Result<K::Status>
    where
        K::Status: Clone,
    {
        let mut last = None;
        let what = format!("{} {name} to be {what}", K::kind(&()));
        let outcome = eventually(&what, async || {
            let object = self.get::<K>(name).await?;
            let summary = object.summary().context("status has no default")?;
            check_rules(summary)?;
            last = summary.verdict();
            let is_current = Some(summary.observed_generation) == object.meta().generation;
            Ok(object.status().filter(|status| is_current && wanted(status)).cloned())
        });
        outcome.await.with_context(|| format!("last seen: {last:?}"))
    }

    pub async fn ready<K: Object + Summarized<Status: Clone>>(
        &self,
        name: &str,
    ) -> Result<K::Status> {
        self.until::<K>(name, "Ready", |status| K::summary_of(status).is_true(READY)).await
    }

    /// Waits until the Ready condition gives this reason.
    pub async fn reason<K: Object + Summarized<Status: Clone>>(
        &self,
        name: &str,
        reason: Reason,
    ) -> Result<K::Status> {
        self.until::<K>(name, reason.into(), |status| {
            K::summary_of(status).reason() == Some(reason)
        })
        .await
    }

    /// Waits for an Event about the object, and returns its note.
    pub async fn event(&self, name: &str, reason: &str) -> Result<String> {
        eventually(&format!("the Event {reason} about {name}"), async || {
            let about_it = |event: &Event| {
                event.regarding.as_ref().and_then(|object| object.name.as_deref()) == Some(name)
            };
            let mut events = self.list::<Event>().await?.into_iter();
            Ok(events
                .find(|event| about_it(event) && event.reason.as_deref() == Some(reason))
                .and_then(|event| event.note))
        })
        .await
    }

    fn api<K: Object>(&self) -> Api<DynamicObject> {
        self.dynamic(&ApiResource::erase::<K>(&()), None)
    }

    fn dynamic(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        if CLUSTER_SCOPED.contains(&resource.kind.as_str()) {
            return Api::all_with(self.client.clone(), resource);
        }
        Api::namespaced_with(self.client.clone(), namespace.unwrap_or(&self.namespace), resource)
    }
}

/// What kstatus, and so every GitOps tool, relies on.
fn check_rules(summary: &Summary) -> Result<()> {
    if summary.observed_generation == -1 {
        ensure!(summary.conditions.is_empty(), "conditions before the first look: {summary:?}");
        return Ok(());
    }
    let ready = summary.get(READY).with_context(|| format!("Ready is missing: {summary:?}"))?;
    let true_ones =
        [READY, RECONCILING, STALLED].into_iter().filter(|type_| summary.is_true(type_)).count();
    ensure!(
        true_ones == 1,
        "exactly one of Ready, Reconciling and Stalled must be true: {summary:?}"
    );
    ensure!(
        ready.observed_generation == Some(summary.observed_generation),
        "Ready is of another generation: {summary:?}"
    );
    ensure!(!ready.message.is_empty(), "Ready has no message: {summary:?}");
    Ok(())
}
