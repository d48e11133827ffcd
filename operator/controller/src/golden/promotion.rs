//! Copying a Workspace's disk. The golden never touches the Workspace's VM: a revision that awaits
//! its copy is a hold, which the Workspace's own controller meets with a stop snapshot. So however
//! a promotion ends, the hold goes with it and the Workspace returns to what it was.

use std::sync::Arc;

use jiff::Timestamp;
use sandyard_api::conditions::{Summarized, Summary, Verdict};
use sandyard_api::golden::{GoldenImageStatus, RevisionPhase};
use sandyard_api::record::{Standing, VmRecord};
use sandyard_api::{Environment, GoldenImage, Reason, Workspace};
use sandyard_providers::Source;

use super::target::{self, Wanted};
use crate::access;
use crate::bootstrap::BootSpec;
use crate::cluster::Stored;
use crate::context::Context;
use crate::machine::{self, Activity, Blueprint, Fault, Outcome};

pub struct Hold {
    pub golden: String,
    pub since: Timestamp,
    /// It lapses by itself, so that no trouble with the golden keeps someone out for long.
    pub until: Timestamp,
}

impl Hold {
    fn new(golden: &GoldenImage, since: Timestamp) -> Self {
        Self { golden: golden.name_str().to_owned(), since, until: since + target::timeout(golden) }
    }

    pub fn is_noted_in(&self, record: &VmRecord) -> bool {
        record.barrier.as_ref().is_some_and(|barrier| barrier.since >= self.since)
    }
}

/// The Workspace of which a revision has yet to get its copy, and since when.
pub fn awaited_copy(golden: &GoldenImage) -> Option<(&String, Timestamp)> {
    awaited_in(golden.status.as_ref()?)
}

fn awaited_in(status: &GoldenImageStatus) -> Option<(&String, Timestamp)> {
    let revision = status.revisions.iter().find(|revision| {
        revision.phase == RevisionPhase::Building && revision.builders().any(|it| it.id.is_none())
    })?;
    Some((revision.promoted_from.as_ref()?, revision.started_at))
}

/// A plan that begins a promotion is stored only if whoever asked for it was checked.
pub async fn permit(
    cx: &Context,
    golden: &GoldenImage,
    planned: &GoldenImageStatus,
) -> Result<(), Verdict> {
    let begun = awaited_in(planned).filter(|planned| Some(*planned) != awaited_copy(golden));
    let Some((source, _)) = begun else { return Ok(()) };
    let is_first = super::revisions(golden).all(|it| it.promoted_from.as_ref() != Some(source));
    access::checked_promotion(cx, golden, is_first).await
}

/// The latest, if several goldens promote it at once. One snapshot then serves them all.
pub fn hold_on(cx: &Context, workspace: &Workspace) -> Option<Hold> {
    let holders = cx.goldens.filter(|golden| {
        golden.ns() == workspace.ns()
            && awaited_copy(golden).is_some_and(|(name, _)| name == workspace.name_str())
    });
    let holds =
        holders.iter().filter_map(|golden| Some(Hold::new(golden, awaited_copy(golden)?.1)));
    holds
        .filter(|hold| workspace.created() <= hold.since && cx.now() < hold.until)
        .max_by_key(|hold| hold.since)
}

pub fn source(cx: &Context, golden: &GoldenImage) -> Option<Arc<Workspace>> {
    cx.workspaces.get(golden.ns(), &golden.spec.source.workspace_ref.as_ref()?.name)
}

/// What a promotion's builder boots with. The source's specs name the secrets to search for.
pub fn boot<'a>(
    golden: &'a GoldenImage,
    source: Option<&'a Workspace>,
    its_environment: Option<&'a Environment>,
) -> Result<BootSpec<'a>, Verdict> {
    let message =
        "The Workspace or its Environment is gone, so the copy cannot be searched for its secrets.";
    let (source, environment) =
        source.zip(its_environment).ok_or_else(|| Verdict::new(Reason::SourceNotReady, message))?;
    Ok(BootSpec::of_builder(golden, Some(BootSpec::of_workspace(source, Some(environment)))))
}

/// Before the source is stopped, since without its Secrets it could not be started again.
pub fn admit(
    cx: &Context,
    golden: &GoldenImage,
    name: &str,
    wanted: &Wanted,
) -> Result<(), Verdict> {
    let source = source(cx, golden);
    source_vm(name, source.as_deref(), wanted)?;
    boot(golden, source.as_deref(), environment_of(cx, source.as_deref()).as_deref())?
        .fingerprints(cx)
        .map(drop)
}

pub fn environment_of(cx: &Context, source: Option<&Workspace>) -> Option<Arc<Environment>> {
    cx.environments.get(source?.ns(), &source?.spec.environment_ref.name)
}

/// The source's VM, or why it cannot be promoted.
pub fn source_vm<'a>(
    name: &str,
    workspace: Option<&'a Workspace>,
    wanted: &Wanted,
) -> Result<&'a VmRecord, Verdict> {
    let not_ready = |why| Verdict::new(Reason::SourceNotReady, format!("Workspace {name} {why}."));
    let workspace = workspace.filter(|workspace| !workspace.is_deleting());
    let workspace =
        workspace.ok_or_else(|| not_ready("does not exist. Apply it, or name another"))?;
    if workspace.spec.suspend == Some(true) {
        return Err(not_ready("is suspended, so it cannot be stopped. Unset its suspend"));
    }
    let vm = crate::workspace::record(workspace)
        .filter(|vm| vm.standing.is_some_and(Standing::holds_work))
        .ok_or_else(|| not_ready("has no disk yet. It is promoted once it has been Ready"))?;
    if (&vm.provider, &vm.account) != (&wanted.provider, &wanted.account) {
        let (at, cure) = (&vm.provider, "Give the GoldenImage that providerRef.");
        let message =
            format!("Workspace {name} is at Provider {at}, which its disk cannot leave. {cure}");
        return Err(Verdict::new(Reason::ProviderMismatch, message));
    }
    Ok(vm)
}

/// What the builder is made from, once the source has answered the hold that began at `since`.
pub fn copy(
    cx: &Context,
    golden: &GoldenImage,
    target: &target::Target,
    name: &str,
    since: Timestamp,
) -> Result<Blueprint, Outcome> {
    let fail = |reason, message: &str| Outcome::Failed(Fault::new(reason, message));
    let hold = Hold::new(golden, since);
    let workspace = source(cx, golden).filter(|workspace| workspace.created() <= since);
    let vm = source_vm(name, workspace.as_deref(), &target.wanted)
        .map_err(|verdict| fail(Reason::Interrupted, &verdict.message))?;
    if cx.now() >= hold.until {
        return Err(fail(Reason::TimedOut, &format!("Workspace {name} was not copied in time.")));
    }
    let verdict = workspace.as_deref().and_then(Summarized::summary).and_then(Summary::verdict);
    match (&vm.id, &vm.snapshot, verdict) {
        (Some(id), Some(snapshot), _) if hold.is_noted_in(vm) => Ok(Blueprint {
            source: Source::Copy { workspace: id.clone(), snapshot: snapshot.clone() },
            size: machine::size(Some(&sandyard_api::common::Resources {
                cpu: vm.cpu.clone(),
                memory: vm.memory.clone(),
            })),
            region: vm.region.clone(),
            ..target.blueprint.clone()
        }),
        (.., Some(Verdict { reason, message }))
            if reason == Reason::VmLost
                || (reason == Reason::SnapshotFailed && hold.is_noted_in(vm)) =>
        {
            Err(fail(reason, &format!("Workspace {name}: {message}")))
        }
        _ => Err(Outcome::Waiting(Activity::Snapshotting)),
    }
}
