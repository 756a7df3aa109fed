//! The page's files, which are part of the binary. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;
use slalom_client::Client;

/// Nothing from elsewhere, nothing inline, no frame around it, and no way for a script to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal,)*) => {
        const FILES: &[(&str, &str)] = &[$(($name, include_str!(concat!("page/", $name))),)*];
    };
}

files! {
    "cluster.css", "cluster-feed.js", "queue-columns.js", "panel-sections.js", "dom.js", "job-feed.js", "format.js", "frame.css",
    "health.js", "icon.svg", "index.html", "job.js", "jobs.css", "shortcuts.js", "main.js", "nodes.js", "panel-output.js",
    "timeline-packing.js", "panel.js", "widgets.js", "address.js", "queue.js", "queue-listing.js", "server.js", "shares.js",
    "summary.js", "theme.css", "timeline.js", "views.js",
}

pub fn router() -> Router<Client> {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let kind = match name.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(
            &format!("/{}", name.trim_start_matches("index.html")),
            get(move || async move { (headers, text) }),
        )
    })
}
