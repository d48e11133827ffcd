//! What the operator must be allowed, and asking the API server whether it is.

use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::api::events::v1::Event;
use kube::api::PostParams;
use kube::{Api, Client, Resource};
use sandyard_api::{AccessRequest, Environment, GoldenImage, Provider, Workspace};

use crate::bootstrap::KEY_SECRET;
use crate::election::LEASE;

pub const READ: &[&str] = &["get", "list", "watch"];

const CONCURRENT_REVIEWS: usize = 4;

#[derive(Clone)]
pub struct Right {
    verbs: Vec<&'static str>,
    target: ResourceAttributes,
}

impl Right {
    pub fn to<K: Resource<DynamicType = ()>>(verbs: &[&'static str]) -> Self {
        let (group, resource) = (Some(K::group(&()).into()), Some(K::plural(&()).into()));
        let target = ResourceAttributes { group, resource, ..Default::default() };
        Self { verbs: verbs.to_vec(), target }
    }

    pub fn within(mut self, namespace: &str) -> Self {
        self.target.namespace = Some(namespace.to_owned());
        self
    }

    fn named(mut self, name: &str) -> Self {
        self.target.name = Some(name.to_owned());
        self
    }

    /// The part of it that the operator lacks.
    pub async fn lacking(mut self, client: Client) -> kube::Result<Option<Self>> {
        let reviews = Api::<SelfSubjectAccessReview>::all(client);
        for verb in std::mem::take(&mut self.verbs) {
            let asked = ResourceAttributes { verb: Some(verb.to_owned()), ..self.target.clone() };
            let spec = SelfSubjectAccessReviewSpec {
                resource_attributes: Some(asked),
                ..Default::default()
            };
            let review = SelfSubjectAccessReview { spec, ..Default::default() };
            let answer = reviews.create(&PostParams::default(), &review).await?;
            if !answer.status.is_some_and(|status| status.allowed) {
                self.verbs.push(verb);
            }
        }
        Ok((!self.verbs.is_empty()).then_some(self))
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ResourceAttributes { resource, group, subresource, name, namespace, .. } = &self.target;
        f.write_str(&self.verbs.join(", "))?;
        [(" ", resource), (".", group), ("/", subresource), (" named ", name), (" in ", namespace)]
            .into_iter()
            .filter_map(|(lead, part)| Some((lead, part.as_ref().filter(|it| !it.is_empty())?)))
            .try_for_each(|(lead, part)| write!(f, "{lead}{part}"))
    }
}

/// Of those without which the operator cannot work, the ones that it lacks.
pub async fn missing(client: &Client, namespace: &str) -> kube::Result<Vec<Right>> {
    let reviews = stream::iter(needed(namespace)).map(|right| right.lacking(client.clone()));
    let answers: Vec<_> = reviews.buffered(CONCURRENT_REVIEWS).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

fn needed(own: &str) -> Vec<Right> {
    fn control<K: Resource<DynamicType = ()>>(writes: &[&'static str]) -> [Right; 2] {
        let mut status = Right::to::<K>(&["patch"]);
        status.target.subresource = Some("status".to_owned());
        [Right::to::<K>(&[READ, writes].concat()), status]
    }
    let kinds = [
        control::<Provider>(&["patch"]),
        control::<GoldenImage>(&["patch"]),
        control::<Environment>(&["patch"]),
        control::<Workspace>(&["patch"]),
        control::<AccessRequest>(&["create", "delete"]),
    ];
    let others = [
        Right::to::<ValidatingAdmissionPolicyBinding>(&["get"]),
        Right::to::<Namespace>(READ),
        Right::to::<Event>(&["create", "patch"]),
        Right::to::<Secret>(&[READ, &["create"]].concat()).within(own),
        Right::to::<Secret>(&["update"]).within(own).named(KEY_SECRET),
        Right::to::<Lease>(&["create"]).within(own),
        Right::to::<Lease>(&["get", "update"]).within(own).named(LEASE),
    ];
    kinds.into_iter().flatten().chain(others).collect()
}
