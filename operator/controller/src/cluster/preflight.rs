//! One clear message at the start, in place of watches and writes that fail for ever.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};
use sandyard_api::{AccessRequest, Environment, GoldenImage, Provider, Workspace};

use super::{describe, rights, within};

const TIMEOUT: Duration = Duration::from_mins(1);

pub async fn preflight(client: Client, namespace: &str) -> anyhow::Result<()> {
    let missing = ask(rights::missing(&client, namespace)).await?;
    ensure!(
        missing.is_empty(),
        "the operator lacks the rights to {}; bind it to the chart's roles",
        missing.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
    );
    let missing = ask(missing_crds(&client)).await?;
    ensure!(
        missing.is_empty(),
        "the CRDs for {} are not installed; run `sandyard crds | kubectl apply --server-side -f -`",
        missing.join(", ")
    );
    ensure!(
        ask(Api::<Namespace>::all(client).get_opt(namespace)).await?.is_some(),
        "there is no namespace {namespace}; run `kubectl create namespace {namespace}`"
    );
    Ok(())
}

async fn missing_crds(client: &Client) -> kube::Result<Vec<String>> {
    let mut missing = Vec::new();
    for kind in [
        ApiResource::erase::<Provider>(&()),
        ApiResource::erase::<GoldenImage>(&()),
        ApiResource::erase::<Environment>(&()),
        ApiResource::erase::<Workspace>(&()),
        ApiResource::erase::<AccessRequest>(&()),
    ] {
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind);
        match api.list_metadata(&ListParams::default().limit(1)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => missing.push(kind.kind),
            listed => drop(listed?),
        }
    }
    Ok(missing)
}

async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    let answer = within(TIMEOUT, request).await;
    answer.map_err(|error| anyhow!("cannot use the API server: {}", describe(&error)))
}
