//! The services of an agent that was killed live on, unsupervised, and keep their ports.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, getpid, kill_process};
use tokio::time::sleep;

/// The variable that names the service to its processes, by which they are known again.
pub const MARK: &str = "SANDYARD_SERVICE";

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const POLLS: usize = 40;

/// To be called before this agent has started any.
pub async fn end() {
    for signal in [Signal::TERM, Signal::KILL] {
        for pid in marked() {
            kill_process(pid, signal).ok();
        }
        for _ in 0..POLLS {
            if marked().is_empty() {
                return;
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

fn marked() -> Vec<Pid> {
    let prefix = format!("{MARK}=");
    let if_marked = |process: fs::DirEntry| {
        let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
        let environment = fs::read(process.path().join("environ")).ok()?;
        let mut variables = environment.split(|&byte| byte == 0);
        (pid != getpid() && variables.any(|it| it.starts_with(prefix.as_bytes()))).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(if_marked).collect()
}
