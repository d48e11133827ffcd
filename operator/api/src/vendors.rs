//! Each vendor's own settings in a Provider.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::DATA_KEY;
use crate::units::Duration;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NoSettings {}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
pub struct Blaxel {
    /// The account's workspace, in Blaxel's sense of the word. Immutable.
    #[schemars(length(max = 128), pattern(DATA_KEY))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("is immutable"))]
    pub workspace: String,
    /// The region for VMs made from an image, such as `us-pdx-1`. A fork stays in its golden's.
    #[schemars(length(max = 32), pattern(DATA_KEY))]
    pub region: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Docker {
    /// Whether to pull an image that the engine lacks. `IfNotPresent` by default.
    pub pull_policy: Option<PullPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PullPolicy {
    IfNotPresent,
    Never,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Vercel {
    /// The team's id. Immutable.
    #[schemars(length(max = 128), pattern(DATA_KEY))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("is immutable"))]
    pub team_id: String,
    /// The project's id. Immutable.
    #[schemars(length(max = 128), pattern(DATA_KEY))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("is immutable"))]
    pub project_id: String,
    /// The region for VMs made from an image, such as `sfo1`. A fork stays in its golden's.
    #[schemars(length(max = 32), pattern(DATA_KEY))]
    pub region: Option<String>,
    /// The longest session that the plan allows: `24h` by default, `45m` on Hobby.
    pub session_limit: Option<Duration>,
}
