use std::sync::Arc;

use anyhow::Result;
use sandyard_protocol::scope;
use sandyard_protocol::socket::CHUNK_BYTES;
use sandyard_protocol::tasks::OutputQuery;
use sandyard_protocol::user::{Error, TaskOutput, UserClient};
use serde_json::json;

use super::{Target, choose};
use crate::cluster::Cluster;
use crate::output::Format;
use crate::stdio;

#[derive(clap::Args)]
pub struct Logs {
    #[command(flatten)]
    target: Target,
    /// The service, if there is more than one
    service: Option<String>,
    /// Go on printing as it writes
    #[arg(short, long)]
    follow: bool,
}

/// An offset means something only to the agent that counted it.
struct Log {
    boot_id: String,
    output: TaskOutput,
}

impl Logs {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        let access = self.target.access(cluster, scope::EXEC);
        let services = access.open(|client| async move { client.services().await }).await?;
        let names = services.into_iter().map(|service| service.name).collect();
        let service = &choose("service", self.service.as_deref(), names)?;
        let mut printer = Printer { format, service, line: Vec::new() };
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

/// Prints bytes as they are, or a JSON value for each line.
struct Printer<'a> {
    format: Format,
    service: &'a str,
    line: Vec<u8>,
}

impl Printer<'_> {
    async fn print(&mut self, bytes: &[u8]) -> Result<()> {
        if self.format == Format::Text {
            return Ok(stdio::write(tokio::io::stdout(), bytes).await?);
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= CHUNK_BYTES {
                self.end_line().await?;
            }
        }
        Ok(())
    }

    async fn end_line(&mut self) -> Result<()> {
        if !self.line.is_empty() {
            let line = String::from_utf8_lossy(self.line.strip_suffix(b"\n").unwrap_or(&self.line));
            let record = format!("{}\n", json!({"service": self.service, "line": line}));
            stdio::write(tokio::io::stdout(), record.as_bytes()).await?;
            self.line.clear();
        }
        Ok(())
    }
}
