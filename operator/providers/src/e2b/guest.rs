//! The one way by which anything is run in a sandbox. It runs nothing while ports are open that
//! should not be, so no crash or lost answer can leave that step out.

use super::envd::{Envd, Exit, User};
use super::wire::Sandbox;
use super::{E2b, launch, ports};
use crate::text::quote;
use crate::{Command, Error, ErrorKind, Executable, Output, Result};

/// Takes the ports' marker, then a program and its arguments. Only the script itself writes to
/// stderr. The output goes by way of a file because envd sets it no limit, and would wait for any
/// process that was left holding a pipe.
const RUN: &str = r#"
test -e "$1" || { echo unblocked >&2; exit 1; }
shift
command -v "$1" >/dev/null || { echo missing >&2; exit 127; }
output=$(mktemp -p /dev/shm) || exit
"$@" >"$output" 2>&1
code=$?
head -c 4096 "$output"
rm -f "$output"
exit $code
"#;

/// Where only root can write.
const ARCHIVE: &str = "/run/sandyard-upload.tar.gz";

pub struct Guest<'a> {
    envd: Envd<'a>,
    ports: Vec<u16>,
}

impl E2b {
    /// Looks first, since a request to a paused sandbox may wake it.
    pub(super) async fn enter(&self, id: &str) -> Result<Guest<'_>> {
        let sandbox = self.running(id).await?;
        launch::admit_size(&sandbox)?;
        let envd = Envd::of(&sandbox, &self.client, &self.edge)?;
        Ok(Guest { envd, ports: sandbox.notes().ports })
    }

    pub(super) async fn sync(&self, sandbox: &Sandbox) -> Result<Exit> {
        // Only the file system of the disk, since a mount from elsewhere may hang.
        Envd::of(sandbox, &self.client, &self.edge)?.sh(User::Root, "sync -f /", &[]).await
    }
}

impl Guest<'_> {
    pub async fn run(&self, command: &Command) -> Result<Output> {
        let user = if command.as_root { User::Root } else { User::Usual };
        let args =
            [&[ports::marker(&self.ports), command.program.clone()], &*command.args].concat();
        let mut exit = self.envd.sh(user, RUN, &args).await?;
        if exit.stderr == "unblocked\n" {
            self.block_ports().await?;
            exit = self.envd.sh(user, RUN, &args).await?;
        }
        match &*exit.stderr {
            "unblocked\n" => Err(Error::new(ErrorKind::StateChanged, "the sandbox booted again")),
            "missing\n" => {
                let message = format!("the sandbox has no program {}", command.program);
                Err(Error::new(ErrorKind::ProgramNotFound, message))
            }
            _ if exit.stdout.is_empty() => Ok(Output { exit_code: exit.code, text: exit.stderr }),
            _ => Ok(Output { exit_code: exit.code, text: exit.stdout }),
        }
    }

    /// envd sets no modes, and writes in place. Unpacking does better on both counts.
    pub async fn upload(&self, executable: &Executable) -> Result<()> {
        self.envd.write(ARCHIVE, executable.archive()).await?;
        let script = r#"tar -xzmof "$1" -C / && rm "$1""#;
        let exit = self.envd.sh(User::Root, script, &[ARCHIVE.to_owned()]).await?;
        succeeded(&exit, ErrorKind::Transient, "cannot unpack a program in the sandbox")
    }

    async fn block_ports(&self) -> Result<()> {
        let (script, args) = ports::block(&self.ports);
        let exit = self.envd.sh(User::Root, script, &args).await?;
        let refusal = "E2B publishes every port of a sandbox, and this one's cannot be blocked";
        succeeded(&exit, ErrorKind::Unsupported, refusal)
    }
}

fn succeeded(exit: &Exit, kind: ErrorKind, failure: &str) -> Result<()> {
    let said = || quote(&format!("{} {}", exit.stdout, exit.stderr));
    if exit.code == 0 { Ok(()) } else { Err(Error::new(kind, format!("{failure}: {}", said()))) }
}
