//! Where logs and traces go.

mod otlp;

use std::io::{IsTerminal, stderr};

use anyhow::Context as _;
use reqwest::Url;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

pub use otlp::Exporter;

#[derive(clap::Args)]
#[group(id = "telemetry")]
pub struct Options {
    /// What to log, as a level or a tracing filter.
    #[arg(long, value_name = "FILTER", env = "SANDYARD_LOG", default_value = "info")]
    log: String,
    /// How to write each line of the log.
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// Send traces to this collector, as OTLP over HTTP.
    #[arg(long, value_name = "URL", env = "OTEL_EXPORTER_OTLP_ENDPOINT", hide_env_values = true)]
    otlp_endpoint: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    pub fn logs_json(&self) -> bool {
        self.log_format == Format::Json
    }

    /// Returns the exporter of traces, if they are wanted, for the caller to run.
    pub fn install(&self) -> anyhow::Result<Option<Exporter>> {
        let filter = EnvFilter::try_new(&self.log).context("--log is not a level or a filter")?;
        let log = fmt::layer().with_writer(stderr);
        let log = match self.log_format {
            Format::Text => log.with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
        };
        let (recorder, exporter) = self.collector()?.map(otlp::pipe).unzip();
        let ours = Targets::new().with_target("sandyard", Level::DEBUG);
        tracing_subscriber::registry()
            .with(log.with_filter(filter))
            .with(recorder.map(|recorder| recorder.with_filter(ours)))
            .init();
        Ok(exporter)
    }

    fn collector(&self) -> anyhow::Result<Option<Url>> {
        let parse = |endpoint: &str| {
            Url::parse(&format!("{}/v1/traces", endpoint.trim_end_matches('/')))
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"))
                .context("the OTLP endpoint must look like http://collector:4318")
        };
        self.otlp_endpoint.as_deref().filter(|it| !it.is_empty()).map(parse).transpose()
    }
}
