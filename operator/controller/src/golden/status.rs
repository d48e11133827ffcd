//! From the revisions to what status says. The only source of a GoldenImage's conditions.

use jiff::Timestamp;
use sandyard_api::conditions::Verdict;
use sandyard_api::golden::{GoldenImageStatus, GoldenPhase as Phase, RevisionPhase};
use sandyard_api::{GoldenImage, Reason};

use super::plan;
use super::revision::Progress;
use super::target::Target;
use crate::cluster::Stored;
use crate::machine::{Activity, Outcome};

/// `progress` is empty in a pass that only stores a new plan.
pub fn summarize(
    status: &mut GoldenImageStatus,
    golden: &GoldenImage,
    target: &Result<Target, Verdict>,
    blocked: Option<&Verdict>,
    progress: &[Progress],
    now: Timestamp,
) {
    let current = status.published().next().map(|revision| revision.number);
    status.current_revision = current;
    if target.as_ref().is_ok_and(|target| plan::is_up_to_date(status, target)) {
        status.failure = None;
    }

    let latest = target.as_ref().ok().and_then(|target| plan::latest(status, target));
    let building =
        latest.filter(|revision| revision.phase.is_under_way()).map(|revision| revision.number);
    let doomed =
        status.revisions.iter().filter(|revision| revision.phase == RevisionPhase::Deleting);
    let doomed: Vec<_> = doomed.map(|revision| revision.number).collect();
    let in_focus = |progress: &&Progress| match golden.is_deleting() {
        true => doomed.contains(&progress.number),
        false => Some(progress.number) == building,
    };
    let (outcome, doing) = progress
        .iter()
        .find(in_focus)
        .map_or((&Outcome::Commit, &Activity::Creating), |p| (&p.outcome, &p.doing));
    let at_work =
        building.is_some() || (golden.is_deleting() && !doomed.is_empty() && !progress.is_empty());
    let operation =
        at_work.then(|| outcome.operation(doing, status.operation.as_ref(), now)).flatten();

    let at_rest = if current.is_some() { Phase::Ready } else { Phase::Pending };
    let working = |phase, reason, what: &str| {
        let step = operation.as_ref().map(|operation| operation.step.as_str()).unwrap_or_default();
        let message = format!("{what} revision {}: {step}", building.unwrap_or_default());
        (phase, outcome.hindrance().cloned().unwrap_or_else(|| Verdict::new(reason, message)))
    };
    let (phase, verdict) = match (target, blocked, latest.map(|revision| revision.phase)) {
        _ if golden.is_deleting() && doomed.is_empty() => (
            at_rest,
            Verdict::new(
                Reason::InUse,
                "Workspaces were forked from it. It goes once they have been deleted.",
            ),
        ),
        _ if golden.is_deleting() => (status.phase.unwrap_or(Phase::Pending), deleting(outcome)),
        (Err(verdict), ..) if verdict.reason == Reason::ProviderRemoved => {
            (Phase::Archived, verdict.clone())
        }
        (Err(verdict), ..)
        | (_, Some(verdict), None | Some(RevisionPhase::Ready | RevisionPhase::Failed)) => {
            (at_rest, verdict.clone())
        }
        (_, _, Some(RevisionPhase::Building)) => {
            working(Phase::Building, Reason::Building, "Building")
        }
        (_, _, Some(RevisionPhase::Snapshotting)) => {
            working(Phase::Snapshotting, Reason::Snapshotting, "Sealing")
        }
        (_, _, Some(RevisionPhase::Verifying)) => {
            working(Phase::Verifying, Reason::Verifying, "Verifying")
        }
        (_, _, Some(RevisionPhase::Ready)) => (
            Phase::Ready,
            Verdict::new(
                Reason::Published,
                format!("Revision {} is published", current.unwrap_or_default()),
            ),
        ),
        (_, _, Some(RevisionPhase::Failed | RevisionPhase::Deleting) | None) => {
            (Phase::Failed, failed(status))
        }
    };
    status.phase = Some(phase);
    status.operation = operation;
    status.summary = status.summary.next(golden.generation(), &verdict, None, now);
}

fn failed(status: &GoldenImageStatus) -> Verdict {
    let failure = status.failure.as_ref();
    let reason =
        failure.and_then(|failure| failure.reason.parse().ok()).unwrap_or(Reason::Interrupted);
    let cause = failure.map(|failure| failure.message.as_str()).unwrap_or_default();
    let again = match failure.and_then(|failure| failure.retry_at) {
        Some(_) => "It will be built again.",
        None => "To promote again, annotate with sandyard.dev/retry.",
    };
    let serving = status.current_revision.map(|it| format!(" Revision {it} goes on serving."));
    Verdict::new(reason, format!("{cause} {again}{}", serving.unwrap_or_default()))
}

fn deleting(outcome: &Outcome) -> Verdict {
    match outcome.hindrance() {
        Some(Verdict { reason, message }) => Verdict::new(
            *reason,
            format!("{message} To leave its VMs behind, annotate with sandyard.dev/abandon."),
        ),
        None => Verdict::new(Reason::Deleting, "Deleting its revisions"),
    }
}
