//! envd, E2B's own agent in each sandbox. It runs processes over the Connect protocol, and takes
//! files over plain HTTP.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::client::{Client, Intent};
use super::edge::Edge;
use super::wire::Sandbox;
use crate::http::{Answer, Call, Pace};
use crate::lane::Effect;
use crate::text::{Head, quote};
use crate::{Error, ErrorKind, Result};

pub const PORT: u16 = 49983;

/// envd kills the process after this, which is well before the request would be given up.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    /// The template's.
    Usual,
    Root,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Exit {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub struct Envd<'a> {
    client: &'a Client,
    base: Url,
    id: String,
    token: SecretString,
}

impl<'a> Envd<'a> {
    pub fn of(sandbox: &Sandbox, client: &'a Client, edge: &Edge) -> Result<Self> {
        let open = "E2B gave the sandbox no access token, so anyone could run commands in it";
        let token = sandbox.envd_access_token.clone().filter(|it| !it.expose_secret().is_empty());
        let token = token.ok_or_else(|| Error::new(ErrorKind::Unsupported, open))?;
        Ok(Self { client, base: edge.envd(&sandbox.id)?, id: sandbox.id.clone(), token })
    }

    /// `args` are the script's `$1` and onward.
    pub async fn sh(&self, user: User, script: &str, args: &[String]) -> Result<Exit> {
        let args = ["-c", script, "sh"].into_iter().chain(args.iter().map(String::as_str));
        let process = json!({"cmd": "/bin/sh", "args": Vec::from_iter(args), "cwd": "/"});
        let message = json!({"process": process, "stdin": false}).to_string();
        let answer = self.post(&["process.Process", "Start"], |request| {
            let request = request
                .header(CONTENT_TYPE, "application/connect+json")
                .header("connect-protocol-version", 1)
                .header("connect-timeout-ms", TIMEOUT.as_millis().to_string())
                .body(frame(message.as_bytes()));
            if user == User::Root { request.basic_auth("root", Some("")) } else { request }
        });
        exit(&answer.await?.body)
    }

    pub async fn write(&self, path: &str, content: Bytes) -> Result<()> {
        let fill = |request: RequestBuilder| {
            let request = request.query(&[("path", path), ("username", "root")]);
            request.header(CONTENT_TYPE, "application/octet-stream").body(content)
        };
        self.post(&["files"], fill).await.map(drop)
    }

    async fn post(
        &self,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let call = Call { method: Method::POST, path, pace: Pace::Slow, effect: Effect::Write };
        let answer = self.client.api.send_to(&self.base, call, |request| {
            let request = request.header("e2b-sandbox-id", &self.id);
            let request = request.header("e2b-sandbox-port", PORT);
            fill(request.header("x-access-token", self.token.expose_secret()))
        });
        self.client.accept(Intent::Await, answer.await?)
    }
}

/// A byte of flags, four of length, and the message.
fn frame(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// The messages of a stream, up to where it may have been cut.
fn messages(mut stream: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let ([_, length @ ..], rest) = stream.split_first_chunk::<5>()?;
        let message;
        (message, stream) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some(message)
    })
}

fn exit(stream: &[u8]) -> Result<Exit> {
    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Message {
        Event(Event),
        Error { message: String },
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase", rename_all_fields = "camelCase")]
    enum Event {
        Data {
            stdout: Option<String>,
            stderr: Option<String>,
        },
        /// The protocol leaves out a zero.
        End {
            exit_code: Option<i32>,
        },
    }
    let decode = |text: Option<String>| BASE64_STANDARD.decode(text?).ok();
    let (mut out, mut err) = (Head::default(), Head::default());
    for message in messages(stream).flat_map(serde_json::from_slice) {
        match message {
            Message::Event(Event::Data { stdout, stderr }) => {
                out.push(&decode(stdout).unwrap_or_default());
                err.push(&decode(stderr).unwrap_or_default());
            }
            Message::Event(Event::End { exit_code }) => {
                let code = exit_code.unwrap_or(0);
                return Ok(Exit { code, stdout: out.into_text(), stderr: err.into_text() });
            }
            Message::Error { message } => {
                return Err(Effect::Write.unanswered(format!("envd failed: {}", quote(&message))));
            }
        }
    }
    Err(Effect::Write.unanswered("E2B did not say how the command ended"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(messages: &[&str]) -> Vec<u8> {
        messages.iter().flat_map(|message| frame(message.as_bytes())).collect()
    }

    #[test]
    fn only_a_whole_end_event_is_an_exit() {
        let whole = stream(&[
            r#"{"event":{"start":{"pid":7}}}"#,
            r#"{"event":{"keepalive":{}}}"#,
            r#"{"event":{"data":{"stdout":"aGkK"}}}"#,
            r#"{"event":{"end":{"exited":true,"status":"exit status 0"}}}"#,
        ]);
        assert_eq!(exit(&whole), Ok(Exit { code: 0, stdout: "hi\n".into(), stderr: "".into() }));
        for length in 0..whole.len() {
            assert_eq!(exit(&whole[..length]).unwrap_err().kind, ErrorKind::Ambiguous);
        }
        let failed = stream(&[r#"{"error":{"code":"internal","message":"out of memory"}}"#]);
        assert_eq!(exit(&failed).unwrap_err().message, "envd failed: out of memory");
    }
}
