//! Prometheus metrics. No label holds an object's name.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type ByKind<M> = Family<[(&'static str, String); 1], M>;

pub struct Metrics {
    registry: Registry,
    passes: ByKind<Histogram>,
    writes: ByKind<Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        let passes =
            ByKind::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
        let writes = ByKind::default();
        let mut registry = Registry::with_prefix("sandyard");
        registry.register(
            "reconcile_duration_seconds",
            "Time taken by one pass over an object",
            passes.clone(),
        );
        registry.register("api_writes", "Writes sent to the API server", writes.clone());
        Self { registry, passes, writes }
    }

    pub fn count_pass(&self, kind: &str, took: Duration) {
        self.passes.get_or_create(&[("kind", kind.to_owned())]).observe(took.as_secs_f64());
    }

    pub fn count_write(&self, kind: &str) {
        self.writes.get_or_create(&[("kind", kind.to_owned())]).inc();
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a String takes any write");
        text
    }
}
