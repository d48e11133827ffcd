//! Which revisions there should be: when to begin one, and which to let go. No I/O.

use std::collections::HashSet;

use jiff::Timestamp;
use sandyard_api::conditions::Verdict;
use sandyard_api::golden::{GoldenImageStatus, Revision, RevisionPhase as Phase};
use sandyard_api::record::Standing;
use sandyard_api::{GoldenImage, Reason, annotations};

use super::take_back::take_back;
use super::target::Target;
use crate::cluster::Stored;
use crate::{retry, schedule};

const DEFAULT_HISTORY_LIMIT: u32 = 2;

/// The next status, and why a build that is due cannot begin or why it cannot be known when one is.
pub fn plan(
    golden: &GoldenImage,
    target: &Result<Target, Verdict>,
    in_use: &HashSet<u32>,
    now: Timestamp,
) -> (GoldenImageStatus, Option<Verdict>) {
    let mut status = golden.status.clone().unwrap_or_default();
    let blocked = revise(&mut status, golden, target, in_use, now);
    (status, blocked)
}

fn revise(
    status: &mut GoldenImageStatus,
    golden: &GoldenImage,
    target: &Result<Target, Verdict>,
    in_use: &HashSet<u32>,
    now: Timestamp,
) -> Option<Verdict> {
    if let (Ok(target), None) = (target, status.latest_revision) {
        take_back(status, golden, target, now);
    }
    for revision in &mut status.revisions {
        let is_leaving = golden.is_deleting() && !in_use.contains(&revision.number);
        if is_leaving || is_superseded(revision, golden, target) {
            discard(revision, now);
        }
    }
    let target = target.as_ref().ok().filter(|_| !golden.is_deleting())?;
    let is_scheduled = next_rebuild(status, golden).is_ok_and(|at| at.is_some_and(|at| at <= now));
    let blocked = if is_build_due(status, golden, target, is_scheduled, now) {
        begin_build(status, golden, target, now).err()
    } else {
        None
    };
    let next = next_rebuild(status, golden);
    status.next_rebuild = next.clone().unwrap_or_default();
    status.handled.retry =
        golden.annotation(annotations::RETRY).or(status.handled.retry.as_ref()).cloned();
    collect(status, golden, target, in_use);
    blocked.or(next.err())
}

/// Counted from the newest revision, so that times missed meanwhile make one build between them.
fn next_rebuild(
    status: &GoldenImageStatus,
    golden: &GoldenImage,
) -> Result<Option<Timestamp>, Verdict> {
    let last = status.revisions.last().map_or(golden.created(), |revision| revision.started_at);
    golden.spec.rebuild_schedule.as_ref().map(|it| schedule::next_after(it, last)).transpose()
}

/// The newest revision that is, or was to be, what the spec asks for.
pub fn latest<'a>(status: &'a GoldenImageStatus, target: &Target) -> Option<&'a Revision> {
    status
        .revisions
        .iter()
        .rfind(|revision| revision.phase != Phase::Deleting && target.wanted.is_met_by(revision))
}

pub fn is_up_to_date(status: &GoldenImageStatus, target: &Target) -> bool {
    latest(status, target).is_some_and(|latest| Some(latest) == status.published().next())
}

fn discard(revision: &mut Revision, now: Timestamp) {
    // The edit that ends a build also fails the write that would have told of an unanswered create.
    if revision.phase.is_under_way() {
        let records = revision
            .disks
            .iter_mut()
            .flat_map(|disk| disk.trial.iter_mut().chain([&mut disk.builder]));
        for record in records.filter(|record| record.id.is_none()) {
            record.unanswered_create = Some(now);
        }
    }
    revision.phase = Phase::Deleting;
}

fn is_superseded(
    revision: &Revision,
    golden: &GoldenImage,
    target: &Result<Target, Verdict>,
) -> bool {
    let is_our_build = revision.phase.is_under_way()
        && revision.builders().any(|it| it.standing != Some(Standing::TakenBack));
    is_our_build
        && match target {
            Ok(target) => !target.wanted.is_met_by(revision),
            Err(verdict) if verdict.reason == Reason::NamespaceNotAllowed => true,
            Err(_) => revision.builders().any(|it| it.provider != golden.spec.provider_ref.name),
        }
}

fn is_build_due(
    status: &GoldenImageStatus,
    golden: &GoldenImage,
    target: &Target,
    is_scheduled: bool,
    now: Timestamp,
) -> bool {
    let asked = golden
        .annotation(annotations::REBUILD)
        .is_some_and(|value| Some(value) != status.handled.rebuild.as_ref());
    match latest(status, target).map(|revision| revision.phase) {
        Some(phase) if phase.is_under_way() => false,
        _ if asked => true,
        Some(Phase::Failed) => {
            status.failure.as_ref().is_none_or(|failure| match failure.retry_at {
                Some(_) => retry::held_until(failure, &target.inputs, now).is_none(),
                None => is_scheduled || failure.inputs != target.inputs,
            })
        }
        _ => is_scheduled || !is_up_to_date(status, target),
    }
}

fn begin_build(
    status: &mut GoldenImageStatus,
    golden: &GoldenImage,
    target: &Target,
    now: Timestamp,
) -> Result<(), Verdict> {
    if golden.spec.suspend == Some(true) {
        return Err(Verdict::new(
            Reason::Suspended,
            "Suspended: a build is due, but none will start",
        ));
    }
    target.blocked.clone().map_or(Ok(()), Err)?;
    // An attempt that got no VM, as for a missing image, gives its number to the next.
    let is_blank = |last: &mut Revision| {
        last.phase == Phase::Failed
            && !last.tainted
            && last.builders().all(|it| !it.is_binding() && it.barrier.is_none())
    };
    let number = status
        .revisions
        .pop_if(is_blank)
        .map_or(status.latest_revision.unwrap_or_default() + 1, |blank| blank.number);
    status.latest_revision = status.latest_revision.max(Some(number));
    status.handled.rebuild =
        golden.annotation(annotations::REBUILD).or(status.handled.rebuild.as_ref()).cloned();
    status.revisions.push(target.wanted.revision(number, now));
    Ok(())
}

/// Keeps the current revision, the history, whatever is in use, and the latest failure as evidence
/// until a build succeeds.
fn collect(
    status: &mut GoldenImageStatus,
    golden: &GoldenImage,
    target: &Target,
    in_use: &HashSet<u32>,
) {
    let mut published_to_keep =
        1 + golden.spec.revision_history_limit.unwrap_or(DEFAULT_HISTORY_LIMIT);
    let mut failed_to_keep = u32::from(!is_up_to_date(status, target));
    for revision in status.revisions.iter_mut().rev() {
        let allowance = match revision.phase {
            Phase::Ready => &mut published_to_keep,
            Phase::Failed => &mut failed_to_keep,
            _ => continue,
        };
        if *allowance == 0 && !in_use.contains(&revision.number) {
            revision.phase = Phase::Deleting;
        }
        *allowance = allowance.saturating_sub(1);
    }
}
