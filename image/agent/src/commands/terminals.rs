//! Named shells that outlast their connections.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use sandyard_protocol::process::Size;
use sandyard_protocol::terminal::{MAX_TERMINALS, SCROLLBACK_BYTES, Terminal, is_valid_name};

use super::{Error, Launcher, invalid};
use crate::backlog::Backlog;
use crate::process::{Controls, Event, Process, Wiring};

#[derive(Clone, Default)]
pub struct Terminals(Arc<Mutex<BTreeMap<String, Arc<Session>>>>);

/// Only the table and the attached clients hold one, which is how they are counted.
pub struct Session {
    /// Tells this shell from an earlier one of the same name.
    pub id: String,
    pub output: Backlog,
    pub controls: Controls,
}

impl Terminals {
    /// Starts the shell unless it runs. Whoever sets a size last has their way.
    pub fn attach(
        &self,
        launcher: &Launcher,
        name: &str,
        size: Option<Size>,
    ) -> Result<Arc<Session>, Error> {
        if !is_valid_name(name) {
            return Err(invalid("a terminal's name is 1 to 64 letters, digits, - and _"));
        }
        let mut table = self.0.lock();
        if let Some(session) = table.get(name) {
            if let Some(size) = size {
                session.controls.resize(size);
            }
            return Ok(session.clone());
        }
        if table.len() >= MAX_TERMINALS {
            return Err(Error::TooMany(MAX_TERMINALS));
        }
        let id = format!("{:016x}", getrandom::u64().context("cannot make an id")?);
        let (shell, wiring) =
            (launcher.user_shell(None)?, Wiring::Terminal(size.unwrap_or_default()));
        let (process, controls) = Process::spawn(&launcher.reaper, shell, wiring);
        let output = Backlog::new(SCROLLBACK_BYTES);
        tokio::spawn(self.clone().record(process, id.clone(), output.clone()));
        let session = Arc::new(Session { id, output, controls });
        table.insert(name.to_owned(), session.clone());
        Ok(session)
    }

    pub fn list(&self) -> Vec<Terminal> {
        let describe = |(name, session): (&String, &Arc<Session>)| Terminal {
            name: name.clone(),
            attached: Arc::strong_count(session) - 1,
        };
        self.0.lock().iter().map(describe).collect()
    }

    /// The name is free at once.
    pub fn end(&self, name: &str) -> Result<(), Error> {
        self.0.lock().remove(name).ok_or(Error::NotFound)?.controls.stop();
        Ok(())
    }

    async fn record(self, mut process: Process, id: String, output: Backlog) {
        let code = loop {
            match process.next().await {
                Event::Stdout(bytes) | Event::Stderr(bytes) => output.push(&bytes),
                Event::Exit(code) => break code,
            }
        };
        self.0.lock().retain(|_, session| session.id != id);
        output.end(code);
    }
}
