//! The terminal's web page. It is the same for everyone, and reads its token from the URL's fragment.

use axum::Router;
use axum::http::header;
use axum::routing::get;
use sandyard_protocol::terminal::PAGE;

use super::Agent;

/// xterm.js writes style sheets of its own. No script but these files may run.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'";

struct Asset {
    /// What follows the page's own path.
    suffix: &'static str,
    content_type: &'static str,
    gzipped: bool,
    body: &'static [u8],
}

#[cfg(feature = "web")]
const ASSETS: &[Asset] = {
    macro_rules! asset {
        ($suffix:literal, $file:literal, $content_type:literal) => {
            Asset {
                suffix: $suffix,
                content_type: concat!($content_type, "; charset=utf-8"),
                gzipped: true,
                body: include_bytes!(concat!(env!("OUT_DIR"), "/", $file, ".gz")),
            }
        };
    }
    &[
        asset!("", "page.html", "text/html"),
        asset!("/page.css", "page.css", "text/css"),
        asset!("/page.js", "page.js", "text/javascript"),
        asset!("/xterm.css", "xterm.css", "text/css"),
        asset!("/xterm.mjs", "xterm.mjs", "text/javascript"),
        asset!("/addon-fit.mjs", "addon-fit.mjs", "text/javascript"),
    ]
};

#[cfg(not(feature = "web"))]
const ASSETS: &[Asset] = &[Asset {
    suffix: "",
    content_type: "text/plain; charset=utf-8",
    gzipped: false,
    body:
        b"This agent was built without the web terminal. `cargo build-agent` builds one with it.\n",
}];

pub fn serves(path: &str) -> bool {
    path.strip_prefix(PAGE).is_some_and(|rest| ASSETS.iter().any(|asset| asset.suffix == rest))
}

pub fn routes() -> Router<Agent> {
    ASSETS.iter().fold(Router::new(), |router, asset| {
        let headers = [
            (header::CONTENT_TYPE, asset.content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        let encoding = asset.gzipped.then_some([(header::CONTENT_ENCODING, "gzip")]);
        let answer = (headers, encoding, asset.body);
        router.route(&format!("{PAGE}{}", asset.suffix), get(answer))
    })
}
