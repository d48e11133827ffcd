//! The operator as a child process. Dropping it is a `kill -9`.

use std::process::Command;

use anyhow::{Context, Result};

use crate::cluster::{Cluster, OPERATOR_NAMESPACE, free_ports};
use crate::eventually;
use crate::process::Process;
use crate::programs::{agent, built};

pub struct Operator {
    process: Process,
    admin: String,
}

impl Operator {
    /// Returns once it is ready.
    pub async fn start(cluster: &Cluster, args: &[&str]) -> Result<Self> {
        let [port] = free_ports()?;
        let admin = format!("127.0.0.1:{port}");
        let mut command = Command::new(built("sandyard")?);
        command
            .args(["run", "--namespace", OPERATOR_NAMESPACE, "--admin-listen", &admin])
            .arg("--agent")
            .arg(agent()?);
        command.args(args).env("KUBECONFIG", cluster.kubeconfig()).env("NO_PROXY", "127.0.0.1");
        let mut operator = Self {
            process: Process::spawn(&mut command, &cluster.dir().join("operator.log"))?,
            admin,
        };
        eventually("the operator", async || {
            operator.process.ensure_running()?;
            Ok(operator.get("/readyz").await.ok())
        })
        .await?;
        Ok(operator)
    }

    /// One of its admin routes.
    pub async fn get(&self, path: &str) -> Result<String> {
        let request = crate::http()?.get(format!("http://{}{path}", self.admin));
        Ok(request.send().await?.error_for_status()?.text().await?)
    }

    /// Of this process and of those before it on the same cluster.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn resident_mib(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kib = status.lines().find_map(|line| {
            line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok()
        });
        Ok(kib.context("the operator has ended")? / 1024.0)
    }
}
