//! Runs the machine for a Workspace, and tells people what they should know on the way.

use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use sandyard_api::conditions::{Summarized, Summary};
use sandyard_api::record::{Standing, VmRecord};
use sandyard_api::workspace::WorkspacePhase;
use sandyard_api::{Reason, Workspace};

use super::draft::Draft;
use super::locate::Site;
use super::plan::Plan;
use super::status::summarize;
use crate::cluster::Pass;
use crate::machine::{Activity, Aim, Driver, Notice, Outcome};

/// Leaves the VM's record in the draft.
pub async fn converge(
    pass: &mut Pass<Workspace>,
    plan: &Plan<'_>,
    site: &Site,
    draft: &mut Draft,
    doing: &Mutex<Activity>,
) -> kube::Result<Outcome> {
    let mut record = draft.status.vm.clone().unwrap_or_default();
    if plan.held_until.is_some() && !record.is_binding() {
        return Ok(Outcome::Settled { until: None });
    }
    pass.add_finalizer().await?;
    if plan.aim == Aim::Gone {
        pass.confirm().await?;
    }

    let (cx, turn) = (pass.cx.clone(), pass.turn.clone());
    let had_no_vm = record.id.is_none();
    let was_being_made = had_no_vm && draft.status.phase == Some(WorkspacePhase::Provisioning);
    let driver = Driver::new(&cx, &site.account, plan.subject(site), &mut record, doing);
    let run = turn.yield_if_slow(driver.run());
    let (outcome, notices) = with_progress(run, pass, plan, draft, doing).await;

    // Status said that a VM was being made and never that it was Ready, so nobody has been in it.
    if was_being_made && record.standing == Some(Standing::Found) {
        record.standing = Some(Standing::Fresh);
    }
    if had_no_vm && record.id.is_some() && !notices.contains(&Notice::TakenBack) {
        warn_of_unchecked(pass, site).await;
    }
    for notice in notices {
        announce(pass, notice, &record).await;
    }
    let is_gone = matches!(outcome, Outcome::Settled { .. }) && record.state.is_none();
    draft.status.vm = (record.is_binding() && !is_gone).then_some(record);
    Ok(outcome)
}

/// Says in status what is taking so long, if anything is, without holding it up.
async fn with_progress<T>(
    run: impl Future<Output = T>,
    pass: &mut Pass<Workspace>,
    plan: &Plan<'_>,
    draft: &mut Draft,
    doing: &Mutex<Activity>,
) -> T {
    draft.restart_clock_if_new();
    let (mut run, mut due) = (pin!(run), draft.progress_due(&pass.object));
    loop {
        if let Ok(ended) = tokio::time::timeout_at(due, &mut run).await {
            return ended;
        }
        let activity = doing.lock().clone();
        if is_worth_telling(&pass.object, &activity) {
            let waiting = Outcome::Waiting(activity.clone());
            summarize(&mut draft.status, plan, &waiting, &activity, pass.cx.now());
            // If this write fails, so will the one that ends the pass.
            return tokio::join!(run, draft.publish(pass)).0;
        }
        due += Duration::from_secs(1);
    }
}

/// A slow look or renewal does not make a Workspace any less Ready, and a slow retry is no news.
fn is_worth_telling(workspace: &Workspace, activity: &Activity) -> bool {
    use Reason::{AgentUnreachable, ProviderUnavailable, Throttled};
    match (workspace.current_summary().and_then(Summary::reason), activity) {
        (None, _) => true,
        (Some(ProviderUnavailable | Throttled | AgentUnreachable), _) => false,
        (
            _,
            Activity::Preparing
            | Activity::Observing
            | Activity::Renewing
            | Activity::SettingNetwork
            | Activity::OpeningRoute,
        ) => false,
        _ => true,
    }
}

async fn warn_of_unchecked(pass: &Pass<Workspace>, site: &Site) {
    if !site.unchecked.is_empty() {
        let others = site.unchecked.join(", ");
        let note = format!("Made a new VM, but {others} cannot be listed and may hold an old one.");
        pass.warn("ProviderUnchecked", &note).await;
    }
}

async fn announce(pass: &Pass<Workspace>, notice: Notice, record: &VmRecord) {
    let vm = record.id.as_deref().unwrap_or_default();
    match notice {
        Notice::TakenBack => {
            pass.announce("TakenBack", &format!("Took back VM {vm}, with its files.")).await;
        }
        Notice::Provenance(_) => {}
        Notice::LockedOut => {
            let note = format!(
                "VM {vm} has an address that is not on record, which keeps everyone out. \
                 Restarting it: its processes end, and it keeps its files."
            );
            pass.warn("LockedOut", &note).await;
        }
        Notice::StoppedAtVendor => {
            let note = format!("VM {vm} was stopped at the vendor. It keeps its files.");
            pass.warn("StoppedAtVendor", &note).await;
        }
    }
}
