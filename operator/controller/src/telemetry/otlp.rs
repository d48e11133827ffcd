//! Sends spans to a collector in OTLP's JSON encoding. That takes less code here than setting up the
//! OpenTelemetry SDK would save, and none of its crates.

use std::fmt::Debug;
use std::time::{Duration, UNIX_EPOCH};

use reqwest::{Client, Response, Url};
use sandyard_providers::outbound;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tracing::field::{Field, Visit};
use tracing::{Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// Spans beyond these are dropped, so that a slow collector costs neither time nor memory.
const MAX_WAITING: usize = 4096;
const MAX_BATCH: usize = 256;
const GATHERING: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);

const KIND_INTERNAL: u8 = 1;
const STATUS_UNSET: u8 = 0;
const STATUS_ERROR: u8 = 2;

pub fn pipe(url: Url) -> (Recorder, Exporter) {
    let (sender, spans) = mpsc::channel(MAX_WAITING);
    (Recorder(sender), Exporter { url, spans })
}

struct Span {
    name: &'static str,
    trace: u128,
    id: u64,
    parent: Option<u64>,
    has_children: bool,
    start: Duration,
    end: Duration,
    fields: Vec<(&'static str, String)>,
}

impl Visit for Span {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.push((field.name(), value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Span {
    fn encode(self) -> Value {
        let failed = self.fields.iter().any(|(name, _)| *name == "error");
        json!({
            "name": self.name,
            "kind": KIND_INTERNAL,
            "traceId": format!("{:032x}", self.trace),
            "spanId": format!("{:016x}", self.id),
            "parentSpanId": self.parent.map(|id| format!("{id:016x}")).unwrap_or_default(),
            "startTimeUnixNano": self.start.as_nanos().to_string(),
            "endTimeUnixNano": self.end.as_nanos().to_string(),
            "attributes": Value::from_iter(self.fields.iter().map(|it| attribute(it.0, &it.1))),
            "status": {"code": if failed { STATUS_ERROR } else { STATUS_UNSET }},
        })
    }
}

pub struct Recorder(mpsc::Sender<Span>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, fields: &span::Attributes<'_>, id: &span::Id, cx: Context<'_, S>) {
        let Some(node) = cx.span(id) else { return };
        let (trace, parent) = Option::unzip(node.parent().and_then(|parent| {
            let mut extensions = parent.extensions_mut();
            let parent = extensions.get_mut::<Span>()?;
            parent.has_children = true;
            Some((parent.trace, parent.id))
        }));
        let mut span = Span {
            name: node.name(),
            trace: trace.unwrap_or_else(|| u128::from(random()) << 64 | u128::from(random())),
            id: random(),
            parent,
            has_children: false,
            start: now(),
            end: Duration::ZERO,
            fields: Vec::new(),
        };
        fields.record(&mut span);
        node.extensions_mut().insert(span);
    }

    fn on_record(&self, id: &span::Id, fields: &span::Record<'_>, cx: Context<'_, S>) {
        if let Some(node) = cx.span(id)
            && let Some(span) = node.extensions_mut().get_mut::<Span>()
        {
            fields.record(span);
        }
    }

    fn on_close(&self, id: span::Id, cx: Context<'_, S>) {
        let span = cx.span(&id).and_then(|node| node.extensions_mut().remove::<Span>());
        // Most passes find nothing to do, and a trace of one would say nothing.
        if let Some(span) = span.filter(|span| span.parent.is_some() || span.has_children) {
            self.0.try_send(Span { end: now(), ..span }).ok();
        }
    }
}

pub struct Exporter {
    url: Url,
    spans: mpsc::Receiver<Span>,
}

impl Exporter {
    /// Returns the future that sends the spans.
    pub fn connect(mut self) -> anyhow::Result<impl Future<Output = ()>> {
        let client = outbound::route(Client::builder())?.timeout(TIMEOUT).build()?;
        Ok(async move {
            let (mut batch, mut was_failing) = (Vec::new(), false);
            while self.spans.recv_many(&mut batch, MAX_BATCH).await > 0 {
                let request = client.post(self.url.clone()).json(&export_request(batch.drain(..)));
                let error = request.send().await.and_then(Response::error_for_status).err();
                let is_failing = error.is_some();
                if let Some(error) = error.filter(|_| !was_failing) {
                    let error = anyhow::Error::from(error.without_url());
                    tracing::warn!("dropping traces until the collector takes them: {error:#}");
                }
                was_failing = is_failing;
                if self.spans.len() < MAX_BATCH {
                    tokio::time::sleep(GATHERING).await;
                }
            }
        })
    }
}

fn export_request(spans: impl Iterator<Item = Span>) -> Value {
    let service = [
        attribute("service.name", "sandyard"),
        attribute("service.version", env!("CARGO_PKG_VERSION")),
    ];
    let spans = Value::from_iter(spans.map(Span::encode));
    json!({"resourceSpans": [{
        "resource": {"attributes": service},
        "scopeSpans": [{"scope": {"name": "sandyard"}, "spans": spans}],
    }]})
}

fn attribute(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn random() -> u64 {
    getrandom::u64().expect("the system has a source of randomness")
}
