//! A user's side of an agent in a guest.

use std::time::{Duration, Instant};

use sandyard_protocol::scope;
use sandyard_protocol::user::{Error, Event, Output, UserClient};

use crate::agent::{AUDIENCE, Agent, admin_token, key, running, token};
use crate::config::{secret, steps};
use crate::guest::{DEADLINE, Guest};

/// The value of `SECRET` in a [`workspace`].
pub const SECRET: &str = "swordfish-in-memory";

impl Agent {
    pub fn user_with(&self, scopes: &[&str]) -> UserClient {
        let url = format!("http://{}", self.address);
        UserClient::new(&url, token(&key(), AUDIENCE, scopes)).unwrap()
    }

    /// Boots it as the VM with this id, and returns a client with every scope of the API.
    pub async fn open_as(&self, vm: &str) -> UserClient {
        let mut config = steps(&[]);
        (config.vm, config.env) = (vm.into(), vec![secret("SECRET", SECRET)]);
        self.boots(&config).await;
        self.user_with(&scope::API)
    }

    pub async fn is_held(&self) -> bool {
        self.client().activity(&admin_token()).await.unwrap().idle_ms == 0
    }
}

pub async fn workspace() -> (Guest, Agent, UserClient) {
    let (guest, agent) = running();
    let user = agent.open_as("vm-1").await;
    (guest, agent, user)
}

pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await {
        assert!(began.elapsed() < DEADLINE, "never true: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// The status with which the agent turned a call down.
#[track_caller]
pub fn refusal<T>(result: Result<T, Error>) -> u16 {
    match result {
        Err(Error::Status { status, .. }) => status.as_u16(),
        Err(Error::Unauthorized) => 401,
        Err(error) => panic!("not a refusal: {error:?}"),
        Ok(_) => panic!("not refused"),
    }
}

pub async fn next(output: &mut Output) -> Result<Event, Error> {
    tokio::time::timeout(DEADLINE, output.next()).await.expect("something happens")
}

/// The standard output, the standard error and the exit code.
pub async fn to_end(mut output: Output) -> (Vec<u8>, Vec<u8>, i32) {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    loop {
        match next(&mut output).await.unwrap() {
            Event::Stdout(bytes) => stdout.extend_from_slice(&bytes),
            Event::Stderr(bytes) => stderr.extend_from_slice(&bytes),
            Event::Exit(code) => return (stdout, stderr, code),
        }
    }
}

/// Returns all that was read.
pub async fn read_until(output: &mut Output, text: &str) -> String {
    let mut read = String::new();
    while !read.contains(text) {
        match tokio::time::timeout(DEADLINE, output.next()).await {
            Ok(Ok(Event::Stdout(bytes))) => read += &String::from_utf8_lossy(&bytes),
            other => panic!("{other:?} while waiting for {text:?} after {read:?}"),
        }
    }
    read
}

/// Every byte value and CRLF, in a pattern that no chunk size divides.
pub fn binary(length: usize) -> Vec<u8> {
    (0..=255).chain(*b"\r\n\n").cycle().take(length).collect()
}

impl Guest {
    /// Judges the most that it has ever had resident, not counting its own program.
    pub fn assert_agent_memory_below(&mut self, mib: u64) {
        let [pid] = &self.servers()[..] else { panic!("not exactly one server") };
        let status = self.sh(&format!("cat /proc/{pid}/status"));
        let kib = |field: &str| -> u64 {
            let (_, rest) = status.split_once(field).unwrap();
            rest.split_whitespace().next().unwrap().parse().unwrap()
        };
        let peak = kib("VmHWM:").saturating_sub(kib("RssFile:") + kib("RssShmem:"));
        assert!(peak < mib << 10, "{peak} KiB");
    }

    /// Waits until the process whose id is in this file of the workspace has come and gone.
    pub fn wait_for_end_of(&mut self, pid_file: &str) {
        let file = format!("/workspace/{pid_file}");
        self.wait_until(&format!("test -s {file}; test ! -e /proc/$(cat {file})"));
    }
}
