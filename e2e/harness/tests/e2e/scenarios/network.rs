//! What a workspace can reach, and the keys that the vendor's firewall adds on the way.

use std::future::IntoFuture;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, StatusCode};
use sandyard_api::network::KEYS_USABLE;
use sandyard_api::provider::ProviderStatus;
use sandyard_api::{Environment, GoldenImage, Provider, Reason, Workspace};
use sandyard_e2e::cluster::OPERATOR_NAMESPACE;
use sandyard_e2e::{eventually, source_file, unique};
use sandyard_protocol::exec::{ExecRequest, Status};
use sandyard_protocol::user::UserClient;
use sandyard_providers::State;
use sandyard_sim::{Effect, Fault, Headers, MockInternet, Op};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::boot::assert_written_nowhere;
use super::world::{World, message};

scenarios! {
    vercel => [
        the_guest_holds_a_placeholder_and_the_far_end_gets_the_key,
        a_personal_key_suppresses_only_its_own_providers_rule,
        a_rotated_key_reaches_running_workspaces_and_wakes_none,
        egress_is_open_or_a_list_or_nothing,
        only_the_forks_of_a_golden_get_keys,
        a_changed_variable_reaches_new_processes_without_a_restart,
        the_example_brokers_its_keys,
    ],
    light => [a_bad_key_is_a_condition_and_heals, rules_that_the_vendor_refused_are_sent_again],
    docker => [what_cannot_be_enforced_is_refused],
    boxcompute => [what_cannot_be_enforced_is_refused],
}

// Their firewalls cannot leave another credential alone.
on!(group always_replacing [
    a_personal_key_suppresses_only_its_own_providers_rule,
    a_rotated_key_reaches_running_workspaces_and_wakes_none,
    egress_is_open_or_a_list_or_nothing,
    only_the_forks_of_a_golden_get_keys,
]: e2b runtime);

const ANTHROPIC: &str = "api.anthropic.com";
const OPENAI: &str = "api.openai.com";
const CUSTOM: &str = "api.example.com";
const OTHER: &str = "registry.npmjs.org";
const HOSTS: [&str; 4] = [ANTHROPIC, OPENAI, CUSTOM, OTHER];

/// The two calls as the vendors' own clients make them.
const TO_ANTHROPIC: &str = r#"-H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com"#;
const TO_OPENAI: &str = r#"-H "Authorization: Bearer $OPENAI_API_KEY" https://api.openai.com"#;

/// Runs a script as a user would: through the agent, and so with the Workspace's variables.
struct Shell(UserClient);

impl Shell {
    async fn open(world: &World, workspace: &str) -> Result<Self> {
        world.ready::<Workspace>(workspace).await?;
        let grant = world.grant(workspace, json!({})).await?;
        Ok(Self(UserClient::new(&grant.url.context("no address")?, grant.token.into())?))
    }

    async fn run(&self, script: &str) -> Result<String> {
        let request = ExecRequest { command: script.into(), ..ExecRequest::default() };
        let receipt = self.0.exec(&request).await?;
        ensure!(receipt.outcome.status == Status::Succeeded, "{receipt:?}");
        Ok(receipt.stdout.trim_end().to_owned())
    }

    async fn until(&self, script: &str, output: &str) -> Result<()> {
        let says_it = async || Ok((self.run(script).await? == output).then_some(()));
        eventually(&format!("`{script}` to say {output:?}"), says_it).await
    }
}

/// The hosts behind the firewall.
struct FarEnd(MockInternet);

impl FarEnd {
    async fn start(world: &World) -> Result<Self> {
        let mock = MockInternet::start(&HOSTS).await?;
        world.site.sim().switch(|it| it.internet = Some(mock.internet.clone())).await?;
        Ok(Self(mock))
    }

    /// What arrives when the guest calls curl with these arguments.
    async fn sees(&self, shell: &Shell, arguments: &str) -> Result<Headers> {
        shell.run(&format!("curl -fsS {arguments}")).await?;
        self.0.take_requests().pop().context("no request arrived")
    }

    /// The keys that reach Anthropic and OpenAI, or nothing for one that does not.
    async fn model_keys(&self, shell: &Shell) -> Result<[String; 2]> {
        let anthropic = self.sees(shell, TO_ANTHROPIC).await?.remove("x-api-key");
        let bearer = self.sees(shell, TO_OPENAI).await?.remove("authorization");
        let openai = bearer.and_then(|it| Some(it.strip_prefix("Bearer ")?.to_owned()));
        Ok([anthropic, openai].map(Option::unwrap_or_default))
    }

    async fn until_keys(&self, shell: &Shell, keys: [&str; 2]) -> Result<()> {
        let arrive = async || Ok((self.model_keys(shell).await? == keys).then_some(()));
        eventually(&format!("the keys {keys:?}"), arrive).await
    }

    async fn reached_by(&self, shell: &Shell) -> Result<Vec<String>> {
        shell
            .run(&format!("for it in {}; do curl -s https://$it; done; :", HOSTS.join(" ")))
            .await?;
        Ok(self.0.take_requests().iter().map(|it| it["host"].clone()).collect())
    }
}

fn secret_name(world: &World) -> String {
    format!("{}-models", world.provider())
}

/// Fills the Secret from which keys are brokered.
async fn put_keys(world: &World, keys: &[(&str, &str)]) -> Result<()> {
    let operators = world.stack.cluster.tenant(OPERATOR_NAMESPACE).await?;
    operators.put_secret(&secret_name(world), keys).await
}

/// Each credential gets its key from that Secret.
async fn broker(world: &World, mut credentials: Value) -> Result<()> {
    for credential in credentials.as_array_mut().context("a list")? {
        credential["secretRef"]["name"] = json!(secret_name(world));
    }
    world.edit::<Provider>(world.provider(), json!({"brokeredCredentials": credentials})).await?;
    world.ready::<Provider>(world.provider()).await.map(drop)
}

async fn broker_both_presets(world: &World, [anthropic, openai]: [&str; 2]) -> Result<()> {
    put_keys(world, &[("anthropic", anthropic), ("openai", openai)]).await?;
    let credentials = json!([
        {"preset": "Anthropic", "secretRef": {"key": "anthropic"}},
        {"preset": "OpenAI", "secretRef": {"key": "openai"}},
    ]);
    broker(world, credentials).await
}

/// Waits until the condition `KeysUsable` gives this reason, and returns its message.
async fn keys_are(world: &World, reason: Reason) -> Result<String> {
    let said = |status: &ProviderStatus| {
        let condition = status.summary.get(KEYS_USABLE)?;
        let is_usable = status.summary.is_true(KEYS_USABLE);
        let agrees = condition.reason == reason.to_string() && is_usable != reason.is_trouble();
        agrees.then(|| condition.message.clone())
    };
    let status = world.until::<Provider>(world.provider(), reason.into(), |it| said(it).is_some());
    said(&status.await?).context("it was just seen")
}

async fn the_guest_holds_a_placeholder_and_the_far_end_gets_the_key(world: &World) -> Result<()> {
    let (far_end, marker) = (FarEnd::start(world).await?, unique("MARKER"));
    let keys = ["anthropic", "openai", "custom", "fixed"].map(|name| format!("{marker}-{name}"));
    // Saved as `echo` and Notepad would save them.
    let saved = [format!("{}\n", keys[0]), format!("{}\r\n", keys[1])];
    put_keys(world, &[("a", &saved[0]), ("o", &saved[1]), ("c", &keys[2]), ("f", &keys[3])])
        .await?;
    let credentials = json!([
        {"preset": "Anthropic", "secretRef": {"key": "a"}},
        {"preset": "OpenAI", "secretRef": {"key": "o"}},
        {"host": CUSTOM, "header": "X-Token", "format": "token={key};", "envName": "TOKEN", "secretRef": {"key": "c"}},
        {"host": CUSTOM, "header": "X-Client", "secretRef": {"key": "f"}},
    ]);
    broker(world, credentials).await?;
    world.image_environment("").await?;
    world.workspace("alice", "").await?;
    let alice = Shell::open(world, "alice").await?;

    assert_eq!(far_end.model_keys(&alice).await?, keys[..2]);
    let call = format!(r#"-H "x-token: token=$TOKEN;" https://{CUSTOM}"#);
    let seen = far_end.sees(&alice, &call).await?;
    assert_eq!((&seen["x-token"], &seen["x-client"]), (&format!("token={};", keys[2]), &keys[3]));

    // A key goes to its own host only, and never in place of another credential.
    let seen = far_end.sees(&alice, &TO_ANTHROPIC.replace(ANTHROPIC, OTHER)).await?;
    assert_eq!(seen["x-api-key"], "brokered-ANTHROPIC_API_KEY");
    let seen = far_end.sees(&alice, &format!("-H 'x-api-key: mine' https://{ANTHROPIC}")).await?;
    assert_eq!(seen["x-api-key"], "mine");

    assert!(!alice.run("env").await?.contains(&marker));
    world.power("alice", "Stopped").await?;
    assert!(!format!("{:?}", world.get::<Provider>(world.provider()).await?).contains(&marker));
    assert_written_nowhere(world, &marker).await
}

async fn a_personal_key_suppresses_only_its_own_providers_rule(world: &World) -> Result<()> {
    let far_end = FarEnd::start(world).await?;
    broker_both_presets(world, ["org-a", "org-o"]).await?;
    world.image_environment("").await?;
    world.put_secret("mine", &[("ANTHROPIC_API_KEY", "my-a")]).await?;
    world.workspace("alice", "envFrom: [{secretRef: {name: mine}}]").await?;
    let alice = Shell::open(world, "alice").await?;
    assert_eq!(far_end.model_keys(&alice).await?, ["my-a", "org-o"]);

    // The rule is gone too, and not just the placeholder.
    let call = format!("-H 'x-api-key: brokered-ANTHROPIC_API_KEY' https://{ANTHROPIC}");
    assert_eq!(far_end.sees(&alice, &call).await?["x-api-key"], "brokered-ANTHROPIC_API_KEY");

    for (variable, value, keys) in [
        ("CLAUDE_CODE_OAUTH_TOKEN", "my-token", ["", "org-o"]),
        ("OPENAI_API_KEY", "my-o", ["org-a", "my-o"]),
        ("OPENAI_API_KEY", "", ["org-a", "org-o"]),
    ] {
        world.put_secret("mine", &[(variable, value)]).await?;
        far_end.until_keys(&alice, keys).await?;
    }
    world.image_environment("env: [{name: ANTHROPIC_API_KEY, value: team-a}]").await?;
    far_end.until_keys(&alice, ["team-a", "org-o"]).await
}

async fn a_rotated_key_reaches_running_workspaces_and_wakes_none(world: &World) -> Result<()> {
    let far_end = FarEnd::start(world).await?;
    broker_both_presets(world, ["first-a", "first-o"]).await?;
    world.image_environment("").await?;
    world.workspace("alice", "").await?;
    let sleeper = world.ready_workspace("bob", "").await?;
    world.power("bob", "Stopped").await?;
    let (alice, awake) = (Shell::open(world, "alice").await?, world.vm_of("alice").await?);
    assert_eq!(far_end.model_keys(&alice).await?, ["first-a", "first-o"]);

    put_keys(world, &[("anthropic", "second-a"), ("openai", "first-o")]).await?;
    far_end.until_keys(&alice, ["second-a", "first-o"]).await?;
    world.let_it_look().await?;
    assert_eq!((world.view(&awake).await?.boots, world.view(&sleeper).await?.boots), (1, 1));
    assert_ne!(world.site.vm(&sleeper).await?.state, State::Running);

    world.power("bob", "Running").await?;
    let bob = Shell::open(world, "bob").await?;
    assert_eq!(far_end.model_keys(&bob).await?, ["second-a", "first-o"]);

    // Taking a key out of the Secret revokes it, and leaves the others.
    put_keys(world, &[("openai", "first-o")]).await?;
    far_end.until_keys(&alice, ["", "first-o"]).await?;
    let call = format!("-H 'x-api-key: brokered-ANTHROPIC_API_KEY' https://{ANTHROPIC}");
    assert_eq!(far_end.sees(&alice, &call).await?["x-api-key"], "brokered-ANTHROPIC_API_KEY");
    Ok(())
}

async fn egress_is_open_or_a_list_or_nothing(world: &World) -> Result<()> {
    let far_end = FarEnd::start(world).await?;
    broker_both_presets(world, ["org-a", "org-o"]).await?;
    world.image_environment("egress: {allow: []}").await?;
    let vm = world.ready_workspace("alice", "").await?;
    let alice = Shell::open(world, "alice").await?;
    assert_eq!(far_end.reached_by(&alice).await?, [""; 0]);

    // A brokered key opens no way out by itself.
    let listed = format!("egress: {{allow: [{ANTHROPIC}, '*.npmjs.org', example.com]}}");
    for (egress, hosts) in [("", &HOSTS[..]), (&listed, &[ANTHROPIC, OTHER])] {
        world.image_environment(egress).await?;
        let as_asked = async || Ok((far_end.reached_by(&alice).await? == hosts).then_some(()));
        eventually(&format!("{hosts:?} to be reached"), as_asked).await?;
    }
    alice.until("echo ${OPENAI_API_KEY-unset}", "unset").await?;
    assert_eq!(far_end.sees(&alice, TO_ANTHROPIC).await?["x-api-key"], "org-a");
    assert_eq!(world.view(&vm).await?.boots, 1);

    // Breaking its own spec keeps no tighter list away.
    world.workspace("alice", "envFrom: [{secretRef: {name: missing}}]").await?;
    world.reason::<Workspace>("alice", Reason::SecretNotFound).await?;
    world.image_environment(&format!("egress: {{allow: [{OTHER}]}}")).await?;
    let tightened = async || Ok((far_end.reached_by(&alice).await? == [OTHER]).then_some(()));
    eventually("the tighter list", tightened).await?;
    world.ready_workspace("alice", "").await?;

    world.power("alice", "Stopped").await?;
    world.image_environment("egress: {allow: []}").await?;
    world.power("alice", "Running").await?;
    assert_eq!(far_end.reached_by(&Shell::open(world, "alice").await?).await?, [""; 0]);
    Ok(())
}

async fn only_the_forks_of_a_golden_get_keys(world: &World) -> Result<()> {
    let (far_end, key) = (FarEnd::start(world).await?, unique("MARKER"));
    broker_both_presets(world, [&key, "org-o"]).await?;
    let probe = format!(
        "test -z \"$ANTHROPIC_API_KEY\"; \
         curl -fsS -H 'x-api-key: brokered-ANTHROPIC_API_KEY' https://{ANTHROPIC}"
    );
    world.golden(&probe, "", &format!("checks: [{{name: probe, run: {probe:?}}}]")).await?;
    world.ready::<GoldenImage>("web").await?;
    let sent: Vec<_> = far_end.0.take_requests().iter().map(|it| it["x-api-key"].clone()).collect();
    assert_eq!(sent, ["brokered-ANTHROPIC_API_KEY"; 2], "by the builder and by the trial");

    world.golden_environment("").await?;
    world.workspace("alice", "").await?;
    assert_eq!(far_end.model_keys(&Shell::open(world, "alice").await?).await?, [&key, "org-o"]);
    assert_written_nowhere(world, &key).await
}

async fn a_changed_variable_reaches_new_processes_without_a_restart(world: &World) -> Result<()> {
    let with_level = |level| {
        format!(
            "env: [{{name: LEVEL, value: {level}}}]\nenvFrom: [{{secretRef: {{name: keys}}}}]\n\
             onBoot: [{{name: count, run: echo booted >> boots}}]"
        )
    };
    world.put_secret("keys", &[("TOKEN", "first"), ("OLD", "here")]).await?;
    world.image_environment(&with_level("info")).await?;
    let vm = world.ready_workspace("alice", "").await?;
    let (alice, show) = (Shell::open(world, "alice").await?, "echo $LEVEL $TOKEN ${OLD-gone}");
    assert_eq!(alice.run(show).await?, "info first here");

    world.put_secret("keys", &[("TOKEN", "second")]).await?;
    alice.until(show, "info second gone").await?;
    world.image_environment(&with_level("debug")).await?;
    alice.until(show, "debug second gone").await?;
    assert_eq!((&*alice.run("cat boots").await?, world.view(&vm).await?.boots), ("booted", 1));
    Ok(())
}

async fn the_example_brokers_its_keys(world: &World) -> Result<()> {
    let far_end = FarEnd::start(world).await?;
    put_keys(world, &[("anthropic", "org-a"), ("openai", "org-o"), ("search", "org-s")]).await?;
    let example = source_file("docs/examples/brokered-keys.yaml")?;
    for mut document in serde_saphyr::from_multiple::<Value>(&example)? {
        if document["kind"] == "Provider" {
            let credentials = document["spec"]["brokeredCredentials"].take();
            let stays_here = |it: &Value| it["verify"].is_null();
            ensure!(credentials.as_array().is_some_and(|all| all.iter().all(stays_here)));
            broker(world, credentials).await?;
            continue;
        }
        if let Some(name) = document.pointer_mut("/spec/providerRef/name") {
            *name = json!(world.provider());
        }
        world.apply_value(document).await?;
    }
    let shell = Shell::open(world, "carol").await?;
    assert_eq!(far_end.model_keys(&shell).await?, ["org-a", "org-o"]);
    let call = format!(r#"-H "Authorization: Token $SEARCH_TOKEN" https://{CUSTOM}"#);
    assert_eq!(far_end.sees(&shell, &call).await?["authorization"], "Token org-s");
    Ok(())
}

async fn a_bad_key_is_a_condition_and_heals(world: &World) -> Result<()> {
    let (marker, tries) = (unique("MARKER"), Arc::new(AtomicUsize::new(0)));
    let counted = tries.clone();
    // Its first answer settles nothing, and each quotes the key.
    let judge = async move |headers: HeaderMap| {
        let key = headers["x-api-key"].to_str().unwrap_or_default().to_owned();
        let is_good = key.ends_with("-good") && headers.contains_key("anthropic-version");
        match counted.fetch_add(1, Ordering::SeqCst) {
            0 => (StatusCode::SERVICE_UNAVAILABLE, key),
            _ if is_good => (StatusCode::OK, key),
            _ => (StatusCode::UNAUTHORIZED, key),
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1/models", listener.local_addr()?);
    let server =
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(judge)).into_future());

    let credential =
        json!({"preset": "Anthropic", "secretRef": {"key": "a"}, "verify": true, "verifyUrl": url});
    broker(world, json!([credential])).await?;
    assert!(keys_are(world, Reason::SecretNotFound).await?.contains(&secret_name(world)));
    put_keys(world, &[("a", &format!("{marker}\nsecond line"))]).await?;
    let mut said = keys_are(world, Reason::InvalidData).await?;
    put_keys(world, &[("a", &format!("{marker}-bad"))]).await?;
    let rejection = keys_are(world, Reason::KeyRejected).await?;
    assert!(rejection.contains(ANTHROPIC) && rejection.contains("401"), "{rejection}");

    // It holds up no Workspace.
    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;

    put_keys(world, &[("a", &format!("{marker}-good\n"))]).await?;
    keys_are(world, Reason::Available).await?;
    world.let_it_look().await?;
    assert_eq!(tries.load(Ordering::SeqCst), 3, "a key is tried until the answer is clear");
    said += &(rejection + &world.stack.operator_log().await);
    assert!(!said.contains(&marker));
    server.abort();
    Ok(())
}

async fn rules_that_the_vendor_refused_are_sent_again(world: &World) -> Result<()> {
    let sim = world.site.sim();
    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;
    let outage = Effect::Status { status: 503, retry_after: None };
    sim.fault(Fault::always(Op::SetNetwork, outage)).await?;
    world.image_environment("egress: {allow: []}").await?;
    world.reason::<Workspace>("alice", Reason::ProviderUnavailable).await?;

    sim.clear_calls().await?;
    sim.clear_faults().await?;
    world.ready::<Workspace>("alice").await?;
    let calls = sim.calls().await?;
    assert!(calls.iter().any(|call| call.op == Op::SetNetwork && call.status == Some(200)));

    sim.clear_calls().await?;
    world.let_it_look().await?;
    assert_eq!(world.calls().await?, [], "settled rules cost no call");
    Ok(())
}

async fn what_cannot_be_enforced_is_refused(world: &World) -> Result<()> {
    let is_refused = async |workspace: &str, field: &str| {
        let names_it = |summary: &sandyard_api::conditions::Summary| {
            summary.reason() == Some(Reason::Unsupported) && message(summary).contains(field)
        };
        world.until::<Environment>("dev", field, |status| names_it(&status.summary)).await?;
        world.until::<Workspace>(workspace, field, |status| names_it(&status.summary)).await
    };
    world.image_environment("egress: {allow: []}").await?;
    world.workspace("alice", "").await?;
    is_refused("alice", "egress").await?;
    assert_eq!(world.site.vms().await?, []);
    world.image_environment("").await?;
    let vm = world.vm_of("alice").await?;

    // One that already runs says so too, and keeps its VM.
    broker_both_presets(world, ["org-a", "org-o"]).await?;
    keys_are(world, Reason::Unsupported).await?;
    is_refused("alice", "brokeredCredentials").await?;
    broker(world, json!([])).await?;
    assert_eq!(world.vm_of("alice").await?, vm);
    Ok(())
}
