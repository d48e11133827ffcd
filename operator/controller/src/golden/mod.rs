//! The GoldenImage controller: plan the revisions, store the plan, then move each revision along.

mod disk;
mod plan;
mod promotion;
mod provenance;
mod revision;
mod status;
mod take_back;
mod target;

use std::collections::HashSet;
use std::sync::Arc;

use kube::{Api, Client};
use sandyard_api::golden::{GoldenImageStatus, Revision, RevisionPhase};
use sandyard_api::record::VmRecord;
use sandyard_api::{Environment, GoldenImage, Reason, Workspace, annotations};
use sandyard_providers::Source;

pub use promotion::{Hold, awaited_copy, hold_on};

use self::revision::Progress;
use self::target::Target;
use crate::cluster::{Kind, Next, Pass, Stored, is_no_news};
use crate::context::Context;
use crate::machine::{self, Outcome};
use crate::{retry, workspace};

pub fn revisions(golden: &GoldenImage) -> impl Iterator<Item = &Revision> {
    golden.status.iter().flat_map(|status| &status.revisions)
}

pub fn records(golden: &GoldenImage) -> impl Iterator<Item = &VmRecord> {
    revisions(golden)
        .flat_map(|revision| &revision.disks)
        .flat_map(|disk| disk.trial.iter().chain([&disk.builder]))
}

/// `None` until the builder has passed the barrier.
pub fn fork_source(builder: &VmRecord) -> Option<Source> {
    Some(Source::Fork { golden: builder.id.clone()?, snapshot: builder.snapshot.clone()? })
}

pub fn environments(cx: &Context, golden: &GoldenImage) -> Vec<Arc<Environment>> {
    let names_it = |environment: &Environment| {
        environment.spec.golden().is_some_and(|source| source.name == golden.name_str())
    };
    cx.environments.filter(|environment| environment.ns() == golden.ns() && names_it(environment))
}

/// The Workspaces that were forked from any of its revisions.
pub fn forks(cx: &Context, golden: &GoldenImage) -> Vec<Arc<Workspace>> {
    let snapshots: Vec<_> = records(golden).filter_map(|record| record.snapshot.as_ref()).collect();
    cx.workspaces.filter(|workspace| {
        workspace.ns() == golden.ns() && origin(workspace).is_some_and(|id| snapshots.contains(&id))
    })
}

fn origin(workspace: &Workspace) -> Option<&String> {
    workspace::record(workspace)?.forked_from.as_ref()
}

/// The numbers of the revisions that a Workspace was forked from, and at some vendors still rests
/// on. Unless the golden is being deleted, also those that an Environment offers or pins.
fn revisions_in_use(cx: &Context, golden: &GoldenImage) -> HashSet<u32> {
    let forks = forks(cx, golden);
    let environments = if golden.is_deleting() { Vec::new() } else { environments(cx, golden) };
    let origins: HashSet<_> = forks.iter().filter_map(|fork| origin(fork)).collect();
    let forked =
        revisions(golden).filter(|revision| origins.iter().any(|id| revision.has_snapshot(id)));
    let pinned = environments.iter().filter_map(|environment| environment.spec.golden()?.revision);
    let offered =
        environments.iter().filter_map(|environment| environment.status.as_ref()?.revision);
    forked.map(|revision| revision.number).chain(pinned).chain(offered).collect()
}

impl Kind for GoldenImage {
    fn api(&self, client: Client) -> Api<Self> {
        Api::namespaced(client, self.ns())
    }

    async fn reconcile(pass: &mut Pass<Self>) -> kube::Result<Next> {
        pass.add_finalizer().await?;
        let (cx, golden) = (pass.cx.clone(), pass.object.clone());
        let mut target = Target::new(&cx, &golden);
        if target.as_ref().is_err_and(|verdict| is_no_news(&*golden, verdict.reason)) {
            return Ok(Next::after_trouble(Reason::Connecting));
        }

        let planned_at = cx.now();
        let in_use = revisions_in_use(&cx, &golden);
        let (mut status, mut blocked) = plan::plan(&golden, &target, &in_use, planned_at);
        let refusal = promotion::permit(&cx, &golden, &status).await.err();
        if let (Ok(barred), Some(refusal)) = (&mut target, &refusal) {
            barred.blocked = Some(refusal.clone());
            (status, blocked) = plan::plan(&golden, &target, &in_use, planned_at);
        }
        // A revision is on record before its VM is created, and out of service before it is deleted.
        let is_stored =
            golden.status.as_ref().is_some_and(|stored| stored.revisions == status.revisions);
        let progress = if is_stored {
            advance_all(pass, &mut status, target.as_ref().ok()).await?
        } else {
            Vec::new()
        };

        let abandoned = golden.annotation(annotations::ABANDON).is_some() && is_stored;
        if golden.is_deleting() && (status.revisions.is_empty() || abandoned) {
            return pass.remove_finalizer().await.map(|()| Next::OnChange);
        }
        let now = cx.now();
        status::summarize(&mut status, &golden, &target, blocked.as_ref(), &progress, now);
        pass.write_status(&status).await?;
        if let Some(number) =
            status.current_revision.filter(|number| Some(*number) > current_revision(&golden))
        {
            pass.announce(
                "Published",
                &format!("Revision {number} passed its checks, and new Workspaces fork it."),
            )
            .await;
        }

        let waited = machine::waited(status.operation.as_ref(), now);
        let retry_at = status.failure.as_ref().and_then(|failure| failure.retry_at);
        let times = retry_at.into_iter().chain(status.next_rebuild).filter(|at| *at > planned_at);
        let wishes = progress.iter().map(|progress| progress.next(waited));
        Ok(wishes
            .chain(times.map(Next::At))
            .chain(refusal.map(|refusal| Next::after_trouble(refusal.reason)))
            .chain((!is_stored).then_some(Next::Now))
            .min()
            .unwrap_or(Next::OnChange))
    }
}

fn current_revision(golden: &GoldenImage) -> Option<u32> {
    golden.status.as_ref()?.current_revision
}

/// Moves all revisions along side by side, and folds what became of them into status.
async fn advance_all(
    pass: &Pass<GoldenImage>,
    status: &mut GoldenImageStatus,
    target: Option<&Target>,
) -> kube::Result<Vec<Progress>> {
    let (cx, golden) = (&*pass.cx, &*pass.object);
    if status.revisions.iter().any(|revision| revision.phase == RevisionPhase::Deleting) {
        pass.confirm().await?;
    }
    let advances =
        status.revisions.iter_mut().map(|revision| revision::advance(cx, golden, target, revision));
    let mut progress = pass.turn.yield_if_slow(futures::future::join_all(advances)).await;

    let wanted = target.and_then(|target| Some((target, plan::latest(status, target)?.number)));
    for Progress { number, outcome, .. } in &mut progress {
        let Outcome::Failed(fault) = outcome.clone() else { continue };
        // Once the failure is stored, the next pass stops the revision's VMs.
        *outcome = Outcome::Commit;
        match wanted.filter(|(_, wanted)| wanted == number) {
            // Another attempt would stop someone's workspace again, so it has to be asked for.
            Some((target, _)) if golden.spec.source.workspace_ref.is_some() => {
                status.failure = Some(retry::failure(fault, target.inputs.clone()));
            }
            Some((target, _)) => {
                status.failure = Some(retry::failure_to_retry(
                    fault,
                    target.inputs.clone(),
                    status.failure.as_ref(),
                    cx.now(),
                ));
            }
            None => {
                pass.warn(
                    fault.verdict.reason.into(),
                    &format!("Revision {number}: {}", fault.verdict.message),
                )
                .await
            }
        }
    }
    status.revisions.retain(|revision| {
        !progress.iter().any(|done| done.number == revision.number && done.is_gone)
    });
    Ok(progress)
}
