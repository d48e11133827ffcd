//! A session channel: a shell, a command or SFTP.

use std::convert::Infallible;
use std::ffi::OsString;
use std::future::pending;
use std::os::unix::ffi::OsStringExt;
use std::pin::pin;

use russh::server::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};
use sandyard_protocol::process::Size;

use super::sftp;
use crate::commands::Launcher;
use crate::process::{CANNOT_RUN, Controls, Event, Process, Wiring};
use crate::variables;

const STDERR: u32 = 1;
const MAX_VARIABLES: usize = 128;

type Writer = ChannelWriteHalf<Msg>;

pub async fn serve(channel: Channel<Msg>, launcher: Launcher) -> Result<(), russh::Error> {
    let (mut reader, writer) = channel.split();
    let (mut wiring, mut env) = (Wiring::Pipes, Vec::new());
    let script = loop {
        match reader.wait().await.ok_or(russh::Error::Disconnect)? {
            ChannelMsg::RequestPty { term, col_width, row_height, .. } => {
                wiring = Wiring::Terminal(size(col_width, row_height));
                env.extend((!term.is_empty()).then(|| ("TERM".to_owned(), term)));
            }
            ChannelMsg::SetEnv { variable_name, variable_value, .. } => {
                env.push((variable_name, variable_value));
            }
            ChannelMsg::RequestShell { .. } => break None,
            ChannelMsg::Exec { command, .. } => break Some(OsString::from_vec(command)),
            ChannelMsg::RequestSubsystem { name, .. } if name == sftp::NAME => {
                let (requests, answers) = (pin!(reader.make_reader()), pin!(writer.make_writer()));
                let served = sftp::serve(requests, answers, &launcher.config).await;
                return finish(&writer, served.is_err().into()).await;
            }
            _ => {}
        }
        env.truncate(MAX_VARIABLES);
    };
    let code = match launcher.user_shell(script) {
        Ok(mut shell) => {
            shell.envs(
                env.into_iter().filter(|(name, value)| variables::check(name, value).is_ok()),
            );
            let (process, controls) = Process::spawn(&launcher.reaper, shell, wiring);
            tokio::select! {
                code = send_output(process, &writer) => code?,
                never = pass_input(reader, controls, wiring) => match never {},
            }
        }
        Err(error) => send_output(Process::failed(error, CANNOT_RUN), &writer).await?,
    };
    finish(&writer, code).await
}

async fn finish(writer: &Writer, code: i32) -> Result<(), russh::Error> {
    writer.exit_status(code.unsigned_abs()).await?;
    writer.eof().await?;
    writer.close().await
}

async fn send_output(mut process: Process, writer: &Writer) -> Result<i32, russh::Error> {
    loop {
        match process.next().await {
            Event::Stdout(bytes) => writer.data_bytes(bytes).await?,
            Event::Stderr(bytes) => writer.extended_data_bytes(STDERR, bytes).await?,
            Event::Exit(code) => return Ok(code),
        }
    }
}

async fn pass_input(
    mut reader: ChannelReadHalf,
    mut controls: Controls,
    wiring: Wiring,
) -> Infallible {
    while let Some(message) = reader.wait().await {
        match message {
            ChannelMsg::Data { data } => controls.write(&data).await,
            // As with sshd, the end of a client's input means nothing to a terminal.
            ChannelMsg::Eof if matches!(wiring, Wiring::Pipes) => controls.end_input().await,
            ChannelMsg::WindowChange { col_width, row_height, .. } => {
                controls.resize(size(col_width, row_height));
            }
            // The names of the variants are those on the wire.
            ChannelMsg::Signal { signal: Sig::Custom(name) } => _ = controls.signal(&name),
            ChannelMsg::Signal { signal } => _ = controls.signal(&format!("{signal:?}")),
            _ => {}
        }
    }
    pending().await
}

/// A client without a terminal of its own sends zeros.
fn size(cols: u32, rows: u32) -> Size {
    match (cols.try_into(), rows.try_into()) {
        (Ok(cols @ 1..), Ok(rows @ 1..)) => Size { cols, rows },
        _ => Size::default(),
    }
}
