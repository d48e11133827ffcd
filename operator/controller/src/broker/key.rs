//! One brokered key, and where it goes.

use sandyard_api::Reason;
use sandyard_api::conditions::Verdict;
use sandyard_api::network::{BrokeredCredential, KEY_MARK, Preset};
use sandyard_providers::{ErrorKind, Injection};
use secrecy::{ExposeSecret, SecretString};

pub struct Key {
    pub injection: Injection,
    /// The variable that stands for it in a VM, and that variable's value.
    pub placeholder: Option<(String, String)>,
    /// A Workspace that gives one of these a value has a key of its own.
    pub suppressed_by: Vec<String>,
    verify_url: Option<String>,
    verify_headers: &'static [(&'static str, &'static str)],
    secret: String,
}

/// What a preset stands for, or a custom host spells out.
#[derive(Default)]
struct Shape<'a> {
    host: &'a str,
    header: &'a str,
    format: Option<&'a str>,
    /// The first gets the placeholder.
    variables: Vec<&'a str>,
    verify_headers: &'static [(&'static str, &'static str)],
}

impl<'a> Shape<'a> {
    fn of(credential: &'a BrokeredCredential) -> Self {
        match credential.preset {
            Some(Preset::Anthropic) => Self {
                host: "api.anthropic.com",
                header: "x-api-key",
                format: None,
                variables: vec!["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"],
                verify_headers: &[("anthropic-version", "2023-06-01")],
            },
            Some(Preset::OpenAI) => Self {
                host: "api.openai.com",
                header: "authorization",
                format: Some("Bearer {key}"),
                variables: vec!["OPENAI_API_KEY"],
                ..Self::default()
            },
            None => Self {
                host: credential.host.as_deref().unwrap_or_default(),
                header: credential.header.as_deref().unwrap_or_default(),
                format: credential.format.as_deref(),
                variables: credential.env_name.as_deref().into_iter().collect(),
                ..Self::default()
            },
        }
    }
}

impl Key {
    pub fn new(credential: &BrokeredCredential, value: &SecretString) -> Result<Self, Verdict> {
        let reference = &credential.secret_ref;
        let secret = format!("{:?} of Secret {}", reference.key, reference.name);
        let value = value.expose_secret().trim();
        if value.is_empty() || !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            let message =
                format!("Key {secret} must be one line of ASCII, and not empty. Mend it.");
            return Err(Verdict::new(Reason::InvalidData, message));
        }
        let shape = Shape::of(credential);
        let in_header = |key: &str| shape.format.unwrap_or(KEY_MARK).replace(KEY_MARK, key);
        // Without some value, most clients send no request at all.
        let placeholder =
            shape.variables.first().map(|name| (name.to_string(), format!("brokered-{name}")));
        let usual_url = || format!("https://{}/v1/models", shape.host);
        Ok(Self {
            injection: Injection {
                host: shape.host.to_owned(),
                header: shape.header.to_ascii_lowercase(),
                replaces: placeholder.as_ref().map(|(_, stand_in)| in_header(stand_in)),
                value: in_header(value).into(),
            },
            placeholder,
            suppressed_by: shape.variables.iter().map(|name| name.to_string()).collect(),
            verify_url: (credential.verify == Some(true))
                .then(|| credential.verify_url.clone().unwrap_or_else(usual_url)),
            verify_headers: shape.verify_headers,
            secret,
        })
    }

    /// Passes with no call unless `verify` is set.
    pub async fn verify(&self) -> Result<(), Verdict> {
        let Some(url) = &self.verify_url else { return Ok(()) };
        let (host, secret) = (&self.injection.host, &self.secret);
        self.injection.try_at(url, self.verify_headers).await.map_err(|error| match error.kind {
            ErrorKind::Unauthorized => Verdict::new(
                Reason::KeyRejected,
                format!("{host} rejected key {secret}: {error}. Put a good one there."),
            ),
            _ => Verdict::new(
                Reason::KeyUnverified,
                format!("Key {secret} could not be tried at {host}: {error}. Trying again."),
            ),
        })
    }
}
