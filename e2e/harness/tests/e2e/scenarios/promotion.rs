//! Making a golden from a Workspace: what its forks get, and what becomes of the source.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding as Binding;
use sandyard_api::golden::{GoldenImageStatus, RevisionPhase};
use sandyard_api::workspace::WorkspacePhase;
use sandyard_api::{Environment, GoldenImage, Reason, Workspace, annotations, policies};
use sandyard_e2e::{eventually, source_file, with_cleanup};
use sandyard_providers::State;
use sandyard_sim::{Effect, Fault, Op};
use serde_json::{Value, json};

use super::goldens::has_revisions;
use super::restarts::with_kills;
use super::world::{World, message};

scenarios! {
    vercel => [
        a_fork_has_the_sources_files_and_nothing_of_its_user,
        a_sleeping_source_is_copied_as_it_lies_and_left_asleep,
        a_failed_promotion_publishes_nothing_and_gives_the_source_back,
        with_a_slow_stop_nothing_is_copied_or_forked_early,
        the_agent_on_the_copied_disk_is_not_run,
    ],
    docker => [
        a_sleeping_source_is_copied_as_it_lies_and_left_asleep,
        a_failed_promotion_publishes_nothing_and_gives_the_source_back,
    ],
    docker_without_root => [a_fork_has_the_sources_files_and_nothing_of_its_user],
    light => [
        the_source_is_held_until_it_is_copied_or_the_golden_goes,
        a_source_that_cannot_be_copied_is_named,
        a_source_that_could_not_start_again_is_not_stopped,
        promoting_takes_the_verb_connect,
    ],
    alone => [a_kill_after_any_vendor_call_of_a_promotion_converges, nothing_is_promoted_without_the_policy],
}
on!(group elsewhere [
    a_fork_has_the_sources_files_and_nothing_of_its_user,
    a_sleeping_source_is_copied_as_it_lies_and_left_asleep,
    a_failed_promotion_publishes_nothing_and_gives_the_source_back,
]: blaxel e2b runtime);

impl World {
    /// The GoldenImage `web`, promoted from `alice`. `more` is further lines of its spec.
    pub async fn promote(&self, more: &str) -> Result<()> {
        let source = "source: {workspaceRef: {name: alice}}";
        let spec = format!("providerRef: {{name: {}}}\n{source}\n{more}", self.provider());
        self.put::<GoldenImage>("web", &spec).await
    }

    /// A Ready Workspace from the golden `web`, in an Environment that has nothing else.
    pub async fn fork(&self, name: &str) -> Result<String> {
        let source = "source: {goldenImageRef: {name: web}}";
        let spec = format!("providerRef: {{name: {}}}\n{source}", self.provider());
        self.put::<Environment>("forks", &spec).await?;
        self.put::<Workspace>(name, "{environmentRef: {name: forks}, power: Running}").await?;
        self.vm_of(name).await
    }

    pub async fn published(&self, revision: u32) -> Result<GoldenImageStatus> {
        let is_over = |status: &GoldenImageStatus| {
            status.latest_revision == Some(revision) && status.operation.is_none()
        };
        let status = self.until::<GoldenImage>("web", &format!("past {revision}"), is_over).await?;
        anyhow::ensure!(status.current_revision == Some(revision), message(&status.summary));
        Ok(status)
    }

    /// The Workspace `alice`, from an image, after a script has run in it.
    pub async fn source(&self, spec: &str, script: &str) -> Result<String> {
        let count_boots = "sleepMode: Stop\nonBoot: [{name: count, run: echo boot >> boots.log}]";
        self.image_environment(count_boots).await?;
        let vm = self.ready_workspace("alice", spec).await?;
        self.sh("alice", script).await.map(|_| vm)
    }
}

async fn is_running_again(world: &World) -> Result<()> {
    world.reason::<Workspace>("alice", Reason::Running).await.map(drop)
}

async fn a_fork_has_the_sources_files_and_nothing_of_its_user(world: &World) -> Result<()> {
    world.put_secret("mine", &[("TOKEN", "alices-own-token")]).await?;
    let script = "echo work > notes; echo alices-own-token > .env; touch local.json
        mkdir -p ~/.ssh ~/.config/nvim; touch ~/.ssh/id ~/.bash_history ~/.bashrc ~/.config/nvim/init
        mkdir -p app/.git; git config --file app/.git/config remote.origin.url https://me:pw@host/app";
    let alice =
        world.source("power: OnDemand\nenvFrom: [{secretRef: {name: mine}}]", script).await?;
    let check = "checks: [{name: clean, run: 'test -s notes -a -z \"$TOKEN\"'}]";
    world
        .promote(&format!("scrub: [/workspace/local.json]\nkeep: [~/.config/nvim]\n{check}"))
        .await?;
    let mut revision = world.published(1).await?.revisions.remove(0);

    let bob = world.fork("bob").await?;
    let listing = "echo $(ls -A . ~ ~/.config | grep -v :)";
    assert_eq!(world.sh("bob", listing).await?, "app boots.log notes .bashrc .config nvim");
    let origin = world.sh("bob", "git config --file app/.git/config remote.origin.url").await?;
    assert_eq!(origin, "https://host/app");
    let state = world.sh("bob", "cat /var/lib/sandyard/*").await?;
    assert!(!state.contains(&alice) && state.contains(&format!("of {bob}")), "{state}");
    let dropped = revision.provenance.take().context("no provenance")?.dropped;
    for end in ["/workspace/local.json", "/workspace/.env", "/.ssh", "/.bash_history"] {
        assert!(dropped.iter().any(|path| path.ends_with(end)), "{end}: {dropped:?}");
    }
    assert_eq!(revision.promoted_from.as_deref(), Some("alice"));
    let (source, fork) = (world.site.vm(&alice).await?, world.site.vm(&bob).await?);
    assert_eq!((fork.size, fork.region), (source.size, source.region));

    is_running_again(world).await?;
    assert_eq!(world.sh("alice", "cat .env local.json ~/.ssh/id").await?, "alices-own-token");
    Ok(())
}

async fn a_sleeping_source_is_copied_as_it_lies_and_left_asleep(world: &World) -> Result<()> {
    let alice = world.source("", "echo one > notes").await?;
    world.power("alice", "Stopped").await?;
    world.power("alice", "OnDemand").await?;
    let asleep = world.site.vm(&alice).await?;
    assert!(matches!(asleep.state, State::Stopped | State::Paused), "{asleep:?}");

    world.promote("").await?;
    world.published(1).await?;
    world.fork("bob").await?;
    assert_eq!(world.sh("bob", "cat notes").await?, "one");
    world.reason::<Workspace>("alice", Reason::Stopped).await?;
    let after = world.site.vm(&alice).await?;
    assert_eq!((after.state, after.boot), (State::Stopped, asleep.boot));

    // Awake on demand, it comes back awake, and the next revision has what was written since.
    world.grant("alice", json!({"wake": true})).await?;
    world.sh("alice", "echo two > notes; touch ~/.netrc").await?;
    world.annotate::<GoldenImage>("web", annotations::REBUILD, "1").await?;
    world.published(2).await?;
    is_running_again(world).await?;
    assert_eq!(world.sh("alice", "cat notes ~/.netrc; wc -l < boots.log").await?, "two\n3");
    world.fork("carol").await?;
    assert_eq!(world.sh("carol", "cat notes; test ! -e ~/.netrc").await?, "two");
    Ok(())
}

async fn a_failed_promotion_publishes_nothing_and_gives_the_source_back(
    world: &World,
) -> Result<()> {
    world.put_secret("mine", &[("TOKEN", "alices-own-token")]).await?;
    world.source("envFrom: [{secretRef: {name: mine}}]", "ln -s /proc door").await?;
    world.promote("").await?;
    world.published(1).await?;
    is_running_again(world).await?;
    world.sh("alice", "echo alices-own-token > saved.txt").await?;

    for (scrub, reason, named) in [
        ("/workspace/door/version", Reason::ScrubFailed, "/workspace/door/version leads to /proc"),
        ("/workspace/other", Reason::SecretOnDisk, "TOKEN was left in /workspace/saved.txt"),
    ] {
        world.promote(&format!("scrub: [{scrub}]")).await?;
        let failed = world.reason::<GoldenImage>("web", reason).await?;
        assert!(message(&failed.summary).contains(named), "{failed:?}");
        assert_eq!((failed.current_revision, failed.failure.unwrap().retry_at), (Some(1), None));
        is_running_again(world).await?;
        eventually("the unscrubbed copy to go", async || {
            Ok((world.site.vms().await?.len() == 2).then_some(()))
        })
        .await?;
    }

    world.sh("alice", "rm saved.txt").await?;
    world.annotate::<GoldenImage>("web", annotations::RETRY, "1").await?;
    has_revisions(world, &[(1, RevisionPhase::Ready), (4, RevisionPhase::Ready)]).await.map(drop)
}

async fn with_a_slow_stop_nothing_is_copied_or_forked_early(world: &World) -> Result<()> {
    let sim = world.site.sim();
    let alice = world.source("", "echo old > notes").await?;
    world.power("alice", "Stopped").await?;
    world.power("alice", "Running").await?;
    world.sh("alice", "echo last > notes; touch ~/.netrc").await?;
    sim.switch(|switches| switches.stop_delay = Duration::from_millis(1500)).await?;

    // It is already stopping, and its current snapshot is still the old one.
    world.edit::<Workspace>("alice", json!({"power": "Stopped"})).await?;
    let is_stopping =
        |phase| matches!(phase, Some(WorkspacePhase::Stopping | WorkspacePhase::Stopped));
    world.until::<Workspace>("alice", "stopping", |status| is_stopping(status.phase)).await?;
    world.promote("checks: [{name: scrubbed, run: test ! -e ~/.netrc}]").await?;
    world.fork("bob").await?;
    assert_eq!(world.sh("bob", "cat notes; test ! -e ~/.netrc").await?, "last");
    assert_eq!(world.view(&alice).await?.boots, 2);

    // The snapshot that was copied is the source's own, and outlives the golden.
    world.delete::<Workspace>("bob").await?;
    world.delete::<GoldenImage>("web").await?;
    world.power("alice", "Running").await?;
    assert_eq!(world.sh("alice", "cat notes ~/.netrc").await?, "last");
    Ok(())
}

async fn the_agent_on_the_copied_disk_is_not_run(world: &World) -> Result<()> {
    let replace = "agent=$(ls /var/tmp/sandyard-agent-*); rm $agent
        printf '#!/bin/sh\\ntouch /workspace/ran\\n' > $agent; chmod +x $agent";
    world.source("", replace).await?;
    world.power("alice", "Stopped").await?;
    world.promote("checks: [{name: unused, run: test ! -e ran}]").await?;
    world.published(1).await.map(drop)
}

async fn the_source_is_held_until_it_is_copied_or_the_golden_goes(world: &World) -> Result<()> {
    let sim = world.site.sim();
    world.image_environment("").await?;
    let alice = world.ready_workspace("alice", "power: OnDemand").await?;
    for is_given_up in [true, false] {
        sim.fault(Fault::always(Op::Fork, Effect::Status { status: 503, retry_after: None }))
            .await?;
        world.promote("").await?;
        world.reason::<GoldenImage>("web", Reason::ProviderUnavailable).await?;
        let asked = world.ask("alice", json!({"wake": true})).await?;
        world.let_it_look().await?;
        world.reason::<Workspace>("alice", Reason::Promoting).await?;
        assert_eq!(world.site.vm(&alice).await?.state, State::Stopped);

        match is_given_up {
            true => world.begin_deleting::<GoldenImage>("web").await?,
            false => sim.clear_faults().await?,
        }
        assert_eq!(world.answer(&asked).await?.running, Some(true));
        if is_given_up {
            world.forget::<GoldenImage>("web").await?;
        }
    }
    world.published(1).await.map(drop)
}

async fn a_source_that_cannot_be_copied_is_named(world: &World) -> Result<()> {
    let waits_as = async |words: &str| {
        let says_so = |status: &GoldenImageStatus| message(&status.summary).contains(words);
        let status = world.until::<GoldenImage>("web", words, says_so).await?;
        assert_eq!(
            (status.summary.reason(), status.revisions),
            (Some(Reason::SourceNotReady), vec![])
        );
        anyhow::Ok(())
    };
    world.promote("").await?;
    waits_as("alice does not exist").await?;
    world.workspace("alice", "suspend: true").await?;
    waits_as("alice is suspended").await?;
    world.workspace("alice", "").await?;
    waits_as("alice has no disk yet").await?;

    for (more, named) in [
        ("scrub: [/workspace/../etc]", "spec.scrub[0]"),
        ("scrub: [relative]", "spec.scrub[0]"),
        ("scrub: [/]", "spec.scrub[0]"),
        ("keep: [/etc/ssh]", "must start with ~/"),
        ("regions: [iad1]", "cannot leave its Workspace's region"),
    ] {
        let refusal = world.promote(more).await.expect_err(more).to_string();
        assert!(refusal.contains(named), "{refusal}");
    }
    world.image_environment("").await?;
    world.published(1).await.map(drop)
}

fn manifest(world: &World, source: &str, annotations: Value) -> Value {
    json!({
        "apiVersion": "sandyard.dev/v1alpha1", "kind": "GoldenImage",
        "metadata": {"name": "web", "annotations": annotations},
        "spec": {"providerRef": {"name": world.provider()}, "source": {"workspaceRef": {"name": source}}},
    })
}

async fn promoting_takes_the_verb_connect(world: &World) -> Result<()> {
    let rule = |resource, verbs: &[&str]| json!({"apiGroups": ["sandyard.dev"], "resources": [resource], "verbs": verbs});
    world.allow("team", rule("goldenimages", &["create", "get", "patch"])).await?;
    let mut connect = rule("workspaces", &["connect"]);
    connect["resourceNames"] = json!(["alice"]);
    world.allow("lead", connect).await?;

    let with = |annotations| manifest(world, "alice", annotations);
    let mut keeps_keys = with(json!({}));
    keeps_keys["spec"]["keep"] = json!(["~/.ssh"]);
    for (user, manifest, is_allowed) in [
        ("other", with(json!({})), false),
        ("lead", with(json!({})), true),
        ("lead", manifest(world, "bob", json!({})), false),
        ("other", keeps_keys, false),
        ("other", with(json!({annotations::REBUILD: "1"})), false),
        ("other", with(json!({annotations::RETRY: "1"})), false),
        ("other", with(json!({"note": "promotes nothing"})), true),
        ("lead", with(json!({annotations::RETRY: "1"})), true),
        ("other", with(json!({})), false),
    ] {
        let denial = world.apply_as(user, &manifest).await.err().map(|error| error.to_string());
        assert_eq!(denial.is_none(), is_allowed, "{user}: {manifest}: {denial:?}");
        assert!(denial.is_none_or(|denial| denial.contains("needs the verb connect on workspace")));
    }
    Ok(())
}

async fn nothing_is_promoted_without_the_policy(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let alice = world.ready_workspace("alice", "").await?;
    let cluster = &world.stack.cluster;
    let probe = manifest(world, "alice", json!({policies::PROBE: ""})).to_string();
    let is_in_force = async |wanted| {
        eventually("the policy to follow", async || {
            let args = ["-n", &world.namespace, "apply", "--dry-run=server", "-f", "-"];
            Ok((cluster.kubectl(&args, &probe).await.is_err() == wanted).then_some(()))
        })
        .await
    };
    let install = async || {
        let args = ["apply", "--server-side", "--force-conflicts", "-f", "-"];
        cluster.kubectl(&args, &source_file("crds/sandyard.yaml")?).await?;
        is_in_force(true).await
    };
    let scenario = async {
        let only_audit = json!({"spec": {"validationActions": ["Audit"]}});
        world.patch::<Binding>(policies::PROMOTION, only_audit).await?;
        is_in_force(false).await?;
        world.promote("").await?;
        world.reason::<GoldenImage>("web", Reason::PolicyMissing).await?;

        // One that slipped in is not made good by the policy's return.
        world.delete::<Binding>(policies::PROMOTION).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        install().await?;
        world.promote("revisionHistoryLimit: 1").await?;
        assert_eq!(world.reason::<GoldenImage>("web", Reason::PolicyMissing).await?.revisions, []);
        assert_eq!(world.view(&alice).await?.boots, 1);

        world.delete::<GoldenImage>("web").await?;
        world.promote("").await?;
        world.published(1).await.map(drop)
    };
    with_cleanup(scenario, install()).await
}

async fn a_kill_after_any_vendor_call_of_a_promotion_converges(world: &World) -> Result<()> {
    world.source("power: OnDemand", "echo work > notes; touch ~/.netrc").await?;
    with_kills(world, async {
        world.promote("").await?;
        world.published(1).await?;
        is_running_again(world).await
    })
    .await?;
    assert_eq!(world.sh("alice", "cat notes ~/.netrc; wc -l < boots.log").await?, "work\n2");
    assert_eq!(world.site.vms().await?.len(), 2);
    world.fork("bob").await?;
    assert_eq!(world.sh("bob", "cat notes; test ! -e ~/.netrc").await?, "work");
    Ok(())
}

async fn a_source_that_could_not_start_again_is_not_stopped(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let alice = world.ready_workspace("alice", "").await?;
    world.workspace("alice", "envFrom: [{secretRef: {name: mine}}]").await?;
    world.reason::<Workspace>("alice", Reason::SecretNotFound).await?;
    world.promote("").await?;
    let refused = world.reason::<GoldenImage>("web", Reason::SecretNotFound).await?;
    assert_eq!((refused.revisions, world.site.vm(&alice).await?.state), (vec![], State::Running));
    world.put_secret("mine", &[("A", "b")]).await?;
    world.published(1).await.map(drop)
}
