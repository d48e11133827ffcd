//! BoxCompute's answers, as far as they are read.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use crate::{Route, Size, State, Tags, Vm};

/// A running VM stops this long after its last use.
pub const IDLE_STOP: Duration = Duration::from_mins(30);

/// Holds the launch's name, beside the tags. A list can be filtered by metadata alone.
pub const NAME: &str = "sandyard-vm";

pub const SIZES: [(&str, Size); 2] = [
    ("small", Size { millicpus: Some(500), memory_bytes: Some(1 << 30) }),
    ("large", Size { millicpus: Some(1500), memory_bytes: Some(3 << 30) }),
];

/// No launch's name has an underscore.
pub fn is_id(text: &str) -> bool {
    text.contains('_')
}

#[derive(Deserialize)]
pub struct OneSandbox {
    pub sandbox: Sandbox,
}

#[derive(Deserialize)]
pub struct Sandboxes {
    pub sandboxes: Vec<Sandbox>,
}

/// Times are in milliseconds since the epoch.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sandbox {
    pub id: String,
    name: String,
    pub state: Status,
    size: Option<String>,
    pub metadata: Option<BTreeMap<String, String>>,
    pub auto_resume: Option<bool>,
    pub created_at: i64,
    pub last_used_at: Option<i64>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pending,
    /// Also while a stop is under way.
    Running,
    Cold,
    /// It can only be deleted.
    Expired,
    #[serde(other)]
    Unknown,
}

impl Sandbox {
    pub fn launch_name(&self) -> &str {
        self.metadata.as_ref().and_then(|metadata| metadata.get(NAME)).unwrap_or(&self.name)
    }

    /// The vendor has no way to edit metadata, so a VM with a key more or less is someone else's.
    fn tags(&self) -> Option<Tags> {
        let metadata = self.metadata.as_ref().filter(|metadata| metadata.contains_key(NAME))?;
        Tags::parse(|key| metadata.get(key)).filter(|it| metadata.len() == it.to_pairs().len() + 1)
    }
}

impl From<Sandbox> for Vm {
    fn from(sandbox: Sandbox) -> Self {
        let state = match sandbox.state {
            Status::Pending => State::Starting,
            Status::Running => State::Running,
            // Trying to start it is what tells that it cannot be.
            Status::Cold | Status::Expired => State::Stopped,
            Status::Unknown => State::Unknown,
        };
        let used = Timestamp::from_millisecond(sandbox.last_used_at.unwrap_or(sandbox.created_at));
        let size = SIZES.iter().find(|(name, _)| sandbox.size.as_deref() == Some(name));
        Self {
            name: Some(sandbox.launch_name().to_owned()),
            tags: sandbox.tags(),
            state,
            lease_ends: used
                .and_then(|used| used.checked_add(IDLE_STOP))
                .ok()
                .filter(|_| state == State::Running),
            size: size.map(|(_, size)| *size).unwrap_or_default(),
            id: sandbox.id,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
pub struct Groups {
    pub workspaces: Vec<Group>,
}

#[derive(Deserialize)]
pub struct OneGroup {
    pub workspace: Group,
}

/// What the vendor calls a workspace: a group of an account's VMs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub id: String,
    pub name: String,
    pub created_at: i64,
}

#[derive(Deserialize)]
pub struct OnePreview {
    pub preview: Preview,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    preview_id: String,
    url: String,
    expires_at: Timestamp,
}

impl From<Preview> for Route {
    fn from(Preview { preview_id, url, expires_at }: Preview) -> Self {
        Self { id: preview_id, url: url.trim_end_matches('/').to_owned(), expires: expires_at }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_this_version_does_not_know_is_not_guessed() {
        let sandbox: Sandbox = serde_json::from_value(json!({
            "id": "sbx_1", "name": "theirs", "state": "migrating", "size": "xl", "gpu": true,
            "createdAt": i64::MAX, "lastUsedAt": null, "metadata": null,
        }))
        .unwrap();
        let expected = Vm { id: "sbx_1".into(), name: Some("theirs".into()), ..Vm::default() };
        assert_eq!(Vm::from(sandbox), Vm { state: State::Unknown, ..expected });
    }
}
