//! Who gets a token, and what it opens.

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use k8s_openapi::api::core::v1::Secret;
use sandyard_api::access::AccessRequestStatus;
use sandyard_api::conditions::{READY, STALLED};
use sandyard_api::{AccessRequest, Reason, Workspace, annotations, policies};
use sandyard_e2e::cluster::OPERATOR_NAMESPACE;
use sandyard_e2e::{eventually, http, source_file, unique};
use sandyard_protocol::grant::{Grant, OneTimeKey};
use sandyard_protocol::routes;
use serde_json::{Value, json};

use super::boot::assert_written_nowhere;
use super::world::World;

scenarios! {
    vercel => [a_token_opens_only_its_own_workspace_and_scopes, a_dead_agent_is_started_again_for_whoever_asks],
    docker => [a_token_opens_only_its_own_workspace_and_scopes],
    light => [
        access_takes_the_verb_connect_or_being_an_owner,
        naming_a_secret_takes_the_right_to_read_it,
        a_request_is_bound_to_one_workspace_and_removed_when_it_expires,
        a_request_that_cannot_be_met_says_why,
    ],
    alone => [nothing_is_granted_without_the_policies, a_rotated_key_cuts_nothing_off_and_a_deleted_one_revokes],
}

/// An AccessRequest that has been made.
pub struct Asked {
    pub name: String,
    key: OneTimeKey,
}

fn manifest(workspace: &str, more: Value) -> (Value, Asked) {
    let asked = Asked { name: unique("request"), key: OneTimeKey::generate() };
    let mut spec = json!({"workspaceRef": {"name": workspace}, "publicKey": asked.key.public_key(), "scopes": ["exec"]});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    (
        json!({"apiVersion": "sandyard.dev/v1alpha1", "kind": "AccessRequest", "metadata": {"name": asked.name}, "spec": spec}),
        asked,
    )
}

impl World {
    /// `more` goes into the spec, which otherwise asks for `exec`.
    pub async fn ask(&self, workspace: &str, more: Value) -> Result<Asked> {
        let (request, asked) = manifest(workspace, more);
        self.apply_value(request).await.map(|()| asked)
    }

    pub async fn answer(&self, asked: &Asked) -> Result<AccessRequestStatus> {
        let is_final = |status: &AccessRequestStatus| {
            status.summary.is_true(READY) || status.summary.is_true(STALLED)
        };
        self.until::<AccessRequest>(&asked.name, "answered", is_final).await
    }

    pub async fn grant(&self, workspace: &str, more: Value) -> Result<Grant> {
        let asked = self.ask(workspace, more).await?;
        let answer = self.answer(&asked).await?;
        Ok(asked
            .key
            .open(answer.sealed.as_ref().with_context(|| format!("refused: {answer:?}"))?)?)
    }

    async fn refusal(&self, workspace: &str, more: Value) -> Result<Option<Reason>> {
        let answer = self.answer(&self.ask(workspace, more).await?).await?;
        assert_eq!(answer.sealed, None);
        Ok(answer.summary.reason())
    }

    /// Applies a manifest as a user who is in the group `team`.
    pub async fn apply_as(&self, user: &str, manifest: &Value) -> Result<String> {
        let args = [
            "-n",
            &self.namespace,
            "--as",
            user,
            "--as-group",
            "team",
            "apply",
            "--validate=false",
            "-f",
            "-",
        ];
        self.stack.cluster.kubectl(&args, &manifest.to_string()).await
    }

    /// `subject` is a user, or else the group `team`.
    pub async fn allow(&self, subject: &str, rule: Value) -> Result<()> {
        let (name, group) = (unique("role"), "rbac.authorization.k8s.io");
        let kind = if subject == "team" { "Group" } else { "User" };
        self.apply_value(json!({"apiVersion": format!("{group}/v1"), "kind": "Role", "metadata": {"name": name}, "rules": [rule]})).await?;
        self.apply_value(json!({
            "apiVersion": format!("{group}/v1"), "kind": "RoleBinding", "metadata": {"name": name},
            "roleRef": {"apiGroup": group, "kind": "Role", "name": name}, "subjects": [{"apiGroup": group, "kind": kind, "name": subject}],
        }))
        .await
    }
}

async fn status_of(url: &Option<String>, route: &str, token: &str) -> Result<u16> {
    let url = url.as_ref().context("no address")?;
    Ok(http()?.get(format!("{url}{route}")).bearer_auth(token).send().await?.status().as_u16())
}

async fn a_token_opens_only_its_own_workspace_and_scopes(world: &World) -> Result<()> {
    world
        .image_environment(
            "services: [{name: idle, run: sleep 600}, {name: web, run: sleep 600, port: 3000}]",
        )
        .await?;
    // Asked for before there is a VM, they are answered once there is.
    world.workspace("alice", "").await?;
    world.workspace("bob", "").await?;
    let alice =
        world.grant("alice", json!({"scopes": ["exec", "terminal", "preview:web"]})).await?;
    let bob = world.grant("bob", json!({})).await?;
    assert_eq!(alice.url, world.ready::<Workspace>("alice").await?.url);

    let (tasks, terminals) =
        (sandyard_protocol::tasks::TASKS, sandyard_protocol::terminal::TERMINALS);
    assert_eq!(status_of(&alice.url, tasks, &alice.token).await?, 200);
    assert_eq!(status_of(&alice.url, tasks, &bob.token).await?, 401);
    assert_eq!(status_of(&bob.url, terminals, &bob.token).await?, 401);
    assert_eq!(status_of(&alice.url, routes::BOOT, &alice.token).await?, 401);
    let token_of = |scope: &str| alice.links[scope].rsplit_once("token=").unwrap().1;
    assert_eq!(status_of(&alice.url, terminals, token_of("terminal")).await?, 200);
    assert_eq!(status_of(&alice.url, tasks, token_of("terminal")).await?, 401);
    assert_eq!(status_of(&alice.url, routes::INFO, token_of("preview:web")).await?, 401);

    let link = http()?.get(&alice.links["preview:web"]).send().await?;
    assert!(
        link.status().is_redirection() && link.headers().contains_key("set-cookie"),
        "{link:?}"
    );
    assert!(!format!("{:?}", world.list::<AccessRequest>().await?).contains(&alice.token));
    Ok(())
}

async fn a_dead_agent_is_started_again_for_whoever_asks(world: &World) -> Result<()> {
    world.image_environment("onBoot: [{name: count, run: echo boot >> boots.log}]").await?;
    world.ready_workspace("alice", "").await?;
    world.sh("alice", "for p in /proc/[0-9]*; do case $(readlink $p/exe) in *sandyard-agent*) kill -9 ${p#/proc/};; esac; done").await?;
    let grant = world.grant("alice", json!({})).await?;
    assert_eq!(status_of(&grant.url, routes::INFO, &grant.token).await?, 200);
    assert_eq!(world.sh("alice", "cat boots.log").await?, "boot");
    assert_written_nowhere(world, &grant.token).await
}

async fn access_takes_the_verb_connect_or_being_an_owner(world: &World) -> Result<()> {
    world.image_environment("").await?;
    world.ready_workspace("mine", "owners: [{kind: User, name: owner}]").await?;
    world.ready_workspace("ours", "owners: [{kind: Group, name: team}]").await?;
    let rule = |resource, verbs: &[&str]| json!({"apiGroups": ["sandyard.dev"], "resources": [resource], "verbs": verbs});
    world.allow("team", rule("accessrequests", &["create", "get", "patch"])).await?;
    let mut connect = rule("workspaces", &["connect"]);
    connect["resourceNames"] = json!(["mine"]);
    world.allow("support", connect).await?;

    let owner = |kind, name| json!({"asOwner": {"kind": kind, "name": name}});
    for (user, workspace, more, expected) in [
        ("support", "mine", json!({}), "Granted"),
        ("support", "ours", json!({}), "needs the verb connect"),
        ("owner", "mine", owner("User", "owner"), "Granted"),
        ("other", "ours", owner("Group", "team"), "Granted"),
        ("other", "mine", json!({}), "needs the verb connect"),
        ("other", "mine", owner("User", "owner"), "must be the caller"),
        ("other", "mine", owner("Group", "owner"), "must be the caller"),
        ("other", "mine", owner("User", "other"), "NotAnOwner"),
        ("other", "mine", owner("Group", "team"), "NotAnOwner"),
    ] {
        let (mut request, asked) = manifest(workspace, more);
        let outcome = match world.apply_as(user, &request).await {
            Ok(_) => {
                request["spec"]["publicKey"] = json!(OneTimeKey::generate().public_key());
                assert!(
                    world
                        .apply_as("other", &request)
                        .await
                        .unwrap_err()
                        .to_string()
                        .contains("immutable")
                );
                format!("{:?}", world.answer(&asked).await?.summary.reason())
            }
            Err(denial) => denial.to_string(),
        };
        assert!(outcome.contains(expected), "{user} at {workspace}: {outcome}");
    }
    Ok(())
}

async fn naming_a_secret_takes_the_right_to_read_it(world: &World) -> Result<()> {
    world.allow("team", json!({"apiGroups": ["sandyard.dev"], "resources": ["*"], "verbs": ["create", "get", "patch"]})).await?;
    let readable: Vec<_> = (0..16).map(|number| format!("mine-{number}")).collect();
    world.allow("user", json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": readable})).await?;
    let object = |kind: &str, spec| json!({"apiVersion": "sandyard.dev/v1alpha1", "kind": kind, "metadata": {"name": "it"}, "spec": spec});
    let whole = |names: &[String]| {
        json!(names.iter().map(|name| json!({"secretRef": {"name": name}})).collect::<Vec<_>>())
    };
    let workspace = |names: &[String], power| {
        object(
            "Workspace",
            json!({"environmentRef": {"name": "e"}, "envFrom": whole(names), "power": power}),
        )
    };

    let (provider, theirs) = (json!({"name": "p"}), ["theirs".to_owned()]);
    let key = json!([{"name": "A", "value": "b"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "theirs", "key": "k"}}}]);
    let repository = json!({"url": "https://git.example/r.git", "secretRef": {"name": "theirs"}});
    for manifest in [
        workspace(&[&readable[..15], &theirs].concat(), "Running"),
        object("Environment", json!({"providerRef": provider, "env": key})),
        object("Environment", json!({"providerRef": provider, "repository": repository})),
        object(
            "GoldenImage",
            json!({"providerRef": provider, "source": {"build": {"envFrom": whole(&theirs)}}}),
        ),
    ] {
        let denial = world.apply_as("user", &manifest).await.unwrap_err().to_string();
        assert!(denial.contains("needs the verb get on secret theirs"), "{denial}");
    }
    let too_many = world
        .apply_as("user", &workspace(&[&readable[..], &theirs].concat(), "Running"))
        .await
        .unwrap_err();
    assert!(too_many.to_string().contains("more than 16"), "{too_many}");

    world.apply_as("user", &object("Environment", json!({"providerRef": provider}))).await?;
    world.apply_as("user", &workspace(&[&readable[..], &readable[..]].concat(), "Running")).await?;
    world.apply_as("other", &workspace(&readable, "Stopped")).await.map(drop)
}

async fn a_request_is_bound_to_one_workspace_and_removed_when_it_expires(
    world: &World,
) -> Result<()> {
    // With no Environment yet, the request has to wait.
    world.workspace("alice", "").await?;
    let first = world.get::<Workspace>("alice").await?.metadata.uid;
    let asked = world.ask("alice", json!({})).await?;
    world
        .until::<AccessRequest>(&asked.name, "admitted", |status| status.workspace_uid == first)
        .await?;
    world.delete::<Workspace>("alice").await?;
    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;
    assert_eq!(world.answer(&asked).await?.summary.reason(), Some(Reason::WorkspaceNotFound));
    let by_uid = json!({"workspaceRef": {"name": "alice", "uid": first}});
    assert_eq!(world.refusal("alice", by_uid).await?, Some(Reason::WorkspaceNotFound));

    let brief = world.ask("alice", json!({"ttl": "5s"})).await?;
    let answer = world.answer(&brief).await?;
    let token = brief.key.open(&answer.sealed.unwrap())?.token;
    world.gone::<AccessRequest>(&brief.name).await?;
    assert_eq!(status_of(&answer.url, routes::INFO, &token).await?, 401);
    Ok(())
}

async fn a_request_that_cannot_be_met_says_why(world: &World) -> Result<()> {
    world.image_environment("services: [{name: web, run: serve, port: 80}]").await?;
    world.ready_workspace("alice", "").await?;
    for (more, named) in [
        (json!({"ttl": "11m"}), "spec.ttl"),
        (json!({"ttl": "1d", "scopes": ["exec", "preview:web"]}), "spec.ttl"),
        (json!({"ttl": "8d", "scopes": ["preview:web"]}), "spec.ttl"),
        (json!({"scopes": ["admin"]}), "spec.scopes[0]"),
        (json!({"scopes": []}), "spec.scopes"),
        (json!({"publicKey": "short"}), "spec.publicKey"),
    ] {
        let refusal = world.ask("alice", more).await.err().context(named)?.to_string();
        assert!(refusal.contains(named), "{refusal}");
    }
    world.grant("alice", json!({"ttl": "7d", "scopes": ["preview:web"]})).await?;

    world.power("alice", "Stopped").await?;
    for (workspace, more, reason) in [
        ("nobody", json!({}), Reason::WorkspaceNotFound),
        ("alice", json!({"scopes": ["preview:other"]}), Reason::ServiceNotFound),
        ("alice", json!({"publicKey": format!("{}=", "A".repeat(43))}), Reason::InvalidData),
        ("alice", json!({"wake": true}), Reason::KeptStopped),
    ] {
        assert_eq!(world.refusal(workspace, more).await?, Some(reason));
    }
    Ok(())
}

async fn nothing_is_granted_without_the_policies(world: &World) -> Result<()> {
    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;
    let lie_is_denied = async |denied| {
        let lie = || json!({"asOwner": {"kind": "User", "name": "nobody"}});
        eventually("the policy to follow", async || {
            Ok((world.ask("alice", lie()).await.is_err() == denied).then_some(()))
        })
        .await
    };
    let install = async || {
        world
            .stack
            .cluster
            .kubectl(
                &["apply", "--server-side", "--force-conflicts", "-f", "-"],
                &source_file("crds/sandyard.yaml")?,
            )
            .await?;
        lie_is_denied(true).await
    };
    let scenario = async {
        world
            .patch::<ValidatingAdmissionPolicyBinding>(
                policies::ACCESS,
                json!({"spec": {"validationActions": ["Audit"]}}),
            )
            .await?;
        lie_is_denied(false).await?;
        assert_eq!(world.refusal("alice", json!({})).await?, Some(Reason::PolicyMissing));

        // One that slipped in is not made good by the policy's return.
        world.stack.kill_operator().await;
        world.delete::<ValidatingAdmissionPolicyBinding>(policies::ACCESS).await?;
        let unchecked = world.ask("alice", json!({})).await?;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        install().await?;
        world.stack.start_operator().await?;
        assert_eq!(world.answer(&unchecked).await?.summary.reason(), Some(Reason::PolicyMissing));
        world.grant("alice", json!({})).await?;

        world.delete::<ValidatingAdmissionPolicyBinding>(policies::SECRETS).await?;
        assert_eq!(world.refusal("alice", json!({})).await?, Some(Reason::PolicyMissing));
        Ok(())
    };
    sandyard_e2e::with_cleanup(scenario, install()).await
}

async fn a_rotated_key_cuts_nothing_off_and_a_deleted_one_revokes(world: &World) -> Result<()> {
    const KEY: &str = "sandyard-signing-key";
    let keys = world.stack.cluster.tenant(OPERATOR_NAMESPACE).await?;
    world.image_environment("onBoot: [{name: count, run: echo boot >> boots.log}]").await?;
    world.ready_workspace("alice", "").await?;
    let old = world.grant("alice", json!({})).await?;
    let health = async || {
        anyhow::Ok(
            http()?
                .get(format!("{}{}", old.url.as_ref().unwrap(), routes::HEALTH))
                .send()
                .await?
                .json::<sandyard_protocol::Health>()
                .await?,
        )
    };
    let retrusted = async |from: &sandyard_protocol::Health| {
        eventually("new trust", async || {
            Ok(Some(health().await?).filter(|now| now.trust != from.trust))
        })
        .await
    };
    let at_first = health().await?;

    keys.annotate::<Secret>(KEY, annotations::ROTATE, "1").await?;
    let rotated = retrusted(&at_first).await?;
    let new = world.grant("alice", json!({})).await?;
    for token in [&old.token, &new.token] {
        assert_eq!(status_of(&old.url, routes::INFO, token).await?, 200);
    }

    keys.begin_deleting::<Secret>(KEY).await?;
    let replaced = retrusted(&rotated).await?;
    let newest = world.grant("alice", json!({})).await?;
    for (token, status) in [(&old.token, 401), (&new.token, 401), (&newest.token, 200)] {
        assert_eq!(status_of(&old.url, routes::INFO, token).await?, status);
    }
    assert_eq!(
        (replaced.boot_id, world.sh("alice", "cat boots.log").await?.as_str()),
        (at_first.boot_id, "boot")
    );
    Ok(())
}
