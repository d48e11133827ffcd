//! What Vercel is told about a new sandbox, and what it cannot be asked.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{Error, ErrorKind, Launch, Result, Size, Source};

/// The least by which a session can be leased or extended.
pub const SHORTEST_LEASE: Duration = Duration::from_secs(1);

const GIB_PER_VCPU: u64 = 2;
const BYTES_PER_VCPU: u64 = GIB_PER_VCPU << 30;
const MAX_VCPUS: u64 = 32;
const MAX_IMAGE_CHARS: usize = 255;
const FIRST_PORT: u16 = 1024;

pub fn admit(launch: &Launch) -> Result<()> {
    if launch.ports.iter().any(|port| *port < FIRST_PORT) {
        return Err(unsupported(format!("Vercel publishes no port below {FIRST_PORT}")));
    }
    if matches!(&launch.source, Source::Image(Some(image)) if image.len() > MAX_IMAGE_CHARS) {
        return Err(unsupported(format!(
            "Vercel takes image references of at most {MAX_IMAGE_CHARS} characters"
        )));
    }
    vcpus(launch.size).map(drop)
}

/// A fork copies from its golden whatever is left out, so only what it should inherit is.
pub fn config(
    launch: &Launch,
    project: &str,
    region: Option<&str>,
    session_limit: Duration,
) -> Value {
    let mut config = json!({
        "name": launch.name,
        "tags": BTreeMap::from(launch.tags.to_pairs()),
        "ports": launch.ports,
        "env": {},
        "networkPolicy": super::network::policy(&launch.network),
        "timeout": launch.lease.clamp(SHORTEST_LEASE, session_limit).as_millis(),
        "persistent": true,
        // Zero is never. The default would destroy the files of a workspace that sleeps a month.
        "snapshotExpiration": 0,
        "keepLastSnapshots": {"count": 1, "expiration": 0, "deleteEvicted": true},
    });
    if let Ok(Some(vcpus)) = vcpus(launch.size) {
        config["resources"] = json!({"vcpus": vcpus});
    }
    match &launch.source {
        Source::Fork { .. } => return config,
        Source::Image(None) => {}
        Source::Image(Some(image)) => config["image"] = json!(image),
        Source::Copy { snapshot, .. } => {
            config["source"] = json!({"type": "snapshot", "snapshotId": snapshot});
        }
    }
    config["projectId"] = json!(project);
    if let Some(region) = region {
        config["region"] = json!(region);
    }
    config
}

/// The count that gives exactly this size, or `None` if no size is asked.
fn vcpus(size: Size) -> Result<Option<u64>> {
    let for_cpu = size.millicpus.map(|millicpus| millicpus.div_ceil(1000));
    let for_memory = size.memory_bytes.map(|bytes| bytes.div_ceil(BYTES_PER_VCPU));
    let Some(needed) = for_cpu.max(for_memory) else { return Ok(None) };
    let nearest = if needed <= 1 { 1 } else { needed.next_multiple_of(2).min(MAX_VCPUS) };
    let exact = size.millicpus.is_none_or(|millicpus| millicpus == nearest * 1000)
        && size.memory_bytes.is_none_or(|bytes| bytes == nearest * BYTES_PER_VCPU);
    exact.then_some(Some(nearest)).ok_or_else(|| {
        unsupported(format!(
            "Vercel gives 1 vCPU or an even number up to {MAX_VCPUS}, with {GIB_PER_VCPU}Gi of \
             memory each: cpu {nearest} with memory {}Gi would work",
            nearest * GIB_PER_VCPU
        ))
    })
}

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Network, Role, Tags};

    fn size(millicpus: Option<u64>, gibibytes: Option<u64>) -> Size {
        Size { millicpus, memory_bytes: gibibytes.map(|gibibytes| gibibytes << 30) }
    }

    #[test]
    fn either_part_of_a_size_implies_the_other() {
        assert_eq!(vcpus(size(None, None)), Ok(None));
        assert_eq!(vcpus(size(Some(1000), None)), Ok(Some(1)));
        assert_eq!(vcpus(size(None, Some(8))), Ok(Some(4)));
        assert_eq!(vcpus(size(Some(8000), Some(16))), Ok(Some(8)));
    }

    #[test]
    fn an_inexact_size_is_refused_with_one_that_would_work() {
        for (size, advice) in [
            (size(Some(0), None), "cpu 1 with memory 2Gi"),
            (size(Some(500), None), "cpu 1 with memory 2Gi"),
            (size(Some(3000), None), "cpu 4 with memory 8Gi"),
            (size(None, Some(6)), "cpu 4 with memory 8Gi"),
            (size(Some(2000), Some(16)), "cpu 8 with memory 16Gi"),
            (size(Some(u64::MAX), None), "cpu 32 with memory 64Gi"),
        ] {
            let error = vcpus(size).unwrap_err();
            assert!(error.message.contains(advice), "{size:?}: {error}");
        }
    }

    #[test]
    fn a_fork_inherits_only_its_image_size_and_region() {
        let launch = Launch {
            name: "ws-1".into(),
            tags: Tags {
                installation: "test".into(),
                namespace: "team".into(),
                name: "alice".into(),
                role: Role::Workspace,
                number: 1,
                origin: None,
            },
            source: Source::Fork { golden: "golden-1".into(), snapshot: "snap_1".into() },
            size: Size::default(),
            region: None,
            network: Network::default(),
            ports: vec![7373],
            lease: Duration::from_secs(4 * 3600),
            sleep: Default::default(),
        };
        let mut config = config(&launch, "prj_1", Some("sfo1"), Duration::from_secs(60));
        assert_eq!(config["tags"].take().as_object().unwrap().len(), 5);
        assert_eq!(
            config,
            json!({
                "name": "ws-1", "tags": null, "ports": [7373], "env": {}, "timeout": 60_000,
                "networkPolicy": {"mode": "allow-all"}, "persistent": true, "snapshotExpiration": 0,
                "keepLastSnapshots": {"count": 1, "expiration": 0, "deleteEvicted": true},
            })
        );
    }
}
