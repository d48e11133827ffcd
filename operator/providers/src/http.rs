//! What all hosted vendors share: a key that travels safely, and the meaning of a failed exchange.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::lane::{Effect, Lane};
use crate::meter::Outcome;
use crate::text::{quote, root_cause};
use crate::{Budget, Connection, Error, ErrorKind, Result, outbound};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUICK_TIMEOUT: Duration = Duration::from_secs(30);
/// Calls that wait for a boot or a stop have been seen to take half a minute.
const SLOW_TIMEOUT: Duration = Duration::from_secs(120);

const MAX_BODY_BYTES: usize = 1 << 20;

/// For a 429 that does not say how long to wait.
const DEFAULT_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);

/// One for all accounts, and none until needed: its trust store is the costly part.
static CLIENT: LazyLock<Result<Client>> = LazyLock::new(|| {
    outbound::route(Client::builder())?
        .user_agent(concat!("sandyard/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(Duration::from_secs(20))
        .pool_max_idle_per_host(64)
        // A dead HTTP/2 connection would otherwise take every later request down with it.
        .http2_keep_alive_interval(Duration::from_secs(15))
        .build()
        .map_err(|error| {
            Error::new(ErrorKind::Transient, format!("cannot set up HTTPS: {}", root_cause(&error)))
        })
});

/// How long a call may take, which decides with what others it queues.
#[derive(Clone, Copy)]
pub(crate) enum Pace {
    Quick,
    /// Brings a VM up. These come in floods.
    Boot,
    /// Waits upon a VM.
    Slow,
}

pub(crate) struct Call<'a> {
    pub method: Method,
    /// Segments, each escaped as needed.
    pub path: &'a [&'a str],
    pub pace: Pace,
    /// Not implied by the method: some vendors boot a VM on a `GET`.
    pub effect: Effect,
}

/// An answer other than "slow down", with as much of its body as arrived and fits.
pub(crate) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub vendor: &'static str,
    effect: Effect,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|_| {
            let vendor = self.vendor;
            self.effect.unanswered(format!("the answer was cut short, or is not {vendor}'s"))
        })
    }

    /// The error that the status alone implies. It is never permanent: a gateway may have sent it.
    pub fn error(&self, message: String) -> Error {
        match self.status.as_u16() {
            401 | 403 => Error::new(ErrorKind::Unauthorized, message),
            402 => Error::new(ErrorKind::Billing, message),
            200..300 | 408 | 500.. => self.effect.unanswered(message),
            _ => Error::new(ErrorKind::Transient, message),
        }
    }
}

/// One account at a vendor's HTTP API.
pub(crate) struct Api {
    vendor: &'static str,
    base: Url,
    key: SecretString,
    authorization: (HeaderName, HeaderValue),
    /// Tells a 429 that waiting cures from one that it does not.
    asks_to_slow_down: fn(&Answer) -> bool,
    max_body_bytes: usize,
    budget: Arc<Budget>,
    quick: Lane,
    boot: Lane,
    slow: Lane,
}

impl Api {
    pub fn new(
        vendor: &'static str,
        usual_endpoint: &str,
        connection: &Connection,
    ) -> Result<Self> {
        let base = private_url(connection.endpoint.as_deref().unwrap_or(usual_endpoint))?;
        // Keys are often saved with a newline.
        let key = connection.key.as_ref().map_or("", |key| key.expose_secret().trim());
        let lane = |width, timeout| Lane::new(vendor, width, timeout, connection.budget.clone());
        Ok(Self {
            vendor,
            base,
            authorization: (AUTHORIZATION, bearer(vendor, key)?),
            asks_to_slow_down: |_| true,
            max_body_bytes: MAX_BODY_BYTES,
            key: key.into(),
            budget: connection.budget.clone(),
            quick: lane(64, QUICK_TIMEOUT),
            boot: lane(256, SLOW_TIMEOUT),
            slow: lane(128, SLOW_TIMEOUT),
        })
    }

    /// For a vendor that wants the bare key in a header of its own.
    pub fn with_key_in(self, header: &'static str) -> Self {
        Self {
            authorization: (HeaderName::from_static(header), secret(self.key.expose_secret())),
            ..self
        }
    }

    /// For a vendor that also answers 429 to a full quota. Those answers reach the caller.
    pub fn slowing_down_if(self, asks_to_slow_down: fn(&Answer) -> bool) -> Self {
        Self { asks_to_slow_down, ..self }
    }

    /// For a vendor whose lists have no pages.
    pub fn reading_up_to(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }

    /// Makes the call once. `fill` adds its query and body.
    pub async fn send(
        &self,
        call: Call<'_>,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        self.send_to(&self.base, call, |request| fill(self.authorize(request))).await
    }

    pub fn authorize(&self, request: RequestBuilder) -> RequestBuilder {
        request.header(&self.authorization.0, &self.authorization.1)
    }

    /// The same at another of the vendor's hosts, from [`private_url`], and without the key.
    pub async fn send_to(
        &self,
        base: &Url,
        call: Call<'_>,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let lane = match call.pace {
            Pace::Quick => &self.quick,
            Pace::Boot => &self.boot,
            Pace::Slow => &self.slow,
        };
        let (vendor, effect) = (self.vendor, call.effect);
        let exchange = || async move {
            let request = client()?.request(call.method, url(base, call.path)?);
            let mut response =
                fill(request).send().await.map_err(|error| self.failed(base, effect, error))?;
            let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
            let answer = Answer {
                status,
                headers,
                body: read_body(response, self.max_body_bytes).await,
                vendor,
                effect,
            };
            if status == StatusCode::TOO_MANY_REQUESTS && (self.asks_to_slow_down)(&answer) {
                return Err(self.budget.pause(retry_after(&answer.headers)));
            }
            Ok(answer)
        };
        lane.run_judged(effect, exchange, |answer| Outcome::of_status(answer.status.as_u16())).await
    }

    /// The vendor's words, fit for status even if they repeat the key.
    pub fn quote(&self, words: &str) -> String {
        // No real key is so short that it could be part of an ordinary word.
        match self.key.expose_secret() {
            key if key.len() < 8 => quote(words),
            key => quote(&words.replace(key, "[key]")),
        }
    }

    fn failed(&self, base: &Url, effect: Effect, error: reqwest::Error) -> Error {
        let vendor = self.vendor;
        if !error.is_connect() {
            return effect
                .unanswered(format!("the connection to {vendor} broke before it answered"));
        }
        let (origin, cause) = (base.origin().ascii_serialization(), root_cause(&error));
        Error::new(ErrorKind::Transient, format!("cannot reach {vendor} at {origin}: {cause}"))
    }
}

fn url(base: &Url, path: &[&str]) -> Result<Url> {
    // These cannot be escaped, and would lead to another route.
    if let Some(id) = path.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
        return Err(Error::new(ErrorKind::Unsupported, format!("{id:?} is not an id")));
    }
    let mut url = base.clone();
    url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
    Ok(url)
}

pub(crate) fn client() -> Result<&'static Client> {
    CLIENT.as_ref().map_err(Error::clone)
}

/// The messages leave the endpoint out, since a malformed one may hold a password.
pub(crate) fn private_url(endpoint: &str) -> Result<Url> {
    let refuse = |why: &str| Error::new(ErrorKind::Unsupported, format!("the endpoint {why}"));
    let url = Url::parse(endpoint).map_err(|error| refuse(&format!("is not a URL: {error}")))?;
    let private = match (url.scheme(), url.host()) {
        ("https", _) => true,
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    };
    if !private {
        return Err(refuse("gets the key, so it must be HTTPS or a loopback address (127.0.0.1)"));
    }
    if url.authority().contains('@') || url.query().is_some() {
        return Err(refuse("may have neither a user nor a query"));
    }
    Ok(url)
}

fn bearer(vendor: &str, key: &str) -> Result<HeaderValue> {
    let refuse = |message: String| Err(Error::new(ErrorKind::Unauthorized, message));
    if key.is_empty() {
        return refuse(format!("{vendor} needs a key, and it is missing or empty"));
    }
    if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return refuse("the key has a space, a line break or a non-ASCII character in it".into());
    }
    Ok(secret(&format!("Bearer {key}")))
}

fn secret(text: &str) -> HeaderValue {
    let mut value = HeaderValue::try_from(text).expect("the key is visible ASCII");
    value.set_sensitive(true);
    value
}

fn retry_after(headers: &HeaderMap) -> Duration {
    let seconds = || headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok();
    seconds().map_or(DEFAULT_PAUSE, Duration::from_secs).min(LONGEST_PAUSE)
}

/// A cut is no error here: the start of a stream is still of use, and half a document won't parse.
async fn read_body(mut response: Response, max_bytes: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < max_bytes
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}

#[cfg(test)]
mod tests {
    use super::*;

    fn api(endpoint: &str, key: Option<&str>) -> Result<Api> {
        let connection = Connection {
            installation: "test".into(),
            endpoint: None,
            key: key.map(Into::into),
            budget: Arc::default(),
        };
        Api::new("Acme", endpoint, &connection)
    }

    #[test]
    fn the_key_goes_only_over_https_or_to_loopback() {
        for endpoint in ["https://acme.invalid", "http://127.0.0.1:9/api", "http://[::1]:9"] {
            assert!(api(endpoint, Some("key")).is_ok(), "{endpoint}");
        }
        for endpoint in [
            "http://acme.invalid",
            "http://127.0.0.1.acme.invalid",
            "https://me:hunter2@acme.invalid",
            "unix:///acme.sock",
            "acme.invalid",
        ] {
            let error = api(endpoint, Some("key")).err().expect(endpoint);
            assert_eq!(error.kind, ErrorKind::Unsupported);
            assert!(!error.message.contains("hunter2"));
        }
    }

    #[test]
    fn a_key_is_trimmed_checked_and_never_repeated() {
        let good = api("https://acme.invalid", Some("open-sesame\r\n")).unwrap();
        assert_eq!(good.authorization.1, "Bearer open-sesame");
        assert_eq!(good.quote("open-sesame has expired"), "[key] has expired");
        for key in [None, Some(" \n"), Some("open\nsesame"), Some("open–sesame")] {
            let error = api("https://acme.invalid", key).err().unwrap();
            assert_eq!(error.kind, ErrorKind::Unauthorized);
            assert!(!error.message.contains("sesame"));
        }
    }

    #[test]
    fn an_id_stays_one_segment_under_the_endpoints_path() {
        let api = api("https://acme.invalid/api/", Some("key")).unwrap();
        let escaped = url(&api.base, &["vms", "../a?b#c%2e"]).unwrap();
        assert_eq!(escaped.as_str(), "https://acme.invalid/api/vms/..%2Fa%3Fb%23c%252e");
        for id in ["", ".", ".."] {
            assert!(url(&api.base, &["vms", id]).is_err(), "{id:?}");
        }
    }
}
