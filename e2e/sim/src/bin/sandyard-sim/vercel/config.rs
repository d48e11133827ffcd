//! The body that create, fork and update share, with Vercel's defaults and limits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;

use super::error::{ApiError, Result, require};
use super::policy::Policy;
use crate::cloud::{Cloud, Retention, Spec};

pub const MEMORY_PER_VCPU: u32 = 2048;
const DEFAULT_IMAGE: &str = "vercel/sandbox/universal:latest";
const MAX_ENV_BYTES: usize = 4096;
/// The Pro plan's.
const MAX_VCPUS: u32 = 8;

/// Fields that only some calls take are taken out by those, and refused if they are left.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    pub project_id: Option<String>,
    pub source: Option<Source>,
    pub current_snapshot_id: Option<String>,
    pub name: Option<String>,
    pub image: Option<String>,
    pub env: Option<BTreeMap<String, String>>,
    pub tags: Option<BTreeMap<String, String>>,
    ports: Option<Vec<u16>>,
    timeout: Option<u64>,
    resources: Option<Resources>,
    network_policy: Option<Policy>,
    persistent: Option<bool>,
    snapshot_expiration: Option<u64>,
    keep_last_snapshots: Option<KeepLast>,
    region: Option<String>,
    failover_regions: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Source {
    Snapshot { snapshot_id: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resources {
    vcpus: u32,
    memory: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct KeepLast {
    count: usize,
    expiration: Option<u64>,
    delete_evicted: Option<bool>,
}

pub fn defaults() -> Spec {
    Spec {
        image: DEFAULT_IMAGE.into(),
        timeout: Duration::from_mins(5),
        vcpus: 2,
        region: "iad1".into(),
        cwd: "/vercel/sandbox".into(),
        persistent: true,
        snapshot_expiration: Duration::from_hours(30 * 24),
        ..Spec::default()
    }
}

impl Config {
    pub fn take_name(&mut self) -> Result<Option<String>> {
        let name = self.name.take();
        let valid = name.as_deref().is_none_or(is_name);
        require(valid, "`name` must match ^[a-zA-Z0-9_-]+$ and have at most 128 characters")?;
        Ok(name)
    }

    /// Each field that was sent replaces that of `base` whole.
    pub fn over(self, base: Spec, cloud: &Cloud) -> Result<Spec> {
        self.check(cloud)?;
        let spec = Spec {
            image: self.image.unwrap_or(base.image),
            ports: self.ports.unwrap_or(base.ports),
            timeout: self.timeout.map_or(base.timeout, Duration::from_millis),
            vcpus: self.resources.map_or(base.vcpus, |resources| resources.vcpus),
            region: self.region.unwrap_or(base.region),
            failover_regions: self.failover_regions.unwrap_or(base.failover_regions),
            env: self.env.unwrap_or(base.env),
            tags: self.tags.unwrap_or(base.tags),
            firewall: self.network_policy.map_or(Ok(base.firewall), Policy::into_firewall)?,
            persistent: self.persistent.unwrap_or(base.persistent),
            snapshot_expiration: self
                .snapshot_expiration
                .map_or(base.snapshot_expiration, Duration::from_millis),
            retention: self.keep_last_snapshots.map(Retention::from).or(base.retention),
            ..base
        };
        let apart = !spec.failover_regions.contains(&spec.region);
        require(apart, "`failoverRegions` may not contain `region`")?;
        Ok(spec)
    }

    fn check(&self, cloud: &Cloud) -> Result<()> {
        for (field, left) in [
            ("projectId", self.project_id.is_some()),
            ("source", self.source.is_some()),
            ("currentSnapshotId", self.current_snapshot_id.is_some()),
            ("name", self.name.is_some()),
        ] {
            if left {
                return Err(ApiError::bad_request(format!("unknown field `{field}`")));
            }
        }
        if let Some(ports) = &self.ports {
            require(ports.len() <= 15, "`ports` may have at most 15 items")?;
            require(ports.iter().all(|&port| port >= 1024), "`ports` must be at least 1024")?;
            require(BTreeSet::from_iter(ports).len() == ports.len(), "`ports` must be unique")?;
        }
        if let Some(timeout) = self.timeout.map(Duration::from_millis) {
            let allowed = Duration::from_secs(1)..=cloud.switches().session_cap;
            require(allowed.contains(&timeout), "`timeout` must be from 1000 to the plan's limit")?;
        }
        if let Some(Resources { vcpus, memory }) = self.resources {
            let allowed = (1..=MAX_VCPUS).contains(&vcpus) && (vcpus == 1 || vcpus % 2 == 0);
            require(allowed, "`resources.vcpus` must be 1 or even, and at most 8")?;
            let matching = memory.is_none_or(|memory| memory == vcpus * MEMORY_PER_VCPU);
            require(matching, "`resources.memory` must be 2048 for each vCPU")?;
        }
        if let Some(env) = &self.env {
            let size = serde_json::to_vec(env).expect("strings are plain data").len();
            require(size <= MAX_ENV_BYTES, "env payload too large")?;
        }
        if let Some(tags) = &self.tags {
            require(tags.len() <= 5, "`tags` may have at most 5 entries")?;
            require(tags.keys().all(|key| is_name(key)), "`tags` has an invalid key")?;
            let short = tags.values().all(|value| value.chars().count() <= 256);
            require(short, "`tags` values may have at most 256 characters")?;
        }
        if let Some(KeepLast { count, .. }) = self.keep_last_snapshots {
            require((1..=10).contains(&count), "`keepLastSnapshots.count` must be from 1 to 10")?;
        }
        require(self.region.as_deref().is_none_or(is_name), "`region` is not a region")?;
        if let Some(image) = self.image.as_deref().filter(|&image| image != DEFAULT_IMAGE) {
            require(image.len() <= 255, "`image` may have at most 255 characters")?;
            cloud.check_image(image)?;
        }
        Ok(())
    }
}

impl From<KeepLast> for Retention {
    fn from(keep: KeepLast) -> Self {
        Self {
            count: keep.count,
            expiration: keep.expiration.map(Duration::from_millis),
            delete_evicted: keep.delete_evicted.unwrap_or(true),
        }
    }
}

fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=128).contains(&text.len()) && text.bytes().all(allowed)
}
