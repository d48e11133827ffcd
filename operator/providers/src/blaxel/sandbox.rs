//! A sandbox as the control plane has it, and what that means.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::launch::MEBIBYTES_PER_CPU;
use crate::{Size, State, Tags, Vm};

/// The sandbox that the labels were written for. A fork may begin with those of its source.
pub const OWN_NAME: &str = "sandyard-vm";
/// A [`Power`].
pub const POWER: &str = "sandyard-power";
/// The ports to publish, joined by dashes.
pub const PORTS: &str = "sandyard-ports";
/// The snapshot that it was forked from.
/// Set before its first snapshot. An account without snapshots may refuse even to list them.
pub const CAPTURED: &str = "sandyard-captured";
pub const SOURCE: &str = "sandyard-source";
/// The same as a variable, which is all that a fork can be given as it is made.
pub const SOURCE_VARIABLE: &str = "SANDYARD_SNAPSHOT";

pub const FAILED: &str = "Blaxel says that the sandbox has failed";

/// Standby comes about 15 s after the last connection, so nothing can resume a sandbox sooner.
const EARLIEST_RESUME: Duration = Duration::from_secs(10);
/// One that is still up after this is being kept up by traffic.
const LATEST_STANDBY: Duration = Duration::from_mins(2);

/// What was last done to a sandbox. Blaxel cannot say, and asking the sandbox would wake it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    /// It may lack its keeper and its previews.
    New,
    /// Its keeper runs, and its previews are public.
    Held,
    /// Between two of the others, or archived.
    Loose,
    /// It has no keeper, and its previews are private.
    Paused,
    /// It has had no keeper since then.
    UntilTraffic(Timestamp),
    /// It is archived, or is up only for its snapshot. No agent has run in this boot.
    Capturing,
}

impl Power {
    pub fn label(self) -> String {
        match self {
            Self::New => "new".into(),
            Self::Held => "held".into(),
            Self::Loose => "loose".into(),
            Self::Paused => "paused".into(),
            Self::UntilTraffic(since) => format!("until-traffic-{}", since.as_second()),
            Self::Capturing => "capturing".into(),
        }
    }

    fn parse(label: &str) -> Option<Self> {
        match label.strip_prefix("until-traffic-") {
            Some(since) => Timestamp::from_second(since.parse().ok()?).ok().map(Self::UntilTraffic),
            None => [Self::New, Self::Held, Self::Loose, Self::Paused, Self::Capturing]
                .into_iter()
                .find(|power| power.label() == label),
        }
    }
}

/// An update replaces the whole sandbox, so this keeps every field that one must send back.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sandbox {
    pub metadata: Metadata,
    spec: Value,
    #[serde(skip_serializing)]
    pub status: Status,
    #[serde(skip_serializing)]
    state: Option<String>,
    #[serde(skip_serializing)]
    last_used_at: Option<String>,
    #[serde(skip_serializing)]
    expires_in: Option<u64>,
}

#[derive(Deserialize, Serialize)]
pub struct Metadata {
    pub name: String,
    labels: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    #[serde(alias = "UPLOADING", alias = "BUILDING", alias = "BUILT", alias = "UNARCHIVING")]
    Deploying,
    /// Whether it is awake or in standby.
    Deployed,
    Archiving,
    Archived,
    Failed,
    /// There is no way back from any of these.
    #[serde(alias = "DELETING", alias = "TERMINATING")]
    Terminated,
    #[serde(other)]
    Unknown,
}

impl Sandbox {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn url(&self) -> Option<&str> {
        self.metadata.rest.get("url")?.as_str()
    }

    pub fn labels_mut(&mut self) -> &mut BTreeMap<String, String> {
        self.metadata.labels.get_or_insert_default()
    }

    /// Labels that were written for another sandbox do not count.
    pub fn label(&self, key: &str) -> Option<&String> {
        let labels = self.metadata.labels.as_ref()?;
        labels.get(key).filter(|_| labels.get(OWN_NAME) == Some(&self.metadata.name))
    }

    pub fn tags(&self) -> Option<Tags> {
        Tags::parse(|key| self.label(key))
    }

    pub fn power(&self) -> Option<Power> {
        Power::parse(self.label(POWER)?)
    }

    pub fn ports(&self) -> Vec<u16> {
        self.label(PORTS).iter().flat_map(|ports| ports.split('-')).flat_map(str::parse).collect()
    }

    pub fn source_variable(&self) -> Option<&str> {
        let variables = self.spec["runtime"]["envs"].as_array()?;
        variables.iter().find(|it| it["name"] == SOURCE_VARIABLE)?["value"].as_str()
    }

    pub fn state(&self, now: Timestamp) -> State {
        match (self.status, self.power()) {
            (Status::Terminated | Status::Unknown, _) => State::Unknown,
            (_, Some(Power::New)) => State::Unfinished,
            (Status::Archived | Status::Failed, _) | (_, Some(Power::Capturing)) => State::Stopped,
            (Status::Archiving, _) => State::Stopping,
            (Status::Deploying, _) => State::Starting,
            (Status::Deployed, None) => State::Unknown,
            (Status::Deployed, Some(Power::Held | Power::Loose)) => State::Running,
            (Status::Deployed, Some(Power::Paused)) => State::Paused,
            (Status::Deployed, Some(Power::UntilTraffic(since))) => {
                let used = self.last_used_at.as_ref().and_then(|time| time.parse().ok());
                let resumed = used.is_some_and(|used| is_past(used, since, EARLIEST_RESUME));
                match self.state.as_deref() {
                    Some("RUNNING") if resumed || is_past(now, since, LATEST_STANDBY) => {
                        State::Running
                    }
                    Some("RUNNING") => State::Stopping,
                    _ => State::Paused,
                }
            }
        }
    }

    /// It has no routes, which take another call.
    pub fn to_vm(&self, now: Timestamp) -> Vm {
        let (state, runtime) = (self.state(now), &self.spec["runtime"]);
        let is_held = self.power() == Some(Power::Held) && self.state.as_deref() != Some("STANDBY");
        let memory = runtime["memory"].as_u64().and_then(|memory| u32::try_from(memory).ok());
        Vm {
            id: self.name().to_owned(),
            tags: self.tags(),
            state,
            lease_ends: (state == State::Running && !is_held).then_some(LAPSED),
            expires: self.expires(now),
            booted_from: self.label(SOURCE).cloned(),
            image: runtime["image"].as_str().map(Into::into),
            size: Size {
                millicpus: memory.map(|memory| u64::from(memory) * 1000 / MEBIBYTES_PER_CPU),
                memory_bytes: memory.map(|memory| u64::from(memory) << 20),
            },
            region: self.spec["region"].as_str().map(Into::into),
            ..Vm::default()
        }
    }

    /// No expiry is ever asked for, so any that shows is the plan's.
    fn expires(&self, now: Timestamp) -> Option<Timestamp> {
        let by_age = || {
            let ttl = humantime::parse_duration(self.spec["runtime"]["ttl"].as_str()?).ok()?;
            let created: Timestamp = self.metadata.rest.get("createdAt")?.as_str()?.parse().ok()?;
            created.checked_add(ttl).ok()
        };
        let by_date = || self.spec["runtime"]["expires"].as_str()?.parse().ok();
        let counted_down = || now.checked_add(Duration::from_secs(self.expires_in?)).ok();
        [by_age(), by_date(), counted_down()].into_iter().flatten().min()
    }
}

/// The lease of a sandbox that is up with nothing to keep it so. Renewing that holds it for good.
pub const LAPSED: Timestamp = Timestamp::UNIX_EPOCH;

fn is_past(time: Timestamp, since: Timestamp, delay: Duration) -> bool {
    time.duration_since(since).try_into().is_ok_and(|passed: Duration| passed > delay)
}

/// A page of sandboxes or of snapshots.
#[derive(Deserialize)]
pub struct Listing<T> {
    pub data: Option<Vec<T>>,
    pub meta: Paging,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Paging {
    #[serde(default)]
    pub has_more: bool,
    pub next_cursor: Option<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sandbox(status: &str, state: &str, power: &str, used: &str) -> Value {
        json!({
            "metadata": {"name": "a", "labels": {OWN_NAME: "a", POWER: power}, "externalId": "x"},
            "spec": {"novelty": [1]},
            "status": status, "state": state, "lastUsedAt": format!("1970-01-01T00:{used}Z"),
        })
    }

    #[test]
    fn the_label_tells_what_the_status_cannot() {
        use State::*;
        for (status, state, power, used, expected, lapsed) in [
            ("DEPLOYED", "RUNNING", "held", "00:00", Running, false),
            // Its keeper has been killed.
            ("DEPLOYED", "STANDBY", "held", "00:00", Running, true),
            ("DEPLOYED", "STANDBY", "loose", "00:00", Running, true),
            ("DEPLOYED", "RUNNING", "paused", "00:00", Paused, false),
            ("DEPLOYED", "RUNNING", "until-traffic-115", "01:55", Stopping, false),
            ("DEPLOYED", "STANDBY", "until-traffic-100", "01:55", Paused, false),
            ("DEPLOYED", "RUNNING", "until-traffic-100", "02:00", Running, true),
            ("DEPLOYED", "RUNNING", "until-traffic-0", "00:00", Running, true),
            ("DEPLOYING", "", "new", "00:00", Unfinished, false),
            ("UNARCHIVING", "", "loose", "00:00", Starting, false),
            ("UNARCHIVING", "", "capturing", "00:00", Stopped, false),
            ("HIBERNATING", "", "held", "00:00", Unknown, false),
            ("DEPLOYED", "RUNNING", "levitating", "00:00", Unknown, false),
        ] {
            let sandbox = Sandbox::deserialize(sandbox(status, state, power, used)).unwrap();
            let vm = sandbox.to_vm(Timestamp::from_second(125).unwrap());
            assert_eq!((vm.state, vm.lease_ends.is_some()), (expected, lapsed), "{status} {power}");
        }
    }

    #[test]
    fn an_update_sends_back_what_it_does_not_know() {
        let read = sandbox("DEPLOYED", "RUNNING", "held", "00:00");
        let written = json!(Sandbox::deserialize(&read).unwrap());
        assert_eq!(written, json!({"metadata": read["metadata"], "spec": read["spec"]}));
    }
}
