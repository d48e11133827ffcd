//! The Workspace controller: find the VM's place, choose an aim, run the machine, report.

mod converge;
mod deletion;
mod draft;
mod locate;
mod plan;
mod status;

use std::time::Duration;

use kube::{Api, Client};
use parking_lot::Mutex;
use sandyard_api::Workspace;
use sandyard_api::conditions::{Summarized, Verdict};
use sandyard_api::record::VmRecord;
use sandyard_api::workspace::WorkspaceStatus;

pub use draft::Drafts;

use self::converge::converge;
use self::locate::{Site, locate};
use self::plan::Plan;
use crate::cluster::{Kind, Next, Pass, Stored, is_no_news};
use crate::context::Context;
use crate::golden;
use crate::machine::{Activity, Aim, Outcome};

/// After this long without a list, leases matter more than the stampede.
const LIST_PATIENCE: Duration = Duration::from_mins(5);

pub fn record(workspace: &Workspace) -> Option<&VmRecord> {
    workspace.status.as_ref()?.vm.as_ref()
}

impl Kind for Workspace {
    fn api(&self, client: Client) -> Api<Self> {
        Api::namespaced(client, self.ns())
    }

    async fn reconcile(pass: &mut Pass<Self>) -> kube::Result<Next> {
        let (cx, workspace) = (pass.cx.clone(), pass.object.clone());
        let environment = cx.environments.get(workspace.ns(), &workspace.spec.environment_ref.name);
        let mut draft = cx.drafts.take(&workspace);
        let site = locate(&cx, &workspace, environment.as_deref(), draft.status.vm.as_ref());
        let hold = golden::hold_on(&cx, &workspace);
        plan::forget_stale_capture(&mut draft.status, hold.as_ref());
        let must_commit = plan::take_actions(&workspace, &mut draft.status);
        let plan = Plan::new(&cx, &workspace, environment.as_deref(), &site, hold, &draft.status);
        if let Some(later) = leave_until(&cx, &workspace, &plan, &site, &draft.status) {
            return Ok(later);
        }

        let doing = Mutex::new(Activity::default());
        let outcome = match &site {
            _ if must_commit => Outcome::Commit,
            Err(verdict) => Outcome::Hindered(verdict.clone()),
            Ok(site) => match converge(pass, &plan, site, &mut draft, &doing).await {
                Ok(outcome) => outcome,
                Err(error) => {
                    draft.hold(pass);
                    return Err(error);
                }
            },
        };
        let vm = draft.status.vm.as_ref();
        if workspace.is_deleting() && deletion::finish(pass, &plan, vm, &outcome).await? {
            return Ok(Next::OnChange);
        }

        let now = cx.now();
        status::summarize(&mut draft.status, &plan, &outcome, &doing.lock(), now);
        let next = plan.next(&draft.status, &outcome, now);
        // The golden learns of the snapshot from status.
        let is_captured = plan.aim == Aim::Capture && matches!(outcome, Outcome::Settled { .. });
        // The vendor will not tell this again.
        let has_new_route = draft.status.vm.as_ref().and_then(|vm| vm.route.as_ref())
            != record(&pass.object).and_then(|vm| vm.route.as_ref());
        let is_urgent = outcome == Outcome::Commit || is_captured || has_new_route;
        draft.publish_or_hold(pass, is_urgent, next).await
    }
}

/// When to come back, if the Workspace is settled and its account has yet to be listed, as after a
/// restart. There is nothing new to say, and asking the vendor about each VM would be a stampede.
fn leave_until(
    cx: &Context,
    workspace: &Workspace,
    plan: &Plan<'_>,
    site: &Result<Site, Verdict>,
    next: &WorkspaceStatus,
) -> Option<Next> {
    let patience_ends = cx.started + LIST_PATIENCE;
    let is_awaited = plan.on_demand.is_some_and(|on_demand| on_demand.demand.waiting);
    let can_wait = workspace.is_ready() && !is_awaited && cx.now() < patience_ends;
    let later = match site {
        Err(Verdict { reason, .. }) => {
            is_no_news(workspace, *reason).then(|| Next::after_trouble(*reason))
        }
        Ok(site) => {
            (can_wait && !site.account.inventory.is_complete()).then_some(Next::At(patience_ends))
        }
    };
    later.filter(|_| workspace.status.as_ref() == Some(next))
}
