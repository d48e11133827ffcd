//! From a running VM to a working agent: putting it there, starting it, and what it is told.

mod config;
mod data;
mod firewall;
mod key;

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use parking_lot::RwLock;
use sandyard_protocol::client::{self, AgentClient, Connector};
use sandyard_protocol::launch;
use sandyard_protocol::token::{ADMIN_SCOPE, Claims, Trust};
use sandyard_providers::{Command, ErrorKind, Executable, Output, Provider, Vm};
use secrecy::SecretString;
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

pub use config::{BootSpec, Fingerprints, Resolved};
pub use data::{Data, Store};
pub use key::{KEY_SECRET, follow_keyring, keyring};

use self::key::Keyring;

const ADMIN_TOKEN_LIFETIME: Duration = Duration::from_mins(10);

pub fn pack_agent(path: &Path) -> anyhow::Result<Executable> {
    let content = std::fs::read(path).with_context(|| {
        format!(
            "cannot read the agent at {}; build it with `cargo build-agent` and pass --agent",
            path.display()
        )
    })?;
    let build = hex::encode(&Sha256::digest(&content)[..8]);
    Ok(Executable::pack(format!("{}{build}", launch::PATH_PREFIX), &content)?)
}

/// The operator's means of starting agents and being believed by them.
pub struct Agents {
    executable: Executable,
    keyring: RwLock<Keyring>,
    /// Tells [`follow_keyring`] to read the Secret again.
    pub key_changed: Notify,
    connector: Connector,
}

impl Agents {
    pub fn new(executable: Executable, keyring: Keyring, connector: Connector) -> Self {
        Self { executable, keyring: keyring.into(), key_changed: Notify::new(), connector }
    }

    pub fn trust(&self, audience: &str) -> Trust {
        Trust { audience: audience.to_owned(), public_keys: self.keyring.read().trusted.clone() }
    }

    pub fn mint(&self, claims: &Claims) -> SecretString {
        self.keyring.read().signing.mint(claims)
    }

    pub fn admin_token(&self, audience: &str) -> SecretString {
        self.mint(&Claims::new(
            audience,
            "operator",
            &[ADMIN_SCOPE],
            SystemTime::now(),
            ADMIN_TOKEN_LIFETIME,
        ))
    }

    pub fn client<'a>(&'a self, url: &'a str) -> Result<AgentClient<'a>, client::Error> {
        self.connector.agent(url)
    }

    /// Whether any agent runs in it. This asks the vendor, since the VM may have no address.
    pub async fn runs_in(
        &self,
        vendor: &dyn Provider,
        vm: &Vm,
    ) -> sandyard_providers::Result<bool> {
        let script = format!("grep -qs ^{} /proc/[0-9]*/cmdline", launch::PATH_PREFIX);
        let command =
            Command { program: "/bin/sh".into(), args: vec!["-c".into(), script], as_root: false };
        Ok(vendor.run(vm, &command).await?.exit_code == 0)
    }

    /// Starts the agent, or has the running one trust this operator. Safe to repeat. Returns the
    /// output of the command that settled the matter.
    pub async fn start(
        &self,
        vendor: &dyn Provider,
        vm: &Vm,
        audience: &str,
    ) -> sandyard_providers::Result<Output> {
        let start = self.command(launch::start_args(&self.trust(audience)), false);
        // A fork or a resumed VM usually has this build already. Any failure may be a torn upload.
        match vendor.run(vm, &start).await {
            Ok(output) if output.exit_code == 0 => return Ok(output),
            Err(error)
                if !matches!(error.kind, ErrorKind::ProgramNotFound | ErrorKind::Unsupported) =>
            {
                return Err(error);
            }
            _ => vendor.upload(vm, &self.executable).await?,
        }
        let output = vendor.run(vm, &start).await?;
        if output.exit_code != launch::EXIT_NEEDS_PREPARING {
            return Ok(output);
        }
        let prepared =
            vendor.run(vm, &self.command(launch::prepare_args(output.text.trim()), true)).await?;
        if prepared.exit_code != 0 {
            return Ok(prepared);
        }
        vendor.run(vm, &start).await
    }

    /// For the copy of a workspace's disk. Its user could have replaced the agent there, and only
    /// root can scrub and search all of it.
    pub async fn start_on_copy(
        &self,
        vendor: &dyn Provider,
        vm: &Vm,
        audience: &str,
    ) -> sandyard_providers::Result<Output> {
        vendor.upload(vm, &self.executable).await?;
        vendor.run(vm, &self.command(launch::start_args(&self.trust(audience)), true)).await
    }

    fn command(&self, args: Vec<String>, as_root: bool) -> Command {
        Command { program: self.executable.path().to_owned(), args, as_root }
    }
}
