//! What users run: bounded commands, tasks and terminals.

pub mod bounded;
mod ledger;
pub mod tasks;
pub mod terminals;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use sandyard_protocol::boot::Config;
use sandyard_protocol::launch::WORKSPACE_DIR;
use sandyard_protocol::process::Program;

use crate::activity::Tracker;
use crate::process::Reaper;
use crate::variables::{self, Variables};

/// What the terminals of the web page and of most users understand.
const DEFAULT_TERM: &str = "xterm-256color";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("the workspace is still starting: the agent has no config yet")]
    Unconfigured,
    #[error("this idempotency key was used with other input")]
    KeyReused,
    #[error("no more than {0} of these may run at once")]
    TooMany(usize),
    #[error("there is none by that id or name")]
    NotFound,
    #[error("{0:#}")]
    Internal(#[from] anyhow::Error),
}

fn invalid(message: impl ToString) -> Error {
    Error::Invalid(message.to_string())
}

/// What it takes to start a process under the config of the moment.
#[derive(Clone)]
pub struct Launcher {
    pub config: Arc<Config>,
    pub reaper: Reaper,
    pub activity: Tracker,
}

impl Launcher {
    pub fn command(&self, program: &Program, on_terminal: bool) -> Result<Command, Error> {
        let variables = Variables::new(&self.config.env)?;
        let mut command = match (&program.argv[..], &program.command) {
            ([], Some(script)) => variables.plain_shell(script)?,
            ([name, arguments @ ..], None) => {
                let mut command = variables.command(Path::new(name));
                command.args(arguments);
                command
            }
            _ => return Err(invalid("give either argv or command")),
        };
        if program.argv.iter().chain(&program.command).any(|text| text.contains('\0')) {
            return Err(invalid("a command cannot hold a NUL byte"));
        }
        let cwd = Path::new(WORKSPACE_DIR).join(program.cwd.as_deref().unwrap_or(WORKSPACE_DIR));
        if !cwd.is_dir() {
            return Err(invalid(format!("{cwd:?} is not a folder")));
        }
        command.current_dir(cwd);
        if on_terminal {
            command.env("TERM", DEFAULT_TERM);
        }
        for (name, value) in &program.env {
            variables::check(name, value)
                .map_err(|why| invalid(format!("the variable {name:?} cannot be set: {why}")))?;
            command.env(name, value);
        }
        Ok(command)
    }

    /// The user's own shell as sshd starts it: for a login, or to run a script in the home folder.
    pub fn user_shell(&self, script: Option<OsString>) -> Result<Command, Error> {
        let variables = Variables::new(&self.config.env)?;
        let mut command = variables.user_shell(script.is_none())?;
        match script {
            Some(script) => command.arg("-c").arg(script).current_dir(variables.home()),
            None => command.env("TERM", DEFAULT_TERM),
        };
        Ok(command)
    }
}
