//! Every kind, in every phase and for every reason, is judged rightly.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, ResourceExt};
use sandyard_api::conditions::{RUNNING, Summary, Verdict};
use sandyard_api::workspace::WorkspacePhase;
use sandyard_api::{AccessRequest, Environment, GoldenImage, Provider, Reason, Workspace, crds};
use sandyard_sim::{Effect, Fault, Op};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::judges::Judgement::{self, Current, Failed, InProgress, Suspended, Terminating};
use super::judges::assert_judged;
use crate::scenarios::world::World;

scenarios! {
    light => [every_phase_that_the_operator_writes_is_judged_rightly],
}

/// What [`live_through_every_phase`] must bring about. In a phase that is not listed as `Current`
/// here, an object must never be.
const SIGHTS: &[(&str, &str, &[Judgement])] = &[
    ("Provider", "", &[InProgress]),
    ("Provider", "Ready", &[Current, InProgress]),
    ("Provider", "Unavailable", &[InProgress]),
    ("Provider", "Retired", &[InProgress, Current, Terminating]),
    ("GoldenImage", "", &[InProgress]),
    ("GoldenImage", "Pending", &[Suspended]),
    ("GoldenImage", "Building", &[InProgress]),
    ("GoldenImage", "Snapshotting", &[InProgress]),
    ("GoldenImage", "Verifying", &[InProgress]),
    ("GoldenImage", "Ready", &[Current, Terminating]),
    ("GoldenImage", "Failed", &[Failed, InProgress]),
    ("GoldenImage", "Archived", &[Failed]),
    ("Environment", "", &[InProgress]),
    ("Environment", "Pending", &[InProgress]),
    ("Environment", "Ready", &[Current, Terminating]),
    ("Environment", "Archived", &[Failed]),
    ("Workspace", "", &[InProgress]),
    ("Workspace", "Pending", &[InProgress]),
    ("Workspace", "Provisioning", &[InProgress]),
    ("Workspace", "Running", &[Current, Suspended, InProgress]),
    ("Workspace", "Stopping", &[InProgress]),
    ("Workspace", "Stopped", &[Current]),
    ("Workspace", "Failed", &[Failed]),
    ("Workspace", "Terminating", &[Terminating]),
    ("AccessRequest", "", &[InProgress, Current, Failed]),
];

#[test]
fn every_phase_is_among_the_sights() {
    for crd in crds() {
        let (kind, schema) = (&crd.spec.names.kind, json!(crd.spec.versions[0].schema));
        let phases = schema.pointer("/openAPIV3Schema/properties/status/properties/phase/enum");
        let phases = phases.and_then(Value::as_array).into_iter().flatten();
        for phase in phases.filter_map(Value::as_str).chain([""]) {
            assert!(
                SIGHTS.iter().any(|sight| (sight.0, sight.1) == (kind, phase)),
                "add {kind} {phase:?} to SIGHTS, and bring it about in live_through_every_phase"
            );
        }
    }
}

#[test]
fn every_reason_is_judged_rightly() -> Result<()> {
    let mut cases = Vec::new();
    for (crd, reason) in crds().iter().flat_map(|crd| Reason::iter().map(move |it| (crd, it))) {
        let verdict = Verdict::new(reason, "The cause. The cure.");
        let running = (RUNNING, true, Verdict::new(Reason::Running, ""));
        let status = Summary::default().next(1, &verdict, Some(running), Timestamp::UNIX_EPOCH);
        let object = |metadata| json!({"apiVersion": "sandyard.dev/v1alpha1", "kind": crd.spec.names.kind, "metadata": metadata, "status": status});
        cases.extend([
            (object(json!({"generation": 1})), Judgement::of(reason)),
            (object(json!({"generation": 2})), InProgress),
            (
                object(json!({"generation": 1, "deletionTimestamp": Timestamp::UNIX_EPOCH})),
                Terminating,
            ),
        ]);
    }
    crate::block_on(assert_judged(&cases))
}

async fn every_phase_that_the_operator_writes_is_judged_rightly(world: &World) -> Result<()> {
    let mut histories = Vec::new();
    for crd in crds() {
        histories.push(history(watch(world, &crd.spec.names.kind, &crd.spec.names.plural).await?));
    }
    let (histories, ()) =
        tokio::try_join!(try_join_all(histories), live_through_every_phase(world))?;
    let mut cases = Vec::new();
    for object in histories.into_iter().flatten() {
        let expected = expected(&object)?;
        cases.push((object, expected));
    }
    assert_judged(&cases).await?;

    for &(kind, phase, judgements) in SIGHTS {
        let is_in_it = |object: &Value| {
            object["kind"] == kind && object["status"]["phase"].as_str().unwrap_or("") == phase
        };
        let seen: Vec<_> = cases.iter().filter(|case| is_in_it(&case.0)).map(|it| it.1).collect();
        assert!(judgements.iter().all(|it| seen.contains(it)), "{kind} {phase:?}: only {seen:?}");
        assert_eq!(seen.contains(&Current), judgements.contains(&Current), "{kind} {phase:?}");
    }
    Ok(())
}

/// It ends by deleting the last object of each kind, which ends that kind's [`history`].
async fn live_through_every_phase(world: &World) -> Result<()> {
    let (provider, sim) = (world.provider(), world.site.sim());
    let in_phase = async |phase| {
        let what = format!("{phase:?}");
        world.until::<Workspace>("alice", &what, |status| status.phase == Some(phase)).await
    };

    let (mut keyless, name) = (world.site.provider(), format!("{provider}-keyless"));
    keyless["metadata"]["name"] = json!(name);
    keyless["spec"]["installationId"] = json!(name);
    keyless["spec"]["credentialsSecretRef"]["name"] = json!(name);
    world.apply_value(keyless).await?;
    world.reason::<Provider>(&name, Reason::SecretNotFound).await?;
    world.delete::<Provider>(&name).await?;

    world.ready::<Provider>(provider).await?;
    world.golden_environment("").await?;
    world.workspace("alice", "").await?;
    in_phase(WorkspacePhase::Pending).await?;
    world.golden("true", "", "suspend: true").await?;
    world.reason::<GoldenImage>("web", Reason::Suspended).await?;
    let unknown_image = json!({"suspend": false, "source": {"build": {"image": "unknown"}}});
    world.edit::<GoldenImage>("web", unknown_image).await?;
    world.reason::<GoldenImage>("web", Reason::ImageNotFound).await?;

    // Work that is over within a second is never reported.
    let slow = Duration::from_secs(3);
    sim.switch(|switches| (switches.boot_delay, switches.stop_delay) = (slow, slow)).await?;
    world.golden("true", "", "").await?;
    world.ready::<Workspace>("alice").await?;
    let granted = world.ask("alice", json!({})).await?;
    let refused = world.ask("nobody", json!({})).await?;
    tokio::try_join!(world.answer(&granted), world.answer(&refused))?;

    world.edit::<Workspace>("alice", json!({"suspend": true})).await?;
    world.reason::<Workspace>("alice", Reason::Suspended).await?;
    world.edit::<Workspace>("alice", json!({"suspend": false, "power": "Stopped"})).await?;
    in_phase(WorkspacePhase::Stopped).await?;

    world.edit::<Provider>(provider, json!({"state": "Retired"})).await?;
    world.reason::<Provider>(provider, Reason::Retired).await?;
    world.reason::<GoldenImage>("web", Reason::ProviderRemoved).await?;
    world.reason::<Environment>("dev", Reason::ProviderRemoved).await?;
    in_phase(WorkspacePhase::Failed).await?;
    world.edit::<Provider>(provider, json!({"state": "Active"})).await?;
    world.ready::<GoldenImage>("web").await?;
    world.ready::<Environment>("dev").await?;
    world.ready::<Workspace>("alice").await?;

    sim.fault(Fault::always(Op::Delete, Effect::Html(502))).await?;
    world.begin_deleting::<Workspace>("alice").await?;
    in_phase(WorkspacePhase::Terminating).await?;
    sim.clear_faults().await?;
    world.delete::<Environment>("dev").await?;
    world.delete::<GoldenImage>("web").await?;
    world.forget_all::<AccessRequest>().await?;
    world.delete::<Provider>(provider).await
}

fn expected(object: &Value) -> Result<Judgement> {
    let summary: Summary = serde_json::from_value(object["status"].clone())?;
    Ok(if object["metadata"].get("deletionTimestamp").is_some() {
        Terminating
    } else if object["metadata"]["generation"] != summary.observed_generation {
        InProgress
    } else {
        Judgement::of(summary.reason().with_context(|| format!("no reason in {object:#}"))?)
    })
}

type Changes<'a> = BoxStream<'a, watcher::Result<Event<DynamicObject>>>;

/// This world's objects of one kind. Returns once no change to them can be missed.
async fn watch<'a>(world: &'a World, kind: &str, plural: &str) -> Result<Changes<'a>> {
    let (kind, plural) = (kind.to_owned(), plural.to_owned());
    let resource = ApiResource { kind, plural, ..ApiResource::erase::<Workspace>(&()) };
    let api = Api::all_with(world.stack.cluster.client().clone(), &resource);
    let is_ours = |event: &Event<DynamicObject>| match event {
        Event::Apply(it) | Event::InitApply(it) | Event::Delete(it) => {
            it.namespace().unwrap_or_else(|| it.name_any()).starts_with(world.provider())
        }
        Event::Init | Event::InitDone => true,
    };
    let changes = watcher(api, watcher::Config::default());
    let mut changes = changes.try_filter(move |event| std::future::ready(is_ours(event))).boxed();
    let mut listed = Vec::new();
    loop {
        match changes.try_next().await?.context("the watch has ended")? {
            Event::InitDone => return Ok(futures::stream::iter(listed).chain(changes).boxed()),
            event => listed.push(Ok(event)),
        }
    }
}

/// Every version of every object, until none is left.
async fn history(mut changes: Changes<'_>) -> Result<Vec<Value>> {
    let (mut versions, mut live) = (Vec::new(), BTreeSet::new());
    loop {
        match changes.try_next().await?.context("the watch has ended")? {
            Event::Apply(object) | Event::InitApply(object) => {
                live.insert(object.uid());
                versions.push(json!(object));
            }
            Event::Delete(object) if live.remove(&object.uid()) && live.is_empty() => {
                return Ok(versions);
            }
            _ => {}
        }
    }
}
