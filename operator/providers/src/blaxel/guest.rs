//! The API inside a sandbox. Every call here wakes it.

use std::time::Duration;

use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, Intent, Plane};
use super::sandbox::Sandbox;
use crate::http::private_url;
use crate::lane::Effect;
use crate::text::{Head, quote};
use crate::{Command, Error, ErrorKind, Executable, Output, Result};

/// The process that keeps a sandbox out of standby, and does nothing else.
const KEEPER: &str = "sandyard-keeper";

/// Blaxel waits no longer than a minute.
const TIMEOUT: Duration = Duration::from_secs(55);

/// Runs its arguments, and leaves standard error to the shell's own complaints. Blaxel gives every
/// process `PORT=80`, which the agent would hand on, and keeps only the end of a long output.
const WRAPPER: &str = r#"unset PORT
command -v "$1" >/dev/null || exec "$1"
output=$(mktemp) || exit
"$@" >"$output" 2>&1
code=$?
head -c 4096 "$output"
rm -f "$output"
exit $code"#;
const NOT_FOUND: i32 = 127;

/// A request may carry 5 MB.
const PART_BYTES: usize = 4 << 20;
const BOUNDARY: &str = "sandyard-part-boundary";

pub struct Guest<'a>(Plane<'a>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    pid: String,
    status: String,
    exit_code: i32,
    stdout: Option<String>,
    stderr: Option<String>,
}

impl Process {
    fn runs(&self) -> bool {
        self.status == "running"
    }
}

impl<'a> Guest<'a> {
    pub fn of(sandbox: &Sandbox, client: &'a Client) -> Result<Self> {
        let unborn = || Error::new(ErrorKind::StateChanged, "the sandbox has no address yet");
        Ok(Self(client.inside(private_url(sandbox.url().ok_or_else(unborn)?)?)))
    }

    pub async fn start_keeper(&self) -> Result<()> {
        if self.keeper().await?.is_some() {
            return Ok(());
        }
        // No `restartOnFailure`: Blaxel cannot kill a process that it has restarted.
        let body = json!({
            "name": KEEPER,
            "command": "exec sleep 2147483647",
            "keepAlive": true,
            // Left out, it would be ten minutes.
            "timeout": 0,
        });
        self.0.write(Intent::Act, &["process"], body).await.map(drop)
    }

    pub async fn end_keeper(&self) -> Result<()> {
        self.kill(self.keeper().await?).await?;
        // A kill that fails is answered with 404 too.
        match self.keeper().await? {
            None => Ok(()),
            Some(_) => Err(Error::new(ErrorKind::Transient, "Blaxel did not end the keeper")),
        }
    }

    /// Those that Blaxel knows of, which it would start again after an archive.
    pub async fn end_processes(&self) -> Result<()> {
        let answer = self.0.send(Intent::Read, &["process"], |request| request).await?;
        self.kill(answer.json::<Option<Vec<_>>>()?.into_iter().flatten().filter(Process::runs))
            .await
    }

    async fn keeper(&self) -> Result<Option<Process>> {
        let answer = self.0.find(Intent::Read, &["process", KEEPER]).await?;
        Ok(answer.map(|answer| answer.json()).transpose()?.filter(Process::runs))
    }

    async fn kill(&self, processes: impl IntoIterator<Item = Process>) -> Result<()> {
        for process in processes {
            self.0.find(Intent::Delete, &["process", &process.pid, "kill"]).await?;
        }
        Ok(())
    }

    /// There is no way to choose the user, which is root unless the image opts out.
    pub async fn run(&self, command: &Command) -> Result<Output> {
        let words = ["sh", "-c", WRAPPER, "sh", &command.program].into_iter();
        let line = shlex::try_join(words.chain(command.args.iter().map(String::as_str)))
            .map_err(|_| Error::new(ErrorKind::Unsupported, "an argument has a NUL in it"))?;
        let body =
            json!({"command": line, "waitForCompletion": true, "timeout": TIMEOUT.as_secs()});
        let process: Process = self.0.write(Intent::Act, &["process"], body).await?.json()?;
        if process.runs() {
            return Err(Effect::Write.unanswered("Blaxel did not say how the command ended"));
        }
        let complaint = process.stderr.unwrap_or_default();
        if process.exit_code == NOT_FOUND && !complaint.is_empty() {
            return Err(Error::new(ErrorKind::ProgramNotFound, quote(&complaint)));
        }
        let mut output = Head::default();
        output.push(process.stdout.unwrap_or_default().as_bytes());
        output.push(complaint.as_bytes());
        Ok(Output { exit_code: process.exit_code, text: output.into_text() })
    }

    /// The file appears only once all its parts are there.
    pub async fn upload(&self, executable: &Executable) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Upload {
            upload_id: String,
        }
        // Its slashes are escaped, which is what makes a path absolute here.
        let path = ["filesystem-multipart", "initiate", executable.path()];
        let begun = self.0.write(Intent::Act, &path, json!({"permissions": "0755"})).await?;
        let Upload { upload_id } = begun.json()?;
        let (content, mut parts) = (executable.content(), Vec::new());
        for (number, part) in (1..).zip(content.chunks(PART_BYTES)) {
            parts.push(self.upload_part(&upload_id, number, part).await?);
        }
        let path = ["filesystem-multipart", &upload_id, "complete"];
        self.0.write(Intent::Act, &path, json!({"parts": parts})).await.map(drop)
    }

    async fn upload_part(&self, upload: &str, number: u32, part: &[u8]) -> Result<Value> {
        #[derive(Deserialize)]
        struct Receipt {
            etag: String,
        }
        let fill = |request: RequestBuilder| {
            let disposition = r#"Content-Disposition: form-data; name="file"; filename="part""#;
            let head = format!("--{BOUNDARY}\r\n{disposition}\r\n\r\n");
            let tail = format!("\r\n--{BOUNDARY}--\r\n");
            request
                .query(&[("partNumber", number)])
                .header(CONTENT_TYPE, format!("multipart/form-data; boundary={BOUNDARY}"))
                .body([head.as_bytes(), part, tail.as_bytes()].concat())
        };
        let path = ["filesystem-multipart", upload, "part"];
        let Receipt { etag } = self.0.send(Intent::Replace, &path, fill).await?.json()?;
        Ok(json!({"partNumber": number, "etag": etag}))
    }
}
