//! The routes that make a sandbox or address one by name.

use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;

use super::Sim;
use super::config::{self, Config};
use super::error::{ApiError, Result, require};
use super::extract::{Body, Named, Query};
use super::gate::Team;
use super::wire::{self, Answer};
use crate::cloud::clock::pause;
use crate::cloud::{Account, Cloud, Error, Source, Spec};

pub async fn create(
    State(cloud): Sim,
    Team(team): Team,
    Body(mut config): Body<Config>,
) -> Result<Response> {
    let project = config.project_id.take();
    let project = project.ok_or_else(|| ApiError::bad_request("missing field `projectId`"))?;
    let mut base = config::defaults();
    let (source, delay) = match config.source.take() {
        None => (Source::Image, cloud.switches().create_delay),
        Some(config::Source::Snapshot { snapshot_id }) => {
            require(config.image.is_none(), "`image` cannot go with a snapshot")?;
            // The disk is all that is inherited: not even the region is.
            if let Ok(snapshot) = cloud.lock().snapshot(&team, &snapshot_id) {
                base.image.clone_from(&snapshot.image);
            }
            (Source::Snapshot(snapshot_id), cloud.switches().fork_delay)
        }
    };
    launch(cloud, Account { team, project }, config, base, source, delay).await
}

/// Takes the source's current snapshot, however old, and the bare image if there is none.
pub async fn fork(
    State(cloud): Sim,
    Named { account, name }: Named,
    Body(mut config): Body<Config>,
) -> Result<Response> {
    let (base, snapshot) = {
        let fleet = cloud.lock();
        let source = fleet.named(&account, &name)?;
        (Spec::clone(&source.spec), source.current_snapshot.clone())
    };
    // Whether an empty map clears or inherits is not known. Inheriting is the one that can hurt.
    config.env.take_if(|env| env.is_empty());
    config.tags.take_if(|tags| tags.is_empty());
    let source = snapshot.map_or(Source::Image, Source::Snapshot);
    launch(cloud, account, config, base, source, cloud.switches().fork_delay).await
}

async fn launch(
    cloud: &'static Cloud,
    account: Account,
    mut config: Config,
    base: Spec,
    source: Source,
    delay: Duration,
) -> Result<Response> {
    let name = config.take_name()?;
    let spec = config.over(base, cloud)?;
    let (answer, guest) = {
        let mut fleet = cloud.lock();
        let vm = fleet.create(account, name, spec, source);
        let vm = vm.map_err(|error| ApiError::starting(error, &cloud.switches()))?;
        (Answer::envelope(cloud, vm).send(), vm.boot.guest.clone())
    };
    guest.started().await?;
    pause(delay).await;
    Ok(answer)
}

#[derive(Deserialize)]
pub struct Wake {
    #[serde(default)]
    resume: bool,
}

impl Wake {
    /// Returns whether a session was started.
    async fn apply(&self, cloud: &'static Cloud, id: &str) -> Result<bool> {
        let resumed = if self.resume { cloud.resume(id).await } else { Ok(false) };
        resumed.map_err(|error| ApiError::starting(error, &cloud.switches()))
    }
}

pub async fn get(State(cloud): Sim, at: Named, Query(wake): Query<Wake>) -> Result<Response> {
    let id = cloud.lock().named(&at.account, &at.name)?.id.clone();
    let resumed = Some(wake.apply(cloud, &id).await?);
    Ok(Answer { resumed, ..Answer::envelope(cloud, cloud.lock().vm(&id)?) }.send())
}

pub async fn update(
    State(cloud): Sim,
    at: Named,
    Query(wake): Query<Wake>,
    Body(mut config): Body<Config>,
) -> Result<Response> {
    require(config.image.is_none(), "unknown field `image`")?;
    let id = {
        let mut fleet = cloud.lock();
        let vm = fleet.named(&at.account, &at.name)?;
        let id = vm.id.clone();
        let snapshot = config.current_snapshot_id.take();
        let spec = config.over(Spec::clone(&vm.spec), cloud)?;
        if let Some(snapshot) = snapshot {
            let disk = fleet.snapshot(&at.account.team, &snapshot)?.disk();
            disk.ok_or(Error::NotFound("snapshot"))?;
            fleet.make_current(&id, &snapshot)?;
        }
        fleet.update(&id, spec)?;
        id
    };
    wake.apply(cloud, &id).await?;
    let fleet = cloud.lock();
    let vm = fleet.vm(&id)?;
    let routes = Some(wire::routes(cloud, vm));
    Ok(Answer { sandbox: Some(vm.into()), routes, ..Answer::default() }.send())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    #[serde(default)]
    delete_orphan_snapshots: bool,
}

pub async fn delete(State(cloud): Sim, at: Named, Query(how): Query<Deletion>) -> Result<Response> {
    let vm = {
        let mut fleet = cloud.lock();
        let id = fleet.named(&at.account, &at.name)?.id.clone();
        fleet.delete(&id, how.delete_orphan_snapshots)?
    };
    vm.boot.guest.clone().halt().await;
    Ok(Answer { sandbox: Some((&vm).into()), ..Answer::default() }.send())
}
