//! An object does not say who made it. That it exists proves the author's rights only if the
//! admission policies were in force, and these checks fail closed.

use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use sandyard_api::access::{AccessRequestSpec, WorkspaceReference};
use sandyard_api::conditions::Verdict;
use sandyard_api::workspace::{Owner, OwnerKind};
use sandyard_api::{AccessRequest, GoldenImage, Reason, policies};
use sandyard_protocol::scope;
use serde_json::json;

use crate::cluster::{Stored, describe};
use crate::context::Context;

pub async fn checked_request(cx: &Context, request: &AccessRequest) -> Result<(), Verdict> {
    let lie = AccessRequestSpec {
        workspace_ref: Some(WorkspaceReference { name: "nobody".to_owned(), uid: None }),
        public_key: request.spec.public_key.clone(),
        scopes: vec![scope::EXEC.to_owned()],
        as_owner: Some(Owner { kind: OwnerKind::User, name: "sandyard:nobody".to_owned() }),
        ..AccessRequestSpec::default()
    };
    let lie = AccessRequest::new("policy-probe", lie);
    let requests = Api::<AccessRequest>::namespaced(cx.client.clone(), request.ns());
    let params = PostParams { dry_run: true, field_manager: None };
    let (then, made) = ("make another request", request.created());
    tokio::try_join!(
        Policy { cx, name: policies::ACCESS, then }.denies(requests.create(&params, &lie)),
        Policy { cx, name: policies::ACCESS, then }.was_bound_by(made),
        Policy { cx, name: policies::SECRETS, then }.was_bound_by(made),
    )
    .map(drop)
}

/// `is_first` unless the golden has been allowed to copy this Workspace before.
pub async fn checked_promotion(
    cx: &Context,
    golden: &GoldenImage,
    is_first: bool,
) -> Result<(), Verdict> {
    let probe = Patch::Merge(json!({"metadata": {"annotations": {policies::PROBE: ""}}}));
    let goldens = Api::<GoldenImage>::namespaced(cx.client.clone(), golden.ns());
    let params = PatchParams::default().dry_run();
    let then = if is_first { "create the GoldenImage anew" } else { "wait a moment" };
    let policy = Policy { cx, name: policies::PROMOTION, then };
    tokio::try_join!(
        policy.denies(goldens.patch(golden.name_str(), &params, &probe)),
        policy.was_bound_by(if is_first { golden.created() } else { Timestamp::MAX }),
    )
    .map(drop)
}

#[derive(Clone, Copy)]
struct Policy<'a> {
    cx: &'a Context,
    name: &'a str,
    /// What a person has to do once it is back.
    then: &'a str,
}

impl Policy<'_> {
    /// `dry_run` is of something that the policy denies to everyone.
    async fn denies<T>(
        self,
        dry_run: impl Future<Output = kube::Result<T>>,
    ) -> Result<(), Verdict> {
        match self.cx.call_api(dry_run).await {
            Err(kube::Error::Api(status))
                if status.code == 403 && status.message.contains(self.name) =>
            {
                Ok(())
            }
            // Admission comes before storage, so a name that is taken was admitted too.
            Err(kube::Error::Api(status)) if status.code == 409 => Err(self.missing()),
            Ok(_) => Err(self.missing()),
            Err(error) => Err(unavailable(error)),
        }
    }

    /// An object from a time without the policy was never checked, even if the policy is back now.
    async fn was_bound_by(self, time: Timestamp) -> Result<(), Verdict> {
        let bindings = Api::<ValidatingAdmissionPolicyBinding>::all(self.cx.client.clone());
        let binding =
            self.cx.call_api(bindings.get_metadata_opt(self.name)).await.map_err(unavailable)?;
        binding.filter(|binding| binding.created() <= time).map(drop).ok_or_else(|| self.missing())
    }

    fn missing(self) -> Verdict {
        let Self { name, then, .. } = self;
        let cure = format!("Apply the output of `sandyard crds`, then {then}.");
        let message =
            format!("The admission policy {name} was not in force, so nothing is granted. {cure}");
        Verdict::new(Reason::PolicyMissing, message)
    }
}

pub(super) fn unavailable(error: kube::Error) -> Verdict {
    let message = format!("Cannot check the caller's rights: {}", describe(&error));
    Verdict::new(Reason::ClusterUnavailable, message)
}
