//! The operator's side of an agent in a guest.

use std::time::{Duration, Instant, SystemTime};

use reqwest::{Method, RequestBuilder};
use sandyard_protocol::boot::{Config, Failure, Report};
use sandyard_protocol::client::{AgentClient, Connector};
use sandyard_protocol::launch::start_args;
use sandyard_protocol::token::{ADMIN_SCOPE, Claims, SigningKey, Trust};
use secrecy::SecretString;

use crate::guest::{AGENT, DEADLINE, Guest};

pub const AUDIENCE: &str = "ws-1";

pub fn key() -> SigningKey {
    SigningKey::from_seed(&[1; 32])
}

pub fn trust() -> Trust {
    Trust { audience: AUDIENCE.into(), public_keys: vec![key().public_key()] }
}

pub fn token(key: &SigningKey, audience: &str, scope: &[&str]) -> SecretString {
    key.mint(&Claims::new(audience, "test", scope, SystemTime::now(), Duration::from_secs(600)))
}

pub fn admin_token() -> SecretString {
    token(&key(), AUDIENCE, &[ADMIN_SCOPE])
}

/// On a free port, because guests share the host's loopback.
pub fn start_command(trust: &Trust) -> String {
    format!("{AGENT} {} --listen=127.0.0.1:0", start_args(trust).join(" "))
}

pub fn install_tls_provider() {
    #[expect(deprecated, reason = "reqwest demands a provider, though no TLS is spoken here")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

pub struct Agent {
    pub address: String,
    url: String,
    http: reqwest::Client,
    connector: Connector,
}

impl Agent {
    pub fn start(guest: &mut Guest) -> Self {
        Self::from_greeting(&guest.sh(&start_command(&trust())))
    }

    pub fn from_greeting(greeting: &str) -> Self {
        install_tls_provider();
        let address = greeting.strip_prefix("listening on ").expect(greeting).to_owned();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(DEADLINE);
        let (http, connector) = (http.build().unwrap(), Connector::new().unwrap());
        Self { url: format!("http://{address}"), address, http, connector }
    }

    pub fn client(&self) -> AgentClient<'_> {
        self.connector.agent(&self.url).unwrap()
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{route}", self.url))
    }

    pub async fn configure(&self, config: &Config) -> Report {
        self.client().configure(&admin_token(), config).await.unwrap()
    }

    pub async fn report(&self) -> Report {
        self.client().report(&admin_token()).await.unwrap()
    }

    pub async fn outcome(&self) -> Report {
        let began = Instant::now();
        loop {
            match self.report().await {
                Report::Running { step } => assert!(began.elapsed() < DEADLINE, "stuck in {step}"),
                report => return report,
            }
        }
    }

    pub async fn boots(&self, config: &Config) {
        self.configure(config).await;
        assert_eq!(self.outcome().await, Report::Done);
    }

    pub async fn fails(&self, config: &Config) -> Failure {
        self.configure(config).await;
        match self.outcome().await {
            Report::Failed(failure) => failure,
            report => panic!("expected a failure, got {report:?}"),
        }
    }
}

pub fn running() -> (Guest, Agent) {
    let mut guest = Guest::new();
    let agent = Agent::start(&mut guest);
    (guest, agent)
}
