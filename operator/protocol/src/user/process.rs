//! Streamed commands, terminals and SSH.

use bytes::Bytes;
use reqwest::{Method, StatusCode};

use super::{Error, UserClient, fill, json, send, upgrade};
use crate::process::{self, Control, Notice, STDERR, STDOUT, Size, Start};
use crate::socket::{ByteStream, CHUNK_BYTES, Frame, Receiver, Sender, Socket, lost};
use crate::terminal::{self, AttachQuery, Terminal};

impl UserClient {
    /// Dropping both halves ends the process. Its input stays open until [`Input::eof`].
    pub async fn exec_stream(&self, start: &Start) -> Result<(Input, Output), Error> {
        let (input, output) = halves(upgrade(self.request(Method::GET, process::STREAM)).await?);
        input.send(Frame::json(start)).await?;
        Ok((input, output))
    }

    /// Starts the shell unless it runs. Dropping both halves leaves it running. After a lost
    /// connection, pass [`Output::position`] to get only what was missed.
    pub async fn attach(
        &self,
        name: &str,
        size: Size,
        resume: Option<Position>,
    ) -> Result<(Input, Output), Error> {
        let (session, offset) = resume.clone().map(|at| (at.session, at.offset)).unzip();
        let query = AttachQuery { cols: Some(size.cols), rows: Some(size.rows), session, offset };
        let request = self.request(Method::GET, &fill(terminal::TERMINAL, name)).query(&query);
        let (input, output) = halves(upgrade(request).await?);
        Ok((input, Output { position: resume, ..output }))
    }

    pub async fn terminals(&self) -> Result<Vec<Terminal>, Error> {
        json(self.brief(Method::GET, terminal::TERMINALS)).await
    }

    pub async fn end_terminal(&self, name: &str) -> Result<(), Error> {
        send(self.brief(Method::DELETE, &fill(terminal::TERMINAL, name))).await.map(drop)
    }

    /// A connection to the agent's SSH server. It takes any user name and asks for no credentials.
    /// Its host key is new each time the agent starts.
    pub async fn ssh(&self) -> Result<ByteStream, Error> {
        Ok(upgrade(self.request(Method::GET, process::SSH)).await?.into())
    }
}

fn halves(Socket { sender, receiver }: Socket) -> (Input, Output) {
    (Input(sender), Output { receiver, position: None })
}

/// Writing waits while the process does not read, so read the [`Output`] at the same time. It fails
/// once the process has ended, which only the output can tell from a lost connection.
#[derive(Clone)]
pub struct Input(Sender);

impl Input {
    pub async fn write(&self, bytes: &[u8]) -> Result<(), Error> {
        for chunk in bytes.chunks(CHUNK_BYTES) {
            self.send(Frame::Binary(Bytes::copy_from_slice(chunk))).await?;
        }
        Ok(())
    }

    pub async fn eof(&self) -> Result<(), Error> {
        self.send(Frame::json(&Control::Eof)).await
    }

    pub async fn resize(&self, size: Size) -> Result<(), Error> {
        self.send(Frame::json(&Control::Resize(size))).await
    }

    /// The name is one such as `INT` or `TERM`.
    pub async fn signal(&self, name: &str) -> Result<(), Error> {
        self.send(Frame::json(&Control::Signal { name: name.to_owned() })).await
    }

    async fn send(&self, frame: Frame) -> Result<(), Error> {
        self.0.send(frame).await.map_err(|error| Error::Unreachable(error.into()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Stdout(Bytes),
    Stderr(Bytes),
    /// The last event.
    Exit(i32),
}

/// How far a terminal's output has been read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    session: String,
    offset: u64,
}

pub struct Output {
    receiver: Receiver,
    position: Option<Position>,
}

impl Output {
    /// A lost connection is [`Error::Unreachable`]. Safe to cancel.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            let frame = self.receiver.recv().await;
            let notice = match frame.ok_or_else(|| Error::Unreachable(lost().into()))? {
                Frame::Binary(message) => return self.output(&message),
                Frame::Text(text) => serde_json::from_str(&text).map_err(|_| Error::Garbled)?,
            };
            match notice {
                Notice::Attached { session, offset, .. } => {
                    self.position = Some(Position { session, offset });
                }
                Notice::Exit { code } => return Ok(Event::Exit(code)),
                Notice::Error { status, error } => {
                    let status = StatusCode::from_u16(status).map_err(|_| Error::Garbled)?;
                    return Err(Error::Status { status, message: error });
                }
            }
        }
    }

    /// Terminals only.
    pub fn position(&self) -> Option<Position> {
        self.position.clone()
    }

    fn output(&mut self, message: &Bytes) -> Result<Event, Error> {
        let event = match message.first() {
            Some(&STDOUT) => Event::Stdout,
            Some(&STDERR) => Event::Stderr,
            _ => return Err(Error::Garbled),
        };
        let bytes = message.slice(1..);
        if let Some(position) = &mut self.position {
            position.offset = position.offset.saturating_add(bytes.len() as u64);
        }
        Ok(event(bytes))
    }
}
