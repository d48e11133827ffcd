//! The live connection behind each Provider.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use parking_lot::Mutex;
use sandyard_api::provider::Capability;
use sandyard_providers::{Budget, Vendor};
use tokio::sync::RwLock;
use tokio_util::task::AbortOnDropHandle;

use super::Inventory;

pub struct Account {
    /// The Provider's name.
    pub provider: String,
    /// The vendor's account and the installation in it, as a VM's record names them.
    pub id: String,
    pub settings: Settings,
    pub vendor: Arc<dyn sandyard_providers::Provider>,
    pub inventory: Arc<Inventory>,
    /// False once retired. Each run of the machine holds it, so that retirement waits them out.
    pub in_service: Arc<RwLock<bool>>,
}

/// What a connection was made from. A change to any of it makes a new one.
#[derive(Clone, PartialEq)]
pub struct Settings {
    pub vendor: Vendor,
    pub installation: String,
    pub endpoint: Option<String>,
    /// The name, key and version of the Secret.
    pub credentials: Option<(String, String, Option<String>)>,
}

impl Settings {
    pub fn account_id(&self) -> String {
        format!("{}/{}", self.vendor.account(), self.installation)
    }
}

impl Account {
    pub fn capabilities(&self) -> Vec<Capability> {
        let can = self.vendor.capabilities();
        let all = [
            (can.snapshots, Capability::Snapshots),
            (can.leases, Capability::Leases),
            (can.stable_url, Capability::StableUrl),
            (can.regions, Capability::Regions),
            (can.egress_lists, Capability::EgressLists),
            (can.brokering, Capability::Brokering),
            (can.previews, Capability::Previews),
            (can.pause, Capability::Pause),
            (can.wake_on_traffic, Capability::WakeOnTraffic),
        ];
        all.into_iter().filter_map(|(has, capability)| has.then_some(capability)).collect()
    }
}

/// Accounts by the name of their Provider.
#[derive(Default)]
pub struct Accounts {
    connected: Mutex<HashMap<String, (Arc<Account>, Lister)>>,
    budgets: Mutex<HashMap<BudgetKey, SharedBudget>>,
}

type Lister = AbortOnDropHandle<()>;

/// The vendor's account and the endpoint, but not the installation: the vendor counts all of them together.
type BudgetKey = (String, Option<String>);

#[derive(Default)]
struct SharedBudget {
    budget: Arc<Budget>,
    limits: HashMap<String, Option<NonZeroU32>>,
}

impl SharedBudget {
    fn apply_lowest_limit(&self) {
        self.budget.set_requests_per_minute(self.limits.values().flatten().min().copied());
    }
}

impl Accounts {
    pub fn get(&self, provider: &str) -> Option<Arc<Account>> {
        self.connected.lock().get(provider).map(|(account, _)| account.clone())
    }

    /// `lister` runs for as long as this stays the Provider's account.
    pub fn insert(&self, account: Arc<Account>, lister: impl Future<Output = ()> + Send + 'static) {
        let lister = AbortOnDropHandle::new(tokio::spawn(lister));
        self.connected.lock().insert(account.provider.clone(), (account, lister));
    }

    pub fn remove(&self, provider: &str) {
        self.connected.lock().remove(provider);
        self.leave_budgets(provider, None);
    }

    /// The budget that a Provider shares with all others for its account, now with its `limit`.
    pub fn budget(
        &self,
        provider: &str,
        settings: &Settings,
        limit: Option<NonZeroU32>,
    ) -> Arc<Budget> {
        let key = (settings.vendor.account(), settings.endpoint.clone());
        self.leave_budgets(provider, Some(&key));
        let mut budgets = self.budgets.lock();
        let shared = budgets.entry(key).or_default();
        shared.limits.insert(provider.to_owned(), limit);
        shared.apply_lowest_limit();
        shared.budget.clone()
    }

    fn leave_budgets(&self, provider: &str, except: Option<&BudgetKey>) {
        self.budgets.lock().retain(|key, shared| {
            if Some(key) != except && shared.limits.remove(provider).is_some() {
                shared.apply_lowest_limit();
            }
            !shared.limits.is_empty()
        });
    }
}
