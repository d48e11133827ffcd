//! The operator as a child process. Dropping it is a `kill -9`.

use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::cluster::{Cluster, OPERATOR_NAMESPACE, free_ports};
use crate::eventually;
use crate::process::Process;
use crate::programs::{agent, built};

pub struct Operator {
    process: Process,
    admin: String,
    log_start: usize,
}

impl Operator {
    /// Returns once it is ready: leading, or standing by if another leads.
    pub async fn start(cluster: &Cluster, args: &[&str]) -> Result<Self> {
        Self::spawn(cluster, args, &[])?.ready().await
    }

    /// Returns at once. `env` may replace its `KUBECONFIG`.
    pub fn spawn(cluster: &Cluster, args: &[&str], env: &[(&str, &str)]) -> Result<Self> {
        let [port] = free_ports()?;
        let admin = format!("127.0.0.1:{port}");
        let mut command = Command::new(built("sandyard")?);
        command
            .args(["run", "--namespace", OPERATOR_NAMESPACE, "--admin-listen", &admin])
            .arg("--agent")
            .arg(agent()?);
        command.args(args).env("KUBECONFIG", cluster.kubeconfig()).env("NO_PROXY", "127.0.0.1");
        command.envs(env.iter().copied());
        let log = cluster.dir().join("operator.log");
        let log_start = log.metadata().map_or(0, |file| file.len() as usize);
        Ok(Self { process: Process::spawn(&mut command, &log)?, admin, log_start })
    }

    pub async fn ready(mut self) -> Result<Self> {
        eventually("the operator", async || {
            self.process.ensure_running()?;
            Ok(self.get("/readyz").await.ok())
        })
        .await?;
        Ok(self)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let pid = Pid::from_raw(self.process.id().try_into()?).context("it has no id")?;
        Ok(kill_process(pid, signal)?)
    }

    pub async fn ended(&mut self) -> Result<ExitStatus> {
        eventually("the operator to end", async || self.process.exit_status()).await
    }

    /// One of its admin routes.
    pub async fn get(&self, path: &str) -> Result<String> {
        let request = crate::http()?.get(format!("http://{}{path}", self.admin));
        Ok(request.send().await?.error_for_status()?.text().await?)
    }

    /// The sum of a metric's series that have all these labels, each as `name="value"`.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> Result<f64> {
        let metrics = self.get("/metrics").await?;
        let series = metrics.lines().filter(|line| {
            line.split(['{', ' ']).next() == Some(name) && labels.iter().all(|it| line.contains(it))
        });
        series.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
    }

    /// Waits until [`metric`](Self::metric) is at least `least`.
    pub async fn metric_reaches(&self, name: &str, labels: &[&str], least: f64) -> Result<()> {
        eventually(&format!("{name}{labels:?} to reach {least}"), async || {
            Ok((self.metric(name, labels).await? >= least).then_some(()))
        })
        .await
    }

    /// Of this process and of those before it on the same cluster.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn log_since_start(&self) -> String {
        self.log().split_off(self.log_start)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kib = status.lines().find_map(|line| {
            line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok()
        });
        Ok(kib.context("the operator has ended")? / 1024.0)
    }
}
