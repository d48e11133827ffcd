//! What a GoldenImage's spec asks for, in terms of its Provider's account.

use std::time::Duration;

use sandyard_api::conditions::Verdict;
use sandyard_api::golden::{Build, Revision};
use sandyard_api::record::VmRecord;
use sandyard_api::units;
use sandyard_api::{GoldenImage, Reason};
use sandyard_providers::{Role, Source};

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
}

impl Wanted {
    pub fn is_met_by(&self, revision: &Revision) -> bool {
        revision.recipe == self.recipe
            && revision.builder.provider == self.provider
            && revision.builder.account == self.account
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
    golden.spec.source.build.timeout.as_ref().map_or(DEFAULT_TIMEOUT, units::Duration::get)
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

        let build = &golden.spec.source.build;
        let image = build.image.as_ref().map(|image| provider.spec.resolve_image(image).to_owned());
        let size = machine::size(build.resources.as_ref());
        // The image and size count as they resolve, not as they are spelt, and the timeout not at all.
        let rest = Build { image: None, resources: None, timeout: None, ..build.clone() };
        let recipe =
            fingerprint(&(&image, size.millicpus, size.memory_bytes, rest, &golden.spec.checks));
        let blueprint = Blueprint {
            source: Source::Image(image),
            size,
            lease: timeout(golden) + LEASE_MARGIN,
            recipe: Some(recipe.clone()),
        };

        let identity = Identity::new(golden, Role::Golden, 0);
        let config = BootSpec::of_build(golden).fingerprints(cx);
        let launch = identity.launch(&account, &blueprint);
        let boot_inputs = config.as_ref().ok().map(|config| &config.while_booting);
        Ok(Self {
            inputs: fingerprint(&(
                &recipe,
                &build.timeout,
                provider.uid_str(),
                provider.generation(),
                boot_inputs,
            )),
            blocked: provider::takes_new_vms(&provider).err().or(launch.err()).or(config.err()),
            listed: account.inventory.owned_by(&identity.owner()),
            wanted: Wanted { recipe, provider: name.clone(), account: account.id.clone() },
            blueprint,
        })
    }
}
