//! The Workspace controller: find the VM's place, choose an aim, run the machine, report.

mod draft;
mod locate;
mod plan;
mod status;

use std::pin::pin;

use kube::{Api, Client};
use parking_lot::Mutex;
use sandyard_api::conditions::{Summarized, Verdict};
use sandyard_api::record::VmRecord;
use sandyard_api::workspace::{DeletionPolicy, WorkspaceStatus};
use sandyard_api::{Reason, Workspace, annotations};

pub use draft::Drafts;

use self::draft::Draft;
use self::locate::{Site, locate};
use self::plan::Plan;
use crate::cluster::{Kind, Next, Pass, Stored, is_no_news};
use crate::machine::{self, Activity, Aim, Driver, Notice, Outcome};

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
        let must_commit = plan::take_actions(&workspace, &mut draft.status);
        let plan = Plan::new(&cx, &workspace, environment.as_deref(), &site, &draft.status);
        if is_best_left(&workspace, &draft.status, &site) {
            return Ok(if site.is_ok() {
                Next::OnChange
            } else {
                Next::after_trouble(Reason::Connecting)
            });
        }

        let doing = Mutex::new(Activity::default());
        let outcome = match &site {
            _ if must_commit => Outcome::Commit,
            Err(verdict) => Outcome::Hindered(verdict.clone()),
            Ok(site) => converge(pass, &plan, site, &mut draft, &doing).await?,
        };
        if let Some(farewell) = workspace
            .is_deleting()
            .then(|| farewell(&workspace, &plan, &draft.status, &outcome))
            .flatten()
        {
            pass.remove_finalizer().await?;
            if let Farewell::Leaving(reason, note) = farewell {
                pass.announce(reason, &note).await;
            }
            return Ok(Next::OnChange);
        }

        let now = cx.now();
        status::summarize(&mut draft.status, &plan, &outcome, &doing.lock(), now);
        let next = plan.next(
            &draft.status,
            outcome.next(machine::waited(draft.status.operation.as_deref(), now)),
            now,
        );
        draft.publish_or_hold(pass, outcome == Outcome::Commit, next).await
    }
}

/// Whether a settled Workspace's account has yet to be listed, as after a restart. Then there is
/// nothing new to say, and asking the vendor about each VM would be a stampede.
fn is_best_left(
    workspace: &Workspace,
    next: &WorkspaceStatus,
    site: &Result<Site, Verdict>,
) -> bool {
    let can_wait = match site {
        Ok(site) => !site.account.inventory.is_complete() && workspace.is_ready(),
        Err(verdict) => is_no_news(workspace, verdict.reason),
    };
    can_wait && workspace.status.as_ref() == Some(next)
}

async fn converge(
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
    draft.restart_clock_if_new();
    let (outcome, notices) = {
        let mut run = pin!(turn.yield_if_slow(
            Driver::new(&cx, &site.account, plan.subject(site), &mut record, doing).run()
        ));
        match tokio::time::timeout_at(draft.progress_due(&pass.object), &mut run).await {
            Ok(ended) => ended,
            Err(_) => {
                // Say what is taking so long, without holding it up. If that write fails, so will the next.
                let activity = doing.lock().clone();
                status::summarize(
                    &mut draft.status,
                    plan,
                    &Outcome::Waiting(activity.clone()),
                    &activity,
                    cx.now(),
                );
                tokio::join!(run, draft.publish(pass)).0
            }
        }
    };

    let vm = record.id.as_deref().unwrap_or_default();
    for notice in notices {
        match notice {
            Notice::TakenBack => {
                pass.announce("TakenBack", &format!("Took back VM {vm}, with its files.")).await
            }
            Notice::StoppedAtVendor => {
                pass.warn(
                    "StoppedAtVendor",
                    &format!("VM {vm} was stopped at the vendor. It keeps its files."),
                )
                .await;
            }
        }
    }
    let gone = matches!(outcome, Outcome::Settled { .. }) && record.state.is_none();
    draft.status.vm = (record.is_binding() && !gone).then_some(record);
    Ok(outcome)
}

enum Farewell {
    Clean,
    /// A VM stays at the vendor, and an Event says so.
    Leaving(&'static str, String),
}

/// How a deleted Workspace may go, if it may yet.
fn farewell(
    workspace: &Workspace,
    plan: &Plan<'_>,
    status: &WorkspaceStatus,
    outcome: &Outcome,
) -> Option<Farewell> {
    let record = status.vm.as_ref();
    let leaving = |reason, why: &str| match record.and_then(|record| record.id.as_ref()) {
        Some(vm) => Farewell::Leaving(reason, format!("VM {vm} stays at the vendor, {why}.")),
        None => Farewell::Clean,
    };
    match (outcome, outcome.hindrance().map(|verdict| verdict.reason)) {
        (Outcome::Settled { .. }, _) if plan.deletion_policy == Some(DeletionPolicy::Retain) => {
            Some(leaving("Retained", "stopped, for the next Workspace of this name"))
        }
        (Outcome::Settled { .. }, _) => Some(Farewell::Clean),
        (Outcome::Failed(fault), _)
            if matches!(fault.verdict.reason, Reason::VmLost | Reason::NameTaken) =>
        {
            Some(Farewell::Clean)
        }
        (_, Some(Reason::ProviderRemoved)) => {
            Some(leaving("Abandoned", "since its Provider was retired"))
        }
        (
            _,
            Some(
                Reason::EnvironmentNotFound
                | Reason::ProviderNotFound
                | Reason::NamespaceNotAllowed,
            ),
        ) if record.is_none() => Some(Farewell::Clean),
        _ => workspace
            .annotation(annotations::ABANDON)
            .map(|_| leaving("Abandoned", "as the annotation asks")),
    }
}
