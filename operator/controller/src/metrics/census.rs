//! The gauges. They are counted from the caches at each scrape, so none outlives its object.

use std::fmt::Debug;

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use sandyard_api::Health;
use sandyard_api::conditions::{Summarized, Summary};

use super::By;
use crate::cluster::{Cache, Kind, Stored};
use crate::context::Context;

pub fn register(cx: &Context, registry: &mut Registry) {
    let (objects, stalled) = (By::default(), By::default());
    count_phases(&objects, &cx.providers, |status| status.phase);
    count_phases(&objects, &cx.goldens, |status| status.phase);
    count_phases(&objects, &cx.environments, |status| status.phase);
    count_phases(&objects, &cx.workspaces, |status| status.phase);
    count_stalled(&stalled, &cx.providers);
    count_stalled(&stalled, &cx.goldens);
    count_stalled(&stalled, &cx.environments);
    count_stalled(&stalled, &cx.workspaces);
    count_stalled(&stalled, &cx.access_requests);
    registry.register("objects", "Objects in each phase", objects);
    registry.register("objects_stalled", "Objects that wait for someone to act", stalled);
    registry.register("orphans", "VMs that no object claims", orphans(cx));
    registry.register("golden_age_seconds", "Age of the current revision", golden_ages(cx));
}

fn count_phases<K: Kind, P: Debug>(
    gauges: &By<2, Gauge>,
    cache: &Cache<K>,
    phase: fn(&K::Status) -> Option<P>,
) {
    for object in cache.filter(|_| true) {
        let phase = object.status().and_then(phase);
        let phase = phase.map_or_else(|| "Pending".to_owned(), |phase| format!("{phase:?}"));
        gauges.get_or_create(&[("kind", K::kind(&()).into()), ("phase", phase)]).inc();
    }
}

fn count_stalled<K: Kind>(gauges: &By<2, Gauge>, cache: &Cache<K>) {
    let objects = cache.filter(|_| true);
    let reasons =
        objects.iter().filter_map(|it| Summarized::summary(&**it).and_then(Summary::reason));
    for reason in reasons.filter(|reason| reason.health() == Health::Stalled) {
        gauges
            .get_or_create(&[("kind", K::kind(&()).into()), ("reason", reason.to_string())])
            .inc();
    }
}

fn orphans(cx: &Context) -> By<1, Gauge> {
    let gauges = By::<1, Gauge>::default();
    for provider in cx.providers.filter(|_| true) {
        if let Some(vms) = provider.status.as_ref().and_then(|status| status.vms.as_ref()) {
            gauges
                .get_or_create(&[("provider", provider.name_str().into())])
                .set(vms.orphans.into());
        }
    }
    gauges
}

fn golden_ages(cx: &Context) -> By<2, Gauge> {
    let gauges = By::<2, Gauge>::default();
    for golden in cx.goldens.filter(|_| true) {
        let current = golden.status.as_ref().and_then(|status| status.published().next());
        if let Some(published) = current.and_then(|revision| revision.published_at) {
            let labels = [("tenant", golden.ns().into()), ("name", golden.name_str().into())];
            gauges.get_or_create(&labels).set(cx.now().duration_since(published).as_secs());
        }
    }
    gauges
}
