//! Streamed commands, and the messages that they share with terminals.

use std::future::pending;
use std::io;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use sandyard_protocol::process::{Control, Notice, STDERR, STDOUT, STREAM, Start};
use sandyard_protocol::socket::{Frame, Receiver, Sender, Socket};
use utoipa::OpenApi;

use super::error::ApiError;
use super::upgrade::Upgrade;
use super::{Agent, scope};
use crate::commands::Launcher;
use crate::process::{Controls, Event, Process, Wiring};

const START_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(OpenApi)]
#[openapi(paths(exec_stream), components(schemas(Start, Control, Notice)))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    Router::new().route(STREAM, get(exec_stream))
}

/// Run a command with streams
///
/// The client sends a `Start` as text, then input as binary messages and `Control`s as text. The
/// agent sends binary messages whose first byte is 1 for standard output or 2 for standard error,
/// and at last a `Notice` as text.
#[utoipa::path(get, path = STREAM, security(("token" = ["exec"])),
    responses((status = SWITCHING_PROTOCOLS, description = "A WebSocket")))]
async fn exec_stream(_: scope::Exec, launcher: Launcher, upgrade: Upgrade) -> Response {
    upgrade.serve(async move |mut socket| match start(&launcher, &mut socket.receiver).await {
        Ok((process, controls)) => {
            let output = send_output(process, socket.sender.clone());
            converse(socket, controls, output).await;
        }
        Err(error) => drop(socket.sender.send(Frame::json(&Notice::from(error))).await),
    })
}

async fn start(
    launcher: &Launcher,
    client: &mut Receiver,
) -> Result<(Process, Controls), ApiError> {
    let Ok(Some(Frame::Text(text))) = tokio::time::timeout(START_TIMEOUT, client.recv()).await
    else {
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "the first message says what to run"));
    };
    let Start { program, tty } = serde_json::from_str(&text)?;
    let command = launcher.command(&program, tty.is_some())?;
    Ok(Process::spawn(&launcher.reaper, command, tty.map_or(Wiring::Pipes, Wiring::Terminal)))
}

async fn send_output(mut process: Process, client: Sender) -> io::Result<i32> {
    loop {
        match process.next().await {
            Event::Stdout(bytes) => client.send(output_frame(STDOUT, &bytes)).await?,
            Event::Stderr(bytes) => client.send(output_frame(STDERR, &bytes)).await?,
            Event::Exit(code) => return Ok(code),
        }
    }
}

pub fn output_frame(stream: u8, bytes: &[u8]) -> Frame {
    Frame::Binary([&[stream], bytes].concat().into())
}

/// Passes on the client's input until `output` gives the exit code or the client goes.
pub async fn converse(
    Socket { sender, receiver }: Socket,
    controls: Controls,
    output: impl Future<Output = io::Result<i32>>,
) {
    let last = tokio::select! {
        // What a client sent before it left still counts, if the process takes it at once.
        biased;
        Err(error) = pass_input(receiver, controls) => error.into(),
        Ok(code) = output => Notice::Exit { code },
        () = sender.closed() => return,
    };
    sender.send(Frame::json(&last)).await.ok();
}

async fn pass_input(mut client: Receiver, mut controls: Controls) -> Result<(), ApiError> {
    while let Some(frame) = client.recv().await {
        match frame {
            Frame::Binary(bytes) => controls.write(&bytes).await,
            Frame::Text(text) => match serde_json::from_str(&text)? {
                Control::Eof => controls.end_input().await,
                Control::Resize(size) => controls.resize(size),
                Control::Signal { name } if controls.signal(&name) => {}
                Control::Signal { .. } => {
                    return Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "no such signal"));
                }
            },
        }
    }
    // The input stays open, or the process would take a cut connection for its end.
    pending().await
}
