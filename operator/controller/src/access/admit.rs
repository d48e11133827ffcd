//! Whether a request may be answered, and for which object. It fails closed.

use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource};
use sandyard_api::access::WorkspaceReference;
use sandyard_api::conditions::Verdict;
use sandyard_api::workspace::Owner;
use sandyard_api::{AccessRequest, GoldenImage, Reason, Workspace};
use serde::de::DeserializeOwned;

use super::policy;
use crate::cluster::Stored;
use crate::context::Context;

pub async fn to_workspace(
    cx: &Context,
    request: &AccessRequest,
    WorkspaceReference { name, uid }: &WorkspaceReference,
) -> Result<Arc<Workspace>, Verdict> {
    let admitted_to = request.status.as_ref().and_then(|status| status.workspace_uid.as_deref());
    let checked = async {
        if admitted_to.is_none() { policy::checked_request(cx, request).await } else { Ok(()) }
    };
    let (workspace, ()) = tokio::try_join!(find::<Workspace>(cx, request, name), checked)?;
    let is_the_one = |workspace: &Workspace| {
        admitted_to.into_iter().chain(uid.as_deref()).all(|uid| uid == workspace.uid_str())
    };
    let workspace = workspace.filter(is_the_one).ok_or_else(|| {
        let message =
            format!("Workspace {name} does not exist, or is not the one that was asked for.");
        Verdict::new(Reason::WorkspaceNotFound, message)
    })?;
    match request.spec.as_owner.as_ref().filter(|owner| !workspace.spec.owners.contains(owner)) {
        None => Ok(Arc::new(workspace)),
        Some(Owner { kind, name: owner }) => {
            let message = format!(
                "{kind:?} {owner} is not among the owners of Workspace {name}. Ask to be added."
            );
            Err(Verdict::new(Reason::NotAnOwner, message))
        }
    }
}

pub async fn to_golden(cx: &Context, request: &AccessRequest) -> Result<GoldenImage, Verdict> {
    let name = request.spec.golden_image_ref.as_ref().map_or("", |golden| &golden.name);
    let (golden, ()) =
        tokio::try_join!(find(cx, request, name), policy::checked_request(cx, request))?;
    golden.ok_or_else(|| {
        let message = format!("GoldenImage {name} does not exist, or is newer than the request.");
        Verdict::new(Reason::ReferenceDeleted, message)
    })
}

/// Read afresh, since it may have been created, or had an owner removed, a moment ago.
async fn find<K>(cx: &Context, request: &AccessRequest, name: &str) -> Result<Option<K>, Verdict>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned,
{
    let api = Api::<K>::namespaced(cx.client.clone(), request.ns());
    let object = cx.call_api(api.get_opt(name)).await.map_err(policy::unavailable)?;
    Ok(object.filter(|object| object.created() <= request.created() && !object.is_deleting()))
}
