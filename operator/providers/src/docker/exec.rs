//! Running a command in a container.

use std::time::Duration;

use bollard::Docker;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use futures::TryStreamExt;

use super::engine::{Engine, Intent};
use crate::lane::{Effect, after_write};
use crate::text::{Head, quote};
use crate::{Command, Error, ErrorKind, Output, Result};

/// The output can end a moment before the engine has noted the exit.
const EXIT_POLLS: u32 = 10;
const FIRST_POLL_DELAY: Duration = Duration::from_millis(10);

pub async fn run(engine: &Engine, container: &str, command: &Command) -> Result<Output> {
    let config = ExecConfig {
        cmd: Some([&command.program].into_iter().chain(&command.args).cloned().collect()),
        user: command.as_root.then(|| "0:0".to_owned()),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..Default::default()
    };
    let create = |docker: Docker| async move { docker.create_exec(container, config).await };
    let id = &engine.send(Intent::Act, create).await?.id;

    let start = |docker: Docker| async move {
        let mut head = Head::default();
        let started = docker.start_exec(id, Some(StartExecOptions::default())).await?;
        if let StartExecResults::Attached { mut output, .. } = started {
            while let Some(chunk) = output.try_next().await? {
                head.push(chunk.as_ref());
            }
        }
        Ok(head.into_text())
    };
    let text = engine.send(Intent::Act, start).await?;
    let exit_code = exit_code(engine, id).await.map_err(after_write)?;

    // The runtime reports its own failure as though it were the command's output.
    if matches!(exit_code, 126..=128) && text.starts_with("OCI runtime exec failed") {
        let program = &command.program;
        let missing = text.contains("executable file not found")
            || text.contains(&format!("{program}: no such file or directory"));
        return Err(if missing {
            Error::new(ErrorKind::ProgramNotFound, format!("the container has no {program}"))
        } else {
            Error::new(ErrorKind::Transient, quote(&text))
        });
    }
    Ok(Output { exit_code, text })
}

async fn exit_code(engine: &Engine, id: &str) -> Result<i32> {
    for poll in 0..EXIT_POLLS {
        let inspect = |docker: Docker| async move { docker.inspect_exec(id).await };
        let exec = engine.send(Intent::Read, inspect).await?;
        if let (Some(false), Some(code)) = (exec.running, exec.exit_code) {
            return Ok(code.try_into().unwrap_or(i32::MAX));
        }
        tokio::time::sleep(FIRST_POLL_DELAY * (1 << poll)).await;
    }
    Err(Effect::Write.unanswered("Docker did not say how the command ended"))
}
