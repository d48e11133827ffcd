//! Follows a Workspace to its Environment, GoldenImage and Provider, to find what is in the way.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use kube::Api;
use sandyard_api::record::Failure;
use sandyard_api::workspace::Power;
use sandyard_api::{Environment, GoldenImage, Health, Provider, Reason, Workspace};
use serde::Serialize;

use crate::cluster::{Cluster, is_forbidden};
use crate::output::{Format, printable};
use crate::wait::Watched;

#[derive(clap::Args)]
pub struct Why {
    /// The Workspace
    #[arg(value_name = "NAME")]
    workspace: String,
}

#[derive(Serialize)]
struct Report {
    chain: Vec<Link>,
    /// The object that is in the way, as `Kind/name`.
    obstacle: Option<String>,
    advice: String,
    failure: Option<Failure>,
}

#[derive(Serialize)]
struct Link {
    kind: String,
    name: String,
    /// The Ready condition's reason, or else `Unobserved`, `NotFound` or `Forbidden`.
    state: String,
    message: String,
    #[serde(skip)]
    reason: Option<Reason>,
    #[serde(skip)]
    failure: Option<Failure>,
}

impl Why {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        let workspace = cluster.workspace(&self.workspace).await?;
        let report = Report::new(&workspace, chain(cluster, &workspace, &self.workspace).await?);
        Ok(format.print(printable(&report.to_string()), &report)?)
    }
}

async fn chain(cluster: &Cluster, workspace: &Workspace, name: &str) -> Result<Vec<Link>> {
    let status = workspace.status.clone().unwrap_or_default();
    let mut chain =
        vec![Link { failure: status.failure.map(|it| *it), ..Link::of(name, workspace) }];

    let name = &workspace.spec.environment_ref.name;
    let (link, environment) =
        Link::read::<Environment>(cluster, cluster.api().await?, name).await?;
    chain.push(link);

    if let Some(golden) = environment.as_ref().and_then(|it| it.spec.golden()) {
        let goldens = cluster.api::<GoldenImage>().await?;
        let (link, golden) = Link::read(cluster, goldens, &golden.name).await?;
        chain.push(Link { failure: golden.and_then(|it| it.status?.failure), ..link });
    }

    let for_new_ones = environment.map(|it| {
        it.status.and_then(|status| status.provider).unwrap_or(it.spec.provider_ref.name)
    });
    if let Some(name) = status.provider.or(for_new_ones) {
        let providers = Api::<Provider>::all(cluster.client().await?);
        chain.push(Link::read(cluster, providers, &name).await?.0);
    }
    Ok(chain)
}

impl Link {
    fn new<K: Watched>(name: &str, state: &str, message: &str) -> Self {
        let [kind, name, state, message] = [&K::kind(&()), name, state, message].map(str::to_owned);
        Self { kind, name, state, message, reason: None, failure: None }
    }

    fn of<K: Watched>(name: &str, object: &K) -> Self {
        match object.verdict() {
            Some(verdict) => Self {
                reason: Some(verdict.reason),
                ..Self::new::<K>(name, verdict.reason.into(), &verdict.message)
            },
            None => {
                Self::new::<K>(name, "Unobserved", "The operator has not seen its latest spec.")
            }
        }
    }

    async fn read<K: Watched>(
        cluster: &Cluster,
        api: Api<K>,
        name: &str,
    ) -> Result<(Self, Option<K>)> {
        Ok(match api.get_opt(name).await {
            Ok(Some(object)) => (Self::of(name, &object), Some(object)),
            Ok(None) => (Self::new::<K>(name, "NotFound", "It does not exist."), None),
            Err(error) if is_forbidden(&error) => {
                (Self::new::<K>(name, "Forbidden", "You may not read it."), None)
            }
            Err(error) => return Err(cluster.explain(error)),
        })
    }

    fn health(&self) -> Option<Health> {
        self.reason.map(Reason::health)
    }

    /// Whether the reason that this object gives comes from the other.
    fn blames(&self, other: &Self) -> bool {
        use Reason::*;
        match self.reason {
            Some(GoldenImageNotReady | GoldenImageFailed) => other.kind == "GoldenImage",
            Some(Connecting | ProviderUnavailable | Unauthorized | PaymentRequired) => {
                other.kind == "Provider"
            }
            _ => false,
        }
    }

    fn id(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}

impl Report {
    fn new(workspace: &Workspace, chain: Vec<Link>) -> Self {
        // Trouble further up counts only if it is the cause: an old revision may serve on.
        let is_cause = |link: &Link, of: &Link| {
            of.blames(link) && link.health().is_some_and(|health| health != Health::Ready)
        };
        let root =
            chain.iter().fold(&chain[0], |at, link| if is_cause(link, at) { link } else { at });
        let advice = match (root.health(), root.reason) {
            (None, _) => "Check that the operator runs.".to_owned(),
            (_, Some(Reason::Suspended)) => "It is suspended. Unset spec.suspend.".to_owned(),
            (_, Some(Reason::Stopped)) if workspace.spec.power == Some(Power::Stopped) => {
                "It is kept stopped. Set spec.power to OnDemand or Running.".to_owned()
            }
            (_, Some(Reason::Stopped)) => {
                format!("It is asleep. Run `kubectl sandyard wake {}`.", root.name)
            }
            (Some(Health::Ready), _) => "It is ready.".to_owned(),
            (Some(Health::Progressing), _) => format!("Wait. {}", root.message),
            (Some(Health::Waiting | Health::Stalled), _) => root.message.clone(),
        };
        let obstacle = (root.health() != Some(Health::Ready)).then(|| root.id());
        Self { obstacle, advice, failure: root.failure.clone(), chain }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest = |width: fn(&Link) -> usize| self.chain.iter().map(width).max().unwrap_or(0);
        let (ids, states) = (widest(|link| link.id().len()), widest(|link| link.state.len()));
        for link in &self.chain {
            writeln!(f, "{:ids$}  {:states$}  {}", link.id(), link.state, link.message)?;
        }
        if let Some(output) = self.failure.as_ref().and_then(|failure| failure.output.as_ref()) {
            writeln!(f, "\nThe output ended with:")?;
            output.lines().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        let obstacle = self.obstacle.as_deref().unwrap_or("Nothing");
        write!(f, "\n{obstacle} is in the way. {}", self.advice)
    }
}
