//! Vercel's objects, as far as they are read, and what they mean.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;

use crate::{Size, State, Tags, Vm};

#[derive(Deserialize)]
pub struct Envelope {
    pub sandbox: Sandbox,
    pub session: Session,
    #[serde(default)]
    routes: Vec<Route>,
}

impl From<Envelope> for Vm {
    /// The session has the last word: the sandbox's status knows fewer states, and can lag.
    fn from(Envelope { sandbox, session, routes }: Envelope) -> Self {
        Self {
            state: session.status.into(),
            lease_ends: session.deadline(),
            boot: Some(session.id),
            booted_from: session.source_snapshot_id,
            routes: routes
                .into_iter()
                .filter(|route| !route.system)
                .map(|route| (route.port, route.url))
                .collect(),
            ..sandbox.into()
        }
    }
}

/// The durable record, which outlives its sessions.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sandbox {
    name: String,
    status: Status,
    current_session_id: Option<String>,
    current_snapshot_id: Option<String>,
    expires_at: Option<i64>,
    #[serde(default)]
    pub tags: HashMap<String, String>,
    image: Option<String>,
    region: Option<String>,
    vcpus: Option<u32>,
    /// In MiB.
    memory: Option<u32>,
}

impl From<Sandbox> for Vm {
    fn from(sandbox: Sandbox) -> Self {
        Self {
            id: sandbox.name,
            tags: Tags::parse(|key| sandbox.tags.get(key)),
            state: sandbox.status.into(),
            boot: sandbox.current_session_id,
            lease_ends: sandbox.expires_at.and_then(|end| sandbox.status.lease(end)),
            snapshot: sandbox.current_snapshot_id,
            image: sandbox.image,
            size: Size {
                millicpus: sandbox.vcpus.map(|vcpus| u64::from(vcpus) * 1000),
                memory_bytes: sandbox.memory.map(|mebibytes| u64::from(mebibytes) << 20),
            },
            region: sandbox.region,
            ..Self::default()
        }
    }
}

/// One boot of a sandbox.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    id: String,
    pub status: Status,
    /// Its whole lease in milliseconds, extensions included.
    pub timeout: u64,
    created_at: i64,
    started_at: Option<i64>,
    pub source_snapshot_id: Option<String>,
}

impl Session {
    pub fn deadline(&self) -> Option<Timestamp> {
        let start = self.started_at.unwrap_or(self.created_at);
        self.status.lease(start.checked_add_unsigned(self.timeout)?)
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pending,
    Running,
    Stopping,
    Snapshotting,
    Stopped,
    Failed,
    Aborted,
    #[serde(other)]
    Unknown,
}

impl Status {
    fn lease(self, end: i64) -> Option<Timestamp> {
        Timestamp::from_millisecond(end)
            .ok()
            .filter(|_| matches!(self, Self::Pending | Self::Running))
    }
}

impl From<Status> for State {
    fn from(status: Status) -> Self {
        match status {
            Status::Pending => Self::Starting,
            Status::Running => Self::Running,
            Status::Stopping | Status::Snapshotting => Self::Stopping,
            Status::Stopped | Status::Failed | Status::Aborted => Self::Stopped,
            Status::Unknown => Self::Unknown,
        }
    }
}

#[derive(Deserialize)]
struct Route {
    port: u16,
    url: String,
    /// One of the platform's own ports.
    #[serde(default)]
    system: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub id: String,
    pub source_session_id: String,
    pub status: SnapshotStatus,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SnapshotStatus {
    Created,
    Failed,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct OneSession {
    pub session: Session,
}

#[derive(Deserialize)]
pub struct OneSnapshot {
    pub snapshot: Snapshot,
}

#[derive(Deserialize)]
pub struct Listing<T> {
    #[serde(alias = "sandboxes", alias = "sessions", alias = "snapshots")]
    pub items: Vec<T>,
    pub pagination: Pagination,
}

#[derive(Deserialize)]
pub struct Pagination {
    pub next: Option<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn vm(session_status: &str) -> Vm {
        let envelope = json!({
            "sandbox": {"name": "a", "status": "running", "novelty": [1]},
            "session": {
                "id": "sbx_1", "status": session_status,
                "createdAt": 1000, "startedAt": 2000, "timeout": 5000,
            },
            "routes": [
                {"port": 1, "url": "https://theirs", "system": true},
                {"port": 7373, "url": "https://ours"},
            ],
        });
        serde_json::from_value::<Envelope>(envelope).unwrap().into()
    }

    #[test]
    fn the_session_decides_the_state_and_the_lease() {
        for (status, state, lease_ends) in [
            ("running", State::Running, Some(7000)),
            ("snapshotting", State::Stopping, None),
            ("aborted", State::Stopped, None),
            ("hibernating", State::Unknown, None),
        ] {
            let vm = vm(status);
            assert_eq!(
                (vm.state, vm.lease_ends.map(Timestamp::as_millisecond)),
                (state, lease_ends)
            );
        }
    }

    #[test]
    fn a_system_route_is_not_the_address() {
        assert_eq!(vm("running").routes, [(7373, "https://ours".into())].into());
    }
}
