//! Egress rules, and the organization's secrets, which the firewall adds to requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::{Extension, Json};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Sim;
use super::error::{Result, parse, require};
use super::sandboxes::{Extra, ID_PREFIX, Labels, find};
use crate::cloud::{Cloud, Error, Firewall, Injection, Vm};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rules {
    /// Left out it allows everything, and empty nothing.
    allow_outbound: Option<Vec<String>>,
}

impl From<Rules> for Firewall {
    fn from(rules: Rules) -> Self {
        Self { allow: rules.allow_outbound, ..Self::default() }
    }
}

pub async fn set_rules(
    State(cloud): Sim,
    Path(sandbox): Path<String>,
    body: Bytes,
) -> Result<Json<Value>> {
    let Rules { allow_outbound } = parse(&body)?;
    let mut fleet = cloud.lock();
    let id = find(&fleet, &sandbox)?.id.clone();
    fleet.vm_mut(&id)?.session_mut().firewall.allow = allow_outbound;
    Ok(Json(json!({"id": format!("{ID_PREFIX}{id}")})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Secret {
    value: String,
    hosts: Vec<String>,
    /// It is set on every request to the hosts, whatever the guest sent.
    header: String,
    /// Without one it reaches every sandbox.
    scope: Option<Scope>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Scope {
    labels_any: Vec<Labels>,
}

impl Secret {
    fn reaches(&self, name: &String, vm: &Vm) -> bool {
        let has =
            |labels: &Labels| labels.iter().all(|(key, it)| vm.spec.tags.get(key) == Some(it));
        Extra::of(vm).secrets.as_ref().is_none_or(|listed| listed.contains(name))
            && self.scope.as_ref().is_none_or(|scope| scope.labels_any.iter().any(has))
    }

    fn injections(&self) -> impl Iterator<Item = Injection> {
        self.hosts.iter().map(|host| Injection {
            domain: host.clone(),
            headers: [(self.header.clone(), self.value.clone())].into(),
            only_with: BTreeMap::new(),
        })
    }

    fn describe(&self, name: &str, state: &str) -> Value {
        let Self { hosts, header, scope, .. } = self;
        json!({"object": "secret", "name": name, "state": state, "hosts": hosts, "header": header, "scope": scope})
    }
}

/// By name. Whoever needs both locks takes the fleet's first.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<BTreeMap<String, Secret>>>);

impl Secrets {
    /// Gives a sandbox's firewall those that reach it now.
    pub fn apply(&self, vm: &mut Vm) {
        let secrets = self.0.lock();
        let reaching = secrets.iter().filter(|(name, secret)| secret.reaches(name, vm));
        let injections = reaching.flat_map(|(_, secret)| secret.injections()).collect();
        vm.session_mut().firewall.injections = injections;
    }

    fn apply_to_all(&self, cloud: &'static Cloud) -> Result<()> {
        let mut fleet = cloud.lock();
        for id in fleet.vms().map(|vm| vm.id.clone()).collect::<Vec<_>>() {
            self.apply(fleet.vm_mut(&id)?);
        }
        Ok(())
    }
}

pub async fn set_secret(
    State(cloud): Sim,
    Extension(secrets): Extension<Secrets>,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<Json<Value>> {
    let secret: Secret = parse(&body)?;
    let is_one_line = secret.value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    // Nothing promises that a refusal does not repeat the value.
    let rule = format!("{:?} is not 1 to 8192 characters of ASCII", secret.value);
    require(is_one_line && (1..=8192).contains(&secret.value.len()), &rule)?;
    let answer = secret.describe(&name, "active");
    secrets.0.lock().insert(name, secret);
    secrets.apply_to_all(cloud).map(|()| Json(answer))
}

pub async fn get_secret(
    Extension(secrets): Extension<Secrets>,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let secrets = secrets.0.lock();
    Ok(Json(secrets.get(&name).ok_or(Error::NotFound("secret"))?.describe(&name, "active")))
}

pub async fn list_secrets(Extension(secrets): Extension<Secrets>) -> Json<Value> {
    let secrets = secrets.0.lock();
    let items: Vec<_> = secrets.iter().map(|(name, it)| it.describe(name, "active")).collect();
    Json(json!({"items": items}))
}

pub async fn delete_secret(
    State(cloud): Sim,
    Extension(secrets): Extension<Secrets>,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let secret = secrets.0.lock().remove(&name).ok_or(Error::NotFound("secret"))?;
    secrets.apply_to_all(cloud).map(|()| Json(secret.describe(&name, "deleted")))
}
