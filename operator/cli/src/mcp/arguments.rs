//! What the tools take. The doc comments are what a model reads.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct Create {
    /// Lower-case letters, digits and dashes.
    pub name: String,
    /// The Environment to make it from. It may be left out if there is only one.
    pub environment: Option<String>,
    /// The branch, tag or commit to check out, in place of the Environment's.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Delete {
    /// The workspace's name.
    pub workspace: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Target {
    /// The workspace's name.
    pub workspace: String,
    /// Start the workspace if it is asleep. Otherwise a sleeping one is an error.
    #[serde(default)]
    pub wake: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    #[serde(flatten)]
    pub target: Target,
    /// Runs in bash, or else sh, with empty input.
    pub command: String,
    /// The folder to run in: /workspace by default.
    pub cwd: Option<String>,
    /// 30 by default, and 3600 at most.
    pub timeout_seconds: Option<u32>,
    /// A repeat with the same key runs nothing, and gets the first result.
    pub idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Place {
    #[serde(flatten)]
    pub target: Target,
    /// At or below /workspace, where a relative path starts. No part may be a symbolic link.
    pub path: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Write {
    #[serde(flatten)]
    pub place: Place,
    /// The whole new content, up to 256 KiB.
    pub text: String,
}
