//! Whether a request may be answered, and for which Workspace. It fails closed.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use kube::Api;
use kube::api::PostParams;
use sandyard_api::access::AccessRequestSpec;
use sandyard_api::conditions::Verdict;
use sandyard_api::workspace::{Owner, OwnerKind};
use sandyard_api::{AccessRequest, Reason, Workspace, policies};

use crate::cluster::{Stored, describe};
use crate::context::Context;

pub async fn admit(cx: &Context, request: &AccessRequest) -> Result<Arc<Workspace>, Verdict> {
    let admitted_to = request.status.as_ref().and_then(|status| status.workspace_uid.as_deref());
    let workspace = match admitted_to {
        Some(_) => workspace(cx, request).await?,
        None => {
            let (workspace, ..) = tokio::try_join!(
                workspace(cx, request),
                policy_denies_a_lie(cx, request),
                was_bound_before(cx, policies::ACCESS, request),
                was_bound_before(cx, policies::SECRETS, request),
            )?;
            workspace
        }
    };

    let mut uids = admitted_to.into_iter().chain(request.spec.workspace_ref.uid.as_deref());
    if uids.any(|uid| uid != workspace.uid_str())
        || workspace.created() > request.created()
        || workspace.is_deleting()
    {
        return Err(not_found(request));
    }
    match request.spec.as_owner.as_ref().filter(|owner| !workspace.spec.owners.contains(owner)) {
        None => Ok(workspace),
        Some(Owner { kind, name }) => {
            let message = format!(
                "{kind:?} {name} is not among the owners of Workspace {}. Ask to be added.",
                workspace.name_str()
            );
            Err(Verdict::new(Reason::NotAnOwner, message))
        }
    }
}

/// Read afresh, since it may have been created, or had an owner removed, a moment ago.
async fn workspace(cx: &Context, request: &AccessRequest) -> Result<Arc<Workspace>, Verdict> {
    let workspaces = Api::<Workspace>::namespaced(cx.client.clone(), request.ns());
    let workspace = cx
        .call_api(workspaces.get_opt(&request.spec.workspace_ref.name))
        .await
        .map_err(unavailable)?;
    workspace.map(Arc::new).ok_or_else(|| not_found(request))
}

/// A request does not say who made it. That it exists proves the caller's rights only if the policy
/// is in force, so try, as a dry run, one that the policy denies to everyone.
async fn policy_denies_a_lie(cx: &Context, request: &AccessRequest) -> Result<(), Verdict> {
    let as_owner = Some(Owner { kind: OwnerKind::User, name: "sandyard:nobody".to_owned() });
    let lie =
        AccessRequest::new("policy-probe", AccessRequestSpec { as_owner, ..request.spec.clone() });
    let requests = Api::<AccessRequest>::namespaced(cx.client.clone(), request.ns());
    match cx
        .call_api(requests.create(&PostParams { dry_run: true, field_manager: None }, &lie))
        .await
    {
        Err(kube::Error::Api(status))
            if status.code == 403 && status.message.contains(policies::ACCESS) =>
        {
            Ok(())
        }
        // Admission comes before storage, so a name that is taken was admitted too.
        Err(kube::Error::Api(status)) if status.code == 409 => {
            Err(policy_missing(policies::ACCESS))
        }
        Ok(_) => Err(policy_missing(policies::ACCESS)),
        Err(error) => Err(unavailable(error)),
    }
}

/// A request from a time without the policy was never checked, even if the policy is back now.
async fn was_bound_before(
    cx: &Context,
    policy: &str,
    request: &AccessRequest,
) -> Result<(), Verdict> {
    let bindings = Api::<ValidatingAdmissionPolicyBinding>::all(cx.client.clone());
    let binding = cx.call_api(bindings.get_metadata_opt(policy)).await.map_err(unavailable)?;
    binding
        .filter(|binding| binding.created() <= request.created())
        .map(drop)
        .ok_or_else(|| policy_missing(policy))
}

fn policy_missing(policy: &str) -> Verdict {
    let cure = "Apply the output of `sandyard crds`, then make another request.";
    Verdict::new(
        Reason::PolicyMissing,
        format!("The admission policy {policy} was not in force, so nothing is granted. {cure}"),
    )
}

fn not_found(request: &AccessRequest) -> Verdict {
    let name = &request.spec.workspace_ref.name;
    Verdict::new(
        Reason::WorkspaceNotFound,
        format!("Workspace {name} does not exist, or is not the one that was asked for."),
    )
}

fn unavailable(error: kube::Error) -> Verdict {
    Verdict::new(
        Reason::ClusterUnavailable,
        format!("Cannot check the request: {}", describe(&error)),
    )
}
