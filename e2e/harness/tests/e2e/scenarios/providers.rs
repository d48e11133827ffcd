//! A Provider's key, its tenants and its budget.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use sandyard_api::provider::ProviderPhase;
use sandyard_api::{Environment, GoldenImage, Provider, Reason, Workspace};
use sandyard_e2e::cluster::OPERATOR_NAMESPACE;
use sandyard_e2e::programs::simulator;
use sandyard_sim::{Effect, Fault, Op};
use serde_json::json;

use super::world::{World, message};

scenarios! {
    light => [
        a_wrong_or_missing_key_is_named_and_heals,
        the_namespace_selector_is_the_tenant_boundary,
        requests_per_minute_is_one_budget_for_the_account,
        a_vendor_that_hangs_holds_up_no_other,
    ],
}

/// A second Provider of the same installation. `spec` is merged into the first one's.
pub async fn sibling(world: &World, suffix: &str, spec: serde_json::Value) -> Result<String> {
    let (name, mut provider) = (format!("{}-{suffix}", world.provider()), world.site.provider());
    provider["metadata"]["name"] = json!(name);
    provider["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    world.apply_value(provider).await?;
    Ok(name)
}

async fn a_wrong_or_missing_key_is_named_and_heals(world: &World) -> Result<()> {
    world.site.sim().switch(|switches| switches.valid_key = Some("right-key".into())).await?;
    let refused = world.reason::<Provider>(world.provider(), Reason::Unauthorized).await?;
    assert!(
        refused.phase == Some(ProviderPhase::Unavailable)
            && message(&refused.summary).contains("key"),
        "{refused:?}"
    );
    world.image_environment("").await?;
    world.workspace("alice", "").await?;
    world.reason::<Workspace>("alice", Reason::Unauthorized).await?;

    world
        .stack
        .cluster
        .tenant(OPERATOR_NAMESPACE)
        .await?
        .delete::<Secret>(world.provider())
        .await?;
    let missing = world.reason::<Provider>(world.provider(), Reason::SecretNotFound).await?;
    assert!(
        message(&missing.summary).contains(&format!("{OPERATOR_NAMESPACE}/{}", world.provider())),
        "{missing:?}"
    );

    world.apply_value(world.site.secret("\u{feff}right-key\r\n").unwrap()).await?;
    world.ready::<Workspace>("alice").await.map(drop)
}

async fn the_namespace_selector_is_the_tenant_boundary(world: &World) -> Result<()> {
    let label = async |value| {
        world
            .patch::<Namespace>(&world.namespace, json!({"metadata": {"labels": {"team": value}}}))
            .await
    };
    world
        .edit::<Provider>(
            world.provider(),
            json!({"namespaceSelector": {"matchLabels": {"team": "web"}}}),
        )
        .await?;
    world.ready::<Provider>(world.provider()).await?;
    world.golden("true", "", "").await?;
    world.image_environment("").await?;
    world.workspace("alice", "").await?;
    world.reason::<GoldenImage>("web", Reason::NamespaceNotAllowed).await?;
    world.reason::<Environment>("dev", Reason::NamespaceNotAllowed).await?;
    world.reason::<Workspace>("alice", Reason::NamespaceNotAllowed).await?;
    assert_eq!(world.calls().await?, []);

    label("web").await?;
    let vm = world.vm_of("alice").await?;
    world.ready::<GoldenImage>("web").await?;
    world.power("alice", "Stopped").await?;

    // Once barred, a tenant can start nothing, but can still clear up.
    label("other").await?;
    world.reason::<Workspace>("alice", Reason::NamespaceNotAllowed).await?;
    world.edit::<Workspace>("alice", json!({"power": "Running"})).await?;
    world.reason::<Workspace>("alice", Reason::NamespaceNotAllowed).await?;
    assert_eq!(world.view(&vm).await?.boots, 1);
    tokio::try_join!(world.delete::<Workspace>("alice"), world.delete::<GoldenImage>("web"))?;
    world.site.emptied().await
}

async fn requests_per_minute_is_one_budget_for_the_account(world: &World) -> Result<()> {
    // Set on one Provider, it binds the other for the same account too.
    let limited = sibling(world, "limited", json!({"limits": {"requestsPerMinute": 600}})).await?;
    world.ready::<Provider>(&limited).await?;
    world.image_environment("").await?;
    world.site.sim().clear_calls().await?;
    let names: Vec<_> = (0..12).map(|number| format!("ws-{number}")).collect();
    futures::future::try_join_all(names.iter().map(|name| world.ready_workspace(name, ""))).await?;

    let calls = world.site.sim().calls().await?;
    let seconds = (calls[calls.len() - 1].at_ms - calls[0].at_ms) as f64 / 1000.0;
    // Ten a second, a burst of ten, and room for the first calls having been slow to arrive.
    assert!(
        calls.len() >= 48 && calls.len() as f64 <= 10.0 * seconds + 20.0,
        "{} calls in {seconds} s",
        calls.len()
    );
    Ok(())
}

async fn a_vendor_that_hangs_holds_up_no_other(world: &World) -> Result<()> {
    let stuck = simulator("vercel", &["--light"])?;
    stuck.fault(Fault::always(Op::Create, Effect::Hang)).await?;
    let provider = sibling(world, "stuck", json!({"endpoint": stuck.url()})).await?;
    let dead = sibling(world, "dead", json!({"endpoint": "http://127.0.0.1:1"})).await?;
    world.put::<Environment>("stuck", &format!("providerRef: {{name: {provider}}}")).await?;
    for number in 0..40 {
        world.put::<Workspace>(&format!("stuck-{number}"), "environmentRef: {name: stuck}").await?;
    }
    let slow = world.reason::<Workspace>("stuck-39", Reason::Provisioning).await?;
    assert_eq!(slow.operation.unwrap().step, "Creating the VM");

    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;
    assert!(world.event("alice", "ProviderUnchecked").await?.contains(&dead));
    let creates = stuck.calls().await?.into_iter().filter(|call| call.op == Op::Create);
    assert_eq!(creates.count(), 40, "all were still hanging in their first create");
    Ok(())
}
