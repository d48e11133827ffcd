//! A golden's log. It is in the memory of its builder and then of its trial. Once they have stopped,
//! what there is to tell is in status.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use sandyard_api::GoldenImage;
use sandyard_api::golden::{GoldenImageStatus, Revision};
use sandyard_api::record::VmState;
use sandyard_protocol::tasks::OutputQuery;
use sandyard_protocol::user::{Error, UserClient};
use serde_json::json;

use super::printer::Printer;
use crate::access::Pass;
use crate::cluster::Cluster;
use crate::commands::golden::outcome;
use crate::output::{Format, note, printable, root_cause};
use crate::wait::{Watched, follow};

const PAUSE: Duration = Duration::from_millis(500);

pub struct BuildLog<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    region: Option<&'a str>,
    follow: bool,
    format: Format,
    pass: Option<Pass>,
    /// The VMs whose logs have been printed.
    printed: HashSet<String>,
}

/// A VM that is at work on a revision.
#[derive(PartialEq)]
struct Source {
    revision: u32,
    vm: String,
    url: String,
}

impl<'a> BuildLog<'a> {
    pub fn new(
        cluster: &'a Cluster,
        name: &'a str,
        region: Option<&'a str>,
        follow: bool,
        format: Format,
    ) -> Self {
        Self { cluster, name, region, follow, format, pass: None, printed: HashSet::new() }
    }

    pub async fn print(mut self) -> Result<()> {
        let mut golden = self.cluster.golden(self.name).await?;
        if let Some(region) = self.region {
            let is_built_there = golden.spec.regions.iter().any(|it| it.0 == region);
            ensure!(
                is_built_there,
                "GoldenImage {} does not have {region} among its regions.",
                self.name
            );
        }
        loop {
            let next = |golden: &GoldenImage| match self.source(golden) {
                None if self.follow && outcome(golden).is_none() => None,
                source => Some(source),
            };
            let (seen, source) = follow(self.cluster, golden, next).await?;
            let Some(source) = source else { return self.summarize(seen) };
            self.print_from(source).await?;
            golden = self.cluster.golden(self.name).await?;
        }
    }

    fn source(&self, golden: &GoldenImage) -> Option<Source> {
        let revision =
            golden.status.as_ref()?.revisions.iter().rfind(|it| it.phase.is_under_way())?;
        let is_wanted = |region: Option<&str>| self.region.is_none() || region == self.region;
        let disk = revision.disks.iter().find(|disk| is_wanted(disk.region.as_deref()))?;
        let record = disk.trial.as_ref().unwrap_or(&disk.builder);
        let has_begun = record.state == Some(VmState::Running) && record.config.is_some();
        let vm = record.id.clone().filter(|vm| has_begun && !self.printed.contains(vm))?;
        Some(Source { revision: revision.number, vm, url: record.url.clone()? })
    }

    async fn print_from(&mut self, source: Source) -> Result<()> {
        let origin = json!({"golden": self.name, "revision": source.revision, "vm": source.vm});
        let (mut printer, mut offset) = (Printer::new(self.format, origin), None);
        let mut has_warned = false;
        while let Some(error) = self.read(&source, &mut offset, &mut printer).await? {
            tokio::time::sleep(PAUSE).await;
            if self.source(&self.cluster.golden(self.name).await?).as_ref() != Some(&source) {
                break;
            }
            // The agent no longer keeps that part, or has started anew.
            offset.take_if(|_| matches!(error, Error::Status { .. }));
            let trouble = format!("No connection to VM {}: {}.", source.vm, root_cause(error));
            ensure!(self.follow, trouble);
            if !std::mem::replace(&mut has_warned, true) {
                note(format_args!("{trouble} Reconnecting."));
            }
        }
        self.printed.insert(source.vm);
        printer.end_line().await
    }

    /// Gives what broke the connection, if anything did.
    async fn read(
        &mut self,
        source: &Source,
        offset: &mut Option<u64>,
        printer: &mut Printer,
    ) -> Result<Option<Error>> {
        let pass = match self.pass.take().filter(|pass| SystemTime::now() < pass.renew_at) {
            Some(pass) => pass,
            None => Pass::to_build_log(self.cluster, self.name).await?,
        };
        let client =
            UserClient::new(&source.url, self.pass.insert(pass).grant.token.as_str().into())?;
        let mut output =
            match client.build_log(OutputQuery { offset: *offset, follow: self.follow }).await {
                Ok(output) => output,
                Err(error) => return Ok(Some(error)),
            };
        loop {
            match output.next().await {
                Ok(Some(bytes)) => printer.print(&bytes).await?,
                ended => return Ok(ended.err()),
            }
            *offset = Some(output.offset());
        }
    }

    fn summarize(&self, golden: GoldenImage) -> Result<()> {
        let message = golden.verdict().map(|verdict| verdict.message);
        let GoldenImageStatus { mut revisions, failure, phase, .. } =
            golden.status.unwrap_or_default();
        let latest = revisions.pop();
        let failure = failure.filter(|_| latest.as_ref().is_none_or(|it| !it.phase.is_under_way()));

        let mut lines: Vec<_> = latest.iter().flat_map(timings).collect();
        if let Some(failure) = failure.as_ref().filter(|_| self.printed.is_empty()) {
            lines.extend(failure.step.iter().map(|step| format!("==> {step}")));
            lines.extend(failure.output.iter().flat_map(|it| it.lines()).map(str::to_owned));
        }
        lines.push(
            message.clone().unwrap_or_else(|| "The operator has not seen its latest spec.".into()),
        );
        let (revision, provenance) = latest.map(|it| (it.number, it.provenance)).unzip();
        let json = json!({
            "golden": self.name, "revision": revision, "phase": phase, "message": message,
            "provenance": provenance, "failure": failure,
        });
        Ok(self.format.print(printable(&lines.join("\n")), &json)?)
    }
}

fn timings(revision: &Revision) -> impl Iterator<Item = String> {
    revision.provenance.iter().flat_map(|provenance| {
        let steps = provenance.steps.iter().map(|timing| ("Step", timing));
        let checks = provenance.checks.iter().map(|timing| ("Check", timing));
        steps.chain(checks).map(|(kind, it)| {
            format!("{kind} {} took {:.1} s", it.name, f64::from(it.millis) / 1000.0)
        })
    })
}
