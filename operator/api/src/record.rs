//! What the operator remembers about a VM and the work on it. It is kept in the owner's status.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::Quantity;

/// One VM, as last observed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VmRecord {
    /// The Provider through which it was last reached.
    pub provider: String,
    /// The vendor account and installation that hold it. Any Provider for the same ones can serve it.
    pub account: String,
    /// The vendor's id for it. Unset until it is known to exist.
    pub id: Option<String>,
    /// How it came to be this object's, which decides what a failure may do to it.
    pub standing: Option<Standing>,
    /// When its latest boot was first seen.
    pub since: Option<Timestamp>,
    /// What it was doing. `Running` means that its agent answered.
    pub state: Option<VmState>,
    /// Tells its latest boot from the others: the vendor's id for it, if there is one.
    pub boot: Option<String>,
    /// Where its agent listens.
    pub url: Option<String>,
    /// What it takes to replace `url`, at a vendor whose addresses expire.
    pub route: Option<Box<Route>>,
    /// Since when the vendor has refused it an address, because it has one that is not on record.
    pub locked_out_since: Option<Timestamp>,
    /// When the vendor's plan will delete it, files and all.
    pub expires_at: Option<Timestamp>,
    /// The image under it, as the vendor names it.
    pub image: Option<String>,
    /// The golden's snapshot from which it was forked.
    pub forked_from: Option<String>,
    /// Its CPUs, unless unlimited.
    pub cpu: Option<Quantity>,
    /// Its memory, unless unlimited.
    pub memory: Option<Quantity>,
    /// Its region, where the vendor has them.
    pub region: Option<String>,
    /// A fingerprint of the config that its agent was sent in this boot. No secret value goes into it.
    pub config: Option<String>,
    /// A fingerprint of its firewall's rules, unless they are to let everything out unchanged.
    pub network: Option<String>,
    /// This boot's checkout and steps have succeeded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub booted: bool,
    /// When it was last known to be in use, in this boot.
    pub active_at: Option<Timestamp>,
    /// When a create was last sent that got no clear answer, and so may still land.
    pub unanswered_create: Option<Timestamp>,
    /// A boot that has to be followed by another, for a restart or after a promotion.
    pub restart: Option<String>,
    /// What was noted before stopping it for a snapshot.
    pub barrier: Option<Barrier>,
    /// The snapshot that passed the barrier.
    pub snapshot: Option<String>,
}

impl VmRecord {
    /// Whether a VM exists, or may, so that the owner is tied to this account.
    pub fn is_binding(&self) -> bool {
        self.id.is_some() || self.unanswered_create.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Standing {
    // We saw it created and nobody has been let in, so it holds no work.
    Fresh,
    // It has the name that this object would give it, but its creation was never recorded.
    Found,
    // An earlier object of the same name left it.
    TakenBack,
    // It has been Ready.
    Served,
}

impl Standing {
    /// Whether someone is taken to have worked in it.
    pub fn holds_work(self) -> bool {
        matches!(self, Self::TakenBack | Self::Served)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VmState {
    Starting,
    Running,
    Stopping,
    Stopped,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Barrier {
    /// The boot whose disk the snapshot must hold.
    pub boot: String,
    /// The snapshot that was current before the stop, and so is not the one.
    pub previous_snapshot: Option<String>,
    /// When this was noted.
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    /// The vendor's id for the address.
    pub id: String,
    /// When it stops working.
    pub expires_at: Timestamp,
}

/// Work that is under way.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    /// What is being done or waited for.
    pub step: String,
    /// When this step began.
    pub since: Timestamp,
    /// Why its last attempt did not succeed.
    pub last_error: Option<String>,
}

/// The latest failure, kept until the object next succeeds.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The reason, as in the conditions.
    pub reason: String,
    /// The cause and the cure.
    pub message: String,
    /// The step or check that failed.
    pub step: Option<String>,
    /// The end of its output, with the values of Secrets redacted.
    pub output: Option<String>,
    /// How many times in a row it has failed with these inputs.
    pub count: u32,
    /// When it is tried again if nothing changes first.
    pub retry_at: Option<Timestamp>,
    /// A fingerprint of the inputs that failed. When they change, it is tried again at once.
    pub inputs: String,
}

/// The values of the action annotations that were last acted upon.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Handled {
    /// Of `sandyard.dev/retry`.
    pub retry: Option<String>,
    /// Of `sandyard.dev/restart`, on a Workspace.
    pub restart: Option<String>,
    /// Of `sandyard.dev/rebuild`, on a GoldenImage.
    pub rebuild: Option<String>,
}

impl Handled {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
