//! From an HTTP request to its route's handler. It checks the token first, then the query, and
//! then the body.

use std::sync::LazyLock;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, any, get, on};
use serde_json::Value;
use slalom_client::Client;
use slalom_transport::quota::OPENING_TIMEOUT;

use super::fields::validate;
use super::routes::{Handler, ROUTES, Route};
use super::{handlers, openapi, unserved, versions};
use crate::http::{ApiError, Authenticated, JSON_HEADERS, blocking, token};

/// It must hold the largest script and environment together.
const MAX_BODY_MEGABYTES: usize = 16;

/// A request that has been checked against its route.
pub struct RouteRequest {
    /// It bears the caller's token.
    pub client: Client,
    /// The job's id, or the name, in the path. `None` if the route's path has no parameter.
    pub path_parameter: Option<String>,
    /// An object.
    pub query: Value,
    /// An object, or null if the route takes no body.
    pub body: Value,
}

/// Every route of the table, and the OpenAPI document. Its state is a client that bears no token.
pub fn router() -> Router<Client> {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| openapi::document().to_string());
    let mut router = Router::new();
    for path in openapi::PATHS {
        router = router.route(path, get(|| async { (JSON_HEADERS, DOCUMENT.as_str()) }));
    }
    for route in ROUTES {
        let method = MethodFilter::try_from(route.method.clone())
            .expect("the table has only the usual methods");
        for (version, path) in route.versions_and_paths() {
            let handler = move |State(client), request: Request| {
                dispatch_and_log(route, version, client, request)
            };
            let path = path.trim_end_matches('/');
            router = router
                .route(path, on(method, handler))
                .route(&format!("{path}/"), on(method, handler));
        }
    }
    // Otherwise `allocate` would be taken for the id of a job to change.
    for version in versions::SLURM_VERSIONS {
        router = router.route(&format!("/slurm/{version}/job/allocate"), any(unknown_path));
    }
    router
        .fallback(unknown_path)
        .method_not_allowed_fallback(wrong_method)
}

async fn unknown_path(method: Method, uri: Uri) -> ApiError {
    let advice = unserved::reason(&method, uri.path()).unwrap_or("/openapi.json lists what is");
    let cause = format!("{} is not served; {advice}", uri.path());
    ApiError::new(StatusCode::NOT_FOUND, cause)
}

async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    let mut cause = format!("{} does not take {method}", uri.path());
    if let Some(reason) = unserved::reason(&method, uri.path()) {
        cause = format!("{cause}; {reason}");
    }
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, cause)
}

async fn dispatch_and_log(
    route: &'static Route,
    version: &'static str,
    client: Client,
    request: Request,
) -> Response {
    let method = request.method().clone();
    let uri = request.uri().clone();
    let result = dispatch(route, version, client, request).await;
    let response = result.into_response();
    let status = response.status().as_u16();
    tracing::debug!(status, "{method} {}", uri.path());
    response
}

async fn dispatch(
    route: &'static Route,
    version: &str,
    client: Client,
    request: Request,
) -> Result<Response, ApiError> {
    let (mut parts, body) = request.into_parts();
    let client = client_with_token(route, &mut parts, client).await?;
    let path_parameter = path_parameter(&mut parts).await?;
    let query = validate::query(route.query, parts.uri.query().unwrap_or_default())?;
    let handler = match route.handler {
        Handler::Json(handler) | Handler::Probe(handler) => handler,
        Handler::Events => return handlers::jobs::events(client).await,
    };
    let body_bytes = receive_body(body).await?;
    let meta = versions::meta(&client.contact().cluster_name, version);
    let reply = blocking(move || {
        let (body, warnings) = parse_body(route, &body_bytes)?;
        let request = RouteRequest {
            client,
            path_parameter,
            query,
            body,
        };
        Ok(handler(request)?.with_warnings(warnings))
    })
    .await?;
    let downgrade = versions::downgrade(version, route.reply);
    Ok(reply.editing_items(downgrade).respond(meta).await)
}

async fn client_with_token(
    route: &Route,
    parts: &mut Parts,
    client: Client,
) -> Result<Client, ApiError> {
    if let Handler::Probe(_) = route.handler {
        return Ok(client.bearing(token::from_headers(&parts.headers)?));
    }
    let Authenticated(client) = Authenticated::from_request_parts(parts, &client).await?;
    Ok(client)
}

async fn path_parameter(parts: &mut Parts) -> Result<Option<String>, ApiError> {
    let parameters = RawPathParams::from_request_parts(parts, &())
        .await
        .map_err(|cause| ApiError::malformed("path", cause))?;
    Ok(parameters.iter().next().map(|(_, value)| value.into()))
}

async fn receive_body(body: Body) -> Result<Bytes, ApiError> {
    let receiving = axum::body::to_bytes(body, MAX_BODY_MEGABYTES << 20);
    let Ok(received) = tokio::time::timeout(OPENING_TIMEOUT, receiving).await else {
        let cause = "the body came too slowly";
        return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, cause));
    };
    received.map_err(|_| {
        let cause = format!("the body was cut off, or is over {MAX_BODY_MEGABYTES} MB");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
    })
}

/// Returns the body, and a warning for each field in it that is not known.
fn parse_body(route: &Route, bytes: &[u8]) -> Result<(Value, Vec<String>), ApiError> {
    if route.body.is_empty() {
        return Ok((Value::Null, Vec::new()));
    }
    let byte_order_mark = "\u{feff}".as_bytes();
    let bytes = bytes.strip_prefix(byte_order_mark).unwrap_or(bytes);
    let body: Value = serde_json::from_slice(bytes)
        .map_err(|cause| ApiError::malformed("body", format!("the body is not JSON: {cause}")))?;
    let Value::Object(object) = &body else {
        return Err(ApiError::malformed("body", "the body must be an object"));
    };
    let warnings = validate::body(route.body, object, route.refuses_unknown_fields())?;
    Ok((body, warnings))
}
