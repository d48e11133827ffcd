//! Calls that reach into a running VM. Each counts as use, and none wakes a VM of ours.

use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;

use super::client::{Client, Intent};
use crate::lane::{Effect, after_write};
use crate::text::{Head, quote};
use crate::{Command, Error, ErrorKind, Executable, Output, Result};

/// The only folder that the file calls reach.
const FOLDER: &str = "/workspace";
const MAX_PART_BYTES: usize = 8 << 20;

/// Puts the archive that `$@` add up to at `$0`, whole or not at all, and removes them either way.
const INSTALL: &str = r#"trap 'rm -f "$@"' EXIT
cat "$@" | tar -xzOf - >"$0.part" && chmod 755 "$0.part" && mv -f "$0.part" "$0""#;

/// The vendor's guide says that there is no root, and some of its users that there is.
const AS_ROOT_IF_POSSIBLE: &str = r#"sudo -n true 2>/dev/null && exec sudo -n "$@"; exec "$@""#;

/// How the vendor reports a missing program is not known, but how `env` does is.
const ENV: &str = "/usr/bin/env";
const EXIT_NOT_FOUND: i32 = 127;

/// Well before the request would be given up.
const TIMEOUT_SECONDS: u32 = 60;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Execution {
    stdout: String,
    stderr: String,
    exit_code: i32,
    timed_out: bool,
}

/// The cheapest call that puts off the idle stop.
pub async fn touch(client: &Client, id: &str) -> Result<()> {
    let fill = |request: RequestBuilder| request.query(&[("path", FOLDER)]);
    client.send(Intent::Read, &["sandboxes", id, "files", "stat"], fill).await.map(drop)
}

/// The parts have to pass through the user's folder. Those of an upload that is cut short have the
/// same names the next time, and go then.
pub async fn upload(client: &Client, id: &str, executable: &Executable) -> Result<()> {
    let (archive, mut parts) = (executable.archive(), Vec::new());
    for (number, part) in archive.chunks(MAX_PART_BYTES).enumerate() {
        let path = format!("{FOLDER}/.sandyard-upload-{number}");
        let fill = |request: RequestBuilder| {
            let request = request.header(CONTENT_TYPE, "application/octet-stream");
            request.query(&[("path", &path)]).body(archive.slice_ref(part))
        };
        client.send(Intent::Upload, &["sandboxes", id, "files", "content"], fill).await?;
        parts.push(path);
    }
    let script = ["/bin/sh", "-c", INSTALL, executable.path()].into_iter();
    let argv = script.chain(parts.iter().map(String::as_str)).collect();
    match execute(client, id, argv).await.map_err(after_write)? {
        Execution { exit_code: 0, .. } => Ok(()),
        Execution { stderr, .. } => {
            let message = format!("cannot write {}: {}", executable.path(), quote(&stderr));
            Err(Error::new(ErrorKind::Transient, message))
        }
    }
}

pub async fn run(client: &Client, id: &str, command: &Command) -> Result<Output> {
    let Command { program, args, as_root } = command;
    let mut argv = if *as_root { vec!["/bin/sh", "-c", AS_ROOT_IF_POSSIBLE, "sh"] } else { vec![] };
    argv.extend([ENV, program].into_iter().chain(args.iter().map(String::as_str)));
    let Execution { stdout, stderr, exit_code, .. } = execute(client, id, argv).await?;
    let names_it = |(speaker, words): (&str, &str)| {
        [ENV, "env"].contains(&speaker) && words.contains(program.as_str())
    };
    if exit_code == EXIT_NOT_FOUND && stderr.split_once(':').is_some_and(names_it) {
        return Err(Error::new(ErrorKind::ProgramNotFound, format!("there is no {program}")));
    }
    let mut head = Head::default();
    head.push(stdout.as_bytes());
    head.push(stderr.as_bytes());
    Ok(Output { exit_code, text: head.into_text() })
}

async fn execute(client: &Client, id: &str, argv: Vec<&str>) -> Result<Execution> {
    #[derive(Deserialize)]
    struct Body {
        result: Execution,
    }
    let body = json!({"argv": argv, "timeoutSeconds": TIMEOUT_SECONDS, "maxOutputBytes": 8192});
    let answer =
        client.send(Intent::Act, &["sandboxes", id, "execute"], |it| it.json(&body)).await?;
    match answer.json::<Body>()?.result {
        Execution { timed_out: true, .. } => {
            Err(Effect::Write.unanswered(format!("a command took over {TIMEOUT_SECONDS}s")))
        }
        execution => Ok(execution),
    }
}
