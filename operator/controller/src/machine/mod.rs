//! The one machine. A workspace, a builder and a trial fork are each a VM driven to a goal:
//! [`decide`](decide::decide) chooses every step and does no I/O, and the [`Driver`](drive::Driver)
//! takes every step and chooses nothing.

mod barrier;
mod decide;
mod drive;
mod explain;
#[cfg(test)]
pub mod fixtures;
mod idle;
mod route;
mod subject;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use sandyard_api::Reason;
use sandyard_api::conditions::Verdict;
use sandyard_api::record::Operation;

pub use drive::{Driver, Notice};
pub use explain::{clause, vendor_trouble};
pub use idle::{OnDemand, sleeps_at};
pub use route::complete;
pub use subject::{Blueprint, Identity, Subject, size};

use crate::cluster::Next;

/// How long a workspace's boot may last before it is renewed, and how much a renewal adds.
pub const LEASE: Duration = Duration::from_hours(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// Running and booted, with its lease renewed. If it is on demand, asleep is as good.
    Serve,
    /// Running and booted, with its gate seen to be shut.
    Prove,
    /// Booted, then stopped, with a snapshot that has passed the barrier.
    Seal,
    /// Stopped as it is, with a snapshot that has passed the barrier. If it ran, it is to run again.
    Capture,
    /// Stopped, if it exists at all.
    Stop,
    /// Observed and left alone.
    Watch,
    /// Deleted, with no create still in flight.
    Gone,
}

/// Where a run of the machine ended. No run waits: it returns, and says what for.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The aim is met. A lease or an idle timeout may need looking at again.
    Settled {
        until: Option<Timestamp>,
    },
    /// The record must be stored before the next step is taken.
    Commit,
    Waiting(Activity),
    /// Something is in the way that says nothing against the VM.
    Hindered(Verdict),
    Throttled {
        verdict: Verdict,
        retry_after: Duration,
    },
    /// The VM cannot meet its aim with these inputs.
    Failed(Fault),
}

impl Outcome {
    /// `waited` is how long the current activity has gone on.
    pub fn next(&self, waited: Duration) -> Next {
        match self {
            Self::Settled { until } => until.map_or(Next::OnChange, Next::At),
            Self::Commit => Next::Now,
            Self::Waiting(activity) => Next::Poll(activity.poll_after(waited)),
            Self::Throttled { retry_after, .. } => Next::Poll(*retry_after),
            Self::Hindered(verdict) | Self::Failed(Fault { verdict, .. }) => {
                Next::after_trouble(verdict.reason)
            }
        }
    }

    pub fn hindrance(&self) -> Option<&Verdict> {
        match self {
            Self::Hindered(verdict) | Self::Throttled { verdict, .. } => Some(verdict),
            _ => None,
        }
    }

    /// What `status.operation` becomes. `doing` is what the machine was last at.
    pub fn operation(
        &self,
        doing: &Activity,
        before: Option<&Operation>,
        now: Timestamp,
    ) -> Option<Operation> {
        let step = match self {
            Self::Settled { .. } | Self::Failed(_) => return None,
            Self::Waiting(activity) => activity.to_string(),
            Self::Commit | Self::Hindered(_) | Self::Throttled { .. } => doing.to_string(),
        };
        let since = before.filter(|before| before.step == step).map_or(now, |before| before.since);
        let trouble = self.hindrance().filter(|verdict| verdict.reason.is_trouble());
        Some(Operation { step, since, last_error: trouble.map(|verdict| verdict.message.clone()) })
    }
}

/// How long an operation's current step has gone on.
pub fn waited(operation: Option<&Operation>, now: Timestamp) -> Duration {
    operation
        .and_then(|operation| now.duration_since(operation.since).try_into().ok())
        .unwrap_or_default()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub verdict: Verdict,
    pub step: Option<String>,
    pub output: Option<String>,
}

impl Fault {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { verdict: Verdict::new(reason, message), step: None, output: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    #[default]
    Preparing,
    Observing,
    Creating,
    Starting,
    StartingAgent,
    Running(String),
    Renewing,
    SettingNetwork,
    OpeningRoute,
    Stopping,
    Snapshotting,
    Deleting,
    AwaitingCreate,
}

impl Activity {
    /// A share of the time waited so far, so that quick things are noticed quickly and slow ones
    /// cost few calls.
    fn poll_after(&self, waited: Duration) -> Duration {
        const SOONEST: Duration = Duration::from_millis(150);
        match self {
            // A whole release waits on the barrier, and there are few of them.
            Self::Snapshotting => (waited / 30).clamp(SOONEST, Duration::from_secs(2)),
            _ => (waited / 5).clamp(SOONEST, Duration::from_secs(5)),
        }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Preparing => "Gathering what the VM needs",
            Self::Observing => "Looking at the VM",
            Self::Creating => "Creating the VM",
            Self::Starting => "Starting the VM",
            Self::StartingAgent => "Starting the agent",
            Self::Running(step) => return write!(f, "Running {step:?}"),
            Self::Renewing => "Renewing the VM's lease",
            Self::SettingNetwork => "Setting the firewall's rules",
            Self::OpeningRoute => "Asking for the VM's address",
            Self::Stopping => "Stopping the VM",
            Self::Snapshotting => "Waiting for the stop snapshot",
            Self::Deleting => "Deleting the VM",
            Self::AwaitingCreate => "Waiting out a create that may still land",
        })
    }
}
