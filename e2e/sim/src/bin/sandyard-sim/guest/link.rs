//! How the simulator talks to a guest's init: over a Unix socket, one request to a connection.
//!
//! A request and its answer, a `Result<_, Refusal>`, are each a line of JSON.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddrV4;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

/// Where a guest sees the folder of sockets. Under `/dev`, it leaves no trace on the disk.
pub const SOCKETS: &str = "/dev/.sim/sockets";
pub const INIT_SOCKET: &str = "init";

/// The socket that leads to a port of the host.
pub fn host_socket(port: u16) -> String {
    format!("host-{port}")
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with the process id. A line for each [`Event`] follows.
    Run(Exec),
    Signal {
        pid: i32,
        signal: i32,
    },
    /// Stops every process, or lets them go on.
    Freeze(bool),
    /// Answered with how many there are, init aside.
    CountProcesses,
    /// A gzipped tar follows the request.
    Unpack {
        into: PathBuf,
    },
    /// The file follows the answer.
    Read {
        path: PathBuf,
    },
    MakeDir {
        path: PathBuf,
        recursive: bool,
    },
    /// After the answer, the connection leads to that port.
    Connect {
        port: u16,
    },
    /// The same, as if from outside.
    Arrive {
        at: SocketAddrV4,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Exec {
    pub program: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Output(Output),
    /// The exit code, or 128 plus the signal.
    Exit(i32),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Output {
    pub stream: Stream,
    pub text: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("no such file or directory")]
    NotFound,
    #[error("{0}")]
    Failed(String),
    #[error("the guest has ended")]
    Gone,
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::NotFound,
            _ => Self::Failed(error.to_string()),
        }
    }
}

pub type Link = BufReader<UnixStream>;

pub async fn send(link: &mut Link, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    link.write_all(&line).await
}

pub async fn receive<T: DeserializeOwned>(link: &mut Link) -> io::Result<T> {
    let mut line = String::new();
    link.read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}
