use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use kube::api::Patch;
use sandyard_api::common::{Reference, Step};
use sandyard_api::conditions::Verdict;
use sandyard_api::golden::{GoldenImageSpec, GoldenPhase, GoldenSource, GuestPath};
use sandyard_api::{GoldenImage, Health, Reason, annotations};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::output::{Format, note};
use crate::wait::{Watched, until_settled};

#[derive(clap::Args)]
pub struct Promote {
    /// The Workspace whose disk to copy
    #[arg(value_name = "NAME")]
    workspace: String,
    /// The GoldenImage to create, or to give a new revision; by default NAME
    golden: Option<String>,
    /// A further path to remove from the copy; repeatable
    #[arg(long, value_name = "PATH", value_parser = in_guest)]
    scrub: Vec<String>,
    /// A hidden path in the home folder to carry, such as '~/.config/nvim'; repeatable
    #[arg(long, value_name = "PATH", value_parser = in_guest)]
    keep: Vec<String>,
    /// A command that must pass in a trial fork; repeatable
    #[arg(long, value_name = "COMMAND")]
    check: Vec<String>,
    /// Return once it has been asked for
    #[arg(long)]
    no_wait: bool,
}

impl Promote {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        let Self { workspace, golden, scrub, keep, check, no_wait } = self;
        let name = golden.as_deref().map_or(&*workspace, bare_name);
        let provider = cluster.workspace(&workspace).await?.status.and_then(|it| it.provider);
        let provider = provider.with_context(|| {
            format!(
                "Workspace {workspace} has no disk yet. See `kubectl sandyard why {workspace}`."
            )
        })?;
        let numbered = |(number, run)| Step { name: format!("check-{number}"), run };
        let spec = GoldenImageSpec {
            provider_ref: Reference { name: provider },
            source: GoldenSource {
                build: None,
                workspace_ref: Some(Reference { name: workspace.clone() }),
            },
            checks: (1..).zip(check).map(numbered).collect(),
            scrub: scrub.into_iter().map(GuestPath).collect(),
            keep: keep.into_iter().map(GuestPath).collect(),
            ..Default::default()
        };

        let (goldens, explain) =
            (cluster.api::<GoldenImage>().await?, |error| cluster.explain(error));
        let asked = match goldens.get_opt(name).await.map_err(explain)? {
            None => goldens
                .create(&Default::default(), &GoldenImage::new(name, spec))
                .await
                .map_err(explain)?,
            Some(golden) if golden.spec.source.build.is_some() => {
                bail!(
                    "GoldenImage {name} is built from steps, which this would replace. Name another."
                )
            }
            // A list that is empty is left out of the patch, and so stays as it is.
            Some(golden) => ask_for_revision(cluster, &golden, json!(spec)).await?,
        };
        report(cluster, asked, no_wait, format).await
    }
}

#[derive(clap::Args)]
pub struct Rebuild {
    /// The GoldenImage
    #[arg(value_name = "NAME")]
    golden: String,
    /// Return once it has been asked for
    #[arg(long)]
    no_wait: bool,
}

impl Rebuild {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        let golden = cluster.golden(bare_name(&self.golden)).await?;
        let asked = ask_for_revision(cluster, &golden, json!({})).await?;
        report(cluster, asked, self.no_wait, format).await
    }
}

/// The name in `golden/NAME`, under any of the kind's names.
pub fn after_kind(text: &str) -> Option<&str> {
    let (kind, name) = text.split_once('/')?;
    let kind = kind.strip_suffix(".sandyard.dev").unwrap_or(kind).to_ascii_lowercase();
    ["golden", "goldenimage", "goldenimages"].contains(&&*kind).then_some(name)
}

/// How the latest build ended, or why none can begin.
pub fn outcome(golden: &GoldenImage) -> Option<Verdict> {
    let is_final =
        |verdict: &Verdict| matches!(verdict.reason.health(), Health::Ready | Health::Stalled);
    golden.verdict().filter(is_final).filter(|_| is_current(golden))
}

/// False while status still tells of the build before the one that `rebuild` asks for.
fn is_current(golden: &GoldenImage) -> bool {
    let Some(status) = &golden.status else { return false };
    let asked = golden.annotations().get(annotations::REBUILD);
    let is_echoed = asked.is_none_or(|asked| status.handled.rebuild.as_ref() == Some(asked));
    let tells_of_an_end = status.phase == Some(GoldenPhase::Failed)
        || golden.verdict().is_some_and(|verdict| verdict.reason == Reason::Published);
    is_echoed || !tells_of_an_end
}

async fn ask_for_revision(
    cluster: &Cluster,
    golden: &GoldenImage,
    spec: Value,
) -> Result<GoldenImage> {
    let name = golden.name_any();
    ensure!(
        golden.spec.suspend != Some(true),
        "GoldenImage {name} is suspended. Unset spec.suspend first."
    );
    let metadata = json!({"annotations": {annotations::REBUILD: jiff::Timestamp::now()}});
    let patch = Patch::Merge(json!({"metadata": metadata, "spec": spec}));
    let asked = cluster.api().await?.patch(&name, &Default::default(), &patch).await;
    asked.map_err(|error| cluster.explain(error))
}

async fn report(
    cluster: &Cluster,
    asked: GoldenImage,
    no_wait: bool,
    format: Format,
) -> Result<()> {
    let name = asked.name_any();
    if no_wait {
        return Ok(format.print(format_args!("golden/{name} is to get a new revision"), &asked)?);
    }
    let (golden, verdict) = until_settled(cluster, asked, is_current).await?;
    let published = golden.status.as_ref().and_then(|status| status.published().next());
    let Some(revision) = published.filter(|_| verdict.reason == Reason::Published) else {
        bail!("{} See `kubectl sandyard logs golden/{name}`.", verdict.message);
    };
    for path in revision.provenance.iter().flat_map(|provenance| &provenance.dropped) {
        note(format_args!("Scrubbed {path}"));
    }
    Ok(format
        .print(format_args!("golden/{name} revision {} published", revision.number), &golden)?)
}

fn bare_name(text: &str) -> &str {
    after_kind(text).unwrap_or(text)
}

/// An unquoted `~` has become the home folder on this machine, which is not the VM's.
fn in_guest(path: &str) -> Result<String, &'static str> {
    let is_local = std::env::home_dir()
        .is_some_and(|home| home.parent().is_some() && Path::new(path).starts_with(home));
    (!is_local)
        .then(|| path.to_owned())
        .ok_or("it is in this machine's home folder; write '~/PATH', in quotes")
}
