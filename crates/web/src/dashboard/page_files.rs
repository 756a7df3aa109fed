//! Serves the page's files, which are built into the binary. They hold no data, so they need no
//! token.

use axum::Router;
use axum::http::header;
use axum::routing::get;
use slalom_client::Client;

/// It allows nothing from another origin, nothing inline, no frame around the page, and no way for
/// a script to turn text into markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Pairs each name with the text of that file in `page/`.
macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("page/", $name))),)*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "address.js",
    "clock.js",
    "cluster-feed.js",
    "cluster.css",
    "dom.js",
    "format.js",
    "frame.css",
    "health.js",
    "icon.svg",
    "index.html",
    "job-feed.js",
    "job.js",
    "jobs.css",
    "main.js",
    "nodes.js",
    "panel-output.js",
    "panel-sections.js",
    "panel.js",
    "queue-columns.js",
    "queue-listing.js",
    "queue.js",
    "search.js",
    "server.js",
    "shares.js",
    "shortcuts.js",
    "summary.js",
    "theme.css",
    "theme.js",
    "timeline-axis.js",
    "timeline-packing.js",
    "timeline.js",
    "timers.js",
    "views.js",
    "widgets.js",
];

pub fn router() -> Router<Client> {
    let mut router = Router::new();
    for &(name, text) in FILES {
        let path = match name {
            "index.html" => "/".to_owned(),
            _ => format!("/{name}"),
        };
        let headers = [
            (header::CONTENT_TYPE, content_type(name)),
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router = router.route(&path, get(move || async move { (headers, text) }));
    }
    router
}

fn content_type(file_name: &str) -> &'static str {
    match file_name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}
