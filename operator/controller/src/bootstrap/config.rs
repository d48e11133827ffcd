//! What a VM boots with, from the specs that say so to the config that its agent is sent.

use std::collections::BTreeMap;

use sandyard_api::common::{GitRef, Repository, Step};
use sandyard_api::conditions::Verdict;
use sandyard_api::environment::Service;
use sandyard_api::golden::GuestPath;
use sandyard_api::variables::{EnvFrom, EnvVar, KeySelector, ObjectSelector};
use sandyard_api::{Environment, GoldenImage, Reason, Workspace, annotations};
use sandyard_protocol::boot::{self, Checkout, Config, GitCredentials, Purpose, Variable};
use sandyard_providers::Network;
use secrecy::ExposeSecret;

use super::firewall::Firewall;
use super::{Data, Store};
use crate::cluster::Stored;
use crate::context::Context;
use crate::fingerprint::fingerprint;

pub struct BootSpec<'a> {
    pub namespace: &'a str,
    purpose: Purpose,
    /// Later layers win, and within one `env` wins over `envFrom`.
    layers: Vec<(&'a [EnvFrom], &'a [EnvVar])>,
    repository: Option<&'a Repository>,
    reference: Option<&'a GitRef>,
    steps: &'a [Step],
    services: &'a [Service],
    firewall: Firewall<'a>,
    /// The `retry` annotation: a new value makes a new config, which runs a failed boot again.
    attempt: Option<&'a String>,
}

/// They tell, with no call, whether an agent holds the right config.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprints {
    /// Of everything.
    pub while_booting: String,
    /// Of what still matters afterwards, so that an edit to a step disturbs no running VM.
    pub once_booted: String,
}

/// With every Secret read.
pub struct Resolved {
    pub config: Config,
    pub network: Network,
}

/// A Secret or ConfigMap that a spec names.
#[derive(Clone, Copy)]
struct Input<'a> {
    store: Store,
    name: &'a str,
    optional: bool,
}

type Contents<'a> = BTreeMap<(Store, &'a str), Data>;

impl<'a> BootSpec<'a> {
    fn empty(namespace: &'a str, purpose: Purpose) -> Self {
        Self {
            namespace,
            purpose,
            layers: Vec::new(),
            repository: None,
            reference: None,
            steps: &[],
            services: &[],
            firewall: Firewall::default(),
            attempt: None,
        }
    }

    pub fn of_environment(environment: &'a Environment) -> Self {
        let spec = &environment.spec;
        Self {
            layers: vec![(&spec.env_from, &spec.env)],
            repository: spec.repository.as_ref(),
            steps: &spec.on_boot,
            services: &spec.services,
            firewall: Firewall { egress: spec.egress.as_ref(), broker: None },
            ..Self::empty(environment.ns(), Purpose::Workspace)
        }
    }

    pub fn of_workspace(workspace: &'a Workspace, environment: Option<&'a Environment>) -> Self {
        let mut boot = environment
            .map_or_else(|| Self::empty(workspace.ns(), Purpose::Workspace), Self::of_environment);
        boot.layers.push((&workspace.spec.env_from, &workspace.spec.env));
        Self {
            reference: workspace.spec.reference.as_ref(),
            attempt: workspace.annotation(annotations::RETRY),
            ..boot
        }
    }

    /// `source` is the boot of the Workspace being promoted, whose secrets the copy must not hold.
    pub fn of_builder(golden: &'a GoldenImage, source: Option<Self>) -> Self {
        let paths = |paths: &[GuestPath]| paths.iter().map(|path| path.0.clone()).collect();
        let (scrub, attempt) = (paths(&golden.spec.scrub), golden.annotation(annotations::RETRY));
        let Some(build) = &golden.spec.source.build else {
            let purpose = Purpose::Promotion { scrub, keep: paths(&golden.spec.keep) };
            let layers = source.map(|source| source.layers).unwrap_or_default();
            return Self { layers, attempt, ..Self::empty(golden.ns(), purpose) };
        };
        Self {
            layers: vec![(&build.env_from, &build.env)],
            repository: build.repository.as_ref(),
            steps: &build.steps,
            attempt,
            ..Self::empty(golden.ns(), Purpose::Build { scrub })
        }
    }

    pub fn of_trial(golden: &'a GoldenImage, builder: String, checks: &'a [Step]) -> Self {
        Self { steps: checks, ..Self::empty(golden.ns(), Purpose::Trial { builder }) }
    }

    /// Whether the disk is a copy of someone's, and none of its programs may be trusted.
    pub fn is_promotion(&self) -> bool {
        matches!(self.purpose, Purpose::Promotion { .. })
    }

    /// For a VM that is past its checkout, and so has no use for the repository's Secret.
    pub fn without_checkout(self) -> Self {
        Self { repository: None, reference: None, ..self }
    }

    pub fn with_keys_of(mut self, cx: &Context, provider: &str) -> Self {
        self.firewall.broker = Some(cx.brokers.get(provider));
        self
    }

    /// The most that the firewall can be asked for, whatever the variables turn out to be.
    pub fn fullest_network(&self) -> Network {
        self.firewall.apply(&mut Vec::new())
    }

    pub fn reads(&self, store: Store, name: &str) -> bool {
        self.inputs().any(|input| (input.store, input.name) == (store, name))
    }

    pub fn stores(&self) -> impl Iterator<Item = Store> {
        self.inputs().map(|input| input.store)
    }

    /// Of the firewall's rules, unless it is open.
    pub fn network_fingerprint(&self, cx: &Context) -> Option<String> {
        let version = |input: Input<'_>| input.store.version(cx, self.namespace, input.name);
        let versions: Vec<_> = self.variable_inputs().map(version).collect();
        self.firewall.fingerprint(&(&self.layers, versions))
    }

    /// Fails if an object that the spec needs is missing. Makes no call.
    pub fn fingerprints(&self, cx: &Context) -> Result<Fingerprints, Verdict> {
        self.stores().try_for_each(|store| store.in_sight(cx, self.namespace))?;
        let version = |input: Input<'_>| match input.store.version(cx, self.namespace, input.name) {
            None if !input.optional => Err(input.store.missing(self.namespace, input.name)),
            version => Ok(version),
        };
        let variables: Vec<_> = self.variable_inputs().map(version).collect::<Result<_, _>>()?;
        let git = self.git_input().map(version).transpose()?;
        let once_booted = fingerprint(&(
            &cx.agents.keyring.read().id,
            &self.layers,
            variables,
            self.services,
            self.firewall.placeholders(),
        ));
        let while_booting = fingerprint(&(
            &once_booted,
            self.repository,
            self.reference,
            git,
            self.steps,
            self.attempt,
        ));
        Ok(Fingerprints { while_booting, once_booted })
    }

    /// Reads the Secrets. What names the VM, its boot and the generation is left for the sender.
    pub async fn resolve(&self, cx: &Context) -> Result<Resolved, Verdict> {
        let mut contents = Contents::new();
        for Input { store, name, optional } in self.inputs() {
            if !contents.contains_key(&(store, name)) {
                match store.read(cx, self.namespace, name).await? {
                    None if !optional => return Err(store.missing(self.namespace, name)),
                    data => contents.extend(data.map(|data| ((store, name), data))),
                }
            }
        }
        let credentials = self
            .git_input()
            .map(|input| git_credentials(&contents[&(input.store, input.name)]))
            .transpose()?;
        let mut env = self.variables(&contents)?;
        let network = self.firewall.apply(&mut env);
        let config = Config {
            generation: 0,
            vm: String::new(),
            boot: String::new(),
            purpose: self.purpose.clone(),
            env,
            checkout: self.repository.map(|repository| Checkout {
                url: repository.url.clone(),
                reference: self
                    .reference
                    .or(repository.reference.as_ref())
                    .map(|reference| reference.0.clone()),
                credentials,
                only_if_empty: false,
            }),
            steps: self
                .steps
                .iter()
                .map(|step| boot::Step { name: step.name.clone(), run: step.run.clone() })
                .collect(),
            services: self.services.iter().map(service).collect(),
        };
        Ok(Resolved { config, network })
    }

    fn variables(&self, contents: &Contents<'a>) -> Result<Vec<Variable>, Verdict> {
        let mut variables = BTreeMap::new();
        let mut set = |name: String, value, store: Option<Store>| {
            variables.insert(
                name.clone(),
                Variable { name, value, secret: store == Some(Store::Secret) },
            );
        };
        for &(env_from, env) in &self.layers {
            for (source, input) in
                env_from.iter().filter_map(|source| Some((source, whole_object(source)?)))
            {
                let Some(data) = contents.get(&(input.store, input.name)) else { continue };
                for key in data.keys() {
                    set(
                        format!("{}{key}", source.prefix.as_deref().unwrap_or_default()),
                        data.text(key)?,
                        Some(input.store),
                    );
                }
            }
            for variable in env {
                let Some((input, key)) = one_key(variable) else {
                    set(
                        variable.name.clone(),
                        variable.value.clone().unwrap_or_default().into(),
                        None,
                    );
                    continue;
                };
                if let Some(data) = contents
                    .get(&(input.store, input.name))
                    .filter(|data| data.has(key) || !input.optional)
                {
                    set(variable.name.clone(), data.text(key)?, Some(input.store));
                }
            }
        }
        Ok(variables.into_values().collect())
    }

    fn inputs(&self) -> impl Iterator<Item = Input<'a>> + Send + use<'a> {
        self.variable_inputs().chain(self.git_input()).collect::<Vec<_>>().into_iter()
    }

    fn variable_inputs(&self) -> impl Iterator<Item = Input<'a>> {
        self.layers.iter().flat_map(|&(env_from, env)| {
            env_from
                .iter()
                .filter_map(whole_object)
                .chain(env.iter().filter_map(|variable| Some(one_key(variable)?.0)))
        })
    }

    fn git_input(&self) -> Option<Input<'a>> {
        Some(Input {
            store: Store::Secret,
            name: &self.repository?.secret_ref.as_ref()?.name,
            optional: false,
        })
    }
}

fn service(Service { name, run, port, public }: &Service) -> boot::Service {
    boot::Service {
        name: name.clone(),
        run: run.clone(),
        port: *port,
        public: *public == Some(true),
    }
}

fn either<'a, T>(secret: &'a Option<T>, config_map: &'a Option<T>) -> Option<(Store, &'a T)> {
    secret
        .as_ref()
        .map(|secret| (Store::Secret, secret))
        .or(config_map.as_ref().map(|map| (Store::ConfigMap, map)))
}

fn whole_object(source: &EnvFrom) -> Option<Input<'_>> {
    let (store, ObjectSelector { name, optional }) =
        either(&source.secret_ref, &source.config_map_ref)?;
    Some(Input { store, name, optional: *optional == Some(true) })
}

fn one_key(variable: &EnvVar) -> Option<(Input<'_>, &str)> {
    let source = variable.value_from.as_ref()?;
    let (store, KeySelector { name, key, optional }) =
        either(&source.secret_key_ref, &source.config_map_key_ref)?;
    Some((Input { store, name, optional: *optional == Some(true) }, key))
}

/// Takes the keys that Flux, Argo CD and Kubernetes' own Secret types use.
fn git_credentials(secret: &Data) -> Result<GitCredentials, Verdict> {
    let first_of = |keys: &[&'static str]| keys.iter().copied().find(|key| secret.has(key));
    let plain = |key| secret.text(key).map(|text| text.expose_secret().to_owned());
    if let Some(key) = first_of(&["identity", "ssh-privatekey", "sshPrivateKey"]) {
        return Ok(GitCredentials::Ssh {
            identity: secret.text(key)?,
            known_hosts: plain("known_hosts")?,
        });
    }
    let Some(key) = first_of(&["password", "token"]) else {
        let cure =
            "Give it `token`, or `username` and `password`, or `identity` and `known_hosts`.";
        return Err(Verdict::new(
            Reason::InvalidData,
            format!("{secret} holds no git credentials. {cure}"),
        ));
    };
    // GitHub wants this name for an app's token, and other hosts take any.
    let username = first_of(&["username"]).map_or(Ok("x-access-token".to_owned()), plain)?;
    Ok(GitCredentials::Basic { username, password: secret.text(key)? })
}
