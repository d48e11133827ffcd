//! What a change to each object bears upon. Passes over settled objects make no call, so these may
//! ask for too many but never too few.

use kube::ResourceExt;
use sandyard_api::conditions::{Summarized, Summary};
use sandyard_api::workspace::{WorkspacePhase, WorkspaceStatus};
use sandyard_api::{AccessRequest, Environment, GoldenImage, Provider, Workspace};

use crate::bootstrap::{BootSpec, KEY_SECRET, Store};
use crate::cluster::{Cache, Change, Stored, Watched};
use crate::context::{ConfigMapMeta, Context, NamespaceMeta, SecretMeta};
use crate::inventory::{Owner, OwnerKind};

/// Whether someone other than the operator has changed the object. Its own status writes must not
/// count, or they would cut every back-off short.
fn edited<K: Watched>(change: &Change<K>) -> bool {
    change.affects(|object| {
        (object.uid_str(), object.generation(), object.annotations(), object.is_deleting())
    })
}

fn visit_if_edited<K: Watched>(cx: &Context, change: &Change<K>) {
    let held =
        |side: &Option<std::sync::Arc<K>>| side.as_deref().is_some_and(Stored::has_finalizer);
    if edited(change) || (held(&change.before) && !held(&change.after)) {
        K::cache(cx).visit(change.object());
    }
}

fn verdict_changed<K: Summarized>(change: &Change<K>) -> bool {
    change.affects(|object| object.summary().and_then(Summary::verdict))
}

fn visit_workspaces_of(cx: &Context, environment: &Environment) {
    cx.workspaces.visit_all(|workspace| crate::environment::contains(environment, workspace));
}

/// Providers are few and seldom change, and successors make it hard to say who depends on one.
pub fn visit_tenants(cx: &Context, namespace: Option<&str>) {
    let within = |candidate: &str| namespace.is_none_or(|namespace| namespace == candidate);
    cx.goldens.visit_all(|golden| within(golden.ns()));
    cx.environments.visit_all(|environment| within(environment.ns()));
    cx.workspaces.visit_all(|workspace| within(workspace.ns()));
}

/// For a VM that a list shows to have changed.
pub fn visit_owner(cx: &Context, owner: &Owner) {
    fn visit<K: Watched>(cache: &Cache<K>, owner: &Owner) {
        cache.get(&owner.namespace, &owner.name).inspect(|object| cache.visit_in_turn(object));
    }
    match owner.kind {
        OwnerKind::Workspace => visit(&cx.workspaces, owner),
        OwnerKind::Golden => visit(&cx.goldens, owner),
    }
}

/// Their counts may be out of date, or their deletion may be waiting for what has changed.
fn refresh_providers(cx: &Context) {
    cx.providers.filter(|_| true).iter().for_each(|provider| cx.providers.visit_soon(provider));
}

/// One of their revisions may have fallen out of use.
fn refresh_goldens(cx: &Context, namespace: &str) {
    cx.goldens
        .filter(|golden| golden.ns() == namespace)
        .iter()
        .for_each(|golden| cx.goldens.visit_soon(golden));
}

/// Comes before the object's first pass, which then waits for these watches to open.
fn watch_inputs<K: Watched>(cx: &Context, change: &Change<K>, boot: fn(&K) -> BootSpec<'_>) {
    if let Some(object) = change.after.as_deref().filter(|_| edited(change)) {
        for store in boot(object).stores() {
            cx.served.watch(store, object.ns());
        }
    }
}

fn visit_readers(cx: &Context, store: Store, namespace: &str, name: &str) {
    let reads = |spec: BootSpec<'_>| spec.namespace == namespace && spec.reads(store, name);
    cx.goldens.visit_all(|golden| reads(BootSpec::of_builder(golden, None)));
    cx.workspaces.visit_all(|workspace| {
        workspace.ns() == namespace && reads(BootSpec::of_workspace(workspace, None))
    });
    for environment in
        cx.environments.filter(|environment| reads(BootSpec::of_environment(environment)))
    {
        cx.environments.visit(&environment);
        visit_workspaces_of(cx, &environment);
    }
}

impl Watched for Provider {
    fn cache(cx: &Context) -> &Cache<Self> {
        &cx.providers
    }

    fn changed(cx: &Context, change: &Change<Self>) {
        visit_if_edited(cx, change);
        if change.after.is_none() {
            cx.accounts.remove(change.object().name_str());
            cx.brokers.remove(change.object().name_str());
        }
        if edited(change) || verdict_changed(change) {
            visit_tenants(cx, None);
        }
    }
}

impl Watched for GoldenImage {
    fn cache(cx: &Context) -> &Cache<Self> {
        &cx.goldens
    }

    fn changed(cx: &Context, change: &Change<Self>) {
        watch_inputs(cx, change, |golden| BootSpec::of_builder(golden, None));
        visit_if_edited(cx, change);
        refresh_providers(cx);
        if change.affects(crate::golden::awaited_copy) {
            for golden in change.before.iter().chain(&change.after) {
                let source = crate::golden::awaited_copy(golden)
                    .and_then(|(name, _)| cx.workspaces.get(golden.ns(), name));
                source.inspect(|workspace| cx.workspaces.visit(workspace));
            }
        }
        let published = |golden: &Self| {
            Some(golden.status.as_ref()?.published().map(|r| r.number).collect::<Vec<_>>())
        };
        if edited(change) || change.affects(published) || verdict_changed(change) {
            for environment in crate::golden::environments(cx, change.object()) {
                cx.environments.visit(&environment);
                visit_workspaces_of(cx, &environment);
            }
        }
    }
}

impl Watched for Environment {
    fn cache(cx: &Context) -> &Cache<Self> {
        &cx.environments
    }

    fn changed(cx: &Context, change: &Change<Self>) {
        watch_inputs(cx, change, |environment| BootSpec::of_environment(environment));
        visit_if_edited(cx, change);
        if edited(change) || verdict_changed(change) {
            visit_workspaces_of(cx, change.object());
            refresh_goldens(cx, change.object().ns());
            refresh_providers(cx);
        }
    }
}

impl Watched for Workspace {
    fn cache(cx: &Context) -> &Cache<Self> {
        &cx.workspaces
    }

    fn is_settled(&self) -> bool {
        self.is_ready()
    }

    fn is_up(&self) -> bool {
        let is_running = |status: &WorkspaceStatus| status.phase == Some(WorkspacePhase::Running);
        self.status.as_ref().is_some_and(is_running)
    }

    fn changed(cx: &Context, change: &Change<Self>) {
        watch_inputs(cx, change, |workspace| BootSpec::of_workspace(workspace, None));
        cx.metrics.usage.note(change);
        visit_if_edited(cx, change);
        let workspace = change.object();
        cx.access_requests.visit_all(|request| {
            (request.ns(), request.spec.workspace()) == (workspace.ns(), Some(workspace.name_str()))
                && crate::access::is_open(request)
        });
        cx.goldens.visit_all(|golden| {
            let source = golden.spec.source.workspace_ref.as_ref();
            golden.ns() == workspace.ns()
                && source.is_some_and(|it| it.name == workspace.name_str())
        });
        if change.affects(Stored::uid_str) {
            change.before.as_deref().inspect(|gone| cx.drafts.discard(gone));
        }
        if change.after.is_none() {
            refresh_goldens(cx, workspace.ns());
        }
        if change.affects(|workspace| workspace.status.as_ref().and_then(|status| status.phase)) {
            let environment =
                cx.environments.get(workspace.ns(), &workspace.spec.environment_ref.name);
            environment.inspect(|environment| cx.environments.visit_soon(environment));
            refresh_providers(cx);
        }
    }
}

impl Watched for AccessRequest {
    fn cache(cx: &Context) -> &Cache<Self> {
        &cx.access_requests
    }

    fn changed(cx: &Context, change: &Change<Self>) {
        visit_if_edited(cx, change);
        let request = change.object();
        if request.spec.wake == Some(true)
            && verdict_changed(change)
            && crate::access::is_open(request)
        {
            let workspace =
                request.spec.workspace().and_then(|name| cx.workspaces.get(request.ns(), name));
            workspace.inspect(|workspace| cx.workspaces.visit(workspace));
        }
    }
}

impl Watched for NamespaceMeta {
    fn cache(cx: &Context) -> &Cache<Self> {
        &cx.namespaces
    }

    fn changed(cx: &Context, change: &Change<Self>) {
        if change.after.is_none() {
            cx.served.forget(change.object().name_str());
        }
        if change.affects(ResourceExt::labels) {
            visit_tenants(cx, Some(change.object().name_str()));
        }
    }
}

impl Watched for SecretMeta {
    fn cache(cx: &Context) -> &Cache<Self> {
        &cx.secrets
    }

    fn changed(cx: &Context, change: &Change<Self>) {
        let (namespace, name) = (change.object().ns(), change.object().name_str());
        visit_readers(cx, Store::Secret, namespace, name);
        if namespace == cx.options.namespace {
            if name == KEY_SECRET {
                cx.agents.key_changed.notify_one();
            }
            cx.providers.visit_all(|provider| {
                let brokered = provider.spec.brokered_credentials.iter().map(|it| &it.secret_ref);
                brokered.chain(&provider.spec.credentials_secret_ref).any(|key| key.name == name)
            });
        }
    }
}

impl Watched for ConfigMapMeta {
    fn cache(cx: &Context) -> &Cache<Self> {
        &cx.config_maps
    }

    fn changed(cx: &Context, change: &Change<Self>) {
        visit_readers(cx, Store::ConfigMap, change.object().ns(), change.object().name_str());
    }
}
