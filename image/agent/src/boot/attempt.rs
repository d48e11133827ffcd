//! One pass through the stages of a boot.

use std::time::Instant;

use anyhow::Result;
use sandyard_protocol::boot::{Config, Failure, Purpose, Stage};

use super::journal::Journal;
use super::shell::{Exited, Shell};
use super::{checkout, extras, log, scrub, seal};
use crate::backlog::Backlog;
use crate::process::Reaper;
use crate::secrets::Secrets;
use crate::variables::Variables;

pub const FIRST_STAGE: &str = "setup";

pub struct Attempt<'a> {
    pub config: &'a Config,
    pub secrets: &'a Secrets,
    pub reaper: &'a Reaper,
    /// Takes the stages and their output, for those who follow a golden's build.
    pub transcript: Option<&'a Backlog>,
    /// Is told the name of each stage as it begins.
    pub announce: &'a dyn Fn(&str),
}

impl Attempt<'_> {
    pub fn run(&self) -> Result<(), Failure> {
        let Self { config, secrets, reaper, transcript, .. } = *self;
        let Config { vm, boot, generation, purpose, .. } = config;
        log::write(format_args!("boot {boot} of {vm}, generation {generation}"));

        let (variables, mut journal) = self.stage(Stage::Step, FIRST_STAGE, || self.set_up())?;
        let shell = Shell { variables: &variables, secrets, reaper, transcript };
        match purpose {
            Purpose::Workspace => self.work(&shell, &mut journal),
            Purpose::Trial { builder } => {
                self.stage(Stage::VerifySeal, "verify-seal", || seal::verify(builder))?;
                self.work(&shell, &mut journal)
            }
            Purpose::Build { scrub } => {
                self.work(&shell, &mut journal)?;
                self.stage(Stage::Seal, "quiesce", || seal::end_leftovers(reaper))?;
                self.scrub_and_seal(&mut journal, || scrub::of_build(scrub, &variables))
            }
            Purpose::Promotion { scrub, keep } => {
                self.stage(Stage::Scrub, "commit", || {
                    journal.record_checkout(checkout::commit(), None)
                })?;
                self.scrub_and_seal(&mut journal, || scrub::of_copy(scrub, keep, &variables))
            }
        }
    }

    /// The checkout and the steps.
    fn work(&self, shell: &Shell, journal: &mut Journal) -> Result<(), Failure> {
        let config = self.config;
        self.stage(Stage::Checkout, "checkout", || {
            let began = Instant::now();
            checkout::once(shell, config)?;
            let took = config.checkout.is_some().then(|| began.elapsed());
            journal.record_checkout(checkout::commit(), took)
        })?;

        let finished = journal.resume(&config.steps);
        for step in &config.steps[..finished] {
            log::write(format_args!("{}: already done in this boot", step.name));
        }
        config.steps[finished..].iter().try_for_each(|step| {
            self.stage(Stage::Step, &step.name, || {
                let began = Instant::now();
                shell.script(&step.run)?;
                journal.record(step, began.elapsed())
            })
        })
    }

    fn scrub_and_seal(
        &self,
        journal: &mut Journal,
        plan: impl FnOnce() -> Result<scrub::Eraser>,
    ) -> Result<(), Failure> {
        self.stage(Stage::Scrub, "scrub", || {
            let eraser = plan()?;
            journal.record_dropped(
                eraser.paths().map(|it| self.secrets.redact(&it.to_string_lossy())),
            )?;
            eraser.erase()
        })?;
        self.stage(Stage::Seal, "seal", || seal::apply(self.config, journal, self.secrets))
    }

    fn set_up(&self) -> Result<(Variables, Journal)> {
        let variables = Variables::new(&self.config.env)?;
        let journal = Journal::open(self.config, || extras::run(&variables))?;
        if let Purpose::Build { .. } | Purpose::Promotion { .. } = self.config.purpose {
            seal::remove()?;
        }
        Ok((variables, journal))
    }

    fn stage<T>(
        &self,
        stage: Stage,
        name: &str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T, Failure> {
        (self.announce)(name);
        self.transcript.inspect(|it| it.push(format!("==> {name}\n").as_bytes()));
        log::write(format_args!("{name}: started"));
        let began = Instant::now();
        let outcome = work().map_err(|error| Failure {
            stage,
            step: name.to_owned(),
            cause: self.secrets.redact(&format!("{error:#}")),
            output: error.downcast::<Exited>().map(|exited| exited.output).unwrap_or_default(),
        });
        log::outcome(name, began, outcome.as_ref().err().map(|failure| &*failure.cause));
        outcome.inspect_err(|failure| log::quote(&failure.output))
    }
}
