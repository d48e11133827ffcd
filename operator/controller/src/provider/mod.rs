//! The Provider controller: keeps a connection to each account, and retires it when told to.

mod access;
mod connect;
mod retire;

use kube::{Api, Client};
use sandyard_api::conditions::Verdict;
use sandyard_api::provider::{ProviderPhase, ProviderStatus, VmCounts};
use sandyard_api::{Provider, Reason};
use sandyard_providers::State;

pub use access::{admits, find, is_retired, listed_account, reach, removed, takes_new_vms};

use crate::cluster::{Kind, Next, Pass, Stored, is_no_news};
use crate::context::Context;
use crate::inventory::{Account, Owner, OwnerKind};
use crate::machine::vendor_trouble;

impl Kind for Provider {
    fn api(&self, client: Client) -> Api<Self> {
        Api::all(client)
    }

    async fn reconcile(pass: &mut Pass<Self>) -> kube::Result<Next> {
        pass.add_finalizer().await?;
        let (cx, provider) = (pass.cx.clone(), pass.object.clone());
        let holdup = retire::holdup(&cx, &provider);
        if is_retired(&provider) || (provider.is_deleting() && holdup.is_none()) {
            return retire::reconcile(pass).await;
        }

        let mut status = provider.status.clone().unwrap_or_default();
        let was_retired = status.phase == Some(ProviderPhase::Retired);
        if was_retired {
            cx.accounts.remove(provider.name_str());
        }
        let verdict = match connect::connect(&cx, &provider).await {
            Ok(account) => describe(&cx, &account, &mut status),
            Err(verdict) => verdict,
        };
        status.phase = match verdict.reason {
            reason if is_no_news(&*provider, reason) => return Ok(Next::OnChange),
            Reason::Connecting => None,
            Reason::Available => Some(ProviderPhase::Ready),
            _ => Some(ProviderPhase::Unavailable),
        };
        let next = match verdict.reason {
            Reason::ClusterUnavailable => Next::after_trouble(verdict.reason),
            _ => Next::OnChange,
        };
        let (verdict, next) = holdup.unwrap_or((verdict, next));
        report(pass, status, &verdict).await?;
        if was_retired {
            pass.announce(
                "Revived",
                "Back in service. Its Workspaces return to what their specs ask.",
            )
            .await;
        }
        Ok(next)
    }
}

async fn report(
    pass: &mut Pass<Provider>,
    mut status: ProviderStatus,
    verdict: &Verdict,
) -> kube::Result<()> {
    status.summary = status.summary.next(pass.object.generation(), verdict, None, pass.cx.now());
    pass.write_status(&status).await
}

fn describe(cx: &Context, account: &Account, status: &mut ProviderStatus) -> Verdict {
    status.account = Some(account.settings.vendor.account());
    status.capabilities = account.capabilities();
    match account.inventory.trouble() {
        Some(error) => vendor_trouble(&account.provider, &error),
        None if account.inventory.is_complete() => {
            status.vms = Some(count(cx, account));
            Verdict::new(Reason::Available, "The account answers")
        }
        None => access::connecting(&account.provider),
    }
}

fn count(cx: &Context, account: &Account) -> VmCounts {
    let mut counts = VmCounts::default();
    account.inventory.for_each(|owner, entry| {
        counts.total += 1;
        counts.running += u32::from(entry.state != State::Stopped);
        counts.orphans += u32::from(claim(cx, owner, &entry.id) == Claim::Nobody);
    });
    counts
}

#[derive(PartialEq)]
enum Claim {
    Nobody,
    /// Its owner has recorded no VM in that place, and may be about to record this one.
    Pending,
    Through(String),
}

/// Whether a VM's owner counts it as its own, and through which Provider.
fn claim(cx: &Context, owner: &Owner, id: &str) -> Claim {
    let records: Option<Vec<_>> = match owner.kind {
        OwnerKind::Workspace => cx.workspaces.get(&owner.namespace, &owner.name).map(|workspace| {
            let record = crate::workspace::record(&workspace);
            vec![record.and_then(|record| Some((record.id.clone()?, record.provider.clone())))]
        }),
        OwnerKind::Golden => cx.goldens.get(&owner.namespace, &owner.name).map(|golden| {
            let records = crate::golden::records(&golden);
            records.map(|record| Some((record.id.clone()?, record.provider.clone()))).collect()
        }),
    };
    let records = records.unwrap_or_default();
    match records.iter().flatten().find(|(recorded, _)| recorded == id) {
        Some((_, provider)) => Claim::Through(provider.clone()),
        None if records.contains(&None) => Claim::Pending,
        None => Claim::Nobody,
    }
}
