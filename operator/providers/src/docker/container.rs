//! A container that behaves like a VM: how one is made, and how one reads back.

use std::collections::HashMap;

use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, ContainerSummary, HealthConfig, HostConfig,
    PortBinding,
};

use super::snapshots::is_snapshot;
use crate::{Launch, Size, State, Tags, Vm};

pub const SHELL: &str = "/bin/sh";

/// Stands in for an init system. It idles on an open stdin, which takes no program but the shell.
/// On a stop it asks every process to end and waits for them, until the engine's patience is up.
const IDLE: &str = "trap 'kill -TERM -1; while kill -0 -1; do sleep 0.05; done; exit 0' TERM; \
                    exec 2>/dev/null; while :; do read -r _ || sleep 1; done";
const STOP_GRACE_SECONDS: i64 = 5;

/// Browsers and databases fail on the default of 64 MiB. Only what is used takes memory.
const SHM_BYTES: i64 = 2 << 30;

const LOOPBACK: &str = "127.0.0.1";
const NANOCPUS_PER_MILLICPU: u64 = 1_000_000;

/// The labels that keep [`Base::pinned`] and [`Base::copy_of`].
const IMAGE: &str = "sandyard-image";
const COPY_OF: &str = "sandyard-copy-of";

/// What a container is made from.
#[derive(Default)]
pub struct Base {
    pub image: String,
    /// The image at the bottom of it all, with its digest.
    pub pinned: Option<String>,
    /// The snapshot whose files are to be poured into it.
    pub copy_of: Option<String>,
    /// For the parts of a size that the launch leaves out.
    pub size: Size,
}

pub fn config(launch: &Launch, base: Base) -> ContainerCreateBody {
    let size = Size {
        millicpus: launch.size.millicpus.or(base.size.millicpus),
        memory_bytes: launch.size.memory_bytes.or(base.size.memory_bytes),
    };
    // Blank rather than left out, or the image's own would show through.
    let lineage = [(IMAGE, base.pinned), (COPY_OF, base.copy_of)]
        .map(|(key, value)| (key, value.unwrap_or_default()));
    let labels = launch.tags.to_pairs().into_iter().chain(lineage);
    let ports = launch.ports.iter().map(|port| format!("{port}/tcp"));
    let binding = PortBinding { host_ip: Some(LOOPBACK.into()), host_port: None };
    let limit = |amount: u64| i64::try_from(amount).unwrap_or(i64::MAX);
    let memory = size.memory_bytes.map(limit);
    ContainerCreateBody {
        image: Some(base.image),
        labels: Some(labels.map(|(key, value)| (key.to_owned(), value)).collect()),
        entrypoint: Some([SHELL, "-c", IDLE].map(Into::into).into()),
        open_stdin: Some(true),
        stop_signal: Some("SIGTERM".into()),
        stop_timeout: Some(STOP_GRACE_SECONDS),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        exposed_ports: Some(ports.clone().collect()),
        host_config: Some(HostConfig {
            init: Some(true),
            port_bindings: Some(ports.map(|port| (port, Some(vec![binding.clone()]))).collect()),
            nano_cpus: size.millicpus.map(|it| limit(it.saturating_mul(NANOCPUS_PER_MILLICPU))),
            memory,
            // Memory and swap together, so there is no swap on top.
            memory_swap: memory,
            shm_size: Some(SHM_BYTES),
            ..Default::default()
        }),
        ..Default::default()
    }
}

pub fn from_details(container: ContainerInspectResponse) -> Vm {
    let config = container.config.unwrap_or_default();
    let labels = config.labels.unwrap_or_default();
    let status = container.state.unwrap_or_default();
    let host = container.host_config.unwrap_or_default();
    let limit = |limit: Option<i64>| u64::try_from(limit?).ok().filter(|&limit| limit > 0);
    let ports = container.network_settings.and_then(|network| network.ports).unwrap_or_default();
    let route = |(port, bindings): (String, Option<Vec<PortBinding>>)| {
        Some((port.strip_suffix("/tcp")?.parse().ok()?, url(bindings?.pop()?.host_port?)))
    };
    Vm {
        id: container.name.unwrap_or_default().trim_start_matches('/').to_owned(),
        tags: Tags::parse(|key| labels.get(key)),
        state: status.status.map_or(State::Unknown, |status| state(status.as_ref())),
        // A container that has never run started in the year 1.
        boot: status.started_at.filter(|time| !time.starts_with("0001-")),
        routes: ports.into_iter().filter_map(route).collect(),
        booted_from: booted_from(&labels, container.image),
        image: label(&labels, IMAGE),
        size: Size {
            millicpus: limit(host.nano_cpus).map(|nanocpus| nanocpus / NANOCPUS_PER_MILLICPU),
            memory_bytes: limit(host.memory),
        },
        ..Vm::default()
    }
}

pub fn from_summary(container: ContainerSummary) -> Option<Vm> {
    let labels = container.labels.unwrap_or_default();
    let ports = container.ports.iter().flatten();
    // Links give a container further names, of the form `/other/alias`.
    let mut names = container.names.iter().flatten().map(|name| name.trim_start_matches('/'));
    Some(Vm {
        id: names.find(|name| !name.contains('/'))?.to_owned(),
        tags: Tags::parse(|key| labels.get(key)),
        state: container.state.map_or(State::Unknown, |status| state(status.as_ref())),
        routes: ports
            .filter_map(|port| Some((port.private_port, url(port.public_port?))))
            .collect(),
        booted_from: booted_from(&labels, container.image_id),
        image: label(&labels, IMAGE),
        ..Vm::default()
    })
}

fn label(labels: &HashMap<String, String>, key: &str) -> Option<String> {
    labels.get(key).filter(|value| !value.is_empty()).cloned()
}

fn booted_from(labels: &HashMap<String, String>, image_id: Option<String>) -> Option<String> {
    // A container inherits its image's labels.
    label(labels, COPY_OF).or(image_id.filter(|_| is_snapshot(labels)))
}

fn state(status: &str) -> State {
    match status {
        "restarting" => State::Starting,
        "running" => State::Running,
        "paused" => State::Paused,
        "stopping" | "removing" => State::Stopping,
        "created" | "exited" | "stopped" => State::Stopped,
        _ => State::Unknown,
    }
}

fn url(port: impl std::fmt::Display) -> String {
    format!("http://{LOOPBACK}:{port}")
}
