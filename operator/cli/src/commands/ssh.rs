//! OpenSSH reaches the agent's SSH server by running this program as its `ProxyCommand`.

use std::env;
use std::path::{self, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use sandyard_protocol::scope;
use sandyard_protocol::socket::CHUNK_BYTES;
use serde_json::json;
use tokio::io::{AsyncWriteExt, BufReader, copy_buf};

use crate::access::Access;
use crate::cluster::{Cluster, Flags};
use crate::output::Format;

#[derive(clap::Args)]
pub struct Config {
    /// One Workspace, in place of all in the namespace
    #[arg(value_name = "NAME", value_parser = host_name)]
    workspace: Option<String>,
    /// Hosts are named NAME.DOMAIN. Give each cluster and namespace its own
    #[arg(long, default_value = "sandyard", value_parser = host_name)]
    domain: String,
}

impl Config {
    pub fn run(self, cluster: &Arc<Cluster>, flags: &Flags, format: Format) -> Result<()> {
        let host = format!("{}.{}", self.workspace.as_deref().unwrap_or("*"), self.domain);
        let mut words = Vec::new();
        // An editor's ssh has neither this shell's variables nor its folder.
        if let Some(files) = kubeconfigs(flags)? {
            words.extend(["env".to_owned(), format!("KUBECONFIG={files}")]);
        }
        words.extend([program()?.display().to_string(), "ssh-proxy".to_owned()]);
        words.extend(cluster.context.iter().map(|context| format!("--context={context}")));
        words.push(format!("--namespace={}", cluster.namespace));
        words.push(format!("--domain={}", self.domain));
        let config = format!(
            "Host {host}
  ProxyCommand {} '%h'
  # The tunnel is authenticated, and the host key is new at each boot.
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel ERROR",
            proxy_command(&words)?
        );
        Ok(format.print(&config, &json!({"host": host, "config": config}))?)
    }
}

fn host_name(text: &str) -> Result<String> {
    let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.');
    ensure!(!text.is_empty() && text.chars().all(is_plain), "use only a-z, 0-9, '-' and '.'");
    Ok(text.to_owned())
}

fn kubeconfigs(flags: &Flags) -> Result<Option<String>> {
    let list = flags.kubeconfig.clone().map(Into::into).or_else(|| env::var_os("KUBECONFIG"));
    let Some(list) = list.filter(|list| !list.is_empty()) else { return Ok(None) };
    let files = env::split_paths(&list).filter_map(|file| path::absolute(file).ok());
    Ok(Some(env::join_paths(files)?.display().to_string()))
}

/// As it was called, if that was by path: a package manager's link outlives the file behind it.
fn program() -> Result<PathBuf> {
    let called = env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
    called.map_or_else(env::current_exe, Ok).context("Cannot find this program's own path")
}

/// ssh expands `%`, and then hands the line to a shell.
fn proxy_command(words: &[String]) -> Result<String> {
    let line = shlex::try_join(words.iter().map(String::as_str))?;
    ensure!(!line.contains(['\n', '\r']), "A line break cannot go into an SSH config: {line:?}");
    Ok(line.replace('%', "%%"))
}

#[derive(clap::Args)]
pub struct Proxy {
    host: String,
    #[arg(long)]
    domain: String,
}

impl Proxy {
    pub async fn run(self, cluster: &Arc<Cluster>) -> Result<()> {
        let workspace = self.host.strip_suffix(&format!(".{}", self.domain)).unwrap_or(&self.host);
        let access = Access::new(cluster, workspace, &scope::API, true);
        let server = access.open(|client| async move { client.ssh().await }).await?;
        let (from_server, mut to_server) = tokio::io::split(server);
        tokio::spawn(async move {
            let mut stdin = BufReader::with_capacity(CHUNK_BYTES, tokio::io::stdin());
            copy_buf(&mut stdin, &mut to_server).await.ok();
            to_server.shutdown().await
        });
        // ssh reports a broken connection itself, and only it can tell one from a goodbye.
        let mut from_server = BufReader::with_capacity(CHUNK_BYTES, from_server);
        let mut stdout = tokio::io::stdout();
        copy_buf(&mut from_server, &mut stdout).await.ok();
        Ok(stdout.flush().await?)
    }
}
