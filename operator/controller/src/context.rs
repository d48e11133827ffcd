//! What all controllers share.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::Client;
use kube::api::PartialObjectMeta;
use kube::runtime::events::Recorder;
use sandyard_api::{AccessRequest, Environment, GoldenImage, Provider, Workspace};
use tokio::sync::Semaphore;

use crate::bootstrap::Agents;
use crate::broker::Brokers;
use crate::cluster::{Cache, Served};
use crate::inventory::Accounts;
use crate::metrics::Metrics;
use crate::operator::Options;
use crate::workspace::Drafts;

pub type NamespaceMeta = PartialObjectMeta<Namespace>;
pub type SecretMeta = PartialObjectMeta<Secret>;
pub type ConfigMapMeta = PartialObjectMeta<ConfigMap>;

/// Enough to keep an API server busy, and few enough not to open a connection for each object.
const CONCURRENT_API_CALLS: usize = 32;

pub struct Context {
    pub options: Options,
    /// An earlier process may have had calls in flight until this instant.
    pub started: Timestamp,
    pub metrics: Metrics,

    pub client: Client,
    pub api_calls: Semaphore,
    pub events: Recorder,
    pub providers: Cache<Provider>,
    pub goldens: Cache<GoldenImage>,
    pub environments: Cache<Environment>,
    pub workspaces: Cache<Workspace>,
    pub access_requests: Cache<AccessRequest>,
    pub namespaces: Cache<NamespaceMeta>,
    /// Names and versions only. Contents are read when a VM needs them, and not kept.
    pub secrets: Cache<SecretMeta>,
    pub config_maps: Cache<ConfigMapMeta>,
    pub served: Served,

    pub accounts: Accounts,
    pub brokers: Brokers,
    pub agents: Agents,
    pub drafts: Drafts,
}

impl Context {
    pub fn new(client: Client, agents: Agents, options: Options) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            options,
            started: Timestamp::now(),
            metrics: Metrics::new(),
            events: Recorder::new(client.clone(), "sandyard".into()),
            client,
            api_calls: Semaphore::new(CONCURRENT_API_CALLS),
            providers: Cache::new(),
            goldens: Cache::new(),
            environments: Cache::new(),
            workspaces: Cache::new(),
            access_requests: Cache::new(),
            namespaces: Cache::new(),
            secrets: Cache::new(),
            config_maps: Cache::new(),
            served: Served::new(this.clone()),
            accounts: Accounts::default(),
            brokers: Brokers::default(),
            agents,
            drafts: Drafts::default(),
        })
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}
