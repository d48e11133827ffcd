//! Taking a Provider out of service. What can still be reached is stopped, and nothing is destroyed.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, stream};
use sandyard_api::conditions::{Summarized, Summary, Verdict};
use sandyard_api::environment::EnvironmentPhase;
use sandyard_api::provider::{ProviderPhase, ProviderStatus};
use sandyard_api::{Environment, GoldenImage, Provider, Reason, Workspace};
use sandyard_providers::{Error, ErrorKind, State, Vm};

use super::{Claim, claim, connect, report};
use crate::cluster::{Next, Pass, Stored};
use crate::context::Context;
use crate::inventory::{Account, Owner, list_pages};
use crate::{golden, workspace};

/// `kubectl delete -f` and GitOps tools may delete a Provider a moment before its Workspaces.
const DELETION_GRACE: Duration = Duration::from_secs(30);

const CONCURRENT_STOPS: usize = 32;

/// Why a deleted Provider is not retired yet, and when to look again. Retiring it at once would
/// strand the VMs of dependents that are on their way out too.
pub fn holdup(cx: &Context, provider: &Provider) -> Option<(Verdict, Next)> {
    let grace_ends = provider.metadata.deletion_timestamp.as_ref()?.0 + DELETION_GRACE;
    let name = provider.name_str();
    let workspaces = cx.workspaces.filter(|workspace| may_have_vm_at(cx, workspace, name));
    let goldens =
        cx.goldens.filter(|golden| golden::records(golden).any(|record| record.provider == name));
    // A golden that outstays its deletion for the sake of a surviving Workspace is a survivor too.
    let is_leaving = |golden: &GoldenImage| {
        golden.is_deleting() && golden::forks(cx, golden).iter().all(|fork| fork.is_deleting())
    };
    if workspaces.iter().any(|workspace| workspace.is_deleting())
        || goldens.iter().any(|golden| is_leaving(golden))
    {
        let message = "Waiting for its Workspaces and GoldenImages to be deleted. Set state: Retired to leave their VMs behind.";
        Some((Verdict::new(Reason::Deleting, message), Next::OnChange))
    } else if cx.now() < grace_ends && !(workspaces.is_empty() && goldens.is_empty()) {
        let message = "Waiting 30s in case its Workspaces and GoldenImages are being deleted too. The rest will be retired.";
        Some((Verdict::new(Reason::Deleting, message), Next::At(grace_ends)))
    } else {
        None
    }
}

fn may_have_vm_at(cx: &Context, workspace: &Workspace, provider: &str) -> bool {
    match workspace::record(workspace).filter(|record| record.is_binding()) {
        Some(record) => record.provider == provider,
        None => {
            let environment =
                cx.environments.get(workspace.ns(), &workspace.spec.environment_ref.name);
            let there = |environment: &Environment| {
                crate::environment::provider_name(cx, environment) == provider
            };
            workspace.has_finalizer() && environment.as_deref().is_some_and(there)
        }
    }
}

pub async fn reconcile(pass: &mut Pass<Provider>) -> kube::Result<Next> {
    let (cx, provider) = (pass.cx.clone(), pass.object.clone());
    let status = |pass: &Pass<Provider>| ProviderStatus {
        phase: Some(ProviderPhase::Retired),
        vms: None,
        ..pass.object.status.clone().unwrap_or_default()
    };
    let done = provider
        .summary()
        .and_then(Summary::verdict)
        .filter(|verdict| verdict.reason == Reason::Retired);
    if let Some(verdict) = done {
        report(pass, status(pass), &verdict, None).await?;
    } else {
        // Stored first: this is what turns the other controllers away.
        report(pass, status(pass), &Verdict::new(Reason::Retiring, "Stopping its VMs"), None)
            .await?;
        let account = connect::connect(&cx, &provider)
            .await
            .or_else(|trouble| cx.accounts.get(provider.name_str()).ok_or(trouble));
        let stopped = match account {
            Ok(account) => pass
                .turn
                .yield_if_slow(stop_all(&cx, &account))
                .await
                .map_err(|error| error.message),
            Err(trouble) => Err(trouble.message),
        };
        cx.accounts.remove(provider.name_str());
        let message = match &stopped {
            Ok(()) => "Retired. Its VMs are stopped, and keep their files.".to_owned(),
            Err(cause) => {
                format!("Retired, but some VMs may still run, so stop them at the vendor: {cause}")
            }
        };
        report(pass, status(pass), &Verdict::new(Reason::Retired, &message), None).await?;
        match stopped {
            Ok(()) => pass.announce("Retired", &message).await,
            Err(_) => pass.warn("Retired", &message).await,
        }
    }
    // Once this object is gone, their status is all that says who succeeded it.
    if provider.is_deleting()
        && !cx.environments.any(|environment| has_yet_to_leave(environment, provider.name_str()))
    {
        pass.remove_finalizer().await?;
    }
    Ok(Next::OnChange)
}

fn has_yet_to_leave(environment: &Environment, provider: &str) -> bool {
    let status = environment.status.as_ref().filter(|_| environment.has_finalizer());
    status.is_some_and(|status| {
        status.provider.as_deref() == Some(provider)
            && status.phase != Some(EnvironmentPhase::Archived)
    })
}

/// Tries every VM, and returns one of the errors if there were any.
async fn stop_all(cx: &Context, account: &Account) -> Result<(), Error> {
    *account.in_service.write().await = false;
    let to_stop = |vm: &Vm| {
        // Two Providers can share an account, and the other's VMs are not ours to stop.
        let claim = vm.tags.as_ref().map(|tags| claim(cx, &Owner::of(tags), &vm.id));
        vm.state != State::Stopped
            && !matches!(claim, Some(Claim::Through(other)) if other != account.provider)
    };
    let list = async || {
        let mut ids = Vec::new();
        list_pages(account, |vms| ids.extend(vms.into_iter().filter(to_stop).map(|vm| vm.id)))
            .await?;
        Ok(ids)
    };
    let ids = persist(list).await?;
    let stops = stream::iter(ids).map(|id| async move { persist(|| stop(account, &id)).await });
    stops.buffer_unordered(CONCURRENT_STOPS).collect::<Vec<_>>().await.into_iter().collect()
}

async fn stop(account: &Account, id: &str) -> Result<(), Error> {
    match account.vendor.observe(id).await? {
        Some(vm) if !matches!(vm.state, State::Stopping | State::Stopped) => {
            account.vendor.stop(&vm).await
        }
        _ => Ok(()),
    }
}

/// A few tries and no more, since a vendor is often retired because it no longer answers.
async fn persist<T, F: Future<Output = Result<T, Error>>>(
    call: impl FnMut() -> F,
) -> Result<T, Error> {
    use ErrorKind::{Ambiguous, StateChanged, Throttled, Transient};
    call.retry(
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(3),
    )
    .when(|error| matches!(error.kind, Transient | Ambiguous | StateChanged | Throttled { .. }))
    .adjust(|error, delay| match error.kind {
        Throttled { retry_after } => {
            delay.map(|_| retry_after).filter(|wait| *wait <= Duration::from_mins(1))
        }
        _ => delay,
    })
    .await
}
