//! What is changed on the way, so that an app sees a visitor on `localhost` and the browser sees an
//! app at the preview's address.

use std::net::IpAddr;

use axum::http::header::{
    AsHeaderName, CONNECTION, CONTENT_SECURITY_POLICY, COOKIE, HOST, LOCATION, ORIGIN,
    PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, SET_COOKIE, TE, TRANSFER_ENCODING, UPGRADE,
    X_FRAME_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue};

pub const COOKIE_PREFIX: &str = "sandyard-preview-";

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

/// Whose page made a request.
#[derive(PartialEq, Eq)]
pub enum Source {
    Preview,
    OtherSite,
    /// The address bar, or no browser at all.
    Nobody,
}

pub fn source(headers: &HeaderMap) -> Source {
    // Browsers leave out the first on a WebSocket, and may blank the second on a form.
    match (text(headers, "sec-fetch-site"), headers.get(ORIGIN)) {
        (Some("same-origin"), _) => Source::Preview,
        (Some("none") | None, None) => Source::Nobody,
        (None, Some(origin)) if is_own(origin, headers) => Source::Preview,
        _ => Source::OtherSite,
    }
}

fn is_own(origin: &HeaderValue, headers: &HeaderMap) -> bool {
    let theirs = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    theirs.zip(public_host(headers)).is_some_and(|((_, host), own)| host.eq_ignore_ascii_case(own))
}

/// A vendor's proxy may stand in front. Another site's page cannot set either header.
fn public_host(headers: &HeaderMap) -> Option<&str> {
    text(headers, FORWARDED_HOST).or_else(|| text(headers, HOST))?.split(',').next()
}

pub fn for_the_app(headers: &mut HeaderMap, port: u16, peer: IpAddr) {
    // A foreign origin stays as it is, so that the app's own checks still work.
    if source(headers) == Source::Preview && headers.contains_key(ORIGIN) {
        set(headers, ORIGIN, format!("http://localhost:{port}"));
    }
    if let Some(host) = public_host(headers) {
        set(headers, FORWARDED_HOST, host.to_owned());
    }
    let earlier_hops = text(headers, FORWARDED_FOR).map(|hops| format!("{hops}, "));
    set(headers, FORWARDED_FOR, format!("{}{peer}", earlier_hops.unwrap_or_default()));
    headers.entry(FORWARDED_PROTO).or_insert(HeaderValue::from_static("http"));
    drop_hop_by_hop(headers);
    set(headers, HOST, format!("localhost:{port}"));
}

pub fn for_the_browser(headers: &mut HeaderMap, port: u16) {
    drop_hop_by_hop(headers);
    headers.remove(X_FRAME_OPTIONS);
    edit(headers, CONTENT_SECURITY_POLICY, |policy| match policy.to_str() {
        Ok(text) => without_frame_ancestors(text).try_into().ok().filter(has_text),
        Err(_) => Some(policy.clone()),
    });
    // Anywhere in the pair, because browsers send `=a=b` back as `a=b`.
    edit(headers, SET_COOKIE, |cookie| {
        let pair = cookie.as_bytes().split(|&byte| byte == b';').next()?;
        memchr::memmem::find(pair, COOKIE_PREFIX.as_bytes()).is_none().then(|| cookie.clone())
    });
    if let Some(path) = text(headers, LOCATION).and_then(|url| path_on_localhost(url, port)) {
        set(headers, LOCATION, path);
    }
}

pub fn is_websocket(headers: &HeaderMap) -> bool {
    text(headers, UPGRADE).is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

/// Drops what concerns one connection only, but passes on the wish for a WebSocket.
fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let websocket = is_websocket(headers);
    let lists = headers.get_all(CONNECTION).iter().flat_map(HeaderValue::to_str);
    let named = lists.flat_map(|list| list.split(',')).flat_map(|name| name.trim().parse());
    let named: Vec<HeaderName> = named.collect();
    let transport = [CONNECTION, KEEP_ALIVE, TE, TRANSFER_ENCODING, UPGRADE];
    for name in named.iter().chain(&transport).chain(&[PROXY_AUTHENTICATE, PROXY_AUTHORIZATION]) {
        headers.remove(name);
    }
    if websocket {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    }
}

/// Commas part policies, and semicolons the directives of one.
fn without_frame_ancestors(policies: &str) -> String {
    let stays = |directive: &&str| {
        let name = directive.split_whitespace().next();
        name.is_some_and(|name| !name.eq_ignore_ascii_case("frame-ancestors"))
    };
    let filter = |policy: &str| policy.split(';').filter(stays).collect::<Vec<_>>().join(";");
    policies.split(',').map(filter).collect::<Vec<_>>().join(",").trim().to_owned()
}

/// A path leads to the preview whatever its address is.
fn path_on_localhost(url: &str, port: u16) -> Option<String> {
    let rest = ["http://", "https://", "//"].iter().find_map(|scheme| url.strip_prefix(scheme))?;
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let host = authority.strip_suffix(&format!(":{port}")).or((port == 80).then_some(authority))?;
    let path = path.strip_prefix('/').unwrap_or(path);
    // A second slash would make the path a host.
    let root = if path.starts_with(['/', '\\']) { "/./" } else { "/" };
    matches!(host, "localhost" | "127.0.0.1" | "[::1]" | "0.0.0.0").then(|| format!("{root}{path}"))
}

/// Each `name=value`. An app's own need not be text.
pub fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(COOKIE).iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';')).map(<[u8]>::trim_ascii)
}

pub fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub fn has_text(value: &HeaderValue) -> bool {
    !value.is_empty()
}

fn set(headers: &mut HeaderMap, name: HeaderName, value: String) {
    headers.insert(name, value.try_into().expect("it is made of header text and numbers"));
}

/// Replaces or drops each value of a header.
fn edit(
    headers: &mut HeaderMap,
    name: HeaderName,
    change: impl Fn(&HeaderValue) -> Option<HeaderValue>,
) {
    let values: Vec<_> = headers.get_all(&name).iter().filter_map(change).collect();
    headers.remove(&name);
    headers.extend(values.into_iter().map(|value| (name.clone(), value)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_redirects_to_the_apps_own_port_become_paths() {
        for (url, path) in [
            ("http://localhost:3000/a?b#c", Some("/a?b#c")),
            ("http://127.0.0.1:3000", Some("/")),
            ("//[::1]:3000?b", Some("/?b")),
            ("http://localhost:3000//example.test", Some("/.//example.test")),
            ("http://localhost:30001/", None),
            ("http://localhost/", None),
            ("http://localhost:3000@example.test/", None),
            ("https://example.test/?next=http://localhost:3000/", None),
        ] {
            assert_eq!(path_on_localhost(url, 3000).as_deref(), path, "{url}");
        }
    }

    #[test]
    fn a_policy_loses_its_frame_ancestors_and_nothing_else() {
        let policies = "Frame-Ancestors 'none'; img-src *, frame-ancestors a; script-src 'self'";
        assert_eq!(without_frame_ancestors(policies), "img-src *, script-src 'self'");
    }
}
