use std::sync::Arc;

use anyhow::{Result, ensure};
use sandyard_protocol::exec::{ExecRequest, MAX_OUTPUT_BYTES, MAX_TIMEOUT_MS};
use sandyard_protocol::process::{Program, Start};
use sandyard_protocol::scope;

use super::Target;
use crate::access::Access;
use crate::cluster::Cluster;
use crate::output::Format;
use crate::stdio::{self, Console};

#[derive(clap::Args)]
pub struct Exec {
    #[command(flatten)]
    target: Target,
    /// Pass the standard input on
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Run it on a terminal
    #[arg(short, long)]
    tty: bool,
    /// The program and its arguments, which no shell sees
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Exec {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<i32> {
        let access = self.target.access(cluster, scope::EXEC);
        match format {
            Format::Text => self.stream(&access).await,
            Format::Json => self.print_receipt(&access).await,
        }
    }

    async fn stream(&self, access: &Access) -> Result<i32> {
        let start =
            &Start { program: Program::argv(&self.command), tty: self.tty.then(stdio::size) };
        // This fails only before the command is sent.
        let (input, mut output) =
            access.open(|client| async move { client.exec_stream(start).await }).await?;
        let ended = Console::new(self.stdin, self.tty).join(&input, &mut output).await?;
        ended.map_err(|error| access.explain(error))
    }

    async fn print_receipt(&self, access: &Access) -> Result<i32> {
        ensure!(!self.stdin && !self.tty, "-o json prints a receipt at the end. Drop -i and -t.");
        let request = ExecRequest {
            command: format!("exec {}", shlex::try_join(self.command.iter().map(String::as_str))?),
            timeout_ms: Some(MAX_TIMEOUT_MS),
            max_output_bytes: Some(MAX_OUTPUT_BYTES),
            ..Default::default()
        };
        let receipt = access.client().await?.exec(&request).await;
        let receipt = receipt.map_err(|error| access.explain(error))?;
        Format::Json.print("", &receipt)?;
        Ok(receipt.outcome.exit_code.unwrap_or(1))
    }
}
