//! Results go to the standard output, and everything else to the standard error.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

/// JSON is one value a line.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

impl Format {
    pub fn print(self, text: impl Display, json: &impl Serialize) -> io::Result<()> {
        match self {
            Self::Text => writeln!(io::stdout(), "{text}"),
            Self::Json => writeln!(io::stdout(), "{}", serde_json::to_string(json)?),
        }
    }
}

/// Unlike `eprintln!`, it survives a terminal that has gone.
pub fn note(message: impl Display) {
    io::stderr().write_all(printable(&format!("{message}\n")).as_bytes()).ok();
}

/// Messages may quote a VM, which must not get to drive the user's terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ")
}

pub fn one_line(error: &anyhow::Error) -> String {
    format!("{error:#}").replace('\n', " ")
}

/// What lies under the layers of an HTTP client's error.
pub fn root_cause(error: impl Into<anyhow::Error>) -> String {
    error.into().root_cause().to_string()
}
