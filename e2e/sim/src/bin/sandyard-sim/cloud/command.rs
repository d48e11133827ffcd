//! Commands, whose output and exit are kept so that any number of callers can follow them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use rustix::process::Signal;
use sandyard_sim::CommandView;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::clock::{self, Millis};
use super::{Cloud, Error, Fleet, Result};
use crate::guest::{Event, Exec, Guest, Output, Process, Refusal};

const KILL: i32 = Signal::KILL.as_raw();

pub struct Run {
    pub asked: CommandView,
    /// The VM's own variables go beneath these.
    pub env: BTreeMap<String, String>,
    /// Relative to the VM's.
    pub cwd: Option<PathBuf>,
    /// After this long it is killed.
    pub timeout: Option<Duration>,
}

pub struct Command {
    pub id: String,
    pub session: String,
    pub program: String,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub started_at: Millis,
    pid: i32,
    guest: Arc<Guest>,
    progress: watch::Sender<Progress>,
}

#[derive(Default)]
struct Progress {
    output: Vec<Output>,
    exit: Option<Exit>,
}

#[derive(Clone, Copy)]
pub struct Exit {
    pub code: i32,
    pub at: Millis,
}

impl Command {
    pub fn exit(&self) -> Option<Exit> {
        self.progress.borrow().exit
    }

    pub async fn finished(&self) {
        // It cannot fail, as this command holds the sender.
        let _ = self.progress.subscribe().wait_for(|progress| progress.exit.is_some()).await;
    }

    /// All of it from the start, until the command exits.
    pub fn output(&self) -> impl Stream<Item = Output> + use<> {
        stream::unfold((self.progress.subscribe(), 0), |(mut progress, sent)| async move {
            let news = progress.wait_for(|now| now.output.len() > sent || now.exit.is_some());
            let next = news.await.ok()?.output.get(sent)?.clone();
            Some((next, (progress, sent + 1)))
        })
    }

    pub async fn signal(&self, signal: i32) -> std::result::Result<(), Refusal> {
        self.guest.signal(self.pid, signal).await
    }

    async fn follow(self: Arc<Self>, mut process: Process, timeout: Option<Duration>) {
        let _timer = timeout.map(|timeout| {
            let command = self.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(timeout).await;
                command.signal(KILL).await
            }))
        });
        let code = loop {
            match process.events.next().await {
                Some(Event::Output(text)) => self.progress.send_modify(|now| now.output.push(text)),
                Some(Event::Exit(code)) => break code,
                // It died with its guest.
                None => break 128 + KILL,
            }
        };
        self.progress.send_modify(|now| now.exit = Some(Exit { code, at: clock::now() }));
    }
}

impl Fleet {
    pub fn command(&self, team: &str, session: &str, id: &str) -> Result<Arc<Command>> {
        let commands = &self.running(team, session)?.boot.commands;
        let command = commands.iter().rfind(|command| command.id == id);
        command.cloned().ok_or(Error::NotFound("command"))
    }
}

impl Cloud {
    /// Waits for a running session to have booted. Gives its guest and working directory.
    pub async fn enter(&'static self, team: &str, session: &str) -> Result<(Arc<Guest>, PathBuf)> {
        let (guest, ready_at) = {
            let fleet = self.lock();
            let boot = &fleet.running(team, session)?.boot;
            (boot.guest.clone(), boot.ready_at)
        };
        clock::pause_until(ready_at).await;
        let guest = guest.started().await?;
        Ok((guest, self.lock().running(team, session)?.session().spec.cwd.clone()))
    }

    /// The outer error is the session's, and the inner one the guest's.
    pub async fn run(
        &'static self,
        team: &str,
        session: &str,
        run: Run,
    ) -> Result<std::result::Result<Arc<Command>, Refusal>> {
        let (guest, mut cwd) = self.enter(team, session).await?;
        cwd.extend(run.cwd);
        let (program, args) = (run.asked.program.clone(), run.asked.args.clone());
        let (id, mut env) = {
            let mut fleet = self.lock();
            let id = fleet.running(team, session)?.id.clone();
            let vm = fleet.vm_mut(&id)?;
            vm.asked.push(run.asked);
            (id, vm.session().spec.env.clone())
        };
        env.extend(run.env);

        let exec = Exec { program: program.clone(), args: args.clone(), env, cwd: cwd.clone() };
        let process = match guest.run(exec).await {
            Ok(process) => process,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let command = Arc::new(Command {
            id: self.new_id(self.ids.command),
            session: session.to_owned(),
            program,
            args,
            cwd,
            started_at: clock::now(),
            pid: process.pid,
            guest,
            progress: watch::Sender::default(),
        });
        tokio::spawn(command.clone().follow(process, run.timeout));
        self.lock().vm_mut(&id)?.boot.commands.push(command.clone());
        Ok(Ok(command))
    }
}
