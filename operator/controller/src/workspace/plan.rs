//! What this pass asks of the machine, from the spec, the annotations and the last failure.

use std::time::Duration;

use jiff::Timestamp;
use sandyard_api::conditions::Verdict;
use sandyard_api::record::{Standing, VmRecord, VmState};
use sandyard_api::workspace::{DeletionPolicy, Power, WorkspaceStatus};
use sandyard_api::{Environment, Workspace, annotations};
use sandyard_providers::{Role, Sleep};

use super::locate::{Site, no_environment};
use crate::bootstrap::BootSpec;
use crate::cluster::{Next, Stored};
use crate::context::Context;
use crate::fingerprint::fingerprint;
use crate::golden::Hold;
use crate::machine::{self, Aim, Blueprint, Identity, OnDemand, Outcome, Subject};
use crate::{access, environment, golden, provider, retry};

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_hours(4);

/// So that a step that hangs does not keep a VM up for ever.
const BOOT_TIME_LIMIT: Duration = Duration::from_hours(1);

/// Echoes the action annotations. Returns whether a restart was noted, which must be stored before
/// it is acted upon so that a crash neither loses nor repeats it.
pub fn take_actions(workspace: &Workspace, status: &mut WorkspaceStatus) -> bool {
    status.handled.retry =
        workspace.annotation(annotations::RETRY).or(status.handled.retry.as_ref()).cloned();
    let restart =
        workspace.annotation(annotations::RESTART).filter(|_| workspace.spec.suspend != Some(true));
    if restart.is_none_or(|value| Some(value) == status.handled.restart.as_ref()) {
        return false;
    }
    status.handled.restart = restart.cloned();
    let is_up = |vm: &&mut VmRecord| matches!(vm.state, Some(VmState::Running | VmState::Starting));
    let Some(vm) = status.vm.as_mut().filter(is_up) else { return false };
    vm.restart.clone_from(&vm.boot);
    true
}

/// A snapshot counts only for the promotion that it was taken for, since the VM may have run since.
pub fn forget_stale_capture(status: &mut WorkspaceStatus, hold: Option<&Hold>) {
    if let Some(vm) = status.vm.as_mut().filter(|vm| !hold.is_some_and(|hold| hold.is_noted_in(vm)))
    {
        (vm.barrier, vm.snapshot) = (None, None);
    }
}

pub struct Plan<'a> {
    cx: &'a Context,
    pub workspace: &'a Workspace,
    environment: Option<&'a Environment>,
    pub site: Option<&'a Site>,
    standing: Option<Standing>,
    pub aim: Aim,
    pub on_demand: Option<OnDemand>,
    pub deletion_policy: Option<DeletionPolicy>,
    /// The Provider has stopped serving this namespace.
    pub barred: Option<Verdict>,
    /// The last failure stands until then, and the aim is only to clear up after it.
    pub held_until: Option<Timestamp>,
    pub promotion: Option<Hold>,
}

impl<'a> Plan<'a> {
    pub fn new(
        cx: &'a Context,
        workspace: &'a Workspace,
        environment: Option<&'a Environment>,
        site: &'a Result<Site, Verdict>,
        promotion: Option<Hold>,
        status: &WorkspaceStatus,
    ) -> Self {
        let default_policy = match environment {
            Some(environment) => Some(
                environment
                    .spec
                    .workspace_defaults
                    .as_ref()
                    .and_then(|all| all.deletion_policy)
                    .unwrap_or_default(),
            ),
            None => status.deletion_policy,
        };
        let site = site.as_ref().ok();
        let mut plan = Self {
            cx,
            workspace,
            environment,
            site,
            standing: status.vm.as_ref().and_then(|vm| vm.standing),
            aim: Aim::Serve,
            on_demand: (workspace.spec.power.unwrap_or_default() == Power::OnDemand).then(|| {
                let idle_timeout =
                    environment.and_then(|environment| environment.spec.idle_timeout.as_ref());
                OnDemand {
                    idle_timeout: idle_timeout.map_or(DEFAULT_IDLE_TIMEOUT, |it| it.get()),
                    demand: access::demand(cx, workspace),
                    has_failed: status.failure.is_some(),
                }
            }),
            deletion_policy: workspace.spec.deletion_policy.or(default_policy),
            barred: site
                .and_then(|site| provider::admits(cx, &site.provider, workspace.ns()).err()),
            held_until: None,
            promotion,
        };
        plan.aim = plan.wanted_aim();
        if let (Aim::Serve, Some(failure), Some(_)) = (plan.aim, &status.failure, site) {
            plan.held_until = retry::held_until(failure, &plan.inputs(), cx.now());
        }
        if plan.held_until.is_some() {
            // A failed VM must not run up a bill, but only one that we know to be empty is deleted.
            plan.aim = if plan.standing == Some(Standing::Fresh) { Aim::Gone } else { Aim::Stop };
        }
        plan
    }

    fn wanted_aim(&self) -> Aim {
        let spec = &self.workspace.spec;
        match self.deletion_policy {
            Some(DeletionPolicy::Retain) if self.workspace.is_deleting() => Aim::Stop,
            _ if self.workspace.is_deleting() => Aim::Gone,
            _ if spec.suspend == Some(true) => Aim::Watch,
            _ if self.promotion.is_some() => Aim::Capture,
            _ if spec.power == Some(Power::Stopped) => Aim::Stop,
            _ if self.barred.is_some() => Aim::Watch,
            _ => Aim::Serve,
        }
    }

    pub fn subject(&self, site: &Site) -> Subject<'a> {
        Subject {
            aim: self.aim,
            on_demand: self.on_demand,
            sleep: self.sleep(site),
            identity: Identity::new(self.workspace, Role::Workspace, 1),
            listed: site.listed.clone(),
            blueprint: self.blueprint(site),
            boot: self.boot(),
            wanted_since: match &self.promotion {
                Some(hold) if self.aim == Aim::Capture => hold.since,
                _ => self.workspace.created(),
            },
            time_limit: Some(BOOT_TIME_LIMIT),
        }
    }

    pub fn sleep(&self, site: &Site) -> Sleep {
        let asked =
            self.environment.map(|environment| environment::sleep(environment, &site.account));
        let is_kept_down = self.workspace.spec.power == Some(Power::Stopped);
        match asked.unwrap_or_default() {
            // A VM that is left behind holds no secret, and one that is kept down stays so.
            _ if self.workspace.is_deleting() || self.held_until.is_some() => Sleep::Stop,
            Sleep::PauseUntilTraffic if is_kept_down => Sleep::Stop,
            asked => asked,
        }
    }

    fn blueprint(&self, site: &Site) -> Result<Blueprint, Verdict> {
        let region = self.workspace.spec.region.as_ref().map(|region| &*region.0);
        Ok(environment::blueprint(
            self.cx,
            self.environment()?,
            &site.provider,
            &site.account,
            region,
        )?
        .0)
    }

    fn boot(&self) -> Result<BootSpec<'a>, Verdict> {
        let provider = self.site.map(|site| site.provider.name_str()).unwrap_or_default();
        let boot = BootSpec::of_workspace(self.workspace, Some(self.environment()?))
            .with_keys_of(self.cx, provider);
        Ok(if self.standing == Some(Standing::Served) { boot.without_checkout() } else { boot })
    }

    fn environment(&self) -> Result<&'a Environment, Verdict> {
        self.environment.ok_or_else(|| no_environment(self.workspace))
    }

    /// Stands for everything whose change may mend a failure.
    pub fn inputs(&self) -> String {
        let blueprint = self.site.and_then(|site| self.blueprint(site).ok());
        fingerprint(&(
            self.workspace.generation(),
            self.workspace.annotation(annotations::RESTART),
            self.environment.map(|environment| (environment.uid_str(), environment.generation())),
            self.site.map(|site| (site.provider.uid_str(), site.provider.generation())),
            blueprint.map(|blueprint| format!("{:?}", blueprint.source)),
            self.boot()
                .and_then(|boot| boot.fingerprints(self.cx))
                .ok()
                .map(|config| config.while_booting),
        ))
    }

    /// The number of the revision whose snapshot this is.
    pub fn revision_of(&self, snapshot: &String) -> Option<u32> {
        let golden =
            self.cx.goldens.get(self.workspace.ns(), &self.environment?.spec.golden()?.name)?;
        golden::revisions(&golden)
            .find(|revision| revision.has_snapshot(snapshot))
            .map(|r| r.number)
    }

    pub fn next(&self, status: &WorkspaceStatus, outcome: &Outcome, now: Timestamp) -> Next {
        let will_be_retried =
            status.failure.as_ref().is_some_and(|failure| failure.retry_at.is_some());
        if let (Outcome::Settled { .. }, Some(hold)) = (outcome, &self.promotion) {
            return Next::At(hold.until);
        }
        match (outcome, self.held_until) {
            // Once the failure is stored, the clearing up can begin.
            (Outcome::Failed(_), None) if will_be_retried && self.aim == Aim::Serve => Next::Now,
            (Outcome::Settled { .. }, Some(retry_at)) => Next::At(retry_at),
            _ => outcome.next(machine::waited(status.operation.as_deref(), now)),
        }
    }
}
