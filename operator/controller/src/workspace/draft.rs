//! API writes are what bounds the operator's speed, so a status that only reports progress is held
//! back for a moment: most work is over before then. A draft lost in a crash costs a second look
//! at the VM, and nothing more.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use sandyard_api::conditions::{Summarized, Summary};
use sandyard_api::record::VmRecord;
use sandyard_api::workspace::WorkspaceStatus;
use sandyard_api::{Health, Reason, Workspace};
use tokio::time::Instant;

use crate::cluster::{Next, Pass, Stored};

/// How long it may take for status to show that something is going on.
const NEWS_DELAY: Duration = Duration::from_secs(1);

/// How long it may take for status to move on to a later step of the same work.
const STEP_DELAY: Duration = Duration::from_secs(30);

/// By UID.
#[derive(Default)]
pub struct Drafts(Mutex<HashMap<String, Box<Draft>>>);

pub struct Draft {
    pub status: WorkspaceStatus,
    /// Since when status has been left unwritten.
    since: Instant,
    is_new: bool,
}

impl Drafts {
    pub(super) fn take(&self, workspace: &Workspace) -> Box<Draft> {
        self.0.lock().remove(workspace.uid_str()).unwrap_or_else(|| {
            Box::new(Draft {
                status: workspace.status.clone().unwrap_or_default(),
                since: Instant::now(),
                is_new: true,
            })
        })
    }

    pub fn discard(&self, workspace: &Workspace) {
        self.0.lock().remove(workspace.uid_str());
    }
}

impl Draft {
    /// Time spent waiting for the API server is no reason to give it another write.
    pub(super) fn restart_clock_if_new(&mut self) {
        if self.is_new {
            self.since = Instant::now();
        }
    }

    /// When to write, if the machine is still at work by then.
    pub(super) fn progress_due(&self, stored: &Workspace) -> Instant {
        self.since + if shows_progress(stored) { STEP_DELAY } else { NEWS_DELAY }
    }

    pub(super) async fn publish(&mut self, pass: &mut Pass<Workspace>) -> kube::Result<()> {
        pass.write_status(&self.status).await?;
        self.since = Instant::now();
        Ok(())
    }

    /// Ends a pass. `next` is brought forward to when a held status is due.
    pub(super) async fn publish_or_hold(
        mut self: Box<Self>,
        pass: &mut Pass<Workspace>,
        urgent: bool,
        next: Next,
    ) -> kube::Result<Next> {
        let reason = self.status.summary.reason();
        let due = match reason.map(Reason::health) {
            _ if urgent => Instant::now(),
            Some(Health::Progressing)
                if reason == pass.object.summary().and_then(Summary::reason) =>
            {
                self.progress_due(&pass.object)
            }
            Some(Health::Progressing | Health::Waiting) => self.since + NEWS_DELAY,
            Some(Health::Ready | Health::Stalled) | None => Instant::now(),
        };
        let left = due.saturating_duration_since(Instant::now());
        if left.is_zero() || pass.object.status.as_ref() == Some(&self.status) {
            let published = self.publish(pass).await;
            if published.is_err() {
                // Decisions count only once stored. What was learnt about the VM, such as that a
                // create may still land, holds all the same.
                let stored = pass.object.status.clone().unwrap_or_default();
                let VmRecord { restart, barrier, snapshot, .. } =
                    stored.vm.clone().unwrap_or_default();
                let vm =
                    self.status.vm.take().map(|vm| VmRecord { restart, barrier, snapshot, ..vm });
                self.status = WorkspaceStatus { vm, ..stored };
                self.hold(pass);
            }
            return published.map(|()| next);
        }
        self.hold(pass);
        Ok(match next {
            Next::Poll(delay) => Next::Poll(delay.min(left)),
            Next::BackOff(longest) => Next::BackOff(longest.min(left)),
            _ => Next::Poll(left),
        })
    }

    pub(super) fn hold(mut self: Box<Self>, pass: &Pass<Workspace>) {
        self.is_new = false;
        // One that is gone would never take it back.
        if pass.cx.workspaces.get(pass.object.ns(), pass.object.name_str()).is_some() {
            pass.cx.drafts.0.lock().insert(pass.object.uid_str().to_owned(), self);
        }
    }
}

/// Whether the stored status already says that the machine is at work on this spec.
fn shows_progress(stored: &Workspace) -> bool {
    let reason = stored.current_summary().and_then(Summary::reason);
    matches!(
        reason,
        Some(Reason::Provisioning | Reason::Stopping | Reason::Promoting | Reason::Deleting)
    )
}
