//! The web UI's files, which are part of the binary. They hold no data, and so need no login.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Only these files may run or be loaded, no string may become markup, and no other site may frame the page.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => { &[$($(($name, $kind, include_str!(concat!("../ui/", $name))),)*)*] };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/html": "index.html";
    "text/css": "style.css";
    "image/svg+xml": "icon.svg";
    "text/javascript": "app.js" "api.js" "dom.js" "format.js" "widgets.js" "table.js" "chart.js" "messages.js"
        "overview.js" "queues.js" "exchanges.js" "connections.js" "access.js" "policies.js";
};

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(name, kind, content)| {
        let headers = [
            (header::CONTENT_TYPE, format!("{kind}; charset=utf-8")),
            (header::CONTENT_SECURITY_POLICY, POLICY.into()),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
            (header::CACHE_CONTROL, "no-cache".into()),
        ];
        router.route(&format!("/{}", name.trim_end_matches("index.html")), get((headers, content)))
    })
}
