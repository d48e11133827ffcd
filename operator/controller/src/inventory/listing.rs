//! Lists an account over and over, and queues the owners of whatever has changed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use sandyard_providers::{Budget, Error, ErrorKind, Result, Vm};

use super::Account;
use crate::context::Context;
use crate::{metrics, retry, triggers};

/// An account that has worked is not called unavailable for fewer failed lists in a row than this.
const TOLERATED_FAILURES: u32 = 3;

/// Lists are spaced so as to take at most one part in this many of a request budget.
const BUDGET_PARTS: u32 = 4;

pub async fn keep_listing(cx: Arc<Context>, account: Arc<Account>, budget: Arc<Budget>) {
    let (inventory, interval) = (&account.inventory, cx.options.inventory_interval);
    let mut failures = 0;
    loop {
        let was_complete = inventory.is_complete();
        inventory.begin_list();
        let visit_news = |vms: Vec<Vm>| {
            inventory.merge_page(&vms).iter().for_each(|owner| triggers::visit_owner(&cx, owner))
        };
        let pause = match list_pages(&account, visit_news).await {
            Ok(pages) => {
                failures = 0;
                inventory.finish_list().iter().for_each(|owner| triggers::visit_owner(&cx, owner));
                if !was_complete {
                    triggers::visit_tenants(&cx, None);
                }
                let fair = budget
                    .requests_per_minute()
                    .map(|limit| Duration::from_mins(1) * pages * BUDGET_PARTS / limit.get());
                interval.max(fair.unwrap_or_default())
            }
            Err(error) => {
                failures += 1;
                tracing::warn!(provider = account.provider, %error, "cannot list VMs");
                let pause = match error.kind {
                    ErrorKind::Throttled { retry_after } => retry_after,
                    _ => retry::delay(failures, Duration::from_millis(500), interval),
                };
                let may_pass = matches!(
                    error.kind,
                    ErrorKind::Transient | ErrorKind::Ambiguous | ErrorKind::Throttled { .. }
                );
                let tolerated = was_complete && may_pass && failures < TOLERATED_FAILURES;
                inventory.fail_list((!tolerated).then_some(error));
                pause
            }
        };
        cx.providers.named(&account.provider).inspect(|provider| cx.providers.visit(provider));
        tokio::time::sleep(pause).await;
    }
}

/// Hands over the installation's VMs a page at a time, and returns how many pages there were.
pub async fn list_pages(account: &Account, mut take: impl FnMut(Vec<Vm>)) -> Result<u32> {
    let (mut cursor, mut cursors) = (None, HashSet::new());
    loop {
        let mut page = metrics::during("list", account.vendor.list(cursor.as_deref())).await?;
        page.vms.retain(|vm| {
            vm.tags.as_ref().is_some_and(|tags| tags.installation == account.settings.installation)
        });
        take(page.vms);
        match page.next {
            None => return Ok(cursors.len() as u32 + 1),
            Some(next) if cursors.insert(next.clone()) => cursor = Some(next),
            Some(_) => {
                return Err(Error::new(
                    ErrorKind::Transient,
                    "the vendor's list of VMs goes round in a circle",
                ));
            }
        }
    }
}
