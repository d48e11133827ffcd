//! What the other controllers ask of a Provider before they use its account.

use std::sync::Arc;

use kube::ResourceExt;
use sandyard_api::conditions::{Summarized, Summary, Verdict};
use sandyard_api::provider::{ProviderPhase, ProviderState};
use sandyard_api::record::VmRecord;
use sandyard_api::{Provider, Reason};

use crate::cluster::Stored;
use crate::context::Context;
use crate::inventory::{Account, Owner};

/// A deleted Provider goes on serving until its controller has put it in the phase `Retired`.
pub fn is_retired(provider: &Provider) -> bool {
    let phase = provider.status.as_ref().and_then(|status| status.phase);
    provider.spec.state == Some(ProviderState::Retired)
        || (provider.is_deleting() && phase == Some(ProviderPhase::Retired))
}

pub fn find(cx: &Context, name: &str) -> Result<Arc<Provider>, Verdict> {
    let provider = cx.providers.named(name).ok_or_else(|| not_found(name))?;
    if is_retired(&provider) { Err(removed(name)) } else { Ok(provider) }
}

/// The tenant boundary.
pub fn admits(cx: &Context, provider: &Provider, namespace: &str) -> Result<(), Verdict> {
    let Some(labelled) = cx.namespaces.named(namespace) else {
        return Err(Verdict::new(
            Reason::Connecting,
            format!("Reading the labels of namespace {namespace}"),
        ));
    };
    if provider.spec.namespace_selector.matches(labelled.labels()) {
        return Ok(());
    }
    let (name, cure) = (
        provider.name_str(),
        "Ask its owners to label the namespace or widen the namespaceSelector.",
    );
    Err(Verdict::new(
        Reason::NamespaceNotAllowed,
        format!("Provider {name} does not serve namespace {namespace}. {cure}"),
    ))
}

/// The Provider's account, once it is known what is there. No create goes out before that.
pub fn listed_account(cx: &Context, provider: &Provider) -> Result<Arc<Account>, Verdict> {
    let account =
        cx.accounts.get(provider.name_str()).filter(|account| account.inventory.is_complete());
    account.ok_or_else(|| unavailable(provider))
}

pub fn takes_new_vms(provider: &Provider) -> Result<(), Verdict> {
    if provider.is_deleting() {
        let message = format!(
            "Provider {} is being deleted. Name another, or apply it again.",
            provider.name_str()
        );
        return Err(Verdict::new(Reason::ReferenceDeleted, message));
    }
    if provider.is_ready() { Ok(()) } else { Err(unavailable(provider)) }
}

/// The way to a recorded VM: through the Provider that the record names or, if that is no more,
/// through another whose account has the VM.
pub fn reach(
    cx: &Context,
    record: &VmRecord,
    owner: &Owner,
) -> Result<(Arc<Provider>, Arc<Account>), Verdict> {
    let gone = || removed(&record.provider);
    let provider = cx.providers.named(&record.provider).or_else(|| {
        let has_it = |account: Arc<Account>| {
            account.id == record.account
                && record.id.as_ref().is_some_and(|id| account.inventory.find(owner, id).is_some())
        };
        let mut others = cx.providers.filter(|provider| !is_retired(provider)).into_iter();
        others.find(|provider| cx.accounts.get(provider.name_str()).is_some_and(has_it))
    });
    let provider = provider.filter(|provider| !is_retired(provider)).ok_or_else(gone)?;
    let account = cx.accounts.get(provider.name_str()).ok_or_else(|| unavailable(&provider))?;
    if account.id == record.account { Ok((provider, account)) } else { Err(gone()) }
}

/// The Provider's own trouble, which names the cause and the cure, or else that it is connecting.
fn unavailable(provider: &Provider) -> Verdict {
    let trouble =
        provider.summary().and_then(Summary::verdict).filter(|verdict| verdict.reason.is_trouble());
    trouble.unwrap_or_else(|| connecting(provider.name_str()))
}

pub(super) fn connecting(name: &str) -> Verdict {
    Verdict::new(Reason::Connecting, format!("Listing the VMs of Provider {name}"))
}

fn not_found(name: &str) -> Verdict {
    Verdict::new(
        Reason::ProviderNotFound,
        format!("Provider {name} does not exist. Apply it, or correct the reference."),
    )
}

pub fn removed(name: &str) -> Verdict {
    let message = format!(
        "Provider {name} was retired. Nothing was destroyed: bring its account back to go on."
    );
    Verdict::new(Reason::ProviderRemoved, message)
}
