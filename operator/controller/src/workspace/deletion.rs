//! When a deleted Workspace may go.

use sandyard_api::record::VmRecord;
use sandyard_api::workspace::DeletionPolicy;
use sandyard_api::{Reason, Workspace, annotations};

use super::plan::Plan;
use crate::cluster::{Pass, Stored};
use crate::machine::Outcome;

enum Farewell {
    Clean,
    /// The VM stays at the vendor, and an Event with this reason says why.
    Leaving(&'static str, &'static str),
}

/// Removes the finalizer if there is nothing more to wait for, and returns whether it did.
pub async fn finish(
    pass: &mut Pass<Workspace>,
    plan: &Plan<'_>,
    record: Option<&VmRecord>,
    outcome: &Outcome,
) -> kube::Result<bool> {
    let Some(farewell) = farewell(plan, record, outcome) else { return Ok(false) };
    pass.remove_finalizer().await?;
    if let (Farewell::Leaving(reason, why), Some(vm)) =
        (farewell, record.and_then(|vm| vm.id.as_ref()))
    {
        pass.announce(reason, &format!("VM {vm} stays at the vendor, {why}.")).await;
    }
    Ok(true)
}

fn farewell(plan: &Plan<'_>, record: Option<&VmRecord>, outcome: &Outcome) -> Option<Farewell> {
    use Reason::{
        EnvironmentNotFound, NameTaken, NamespaceNotAllowed, ProviderNotFound, ProviderRemoved,
        VmLost,
    };
    let trouble = match outcome {
        Outcome::Settled { .. } if plan.deletion_policy == Some(DeletionPolicy::Retain) => {
            return Some(Farewell::Leaving("Retained", "for the next Workspace of this name"));
        }
        Outcome::Settled { .. } => return Some(Farewell::Clean),
        Outcome::Failed(fault) => Some(fault.verdict.reason),
        _ => outcome.hindrance().map(|verdict| verdict.reason),
    };
    let is_abandoned = plan.workspace.annotation(annotations::ABANDON).is_some();
    match (trouble, record) {
        (Some(VmLost | NameTaken), _) => Some(Farewell::Clean),
        // It never had a VM, and there is nowhere that it could have.
        (Some(EnvironmentNotFound | ProviderNotFound | NamespaceNotAllowed), None) => {
            Some(Farewell::Clean)
        }
        (Some(ProviderRemoved), _) => {
            Some(Farewell::Leaving("Abandoned", "since its Provider was retired"))
        }
        _ => is_abandoned.then_some(Farewell::Leaving("Abandoned", "as the annotation asks")),
    }
}
