//! Completion, for shells and for kubectl.

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use clap_complete::Shell;
use k8s_openapi::NamespaceResourceScope;
use kube::{Resource, ResourceExt};
use sandyard_api::{GoldenImage, Workspace};

use crate::cluster::{Cluster, Flags};
use crate::commands::Cli;
use crate::wait::Watched;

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
        Some((command, given)) => {
            let mut positionals = command.get_positionals().map(|it| it.get_id().as_str());
            match positionals.find(|id| !given.contains_id(id)) {
                Some(wanted @ ("workspace" | "golden")) => {
                    let flags = Flags::from_arg_matches(given).unwrap_or_default();
                    let names =
                        tokio::time::timeout(PATIENCE, objects(&flags, command.get_name(), wanted));
                    (names.await.ok().and_then(Result::ok).unwrap_or_default(), NO_FILES)
                }
                _ => (Vec::new(), OFFER_FILES),
            }
        }
    };
    let fitting = candidates.iter().map(String::as_str).filter(|it| it.starts_with(partial));
    Ok(fitting.chain([directive]).try_for_each(|line| writeln!(io::stdout(), "{line}"))?)
}

async fn objects(flags: &Flags, command: &str, argument: &str) -> Result<Vec<String>> {
    let cluster = Cluster::load(flags).await?;
    if argument == "golden" {
        return names::<GoldenImage>(&cluster, "").await;
    }
    let mut objects = names::<Workspace>(&cluster, "").await?;
    if command == "logs" {
        objects.extend(names::<GoldenImage>(&cluster, "golden/").await.unwrap_or_default());
    }
    Ok(objects)
}

async fn names<K>(cluster: &Cluster, prefix: &str) -> Result<Vec<String>>
where
    K: Watched + Resource<Scope = NamespaceResourceScope>,
{
    let list = cluster.api::<K>().await?.list_metadata(&Default::default()).await?;
    Ok(list.iter().map(|it| format!("{prefix}{}", it.name_any())).collect())
}
