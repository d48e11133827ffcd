//! The kubeconfig, and the API server that it leads to.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use sandyard_api::workspace::{Owner, OwnerKind};
use sandyard_api::{GoldenImage, Workspace};
use tokio::sync::OnceCell;

use crate::output::root_cause;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Flags {
    /// The namespace, in place of the context's
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

/// Something did not answer, which may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Outage(pub String);

pub struct Cluster {
    pub config: Config,
    pub namespace: String,
    /// None inside a Pod that has no kubeconfig.
    pub context: Option<String>,
    /// Made on first use, since it may run a credential plugin and a cached grant needs none.
    client: OnceCell<Client>,
}

impl Cluster {
    pub async fn load(flags: &Flags) -> Result<Self> {
        let (config, context) = match from_kubeconfig(flags).await {
            Ok(found) => found,
            Err(error) => {
                let may_be_a_pod = flags.kubeconfig.is_none() && flags.context.is_none();
                let config = may_be_a_pod.then(Config::incluster).and_then(Result::ok);
                let cure = "Check --kubeconfig, --context and $KUBECONFIG.";
                (
                    config
                        .with_context(|| format!("Cannot use the kubeconfig: {error}. {cure}"))?,
                    None,
                )
            }
        };
        let namespace = flags.namespace.as_ref().unwrap_or(&config.default_namespace).clone();
        Ok(Self { config, namespace, context, client: OnceCell::new() })
    }

    pub async fn client(&self) -> Result<Client> {
        let connect = async || Client::try_from(self.config.clone());
        let client = self.client.get_or_try_init(connect).await;
        client.cloned().map_err(|error| anyhow!("Cannot log in to the cluster: {error}"))
    }

    pub async fn api<K>(&self) -> Result<Api<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Ok(Api::namespaced(self.client().await?, &self.namespace))
    }

    pub async fn workspace(&self, name: &str) -> Result<Workspace> {
        self.api().await?.get(name).await.map_err(|error| self.explain(error))
    }

    pub async fn golden(&self, name: &str) -> Result<GoldenImage> {
        self.api().await?.get(name).await.map_err(|error| self.explain(error))
    }

    /// The caller's user, and then their groups.
    pub async fn identities(&self) -> Result<Vec<Owner>> {
        let reviews = Api::<SelfSubjectReview>::all(self.client().await?);
        let review = reviews.create(&Default::default(), &Default::default()).await;
        let status = review.map_err(|error| self.explain(error))?.status;
        let user = status.and_then(|status| status.user_info).unwrap_or_default();
        let name = user.username.context("The cluster does not say who you are.")?;
        let groups = user.groups.into_iter().flatten();
        let groups = groups.map(|name| Owner { kind: OwnerKind::Group, name });
        Ok([Owner { kind: OwnerKind::User, name }].into_iter().chain(groups).collect())
    }

    /// Puts an error as its cause and its cure.
    pub fn explain(&self, error: kube::Error) -> anyhow::Error {
        let outage = |cause| {
            let server = &self.config.cluster_url;
            Outage(format!("The cluster at {server} does not answer: {cause}. Check --context."))
        };
        let status = match error {
            kube::Error::Api(status) => status,
            kube::Error::BuildRequest(error) => {
                return anyhow!("That is not a valid name: {error}");
            }
            other => return outage(root_cause(other)).into(),
        };
        let (message, namespace) = (status.message.trim_end_matches('.'), &self.namespace);
        let names_an_object = status.details.as_ref().is_some_and(|it| !it.name.is_empty());
        match status.code {
            401 => anyhow!("The cluster refused your credentials. Log in again."),
            403 => anyhow!("{message}. Ask an administrator for that right."),
            404 if names_an_object => {
                anyhow!("{message} in namespace {namespace}. Check the name and -n.")
            }
            404 => {
                anyhow!("The cluster lacks Sandyard's kinds. Apply the output of `sandyard crds`.")
            }
            409 => anyhow!("{message} in namespace {namespace}. Choose another name."),
            429 | 500.. => outage(message.to_owned()).into(),
            _ => anyhow!("{message}"),
        }
    }
}

pub fn is_forbidden(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 403)
}

async fn from_kubeconfig(flags: &Flags) -> Result<(Config, Option<String>)> {
    let file = flags.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
    let context = flags.context.clone().or_else(|| file.current_context.clone());
    let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
    Ok((Config::from_custom_kubeconfig(file, &options).await?, context))
}
