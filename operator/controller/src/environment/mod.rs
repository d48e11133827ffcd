//! The Environment controller. An Environment has no VM: its status says what a new Workspace would get.

mod placement;

use kube::{Api, Client};
use sandyard_api::conditions::{Summarized, Verdict};
use sandyard_api::environment::{EnvironmentPhase, EnvironmentStatus, WorkspaceCounts};
use sandyard_api::workspace::WorkspacePhase;
use sandyard_api::{Environment, Reason, Workspace};
use sandyard_providers::Role;

pub use placement::{blueprint, provider, provider_name, sleep};

use crate::bootstrap::BootSpec;
use crate::cluster::{Kind, Next, Pass, Stored, is_no_news};
use crate::context::Context;
use crate::machine::Identity;
use crate::provider::{admits, listed_account};

pub fn contains(environment: &Environment, workspace: &Workspace) -> bool {
    workspace.spec.environment_ref.name == environment.name_str()
        && workspace.ns() == environment.ns()
}

impl Kind for Environment {
    fn api(&self, client: Client) -> Api<Self> {
        Api::namespaced(client, self.ns())
    }

    async fn reconcile(pass: &mut Pass<Self>) -> kube::Result<Next> {
        let (cx, environment) = (pass.cx.clone(), pass.object.clone());
        let counts = count(&cx, &environment);
        // Its Workspaces need it to boot, and to know whether their VMs are to be retained.
        if environment.is_deleting() && counts.total == 0 {
            return pass.remove_finalizer().await.map(|()| Next::OnChange);
        }
        pass.add_finalizer().await?;

        let provider = provider_name(&cx, &environment);
        let offer = offer(&cx, &environment);
        let (phase, mut verdict) = match &offer {
            Ok(Some(revision)) => {
                (EnvironmentPhase::Ready, ready(format!("revision {revision}"), &provider))
            }
            Ok(None) => (EnvironmentPhase::Ready, ready("an image".to_owned(), &provider)),
            Err(verdict) if verdict.reason == Reason::ProviderRemoved => {
                (EnvironmentPhase::Archived, verdict.clone())
            }
            Err(verdict) if is_no_news(&*environment, verdict.reason) => {
                return Ok(Next::after_trouble(verdict.reason));
            }
            Err(verdict) => (EnvironmentPhase::Pending, verdict.clone()),
        };
        if environment.is_deleting() {
            verdict = Verdict::new(Reason::Deleting, "Waiting for its Workspaces to be deleted");
        }
        let before = environment.summary().cloned().unwrap_or_default();
        let named = &environment.spec.provider_ref.name;
        let status = EnvironmentStatus {
            summary: before.next(environment.generation(), &verdict, None, cx.now()),
            phase: Some(phase),
            moved_from: (provider != *named).then(|| named.clone()),
            provider: Some(provider.clone()),
            revision: offer.ok().flatten(),
            workspaces: Some(counts),
        };
        pass.write_status(&status).await?;
        let was_at = environment.status.as_ref().and_then(|status| status.provider.as_ref());
        if status.moved_from.is_some() && was_at != Some(&provider) {
            pass.announce(
                "Moved",
                &format!("Provider {named} was retired, so new Workspaces go to {provider}."),
            )
            .await;
        }
        Ok(Next::OnChange)
    }
}

fn ready(source: String, provider: &str) -> Verdict {
    Verdict::new(Reason::Available, format!("New Workspaces start from {source} at {provider}"))
}

/// Goes through what a new Workspace would, short of any call. Returns the revision that it would fork.
fn offer(cx: &Context, environment: &Environment) -> Result<Option<u32>, Verdict> {
    let provider = provider(cx, environment)?;
    admits(cx, &provider, environment.ns())?;
    let account = listed_account(cx, &provider)?;
    let (blueprint, revision) = blueprint(cx, environment, &provider, &account, None)?;
    let boot = BootSpec::of_environment(environment).with_keys_of(cx, provider.name_str());
    Identity::new(environment, Role::Workspace, 1).launch(
        &account,
        &blueprint,
        boot.fullest_network(),
        sleep(environment, &account),
    )?;
    boot.fingerprints(cx)?;
    Ok(revision)
}

fn count(cx: &Context, environment: &Environment) -> WorkspaceCounts {
    let mut counts = WorkspaceCounts::default();
    for workspace in cx.workspaces.filter(|workspace| contains(environment, workspace)) {
        let phase = workspace.status.as_ref().and_then(|status| status.phase);
        counts.total += 1;
        counts.running += u32::from(phase == Some(WorkspacePhase::Running));
        counts.failed += u32::from(phase == Some(WorkspacePhase::Failed));
    }
    counts
}
