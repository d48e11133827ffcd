//! What a browser sees in the place of the app.

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, REFRESH};
use axum::response::{AppendHeaders, Html, IntoResponse, Response};
use sandyard_protocol::services::{ServiceState, ServiceStatus};

const STYLE: &str = ":root{color-scheme:light dark}\
    body{font:16px/1.5 system-ui,sans-serif;max-width:32em;margin:25vh auto 0;padding:0 1em}\
    h1{font-size:1.25em}p{opacity:.7}";

pub enum Page {
    /// The same for every bad token.
    Private,
    CrossSite,
    NotFound,
    /// No config has come yet.
    Booting,
    Starting(ServiceStatus),
    Broken(ServiceStatus),
    Loop(ServiceStatus),
}

impl Page {
    fn content(self) -> (StatusCode, String, String) {
        match self {
            Self::Private => (
                StatusCode::UNAUTHORIZED,
                "This preview is private".into(),
                "Open it by its link. If you did, the link has expired: ask for a new one.".into(),
            ),
            Self::CrossSite => (
                StatusCode::FORBIDDEN,
                "This request came from another site".into(),
                "Other sites may only link to a private preview or show it in a frame.".into(),
            ),
            Self::NotFound => (
                StatusCode::NOT_FOUND,
                "Nothing is here".into(),
                "This address belongs to no service.".into(),
            ),
            Self::Booting => (
                StatusCode::SERVICE_UNAVAILABLE,
                "The workspace is starting".into(),
                "This page reloads by itself.".into(),
            ),
            Self::Starting(service) => (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("Waiting for {}", service.name),
                format!("{} This page reloads by itself.", why_silent(&service)),
            ),
            Self::Broken(service) => (
                StatusCode::BAD_GATEWAY,
                format!("{} gave no answer", service.name),
                "It closed the connection or does not speak HTTP.".into(),
            ),
            Self::Loop(service) => (
                StatusCode::LOOP_DETECTED,
                format!("{} needs another port", service.name),
                "Its port is one of those on which previews are served.".into(),
            ),
        }
    }
}

fn why_silent(service: &ServiceStatus) -> String {
    match (service.state, &service.last_exit) {
        (ServiceState::Waiting, _) => "It starts once the workspace has booted.".into(),
        (ServiceState::BackingOff, Some(exit)) => format!("It {exit} and will be started again."),
        _ => format!("Nothing answers on port {} yet.", service.port.unwrap_or_default()),
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let (status, title, detail) = self.content();
        let (title, detail) = (escape(&title), escape(&detail));
        let body = format!(
            "<!doctype html><html lang=en><meta name=viewport content=\"width=device-width\">\
             <title>{title}</title><style>{STYLE}</style><h1>{title}</h1><p>{detail}</p>"
        );
        let headers = [
            (CACHE_CONTROL, "no-store"),
            (CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'"),
            // It may stand at a link's URL.
            (REFERRER_POLICY, "no-referrer"),
        ];
        let passes = matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::BAD_GATEWAY);
        (status, headers, AppendHeaders(passes.then_some((REFRESH, "1"))), Html(body))
            .into_response()
    }
}

/// For the text of an element, not for an attribute.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
