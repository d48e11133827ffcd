//! The boot log, for whoever wonders what happened in a VM. Callers redact what they pass.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::time::{Instant, SystemTime};

use crate::state;

/// At this size the log takes the place of the one before it.
const MAX_BYTES: u64 = 128 << 10;

/// A boot does not fail for want of a log.
pub fn write(message: impl Display) {
    let now = humantime::format_rfc3339_millis(SystemTime::now());
    append(&format!("{now} {message}\n")).ok();
}

pub fn outcome(name: &str, began: Instant, failure: Option<&str>) {
    let millis = began.elapsed().as_millis();
    match failure {
        None => write(format_args!("{name}: done in {millis} ms")),
        Some(cause) => write(format_args!("{name}: failed after {millis} ms: {cause}")),
    }
}

pub fn quote(output: &str) {
    append(&output.lines().flat_map(|line| ["  | ", line, "\n"]).collect::<String>()).ok();
}

fn append(text: &str) -> io::Result<()> {
    let path = state::BOOT_LOG.path();
    if fs::metadata(&path).is_ok_and(|log| log.len() >= MAX_BYTES) {
        fs::rename(&path, path.with_added_extension("1"))?;
    }
    File::options().create(true).append(true).open(path)?.write_all(text.as_bytes())
}
