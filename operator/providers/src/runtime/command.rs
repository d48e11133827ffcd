//! Running a command, whose answer is a stream that may be cut at any point.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::json;

use super::client::{Client, Intent};
use super::wire::Listing;
use crate::lane::{Effect, after_write};
use crate::text::Head;
use crate::{Command, Output, Result};

/// The vendor kills the command after this, which is well before the request would be given up.
const TIMEOUT_SECONDS: u32 = 60;
const KILLED: i32 = -9;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Event {
    Start {
        process_id: String,
    },
    #[serde(alias = "stderr")]
    Stdout {
        data: String,
    },
    Exit {
        exit_code: Option<i32>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    id: String,
    state: String,
    exit_code: Option<i32>,
}

pub async fn run(client: &Client, sandbox: &str, command: &Command) -> Result<Output> {
    let argv: Vec<_> = [&command.program].into_iter().chain(&command.args).collect();
    let mut body = json!({"cmd": argv, "stream": true, "timeoutSeconds": TIMEOUT_SECONDS});
    if command.as_root {
        body["user"] = json!("root");
    }
    let fill = |request: RequestBuilder| request.json(&body);
    let answer = client.act(Intent::Exec, sandbox, "exec", fill).await?;

    let (mut started, mut exit, mut output) = (None, None, Head::default());
    for line in answer.body.split(|byte| *byte == b'\n') {
        match serde_json::from_slice(line) {
            Ok(Event::Start { process_id }) => started = Some(process_id),
            Ok(Event::Stdout { data }) => output.push(data.as_bytes()),
            Ok(Event::Exit { exit_code }) => exit = Some(exit_code.unwrap_or(KILLED)),
            Err(_) => {}
        }
    }
    let code = match (exit, started) {
        (Some(code), _) => code,
        (None, Some(id)) => await_exit(client, sandbox, &id).await.map_err(after_write)?,
        (None, None) => return Err(Effect::Write.unanswered("the command may not have started")),
    };
    // A signal comes as its negative.
    let exit_code = if code < 0 { 128i32.saturating_sub(code) } else { code };
    Ok(Output { exit_code, text: output.into_text() })
}

/// The command carries on when its stream is cut.
async fn await_exit(client: &Client, sandbox: &str, id: &str) -> Result<i32> {
    for _ in 0..TIMEOUT_SECONDS {
        let answer = client.send(Intent::Read, &["sandboxes", sandbox, "processes"], |it| it).await;
        let processes: Listing<Process> = answer?.json()?;
        match processes.items.into_iter().find(|process| process.id == id) {
            Some(it) if it.state == "running" => tokio::time::sleep(Duration::from_secs(1)).await,
            Some(ended) => return Ok(ended.exit_code.unwrap_or(KILLED)),
            None => break,
        }
    }
    Err(Effect::Write.unanswered("Runtime Cloud did not say how the command ended"))
}
