//! A simulator as a child process.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, RequestBuilder, Response};
use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;

use crate::{Aging, Call, Fault, LISTENING, SnapshotView, Switches, VmView, routes};

/// Dropping it ends the simulator and its guests, and waits until their disks are gone.
pub struct Simulator {
    process: Process,
    url: String,
    http: reqwest::Client,
    /// Keeps two changes to the switches from undoing each other.
    switching: tokio::sync::Mutex<()>,
}

impl Simulator {
    /// Returns once the simulator listens, on a free loopback port.
    pub fn start(binary: &Path, vendor: &str, args: &[&str]) -> Result<Self> {
        let mut process = Command::new(binary)
            .args([vendor, "--listen", "127.0.0.1:0"])
            .args(args)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            // Ctrl-C must leave it up while the caller cleans up.
            .process_group(0)
            .spawn()
            .map(Process)
            .with_context(|| format!("cannot start {}", binary.display()))?;

        let mut line = String::new();
        BufReader::new(process.0.stdout.take().expect("stdout is piped")).read_line(&mut line)?;
        let url = line.trim_end().strip_prefix(LISTENING);
        let url = url.context("the simulator ended before it listened")?.to_owned();

        // This fails only if a provider is installed already.
        let _ = crate::tls::ring().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Self { process, url, http, switching: Default::default() })
    }

    /// The origin of both the vendor's API and the control API.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub async fn switch(&self, change: impl FnOnce(&mut Switches)) -> Result<()> {
        let _turn = self.switching.lock().await;
        let mut switches = self.get(routes::SWITCHES).await?;
        change(&mut switches);
        send(self.request(Method::PUT, routes::SWITCHES).json(&switches)).await.map(drop)
    }

    pub async fn fault(&self, fault: Fault) -> Result<()> {
        send(self.request(Method::POST, routes::FAULTS).json(&fault)).await.map(drop)
    }

    pub async fn clear_faults(&self) -> Result<()> {
        send(self.request(Method::DELETE, routes::FAULTS)).await.map(drop)
    }

    /// The latest calls to the vendor's API, in order of arrival.
    pub async fn calls(&self) -> Result<Vec<Call>> {
        self.get(routes::CALLS).await
    }

    pub async fn clear_calls(&self) -> Result<()> {
        send(self.request(Method::DELETE, routes::CALLS)).await.map(drop)
    }

    /// The VMs of every project, oldest first.
    pub async fn vms(&self) -> Result<Vec<VmView>> {
        self.get(routes::VMS).await
    }

    /// The snapshots of every project, oldest first, deleted ones included.
    pub async fn snapshots(&self) -> Result<Vec<SnapshotView>> {
        self.get(routes::SNAPSHOTS).await
    }

    /// Makes it as if all that has happened to the VM had happened this much earlier.
    pub async fn age(&self, vm: &str, by: Duration) -> Result<()> {
        let aging = Aging { vm: vm.to_owned(), by };
        send(self.request(Method::POST, routes::AGE).json(&aging)).await.map(drop)
    }

    async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        Ok(send(self.request(Method::GET, route)).await?.json().await?)
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{route}", self.url))
    }
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.context("the simulator does not answer")?;
    let status = response.status();
    ensure!(status.is_success(), "the simulator answered {status}: {}", response.text().await?);
    Ok(response)
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}
