//! Completion, for shells and for kubectl.

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use clap_complete::Shell;
use kube::ResourceExt;
use sandyard_api::Workspace;

use crate::cluster::{Cluster, Flags};
use crate::commands::Cli;

/// kubectl runs the program of this name with the words so far. It may be a link to this one.
const KUBECTL_HOOK: &str = "kubectl_complete-sandyard";
/// Cobra's directives, which end an answer.
const OFFER_FILES: &str = ":0";
const NO_FILES: &str = ":4";
const PATIENCE: Duration = Duration::from_secs(3);

pub fn print_script(shell: Shell) -> io::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_BIN_NAME"), &mut script);
    io::stdout().write_all(&script)
}

pub fn asked_by_kubectl() -> Option<Vec<String>> {
    let mut words = env::args_os();
    let is_hook = Path::new(&words.next()?).ends_with(KUBECTL_HOOK);
    is_hook.then(|| words.map(|word| word.to_string_lossy().into_owned()).collect())
}

pub async fn answer_kubectl(words: &[String]) -> Result<()> {
    let (partial, before) = words.split_last().map_or(("", words), |(last, rest)| (last, rest));
    let mut cli = Cli::command().ignore_errors(true);
    cli.build();
    let matches = cli.clone().no_binary_name(true).try_get_matches_from(before).unwrap_or_default();
    let chosen = matches.subcommand().and_then(|(name, it)| Some((cli.find_subcommand(name)?, it)));
    let (candidates, directive): (Vec<_>, _) = match chosen {
        _ if partial.starts_with('-') => {
            let options = chosen.map_or(&cli, |(command, _)| command).get_arguments();
            (options.filter_map(|it| Some(format!("--{}", it.get_long()?))).collect(), NO_FILES)
        }
        None => {
            let commands = cli.get_subcommands().filter(|command| !command.is_hide_set());
            (commands.map(|command| command.get_name().to_owned()).collect(), NO_FILES)
        }
        Some((command, given))
            if command.get_positionals().any(|it| it.get_id() == "workspace")
                && !given.contains_id("workspace") =>
        {
            let flags = Flags::from_arg_matches(given).unwrap_or_default();
            let names = tokio::time::timeout(PATIENCE, workspaces(&flags)).await;
            (names.ok().and_then(Result::ok).unwrap_or_default(), NO_FILES)
        }
        Some(_) => (Vec::new(), OFFER_FILES),
    };
    let fitting = candidates.iter().map(String::as_str).filter(|it| it.starts_with(partial));
    Ok(fitting.chain([directive]).try_for_each(|line| writeln!(io::stdout(), "{line}"))?)
}

async fn workspaces(flags: &Flags) -> Result<Vec<String>> {
    let workspaces = Cluster::load(flags).await?.api::<Workspace>().await?;
    Ok(workspaces
        .list_metadata(&Default::default())
        .await?
        .iter()
        .map(|it| it.name_any())
        .collect())
}
