mod build;
mod printer;

use std::sync::Arc;

use anyhow::{Result, ensure};
use sandyard_protocol::scope;
use sandyard_protocol::tasks::OutputQuery;
use sandyard_protocol::user::{Error, TaskOutput, UserClient};
use serde_json::json;

use self::build::BuildLog;
use self::printer::Printer;
use super::{Target, choose, golden};
use crate::cluster::Cluster;
use crate::output::Format;

#[derive(clap::Args)]
pub struct Logs {
    #[command(flatten)]
    target: Target,
    /// The service, if there is more than one
    service: Option<String>,
    /// Go on printing as it writes
    #[arg(short, long)]
    follow: bool,
    /// For a golden, the region whose build to print; by default the first
    #[arg(long)]
    region: Option<String>,
}

/// An offset means something only to the agent that counted it.
struct Log {
    boot_id: String,
    output: TaskOutput,
}

impl Logs {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        if let Some(golden) = golden::after_kind(&self.target.workspace) {
            ensure!(
                self.service.is_none() && !self.target.wake,
                "A golden has no services, and is never woken."
            );
            return BuildLog::new(cluster, golden, self.region.as_deref(), self.follow, format)
                .print()
                .await;
        }
        ensure!(self.region.is_none(), "--region is for golden/NAME.");
        let access = self.target.access(cluster, scope::EXEC);
        let services = access.open(|client| async move { client.services().await }).await?;
        let names = services.into_iter().map(|service| service.name).collect();
        let service = &choose("service", self.service.as_deref(), names)?;
        let mut printer = Printer::new(format, json!({"service": service}));
        let mut log = access.open(|client| self.open(client, service, None)).await?;
        loop {
            match log.output.next().await {
                Ok(Some(bytes)) => printer.print(&bytes).await?,
                Ok(None) => return printer.end_line().await,
                Err(_) if self.follow => {
                    log = access.reopen(|client| self.open(client, service, Some(&log))).await?;
                }
                Err(error) => return Err(access.explain(error)),
            }
        }
    }

    async fn open(&self, client: UserClient, name: &str, last: Option<&Log>) -> Result<Log, Error> {
        let boot_id = client.info().await?.boot_id;
        let offset = last.filter(|log| log.boot_id == boot_id).map(|log| log.output.offset());
        let from = |offset| client.service_logs(name, OutputQuery { offset, follow: self.follow });
        let output = match from(offset).await {
            // The agent no longer keeps that part.
            Err(Error::Status { .. }) if offset.is_some() => from(None).await,
            output => output,
        };
        Ok(Log { boot_id, output: output? })
    }
}
