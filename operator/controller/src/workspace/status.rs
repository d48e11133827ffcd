//! From what the machine found to what status says. The only source of a Workspace's conditions.

use jiff::Timestamp;
use sandyard_api::Reason;
use sandyard_api::conditions::{RUNNING, Verdict};
use sandyard_api::environment::SleepMode;
use sandyard_api::record::{Failure, Standing, VmRecord, VmState};
use sandyard_api::workspace::{WorkspacePhase as Phase, WorkspaceStatus};
use sandyard_providers::Sleep;

use super::plan::Plan;
use crate::cluster::Stored;
use crate::machine::{self, Activity, Aim, Outcome};
use crate::retry;

pub fn summarize(
    status: &mut WorkspaceStatus,
    plan: &Plan<'_>,
    outcome: &Outcome,
    doing: &Activity,
    now: Timestamp,
) {
    note_failure(status, plan, outcome, now);
    let (mut phase, mut verdict) = judge(status, plan, outcome);
    if plan.workspace.is_deleting() {
        phase = Phase::Terminating;
        if verdict.reason.is_trouble() {
            verdict.message += " To leave the VM behind, annotate with sandyard.dev/abandon.";
        } else {
            verdict.reason = Reason::Deleting;
        }
    }
    if let (Reason::ProviderRemoved, Some(vm)) = (verdict.reason, &mut status.vm) {
        (vm.state, vm.url) = (None, None);
    }

    let vm = status.vm.as_ref();
    if let Some(expiry) = vm.and_then(|vm| vm.expires_at).filter(|_| !verdict.reason.is_trouble()) {
        verdict.message += &format!(". The plan deletes it on {}", expiry.strftime("%F"));
    }
    let was_served = vm.and_then(|vm| vm.standing).is_some_and(Standing::holds_work);
    status.phase = Some(phase);
    status.provider =
        vm.map(|vm| &vm.provider).or(plan.site.map(|site| &site.account.provider)).cloned();
    status.vm_id = vm.and_then(|vm| vm.id.clone());
    status.url = vm.and_then(|vm| vm.url.clone()).filter(|_| was_served && phase != Phase::Failed);
    status.revision =
        vm.and_then(|vm| plan.revision_of(vm.forked_from.as_ref()?).or(status.revision));
    status.sleeps_at = vm
        .filter(|_| plan.aim == Aim::Serve && phase == Phase::Running)
        .and_then(|vm| machine::sleeps_at(plan.on_demand, vm));
    status.deletion_policy = plan.deletion_policy;
    status.operation = outcome
        .operation(doing, status.operation.as_deref(), now)
        .filter(|_| plan.site.is_some())
        .map(Box::new);
    if let Some(site) = plan.site {
        status.capabilities = site.account.capabilities();
        status.sleep_mode =
            Some(match site.account.vendor.capabilities().nearest_sleep(plan.sleep(site)) {
                Sleep::Stop => SleepMode::Stop,
                Sleep::Pause | Sleep::PauseUntilTraffic => SleepMode::Pause,
            });
    }
    let running = match vm.and_then(|vm| vm.state) {
        Some(VmState::Running) => (RUNNING, true, Verdict::new(Reason::Running, "")),
        Some(VmState::Stopping | VmState::Stopped) => {
            (RUNNING, false, Verdict::new(Reason::Stopped, ""))
        }
        Some(VmState::Starting) | None => (RUNNING, false, Verdict::new(verdict.reason, "")),
    };
    status.summary = status.summary.next(plan.workspace.generation(), &verdict, Some(running), now);
}

fn note_failure(status: &mut WorkspaceStatus, plan: &Plan<'_>, outcome: &Outcome, now: Timestamp) {
    // A failed snapshot is the golden's failure.
    if plan.held_until.is_some() || plan.aim == Aim::Capture {
        return;
    }
    let holds_work =
        status.vm.as_ref().and_then(|vm| vm.standing).is_some_and(Standing::holds_work);
    status.failure = match outcome {
        // Someone's work is in there, so the VM is left as it is for them to look at.
        Outcome::Failed(fault) if holds_work => {
            Some(retry::failure(fault.clone(), plan.inputs()).into())
        }
        Outcome::Failed(fault) => Some(
            retry::failure_to_retry(fault.clone(), plan.inputs(), status.failure.as_deref(), now)
                .into(),
        ),
        // Falling asleep mends nothing.
        Outcome::Settled { .. }
            if holds_work && observed_phase(status.vm.as_ref()) == Phase::Stopped =>
        {
            status.failure.take().filter(|failure| failure.inputs == plan.inputs())
        }
        Outcome::Settled { .. } => None,
        _ => status.failure.take(),
    };
}

fn judge(status: &WorkspaceStatus, plan: &Plan<'_>, outcome: &Outcome) -> (Phase, Verdict) {
    let seen = observed_phase(status.vm.as_ref());
    let cannot_start = |failure: &Failure| {
        matches!(outcome, Outcome::Settled { .. }) && failure.reason.parse() == Ok(Reason::VmLost)
    };
    let held = status
        .failure
        .as_deref()
        .filter(|failure| plan.held_until.is_some() || cannot_start(failure));
    if let Some((reason, failure)) =
        held.and_then(|failure| Some((failure.reason.parse().ok()?, failure)))
    {
        return (Phase::Failed, Verdict::new(reason, &failure.message));
    }
    if let (
        Some(hold),
        Aim::Capture,
        Outcome::Settled { .. } | Outcome::Commit | Outcome::Waiting(_),
    ) = (&plan.promotion, plan.aim, outcome)
    {
        let message =
            format!("Stopped for a moment, while GoldenImage {} copies its disk", hold.golden);
        let phase = if seen == Phase::Stopped { seen } else { Phase::Stopping };
        return (phase, Verdict::new(Reason::Promoting, message));
    }
    match outcome {
        Outcome::Settled { .. } => match (&plan.barred, plan.aim) {
            (Some(barred), _) => (seen, barred.clone()),
            (None, Aim::Serve) if seen == Phase::Stopped => (
                seen,
                Verdict::new(Reason::Stopped, "Asleep, with its files, until it is asked for"),
            ),
            (None, Aim::Serve) => {
                (Phase::Running, Verdict::new(Reason::Running, "The VM is running"))
            }
            (None, Aim::Watch) => {
                (seen, Verdict::new(Reason::Suspended, "Suspended: the VM is only observed"))
            }
            (None, _) if seen == Phase::Pending => {
                (Phase::Stopped, Verdict::new(Reason::Stopped, "No VM is made until it is to run"))
            }
            (None, _) => (
                Phase::Stopped,
                Verdict::new(Reason::Stopped, "The VM is stopped, and keeps its files"),
            ),
        },
        Outcome::Commit => (Phase::Stopping, Verdict::new(Reason::Stopping, "Restarting the VM")),
        Outcome::Waiting(activity) if *activity == Activity::Stopping || plan.aim == Aim::Stop => {
            (Phase::Stopping, Verdict::new(Reason::Stopping, activity.to_string()))
        }
        Outcome::Waiting(activity) => {
            (Phase::Provisioning, Verdict::new(Reason::Provisioning, activity.to_string()))
        }
        Outcome::Hindered(verdict) | Outcome::Throttled { verdict, .. } => match verdict.reason {
            Reason::ProviderRemoved => (Phase::Failed, verdict.clone()),
            Reason::ImagePreparing => (Phase::Provisioning, verdict.clone()),
            _ => (seen, verdict.clone()),
        },
        Outcome::Failed(fault) if seen == Phase::Running => (Phase::Running, fault.verdict.clone()),
        Outcome::Failed(fault) => (Phase::Failed, fault.verdict.clone()),
    }
}

fn observed_phase(vm: Option<&VmRecord>) -> Phase {
    match vm.and_then(|vm| Some((vm.state?, vm.standing?))) {
        None => Phase::Pending,
        Some((VmState::Running, standing)) if standing.holds_work() => Phase::Running,
        Some((VmState::Running | VmState::Starting, _)) => Phase::Provisioning,
        Some((VmState::Stopping, _)) => Phase::Stopping,
        Some((VmState::Stopped, _)) => Phase::Stopped,
    }
}
