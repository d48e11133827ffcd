//! The Provider controller: keeps a connection to each account, and retires it when told to.

mod access;
mod connect;
mod retire;

use kube::{Api, Client};
use sandyard_api::conditions::Verdict;
use sandyard_api::network::KEYS_USABLE;
use sandyard_api::provider::{ProviderPhase, ProviderStatus, VmCounts};
use sandyard_api::{Provider, Reason};
use sandyard_providers::State;

pub use access::{admits, find, is_retired, listed_account, reach, removed, takes_new_vms};
pub use connect::read_key;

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
        let keys = pass.turn.yield_if_slow(judge_keys(&cx, &provider)).await;
        let next = match (verdict.reason, keys.as_ref().map(|keys| keys.reason)) {
            (Reason::ClusterUnavailable, _) | (_, Some(Reason::KeyUnverified)) => {
                Next::after_trouble(Reason::ClusterUnavailable)
            }
            _ => Next::OnChange,
        };
        let (verdict, next) = holdup.unwrap_or((verdict, next));
        report(pass, status, &verdict, keys).await?;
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
    keys: Option<Verdict>,
) -> kube::Result<()> {
    let known = status.summary.get(KEYS_USABLE).map(|condition| &condition.message);
    let news = keys.clone().filter(|keys| keys.reason.is_trouble() && known != Some(&keys.message));
    let keys = keys.map(|keys| (KEYS_USABLE, !keys.reason.is_trouble(), keys));
    status.summary = status.summary.next(pass.object.generation(), verdict, keys, pass.cx.now());
    pass.write_status(&status).await?;
    if let Some(news) = news {
        pass.warn(news.reason.into(), &news.message).await;
    }
    Ok(())
}

/// A bad model key is no reason to hold up VMs, so it has a condition of its own.
async fn judge_keys(cx: &Context, provider: &Provider) -> Option<Verdict> {
    let name = provider.name_str();
    let account =
        cx.accounts.get(name).filter(|_| !provider.spec.brokered_credentials.is_empty())?;
    Some(match account.vendor.capabilities().brokering {
        true => cx.brokers.get(name).verdict().await,
        false => Verdict::new(
            Reason::Unsupported,
            "The vendor cannot add keys to a VM's requests. Remove brokeredCredentials.",
        ),
    })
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
        counts.running += u32::from(!matches!(entry.state, State::Stopped | State::Paused));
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
