//! Joins this process's streams and terminal to a process in a Workspace.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, IsTerminal};

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use sandyard_protocol::process::Size;
use sandyard_protocol::socket::CHUNK_BYTES;
use sandyard_protocol::user::{Error, Event, Input, Output};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, Stdin};
use tokio::signal::unix::{SignalKind, signal};

pub struct Console {
    /// The same for every connection, since it holds what a cancelled read goes on to get.
    stdin: Option<Stdin>,
    tty: bool,
}

impl Console {
    pub fn new(stdin: bool, tty: bool) -> Self {
        Self { stdin: stdin.then(tokio::io::stdin), tty }
    }

    /// Gives the exit code. The outer error is this side's, and the inner one the connection's.
    pub async fn join(
        &mut self,
        input: &Input,
        output: &mut Output,
    ) -> io::Result<Result<i32, Error>> {
        let is_interactive = self.tty && self.stdin.is_some() && io::stdin().is_terminal();
        let _raw = is_interactive.then(RawMode::enter).transpose()?;
        tokio::select! {
            ended = show(output) => ended,
            Err(error) = feed(self.stdin.as_mut(), self.tty, input) => Err(error),
            Err(error) = follow_size(input), if self.tty => Err(error),
        }
    }
}

pub fn size() -> Size {
    let size = tcgetwinsize(io::stdout()).or_else(|_| tcgetwinsize(io::stdin())).ok();
    let size = size.filter(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map(|size| Size { cols: size.ws_col, rows: size.ws_row }).unwrap_or_default()
}

/// Off the runtime's one thread, so that sockets are still pinged while a pager does not read.
pub async fn write(mut stream: impl AsyncWrite + Unpin, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

async fn show(output: &mut Output) -> io::Result<Result<i32, Error>> {
    let (mut stdout, mut stderr) = (tokio::io::stdout(), tokio::io::stderr());
    loop {
        match output.next().await {
            Ok(Event::Stdout(bytes)) => write(&mut stdout, &bytes).await?,
            Ok(Event::Stderr(bytes)) => write(&mut stderr, &bytes).await?,
            Ok(Event::Exit(code)) => return Ok(Ok(code)),
            Err(error) => return Ok(Err(error)),
        }
    }
}

/// A failure to send is left for the output to explain.
async fn feed(stdin: Option<&mut Stdin>, tty: bool, input: &Input) -> io::Result<Infallible> {
    match stdin {
        Some(stdin) => {
            let mut buffer = vec![0; CHUNK_BYTES];
            while let count @ 1.. = stdin.read(&mut buffer).await? {
                if input.write(&buffer[..count]).await.is_err() {
                    break;
                }
            }
        }
        // On a terminal the end of input is a key, which nobody pressed.
        None if tty => return pending().await,
        None => {}
    }
    input.eof().await.ok();
    pending().await
}

async fn follow_size(input: &Input) -> io::Result<Infallible> {
    let mut changes = signal(SignalKind::window_change())?;
    while changes.recv().await.is_some() {
        input.resize(size()).await.ok();
    }
    pending().await
}

/// Holds the settings to go back to.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        tcsetattr(io::stdin(), OptionalActions::Now, &self.0).ok();
    }
}
