//! Where an Environment's new Workspaces go and what they start from. Workspaces work this out for
//! themselves, so they never wait for the Environment's status to catch up.

use std::sync::Arc;

use sandyard_api::conditions::{Summarized, Summary, Verdict};
use sandyard_api::environment::{EnvironmentPhase, GoldenImageReference};
use sandyard_api::golden::GoldenPhase;
use sandyard_api::{Environment, GoldenImage, Provider, Reason};
use sandyard_providers::Source;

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
) -> Result<(Blueprint, Option<u32>), Verdict> {
    takes_new_vms(provider)?;
    if environment.is_deleting() {
        return Err(being_deleted("Environment", environment));
    }
    let spec = &environment.spec;
    let (source, revision) = match spec.golden() {
        Some(reference) => fork(cx, environment.ns(), reference, account)
            .map(|(source, number)| (source, Some(number)))?,
        None => (
            Source::Image(spec.image().map(|image| provider.spec.resolve_image(image).to_owned())),
            None,
        ),
    };
    Ok((
        Blueprint {
            source,
            size: machine::size(spec.resources.as_ref()),
            lease: LEASE,
            recipe: None,
        },
        revision,
    ))
}

fn fork(
    cx: &Context,
    namespace: &str,
    reference: &GoldenImageReference,
    account: &Account,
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
    let published = golden.status.iter().flat_map(|status| status.published());
    let mut usable = published.filter(|revision| {
        let here =
            revision.builder.provider == account.provider && revision.builder.account == account.id;
        here && reference.revision.is_none_or(|pinned| pinned == revision.number)
    });
    let source = usable.find_map(|revision| {
        Some((crate::golden::fork_source(&revision.builder)?, revision.number))
    });
    source.ok_or_else(|| why_no_revision(&golden, reference.revision, &account.provider))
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
