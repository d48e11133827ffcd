//! Prometheus metrics. No label holds the name of a Workspace or a VM.

mod census;
mod stopwatch;
mod usage;

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use sandyard_providers::FENCE;
use sandyard_providers::meter::{Meter, Reading};
use tracing::Instrument;

pub use stopwatch::Stopwatch;

use self::usage::Usage;
use crate::context::Context;

type By<const LABELS: usize, M> = Family<[(&'static str, String); LABELS], M>;

/// From a quick call to a slow boot, in seconds.
const WAITS: [f64; 12] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 600.0];

tokio::task_local! {
    static OPERATION: &'static str;
}

/// Names the vendor calls that `work` makes, in metrics and in traces.
pub fn during<T>(
    operation: &'static str,
    work: impl Future<Output = T>,
) -> impl Future<Output = T> {
    OPERATION.scope(operation, work).instrument(tracing::debug_span!("step", operation))
}

pub struct Metrics {
    passes: By<1, Histogram>,
    writes: By<1, Counter>,
    watch_restarts: By<1, Counter>,
    starts: By<1, Histogram>,
    vendor_calls: By<3, Counter>,
    vendor_waits: By<2, Histogram>,
    pub usage: Usage,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            passes: By::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            writes: By::default(),
            watch_restarts: By::default(),
            starts: By::new_with_constructor(|| Histogram::new(WAITS)),
            vendor_calls: By::default(),
            vendor_waits: By::new_with_constructor(|| Histogram::new(WAITS)),
            usage: Usage::default(),
        }
    }

    pub fn count_pass(&self, kind: &str, took: Duration) {
        self.passes.get_or_create(&[("kind", kind.to_owned())]).observe(took.as_secs_f64());
    }

    pub fn count_write(&self, kind: &str) {
        self.writes.get_or_create(&[("kind", kind.to_owned())]).inc();
    }

    pub fn count_start(&self, stopwatch: &Stopwatch) {
        for (share, took) in [("operator", stopwatch.operator), ("vendor", stopwatch.vendor)] {
            self.starts.get_or_create(&[("share", share.to_owned())]).observe(took.as_secs_f64());
        }
    }

    pub fn watch_restarts(&self, kind: &str) -> Counter {
        self.watch_restarts.get_or_create_owned(&[("kind", kind.to_owned())])
    }

    /// For the requests of one Provider.
    pub fn meter(&self, provider: &str) -> Meter {
        let (calls, waits) = (self.vendor_calls.clone(), self.vendor_waits.clone());
        let provider = ("provider", provider.to_owned());
        Box::new(move |Reading { is_write, outcome, took }| {
            let unnamed = if is_write { "write" } else { "read" };
            let operation = ("operation", OPERATION.try_get().unwrap_or(unnamed).to_owned());
            let outcome = ("outcome", <&str>::from(outcome).to_owned());
            calls.get_or_create(&[provider.clone(), operation.clone(), outcome]).inc();
            waits.get_or_create(&[provider.clone(), operation]).observe(took.as_secs_f64());
        })
    }

    fn register(&self, registry: &mut Registry) {
        let Self { passes, writes, watch_restarts, starts, vendor_calls, vendor_waits, .. } = self;
        registry.register("reconcile_duration_seconds", "Time taken by a pass", passes.clone());
        registry.register("api_writes", "Writes sent to the API server", writes.clone());
        registry.register("watch_restarts", "Watches that broke", watch_restarts.clone());
        registry.register("ready_seconds", "Shares of a Workspace's start", starts.clone());
        registry.register("vendor_calls", "Requests sent to vendors", vendor_calls.clone());
        registry.register("vendor_call_seconds", "Time to a vendor's answer", vendor_waits.clone());
    }
}

/// A standby has no context, and says only that it does not lead.
pub fn encode(cx: Option<&Context>) -> String {
    let mut registry = Registry::with_prefix("sandyard");
    let leads = ConstGauge::new(i64::from(cx.is_some() && FENCE.is_open()));
    registry.register("leader", "Whether this replica leads", leads);
    if let Some(cx) = cx {
        cx.metrics.register(&mut registry);
        census::register(cx, &mut registry);
        let usage = cx.metrics.usage.read(cx);
        registry.register("running_vcpu_seconds", "vCPUs of Workspaces, over time", usage);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a String takes any write");
    text
}
