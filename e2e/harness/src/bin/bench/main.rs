//! Measures a release build, each figure beside what it is judged against, in one run.

mod access;
mod availability;
mod barrier;
mod floor;
mod pipeline;
mod rig;
mod scale;
mod vendors;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use sandyard_e2e::{install_tls, interruption};
use serde::Serialize;

/// Measures Sandyard against its targets. Run it on an otherwise idle machine.
#[derive(Parser)]
#[command(name = "e2e/bench")]
struct Options {
    /// All of them if none is named.
    names: Vec<Name>,
    /// Print a list of {measure, ours, against, theirs, target, met}.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Name {
    /// 1,000 workspaces at once, beside as many bare API writes
    Burst,
    /// API writes from create to Ready, and once settled
    Writes,
    /// The operator's memory, empty and with 10,000 workspaces
    Memory,
    /// From SIGTERM until a standby has served a new workspace
    Handover,
    /// A crash with 10,000 settled workspaces: writes, vendor calls, and the time to a new one
    Restart,
    /// How soon a golden's stop snapshot is noticed
    Barrier,
    /// Releases and promotions, beside the vendor's delays added up
    Release,
    /// A brokered key's way to 1,000 running workspaces, beside the vendor's rate limit
    Rotation,
    /// Calls to each hosted vendor, and latency beside a dead one
    Vendors,
    /// Commands, beside Docker's own exec on the same container
    Exec,
    /// Copying files, beside `docker cp`
    Copy,
    /// Previews, beside direct requests, and an idle agent's memory
    Preview,
}

#[derive(Serialize)]
struct Row {
    measure: String,
    ours: f64,
    against: Option<&'static str>,
    theirs: Option<f64>,
    target: String,
    met: bool,
}

impl Row {
    fn at_most(measure: impl Into<String>, ours: f64, limit: f64) -> Self {
        Self {
            measure: measure.into(),
            ours,
            against: None,
            theirs: None,
            target: format!("at most {limit}"),
            met: ours <= limit,
        }
    }

    /// One that has no target.
    fn figure(measure: impl Into<String>, ours: f64) -> Self {
        Self { target: "none".into(), ..Self::at_most(measure, ours, f64::INFINITY) }
    }

    /// For times. Met if ours is at most `share` of theirs.
    fn time_within(
        measure: impl Into<String>,
        ours: f64,
        against: &'static str,
        theirs: f64,
        share: f64,
    ) -> Self {
        Self {
            target: format!("at most {share}x"),
            met: ours <= share * theirs,
            ..Self::share_of(measure, ours, against, theirs, share)
        }
    }

    /// Met if ours is at least `share` of theirs.
    fn share_of(
        measure: impl Into<String>,
        ours: f64,
        against: &'static str,
        theirs: f64,
        share: f64,
    ) -> Self {
        let (target, met) = (format!("at least {share}x"), ours >= share * theirs);
        Self {
            measure: measure.into(),
            ours,
            against: Some(against),
            theirs: Some(theirs),
            target,
            met,
        }
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    install_tls();
    let options = Options::parse();
    let names = if options.names.is_empty() { Name::value_variants() } else { &options.names };
    let rows = tokio::select! {
        rows = measure(names) => rows?,
        () = interruption()? => anyhow::bail!("interrupted"),
    };
    if options.json {
        println!("{}", serde_json::to_string_pretty(&rows)?);
        return Ok(());
    }
    println!("{:<58} {:>9}  {:<42} {:<16} met", "measure", "ours", "against", "target");
    for Row { measure, ours, against, theirs, target, met } in rows {
        let against = against
            .zip(theirs)
            .map(|(name, theirs)| format!("{name}: {theirs:.1} ({:.2}x)", ours / theirs));
        println!(
            "{measure:<58} {ours:>9.2}  {:<42} {target:<16} {}",
            against.unwrap_or_default(),
            if met { "yes" } else { "NO" }
        );
    }
    Ok(())
}

async fn measure(names: &[Name]) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for name in names {
        eprintln!("Measuring: {name:?}");
        rows.extend(match name {
            Name::Burst => scale::burst().await?,
            Name::Writes => scale::writes().await?,
            Name::Memory => scale::memory().await?,
            Name::Handover => availability::handover().await?,
            Name::Restart => availability::restart().await?,
            Name::Barrier => barrier::measure().await?,
            Name::Release => pipeline::release().await?,
            Name::Rotation => pipeline::rotation().await?,
            Name::Vendors => vendors::measure().await?,
            Name::Exec => access::on_docker(access::exec).await?,
            Name::Copy => access::on_docker(access::copy).await?,
            Name::Preview => access::on_docker(access::preview).await?,
        });
    }
    Ok(rows)
}
