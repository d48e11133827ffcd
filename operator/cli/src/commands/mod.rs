//! The command line. Each command has a module, with its arguments and what it does.

mod cp;
pub mod create;
mod exec;
mod golden;
mod logs;
mod open;
mod port_forward;
mod power;
mod shell;
mod ssh;
mod token;
mod why;

use std::sync::Arc;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use clap_complete::Shell;
use sandyard_api::units::Duration;

use crate::access::Access;
use crate::cluster::{Cluster, Flags};
use crate::output::Format;
use crate::{completion, mcp};

/// Create Sandyard Workspaces and work in them
#[derive(Parser)]
#[command(version, bin_name = "kubectl sandyard")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
    /// How to print results
    #[arg(short, long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Create a Workspace that you own, and wait until it is ready
    Create(create::Create),
    /// Run a command, and exit with its code
    Exec(exec::Exec),
    /// Attach to a shell that survives a dropped connection
    Shell(shell::Shell),
    /// Copy a file or folder to or from a Workspace
    Cp(cp::Cp),
    /// Forward ports on this machine's loopback to a Workspace
    PortForward(port_forward::PortForward),
    /// Print a Host block for ssh, scp, rsync and editors
    SshConfig(ssh::Config),
    #[command(hide = true)]
    SshProxy(ssh::Proxy),
    /// Open a preview or the web terminal, and keep the Workspace awake until Ctrl-C
    Open(open::Open),
    /// Print the log of a service, or of a build if NAME is golden/NAME
    Logs(logs::Logs),
    /// Print the agent's URL, a token and links, as JSON
    Token(token::Token),
    /// Wake a sleeping Workspace
    Wake(power::Wake),
    /// Boot a Workspace again, or restart one of its services
    Restart(power::Restart),
    /// Make a golden from a Workspace's disk, without its logins, and wait until it is published
    Promote(golden::Promote),
    /// Make a golden's next revision, and wait until it is published
    Rebuild(golden::Rebuild),
    /// Say what keeps a Workspace from being ready, and what to do
    Why(why::Why),
    /// Serve the Model Context Protocol on the standard streams
    Mcp,
    /// Print a completion script for kubectl-sandyard
    ///
    /// To complete `kubectl sandyard` too, put a link to this program on PATH under the name
    /// kubectl_complete-sandyard.
    Completion { shell: Shell },
}

impl Cli {
    pub fn runs_until_interrupted(&self) -> bool {
        matches!(self.command, Command::Open(_) | Command::PortForward(_) | Command::Mcp)
    }

    /// Gives the exit code.
    pub async fn run(self) -> Result<i32> {
        let Self { command, flags, output } = self;
        let cluster = async || Cluster::load(&flags).await.map(Arc::new);
        match command {
            Command::Exec(exec) => return exec.run(&cluster().await?, output).await,
            Command::Shell(shell) => return shell.run(&cluster().await?).await,
            Command::Create(create) => create.run(&cluster().await?, output).await?,
            Command::Cp(cp) => cp.run(&cluster().await?, output).await?,
            Command::PortForward(forward) => forward.run(&cluster().await?, output).await?,
            Command::SshConfig(config) => config.run(&cluster().await?, &flags, output)?,
            Command::SshProxy(proxy) => proxy.run(&cluster().await?).await?,
            Command::Open(open) => open.run(&cluster().await?, output).await?,
            Command::Logs(logs) => logs.run(&cluster().await?, output).await?,
            Command::Token(token) => token.run(&cluster().await?).await?,
            Command::Wake(wake) => wake.run(&cluster().await?, output).await?,
            Command::Restart(restart) => restart.run(&cluster().await?, output).await?,
            Command::Promote(promote) => promote.run(&cluster().await?, output).await?,
            Command::Rebuild(rebuild) => rebuild.run(&cluster().await?, output).await?,
            Command::Why(why) => why.run(&cluster().await?, output).await?,
            Command::Mcp => mcp::serve(cluster().await?).await?,
            Command::Completion { shell } => completion::print_script(shell)?,
        }
        Ok(0)
    }
}

/// The Workspace of a command that wakes it only if asked to.
#[derive(clap::Args)]
struct Target {
    /// The Workspace
    #[arg(value_name = "NAME")]
    workspace: String,
    /// Wake the Workspace if it is asleep
    #[arg(long)]
    wake: bool,
}

impl Target {
    fn access(&self, cluster: &Arc<Cluster>, scope: &str) -> Access {
        Access::new(cluster, &self.workspace, &[scope], self.wake)
    }
}

/// The one that was named, or else the only one that there is.
fn choose(what: &str, named: Option<&str>, mut names: Vec<String>) -> Result<String> {
    let list = names.join(", ");
    match named {
        Some(name) if names.iter().any(|known| known == name) => Ok(name.to_owned()),
        _ if names.is_empty() => bail!("There is no {what}. Add one first."),
        Some(name) => bail!("There is no {what} named {name}. Choose from: {list}."),
        None if names.len() == 1 => Ok(names.remove(0)),
        None => bail!("There is more than one {what}. Name one of: {list}."),
    }
}

/// The API server is the judge of its spelling and its limits.
fn duration(text: &str) -> serde_json::Result<Duration> {
    serde_json::from_value(text.into())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_do_not_clash() {
        super::Cli::command().debug_assert();
    }
}
