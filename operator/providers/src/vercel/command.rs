//! Running a command, whose answer is a stream that may be cut at any point.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::client::{Client, Intent};
use crate::lane::{Effect, after_write};
use crate::text::Head;
use crate::{Command, Output, Result};

/// Vercel kills the command after this, which is well before the request would be given up.
const TIMEOUT: Duration = Duration::from_secs(60);

pub async fn run(client: &Client, session: &str, command: &Command) -> Result<Output> {
    let path = ["v2", "sandboxes", "sessions", session, "cmd"];
    let answer = client.send(Intent::Act, &path, |request| {
        request.json(&json!({
            "command": command.program,
            "args": command.args,
            "env": {},
            "sudo": command.as_root,
            "timeout": TIMEOUT.as_millis(),
            "wait": true,
            "logs": true,
        }))
    });
    let Transcript { progress, output } = Transcript::parse(&answer.await?.body);
    match progress {
        Some(Progress { exit_code: Some(exit_code), .. }) => {
            Ok(Output { exit_code, text: output.into_text() })
        }
        Some(Progress { id, .. }) => rejoin(client, session, &id).await.map_err(after_write),
        None => Err(Effect::Write.unanswered("Vercel did not say whether the command started")),
    }
}

/// The command carries on when its stream is cut, and its log replays from the start.
async fn rejoin(client: &Client, session: &str, id: &str) -> Result<Output> {
    #[derive(Deserialize)]
    struct OneCommand {
        command: Progress,
    }
    let path = ["v2", "sandboxes", "sessions", session, "cmd", id];
    let answer = client.send(Intent::Await, &path, |request| request.query(&[("wait", true)]));
    let OneCommand { command } = answer.await?.json()?;
    let exit_code = command
        .exit_code
        .ok_or_else(|| Effect::Write.unanswered("Vercel did not say how the command ended"))?;
    let path = ["v2", "sandboxes", "sessions", session, "cmd", id, "logs"];
    let log = client.send(Intent::Await, &path, |request| request).await?;
    Ok(Output { exit_code, text: Transcript::parse(&log.body).output.into_text() })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    id: String,
    exit_code: Option<i32>,
}

#[derive(Default)]
struct Transcript {
    progress: Option<Progress>,
    output: Head,
}

impl Transcript {
    /// Passes over half a line, a record of an unknown kind, and the one that aborts a stream.
    fn parse(ndjson: &[u8]) -> Self {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Record {
            Progress { command: Progress },
            Log { stream: String, data: String },
        }
        let mut transcript = Self::default();
        for line in ndjson.split(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Record::Progress { command }) => transcript.progress = Some(command),
                Ok(Record::Log { stream, data }) if matches!(&*stream, "stdout" | "stderr") => {
                    transcript.output.push(data.as_bytes());
                }
                _ => {}
            }
        }
        transcript
    }
}
