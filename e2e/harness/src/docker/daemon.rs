//! A private `dockerd` that shares nothing with another on the same host.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process, kill_process_group};

const STOP_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Daemon {
    process: Child,
    dir: PathBuf,
    _bridge: Bridge,
}

impl Daemon {
    pub fn spawn(dir: &Path) -> Result<Self> {
        ensure!(geteuid().is_root(), "starting a Docker engine needs root");
        fs::create_dir_all(dir)?;
        let dir = dir.canonicalize()?;
        let bridge = Bridge::create()?;
        // In a file of its own, so that the host's daemon.json plays no part.
        let config = serde_json::json!({
            "hosts": [endpoint(&dir)],
            "data-root": dir.join("data"),
            "exec-root": dir.join("exec"),
            "pidfile": dir.join("dockerd.pid"),
            "containerd-namespace": bridge.name,
            "bridge": bridge.name,
            // Ports on loopback need no rules, and the host's may be another engine's.
            "iptables": false,
            "ip6tables": false,
            "ip-masq": false,
            "ip-forward": false,
        });
        fs::write(dir.join("daemon.json"), config.to_string())?;
        let log = File::create(dir.join("dockerd.log"))?;
        let process = admin_command("dockerd")
            .arg("--config-file")
            .arg(dir.join("daemon.json"))
            .stdout(log.try_clone()?)
            .stderr(log)
            // Ctrl-C must leave it up while the caller cleans up.
            .process_group(0)
            .spawn()
            .context("cannot start dockerd")?;
        Ok(Self { process, dir, _bridge: bridge })
    }

    pub fn endpoint(&self) -> String {
        endpoint(&self.dir)
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }

    pub fn end_of_log(&self) -> String {
        let log = fs::read_to_string(self.dir.join("dockerd.log")).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.has_ended() {
            return;
        }
        // Given time, it stops its containers and undoes its mounts.
        let pid = Pid::from_child(&self.process);
        let _ = kill_process(pid, Signal::TERM);
        let deadline = Instant::now() + STOP_TIMEOUT;
        while !self.has_ended() {
            if Instant::now() > deadline {
                let _ = kill_process_group(pid, Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

fn endpoint(dir: &Path) -> String {
    format!("unix://{}", dir.join("docker.sock").display())
}

/// Takes the place of `docker0`, which two engines would take from each other.
struct Bridge {
    name: String,
}

impl Bridge {
    fn create() -> Result<Self> {
        // Only one process can create a name, and with it gets the subnet of the same number.
        let name = |number| format!("sandyard{number}");
        let claim = |number: &u8| ip(&["link", "add", &name(*number), "type", "bridge"]).is_ok();
        let number = (0..64).find(claim).context("cannot create a bridge with `ip link add`")?;
        let bridge = Self { name: name(number) };
        // This range is set aside for benchmarks, so no real network uses it.
        ip(&["address", "add", &format!("198.18.{}.1/22", number * 4), "dev", &bridge.name])?;
        ip(&["link", "set", &bridge.name, "up"])?;
        Ok(bridge)
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = ip(&["link", "delete", &self.name]);
    }
}

fn ip(args: &[&str]) -> Result<()> {
    let output = admin_command("ip").args(args).output().context("cannot run ip")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "ip {}: {complaint}", args.join(" "));
    Ok(())
}

/// Even root's `PATH` may lack the folders of system programs.
fn admin_command(program: &str) -> Command {
    let path = std::env::var("PATH").unwrap_or_default();
    let mut command = Command::new(program);
    command.env("PATH", format!("{path}:/usr/sbin:/sbin")).stdin(Stdio::null());
    command
}
