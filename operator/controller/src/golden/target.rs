//! What a GoldenImage's spec asks for, in terms of its Provider's account.

use std::time::Duration;

use jiff::Timestamp;
use sandyard_api::conditions::Verdict;
use sandyard_api::golden::{Build, Disk, Revision, RevisionPhase};
use sandyard_api::record::VmRecord;
use sandyard_api::units;
use sandyard_api::{GoldenImage, Reason, annotations};
use sandyard_providers::{Network, Role, Source};

use super::promotion;
use crate::bootstrap::BootSpec;
use crate::cluster::Stored;
use crate::context::Context;
use crate::fingerprint::fingerprint;
use crate::inventory::Entry;
use crate::machine::{self, Blueprint, Identity};
use crate::provider;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(20);

/// Builders and trials are never renewed. They get this beyond their timeout, for booting and stopping.
const LEASE_MARGIN: Duration = Duration::from_mins(40);

pub struct Target {
    pub blueprint: Blueprint,
    pub wanted: Wanted,
    /// Stands for everything whose change may mend a failed build.
    pub inputs: String,
    /// Why no build can start just now. It says nothing against the revisions that exist.
    pub blocked: Option<Verdict>,
    /// The VMs in the account that bear this golden's name.
    pub listed: Vec<Entry>,
}

/// The marks of a revision that is what the spec asks for.
pub struct Wanted {
    pub recipe: String,
    pub provider: String,
    pub account: String,
    /// One for each disk. `None` is wherever the Provider, or the promoted Workspace, is.
    pub regions: Vec<Option<String>>,
    pub promoted_from: Option<String>,
}

impl Wanted {
    pub fn is_met_by(&self, revision: &Revision) -> bool {
        revision.recipe == self.recipe
            && revision
                .builders()
                .all(|it| (&it.provider, &it.account) == (&self.provider, &self.account))
    }

    pub fn revision(&self, number: u32, now: Timestamp) -> Revision {
        let disk = |region: &Option<String>| Disk {
            region: region.clone(),
            builder: self.empty_record(),
            ..Disk::default()
        };
        Revision {
            number,
            phase: RevisionPhase::Building,
            recipe: self.recipe.clone(),
            started_at: now,
            published_at: None,
            promoted_from: self.promoted_from.clone(),
            provenance: None,
            tainted: false,
            disks: self.regions.iter().map(disk).collect(),
        }
    }

    pub fn empty_record(&self) -> VmRecord {
        VmRecord {
            provider: self.provider.clone(),
            account: self.account.clone(),
            ..VmRecord::default()
        }
    }
}

pub fn timeout(golden: &GoldenImage) -> Duration {
    golden
        .spec
        .source
        .build
        .as_ref()
        .and_then(|build| build.timeout.as_ref())
        .map_or(DEFAULT_TIMEOUT, units::Duration::get)
}

impl Target {
    pub fn new(cx: &Context, golden: &GoldenImage) -> Result<Self, Verdict> {
        let name = &golden.spec.provider_ref.name;
        let outlived_it = super::records(golden).any(|record| record.provider == *name);
        let provider = provider::find(cx, name)
            .map_err(|verdict| if outlived_it { provider::removed(name) } else { verdict })?;
        provider::admits(cx, &provider, golden.ns())?;
        let account = provider::listed_account(cx, &provider)?;
        if !account.vendor.capabilities().snapshots {
            let message = format!(
                "Provider {name} has no snapshots, so it cannot hold a golden. Use an image and onBoot."
            );
            return Err(Verdict::new(Reason::Unsupported, message));
        }

        let spec = &golden.spec;
        let build = spec.source.build.clone().unwrap_or_default();
        let image = provider.spec.resolve_image(build.image.as_ref());
        let size = machine::size(build.resources.as_ref());
        let promoted_from = spec.source.workspace_ref.as_ref().map(|source| source.name.clone());
        // The image and size count as they resolve, not as they are spelt, and the timeout not at all.
        let recipe = fingerprint(&(
            (&image, size.millicpus, size.memory_bytes),
            Build { image: None, resources: None, timeout: None, ..build },
            (&promoted_from, &spec.checks, &spec.scrub, &spec.keep, &spec.regions),
        ));
        let blueprint = Blueprint {
            source: Source::Image(image),
            size,
            region: None,
            lease: timeout(golden) + LEASE_MARGIN,
            recipe: Some(recipe.clone()),
        };
        let regions = match &spec.regions[..] {
            [] => vec![None],
            named => named.iter().map(|region| Some(region.0.clone())).collect(),
        };
        let wanted = Wanted {
            recipe,
            provider: name.clone(),
            account: account.id.clone(),
            regions,
            promoted_from,
        };

        let identity = Identity::new(golden, Role::Golden, 0);
        let (inputs, obstacle) = match &wanted.promoted_from {
            Some(source) => (
                fingerprint(&(&wanted.recipe, golden.annotation(annotations::RETRY))),
                promotion::admit(cx, golden, source, &wanted).err(),
            ),
            None => {
                let config = BootSpec::of_builder(golden, None).fingerprints(cx);
                let refusal = wanted.regions.iter().find_map(|region| {
                    let blueprint = Blueprint { region: region.clone(), ..blueprint.clone() };
                    identity
                        .launch(&account, &blueprint, Network::default(), Default::default())
                        .err()
                });
                let boot = config.as_ref().ok().map(|config| &config.while_booting);
                let at = (provider.uid_str(), provider.generation());
                (
                    fingerprint(&(&wanted.recipe, timeout(golden), at, boot)),
                    refusal.or(config.err()),
                )
            }
        };
        Ok(Self {
            inputs,
            blocked: provider::takes_new_vms(&provider).err().or(obstacle),
            listed: account.inventory.owned_by(&identity.owner()),
            wanted,
            blueprint,
        })
    }
}
