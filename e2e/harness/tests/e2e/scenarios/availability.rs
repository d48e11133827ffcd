//! Several replicas, and a way to the API server that fails.

use std::future::pending;
use std::sync::Arc;

use anyhow::Result;
use rustix::process::Signal;
use sandyard_api::Environment;
use sandyard_e2e::operator::Operator;
use tokio::sync::Notify;

use super::loopback::{Server, relay};
use super::world::World;

scenarios! {
    alone => [
        a_standby_takes_over_at_once_and_leaves_settled_objects_alone,
        a_leader_frozen_past_its_lease_calls_no_vendor,
        silent_connections_are_noticed_and_the_leader_carries_on,
    ],
}

async fn leads(operator: &Operator) -> Result<()> {
    operator.metric_reaches("sandyard_leader", &[], 1.0).await
}

async fn a_standby_takes_over_at_once_and_leaves_settled_objects_alone(
    world: &World,
) -> Result<()> {
    // No test waits for so long, so the lease never changes hands by running out.
    let replica =
        async || world.own_operator("--lease-duration 4m --inventory-interval 1s", &[]).await;
    let (mut first, second) = (replica().await?, replica().await?);
    world.put_secret("keys", &[("KEY", "one")]).await?;
    world.image_environment("envFrom: [{secretRef: {name: keys}}]").await?;
    world.ready_workspace("alice", "").await?;
    world
        .until::<Environment>("dev", "counted", |status| {
            status.workspaces.is_some_and(|all| all.running == 1)
        })
        .await?;
    leads(&first).await?;
    assert_eq!(second.get("/healthz").await? + &second.get("/readyz").await?, "ok\nstanding by\n");
    assert_eq!(second.metric("sandyard_leader", &[]).await?, 0.0);

    let writes = async || world.stack.cluster.writes(&["workspaces", "environments"]).await;
    let before = writes().await?;
    world.site.sim().clear_calls().await?;
    first.signal(Signal::TERM)?;
    assert!(first.ended().await?.success());
    leads(&second).await?;
    world.let_it_look().await?;
    assert_eq!((writes().await? - before, world.calls().await?), (0, vec![]));
    // A replica on the same host could also have told that the first had ended.
    assert!(first.log_since_start().contains("gave up the lease"));

    let third = replica().await?;
    drop(second);
    leads(&third).await?;
    world.ready_workspace("bob", "").await?;
    assert_eq!(world.site.vms().await?.len(), 2);
    Ok(())
}

async fn a_leader_frozen_past_its_lease_calls_no_vendor(world: &World) -> Result<()> {
    let route = Route::to_api_server(world).await?;
    let args = "--lease-duration 3s --inventory-interval 1s";
    let mut frozen = world.own_operator(args, &[("KUBECONFIG", &route.kubeconfig)]).await?;
    world.image_environment("").await?;
    world.ready::<Environment>("dev").await?;

    frozen.signal(Signal::STOP)?;
    let mut successor = world.own_operator("", &[]).await?;
    world.ready_workspace("alice", "").await?;
    // So that any call from here on is the frozen one's.
    successor.signal(Signal::TERM)?;
    successor.ended().await?;
    world.site.sim().clear_calls().await?;

    // Its next list is overdue, and it will be seconds before it hears from the API server.
    route.go_silent();
    frozen.signal(Signal::CONT)?;
    assert!(!frozen.ended().await?.success());
    assert!(frozen.log_since_start().contains("lost the lease"));
    assert_eq!(world.site.sim().calls().await?, []);
    Ok(())
}

async fn silent_connections_are_noticed_and_the_leader_carries_on(world: &World) -> Result<()> {
    let route = Route::to_api_server(world).await?;
    // The lease runs out before its own silent connection is given up.
    let args = "--lease-duration 3s --watch-timeout 2s";
    let operator = world.own_operator(args, &[("KUBECONFIG", &route.kubeconfig)]).await?;
    world.image_environment("").await?;
    world.ready::<Environment>("dev").await?;

    route.go_silent();
    world.ready_workspace("alice", "").await?;
    assert!(
        operator.metric("sandyard_watch_restarts_total", &[r#"kind="Workspace""#]).await? > 0.0
    );
    assert!(operator.log_since_start().contains("cannot renew the lease"));
    Ok(())
}

/// A load balancer that can forget the connections that it carries, and tell neither end.
struct Route {
    kubeconfig: String,
    forget: Arc<Notify>,
    _server: Server,
}

impl Route {
    async fn to_api_server(world: &World) -> Result<Self> {
        let port = world.api_server_port()?;
        let forget = Arc::new(Notify::new());
        let for_connections = forget.clone();
        let server = Server::tcp(move |mut stream| {
            let forgotten = for_connections.clone().notified_owned();
            async move {
                tokio::select! {
                    biased;
                    () = forgotten => pending().await,
                    ended = relay(&mut stream, port) => ended,
                }
            }
        })
        .await?;
        let kubeconfig = world.kubeconfig_with(|config| {
            let url = format!("https://127.0.0.1:{}", server.port);
            config["clusters"][0]["cluster"]["server"] = url.into();
        })?;
        Ok(Self { kubeconfig, forget, _server: server })
    }

    fn go_silent(&self) {
        self.forget.notify_waiters();
    }
}
