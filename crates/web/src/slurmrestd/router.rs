//! From an HTTP request to its route's function: whose token it bears, then its query and its body, checked.

use std::sync::LazyLock;

use axum::Router;
use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use serde_json::Value;
use slalom_client::Client;
use slalom_model::Fault;
use slalom_protocol::Bearer;
use slalom_protocol::calls;
use slalom_transport::quota::OPENING_PATIENCE;

use crate::http::error::Problem;
use crate::http::job_events as events;
use crate::http::reply::{self as answer, HEADERS};
use crate::slurmrestd::fields::{self as field, Kind};
use crate::slurmrestd::openapi;
use crate::slurmrestd::routes::{ROUTES, Route, Serve};
use crate::slurmrestd::versions;

pub const TOKEN_HEADER: &str = "X-SLURM-USER-TOKEN";
pub const USER_HEADER: &str = "X-SLURM-USER-NAME";
/// The largest script and environment together.
const BODY_LIMIT_BYTES: usize = 16 << 20;

/// A request that has been checked against its route.
pub struct Call {
    /// It bears the caller's token.
    pub client: Client,
    /// The job or the name in the path, if it has one.
    pub subject: Option<String>,
    pub query: Value,
    pub body: Value,
}

/// A client that bears the request's token, which the controller has accepted.
pub struct Authenticated(pub Client);

impl FromRequestParts<Client> for Authenticated {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, client: &Client) -> Result<Self, Problem> {
        let client = client.clone().bearing(bearer(&parts.headers)?);
        blocking(move || Ok(client.call(calls::ping()).map(|_| Self(client))?)).await
    }
}

/// For whatever asks the controller, or may take long.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let failed = |error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error);
    slalom_daemon::pool::run(work).await.map_err(failed)?
}

fn bearer(headers: &HeaderMap) -> Result<Bearer, Problem> {
    let text = |name: &str| {
        let text = String::from_utf8_lossy(headers.get(name)?.as_bytes()).into_owned();
        Some(text).filter(|text| !text.is_empty())
    };
    let authorization = text(header::AUTHORIZATION.as_str()).and_then(|value| {
        let (scheme, token) = value.split_once(' ')?;
        scheme
            .eq_ignore_ascii_case("bearer")
            .then(|| token.trim().to_owned())
    });
    let advice = format!(
        "send a token from `scontrol token`, as {TOKEN_HEADER} or as Authorization: Bearer"
    );
    let token = text(TOKEN_HEADER)
        .or(authorization)
        .ok_or_else(|| Fault::AUTHENTICATION.because(advice))?;
    Ok(Bearer {
        token,
        user: text(USER_HEADER),
    })
}

/// Every route of the table, and the OpenAPI document. Its state is a client that bears no token.
pub fn router() -> Router<Client> {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| openapi::document().to_string());
    let mut router = Router::new();
    for path in openapi::PATHS {
        router = router.route(path, get(|| async { (HEADERS, DOCUMENT.as_str()) }));
    }
    for route in ROUTES {
        let method = MethodFilter::try_from(route.method.clone())
            .expect("the table has only the usual methods");
        for (version, path) in route.paths() {
            let serve = move |State(client), request: Request| async move {
                let (method, uri) = (request.method().clone(), request.uri().clone());
                let response = dispatch(route, version, client, request)
                    .await
                    .into_response();
                tracing::debug!(
                    status = response.status().as_u16(),
                    "{method} {}",
                    uri.path()
                );
                response
            };
            let path = path.trim_end_matches('/');
            router = router
                .route(path, on(method, serve))
                .route(&format!("{path}/"), on(method, serve));
        }
    }
    let unknown = |uri: Uri| async move {
        Problem::new(
            StatusCode::NOT_FOUND,
            format_args!("{} is not served; /openapi.json lists what is", uri.path()),
        )
    };
    let misused = |method: Method, uri: Uri| async move {
        Problem::new(
            StatusCode::METHOD_NOT_ALLOWED,
            format_args!("{} does not take {method}", uri.path()),
        )
    };
    router
        .fallback(unknown)
        .method_not_allowed_fallback(misused)
}

async fn dispatch(
    route: &'static Route,
    version: &str,
    client: Client,
    request: Request,
) -> Result<Response, Problem> {
    let (mut parts, body) = request.into_parts();
    let client = match route.serve {
        Serve::Probe(_) => client.bearing(bearer(&parts.headers)?),
        Serve::Json(_) | Serve::Events => {
            Authenticated::from_request_parts(&mut parts, &client)
                .await?
                .0
        }
    };
    let subject = RawPathParams::from_request_parts(&mut parts, &()).await;
    let subject = subject
        .map_err(|cause| Problem::malformed("path", cause))?
        .iter()
        .next()
        .map(|(_, text)| text.into());
    let query = field::read_query(route.query, parts.uri.query().unwrap_or_default())?;
    let (Serve::Json(serve) | Serve::Probe(serve)) = route.serve else {
        return events::of_jobs(client).await;
    };
    let too_large = |_| {
        let cause = format!(
            "the body was cut off, or is over {} MB",
            BODY_LIMIT_BYTES >> 20
        );
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
    };
    let bytes = tokio::time::timeout(
        OPENING_PATIENCE,
        axum::body::to_bytes(body, BODY_LIMIT_BYTES),
    )
    .await;
    let bytes =
        bytes.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?;
    let (bytes, meta) = (
        bytes.map_err(too_large)?,
        answer::meta(&client.contact().cluster_name, version),
    );
    let answer = blocking(move || {
        let mut warnings = route.passes_over_unknown_fields().then(Vec::new);
        let body = if route.body.is_empty() {
            Value::Null
        } else {
            read_body(route, &bytes, &mut warnings)?
        };
        Ok(serve(Call {
            client,
            subject,
            query,
            body,
        })?
        .warn(warnings.into_iter().flatten()))
    });
    Ok(answer
        .await?
        .respelled(versions::respelling(version, route.shape))
        .respond(meta)
        .await)
}

fn read_body(
    route: &Route,
    bytes: &[u8],
    warnings: &mut Option<Vec<String>>,
) -> Result<Value, Problem> {
    let body: Value =
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
            .map_err(|cause| {
                Problem::malformed("body", format_args!("the body is not JSON: {cause}"))
            })?;
    if !body.is_object() {
        return Err(Problem::malformed("body", "the body must be an object"));
    }
    Kind::Object(route.body)
        .check(&body, "", warnings)
        .map(|()| body)
}
