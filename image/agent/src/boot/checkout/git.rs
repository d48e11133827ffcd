//! Runs git with nobody there to answer it, and explains its failures.

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, Mode, fchmod, memfd_create};
use sandyard_protocol::boot::Checkout;

use super::credentials;
use crate::boot::shell::{Exited, Shell};
use crate::process::Job;

/// Long commands report their progress, so silence means a stall on any transport.
const PATIENCE: Duration = Duration::from_secs(120);

const SETTINGS: [&str; 4] = [
    // A hook that a build installed could fail, and would see the credentials.
    "core.hooksPath=/dev/null",
    // Housekeeping would carry on in the background, with the credentials.
    "gc.auto=0",
    "maintenance.auto=false",
    "core.fsmonitor=",
];

const VARIABLES: [(&str, &str); 5] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("SSH_ASKPASS_REQUIRE", "never"),
    // `CAUSES` knows only English.
    ("LC_ALL", "C"),
    // The only format that `head` reads.
    ("GIT_DEFAULT_REF_FORMAT", "files"),
];

/// What a person should be told, and the words of git, curl or ssh that call for it.
const CAUSES: [(&str, &[&str]); 7] = [
    (
        "the repository refused the credentials",
        &["Authentication failed", "Permission denied (", "returned error: 403"],
    ),
    ("the repository needs credentials, or does not exist", &["could not read Username"]),
    ("the server's host key is not in known_hosts", &["Host key verification failed"]),
    ("ssh is not installed in the image", &["ssh: not found", "ssh: command not found", "run ssh"]),
    ("the repository has no such commit", &["not our ref", "unadvertised object"]),
    (
        "there is no repository at that URL",
        &["' not found", "epository not found", "does not appear to be a git repository"],
    ),
    (
        "the repository's server cannot be reached",
        &["Could not resolve host", "Failed to connect", "connect to host", "unable to connect"],
    ),
];

pub struct Git<'a> {
    shell: &'a Shell<'a>,
    checkout: &'a Checkout,
    program: PathBuf,
}

impl<'a> Git<'a> {
    pub fn new(shell: &'a Shell, checkout: &'a Checkout) -> Result<Self> {
        credentials::refuse_password_in(&checkout.url)?;
        let program = shell.variables.find_program("git");
        Ok(Self { shell, checkout, program: program.context("git is not installed in the image")? })
    }

    /// Returns the standard output, unredacted.
    pub fn run(&self, verb: &str, args: &[&str]) -> Result<String> {
        let mut command = credentials::git(self.shell.variables, &self.program, self.checkout)?;
        command.envs(VARIABLES).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.arg(verb).args(args);
        let mut stdout = memory_file()?;
        let job = Job::new(command).stdout(stdout.try_clone()?).patience(PATIENCE);
        self.shell.run(job).map_err(|exited| explain(verb, exited))?;
        stdout.rewind()?;
        Ok(io::read_to_string(stdout)?)
    }
}

fn explain(verb: &str, Exited { cause, output }: Exited) -> Exited {
    let known = CAUSES.iter().find(|(_, signs)| signs.iter().any(|sign| output.contains(sign)));
    let cause = known.map_or(format!("git {verb} {cause}"), |&(cause, _)| cause.to_owned());
    Exited { cause, output }
}

/// A private file that is on no disk.
pub fn memory_file() -> io::Result<File> {
    let file = memfd_create("sandyard", MemfdFlags::CLOEXEC)?;
    fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    Ok(file.into())
}
