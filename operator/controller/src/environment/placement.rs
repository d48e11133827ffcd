//! Where an Environment's new Workspaces go and what they start from. Workspaces work this out for
//! themselves, so they never wait for the Environment's status to catch up.

use std::sync::Arc;

use sandyard_api::conditions::{Summarized, Summary, Verdict};
use sandyard_api::environment::{EnvironmentPhase, GoldenImageReference, SleepMode};
use sandyard_api::golden::{GoldenPhase, Revision};
use sandyard_api::record::VmRecord;
use sandyard_api::{Environment, GoldenImage, Provider, Reason};
use sandyard_providers::{Sleep, Source};

use crate::cluster::Stored;
use crate::context::Context;
use crate::inventory::Account;
use crate::machine::{self, Blueprint, LEASE};
use crate::provider::{self as providers, is_retired, takes_new_vms};

/// The Provider in the spec or, for an image-backed Environment, whoever has succeeded it. A golden
/// cannot leave its vendor, so an Environment that forks one stays.
pub fn provider_name(cx: &Context, environment: &Environment) -> String {
    let mut name = environment.spec.provider_ref.name.clone();
    if environment.spec.golden().is_some() {
        return name;
    }
    // A deleted Provider can no longer say who succeeded it.
    let moved =
        environment.status.as_ref().filter(|status| status.moved_from.as_ref() == Some(&name));
    let remembered = moved.and_then(|status| status.provider.as_ref());
    let mut passed = Vec::new();
    loop {
        let successor = match cx.providers.named(&name) {
            Some(provider) if is_retired(&provider) => {
                provider.spec.successor_ref.clone().map(|successor| successor.name)
            }
            Some(_) => None,
            None => remembered.cloned(),
        };
        passed.push(name.clone());
        match successor.filter(|successor| !passed.contains(successor)) {
            Some(successor) => name = successor,
            None => return name,
        }
    }
}

pub fn provider(cx: &Context, environment: &Environment) -> Result<Arc<Provider>, Verdict> {
    let name = provider_name(cx, environment);
    let archived_at = environment
        .status
        .as_ref()
        .filter(|status| status.phase == Some(EnvironmentPhase::Archived));
    let outlived_it = archived_at.is_some_and(|status| status.provider.as_ref() == Some(&name));
    providers::find(cx, &name)
        .map_err(|verdict| if outlived_it { providers::removed(&name) } else { verdict })
}

/// Also returns the number of the revision to fork, if there is a golden.
pub fn blueprint(
    cx: &Context,
    environment: &Environment,
    provider: &Provider,
    account: &Account,
    region: Option<&str>,
) -> Result<(Blueprint, Option<u32>), Verdict> {
    takes_new_vms(provider)?;
    if environment.is_deleting() {
        return Err(being_deleted("Environment", environment));
    }
    let spec = &environment.spec;
    let public = spec.services.iter().find(|service| service.public == Some(true));
    if let Some(service) = public.filter(|_| !account.vendor.capabilities().previews) {
        let (provider, service) = (&account.provider, &service.name);
        let message = format!(
            "Provider {provider} has no previews, so {service} cannot be public. Unset that."
        );
        return Err(Verdict::new(Reason::Unsupported, message));
    }
    let ports = spec.services.iter().filter_map(|service| service.port);
    let admitted = account.vendor.capabilities().admit_ports(ports);
    admitted.map_err(|refusal| machine::vendor_trouble(&account.provider, &refusal))?;
    let (source, revision) = match spec.golden() {
        Some(reference) => fork(cx, environment.ns(), reference, account, region)
            .map(|(source, number)| (source, Some(number)))?,
        None => (Source::Image(provider.spec.resolve_image(spec.image())), None),
    };
    Ok((
        Blueprint {
            source,
            size: machine::size(spec.resources.as_ref()),
            region: region.filter(|_| revision.is_none()).map(str::to_owned),
            lease: LEASE,
            recipe: None,
        },
        revision,
    ))
}

/// The way of sleeping that it asks for, which the vendor may lack.
pub fn sleep(environment: &Environment, account: &Account) -> Sleep {
    match (environment.spec.sleep_mode, environment.spec.wake_on_traffic) {
        (_, Some(true)) => Sleep::PauseUntilTraffic,
        (Some(SleepMode::Pause), _) => Sleep::Pause,
        (None, _) if account.vendor.capabilities().pauses_by_default => Sleep::Pause,
        (Some(SleepMode::Stop) | None, _) => Sleep::Stop,
    }
}

fn fork(
    cx: &Context,
    namespace: &str,
    reference: &GoldenImageReference,
    account: &Account,
    region: Option<&str>,
) -> Result<(Source, u32), Verdict> {
    let name = &reference.name;
    let Some(golden) = cx.goldens.get(namespace, name) else {
        let message = format!(
            "GoldenImage {name} does not exist. Apply it, or correct the Environment's source."
        );
        return Err(Verdict::new(Reason::GoldenImageNotFound, message));
    };
    if golden.is_deleting() {
        return Err(being_deleted("GoldenImage", &*golden));
    }
    let is_here =
        |builder: &VmRecord| builder.provider == account.provider && builder.account == account.id;
    let revision = golden.status.iter().flat_map(|status| status.published()).find(|revision| {
        revision.builders().all(is_here)
            && reference.revision.is_none_or(|pinned| pinned == revision.number)
    });
    let revision =
        revision.ok_or_else(|| why_no_revision(&golden, reference.revision, &account.provider))?;
    let in_region = |builder: &&VmRecord| region.is_none() || builder.region.as_deref() == region;
    let source = revision.builders().find(in_region).and_then(crate::golden::fork_source);
    source.map(|source| (source, revision.number)).ok_or_else(|| {
        why_not_in_region(
            &golden,
            revision,
            reference.revision.is_some(),
            region.unwrap_or_default(),
        )
    })
}

fn why_not_in_region(
    golden: &GoldenImage,
    revision: &Revision,
    is_pinned: bool,
    region: &str,
) -> Verdict {
    let (name, number) = (golden.name_str(), revision.number);
    let is_failing = golden.status.as_ref().is_some_and(|status| status.failure.is_some());
    if !is_pinned && !is_failing && golden.spec.regions.iter().any(|wanted| wanted.0 == region) {
        let message = format!("Waiting for GoldenImage {name} to publish a revision in {region}");
        return Verdict::new(Reason::GoldenImageNotReady, message);
    }
    let regions: Vec<_> = revision.builders().filter_map(|it| it.region.as_deref()).collect();
    let cure = match &regions[..] {
        [] => "The vendor has no regions, so leave it unset".to_owned(),
        _ => format!("Name one of {}, or add it to the golden's regions", regions.join(", ")),
    };
    let message = format!("Revision {number} of GoldenImage {name} is not in {region}. {cure}.");
    Verdict::new(Reason::RegionUnavailable, message)
}

fn why_no_revision(golden: &GoldenImage, pinned: Option<u32>, provider: &str) -> Verdict {
    let (name, built_at) = (golden.name_str(), &golden.spec.provider_ref.name);
    let is_coming = |number| {
        golden
            .status
            .iter()
            .flat_map(|s| &s.revisions)
            .any(|r| r.number == number && r.phase.is_under_way())
    };
    let has_begun = golden
        .status
        .as_ref()
        .is_some_and(|status| status.phase.is_some_and(|phase| phase != GoldenPhase::Pending));
    let trouble =
        golden.summary().and_then(Summary::verdict).filter(|verdict| verdict.reason.is_trouble());
    let (reason, message) = match (
        pinned.filter(|number| has_begun && !is_coming(*number)),
        trouble,
    ) {
        _ if built_at != provider => (
            Reason::ProviderMismatch,
            format!(
                "GoldenImage {name} is built at {built_at}, and cannot be forked at {provider}. Give both one providerRef."
            ),
        ),
        (Some(number), _) => (
            Reason::RevisionNotFound,
            format!("GoldenImage {name} has no published revision {number}. Pin another, or none."),
        ),
        (None, Some(Verdict { reason, message })) => {
            let stalled = reason.health() == sandyard_api::Health::Stalled;
            let reason =
                if stalled { Reason::GoldenImageFailed } else { Reason::GoldenImageNotReady };
            (reason, format!("GoldenImage {name} has no revision yet. {message}"))
        }
        (None, None) => (
            Reason::GoldenImageNotReady,
            format!("Waiting for GoldenImage {name} to publish a revision"),
        ),
    };
    Verdict::new(reason, message)
}

fn being_deleted(kind: &str, object: &impl Stored) -> Verdict {
    let message = format!(
        "{kind} {} is being deleted, and takes no new Workspaces. Use another.",
        object.name_str()
    );
    Verdict::new(Reason::ReferenceDeleted, message)
}
