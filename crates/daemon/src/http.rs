//! Plain HTTP on a daemon's own port: one GET for each connection, answered in text.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use hyper::body::Incoming;
pub use hyper::http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, header};
use hyper_util::rt::TokioIo;
use slalom_model::{Fault, Refusal};
use slalom_protocol::health::State;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::probe;

const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(30);
/// Checking a token may need the very part that is stuck.
const TOKEN_CHECK_TIMEOUT: Duration = Duration::from_secs(3);
const HEAD_LIMIT_BYTES: usize = 32 << 10;
/// The paths of the probes, each with the least state that every part must be in.
const PROBES: [(&str, State); 3] = [
    ("/livez", State::Unknown),
    ("/healthz", State::Online),
    ("/readyz", State::Ready),
];

/// What matters of a GET request.
pub struct Question {
    pub path: String,
    is_verbose: bool,
    token: Option<String>,
    user: Option<String>,
}

/// A status and a text.
pub struct Answer(pub StatusCode, pub String);

impl Answer {
    pub fn refusal(status: StatusCode, refusal: &Refusal) -> Self {
        let cause = refusal.hint.clone().unwrap_or_else(|| refusal.to_string());
        Self(status, format!("{cause}\n"))
    }

    /// For a token that was not accepted.
    pub fn denial(refusal: &Refusal) -> Self {
        let status = if refusal.fault == Fault::AUTHENTICATION {
            StatusCode::UNAUTHORIZED
        } else if refusal.fault == Fault::ACCESS_DENIED {
            StatusCode::FORBIDDEN
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        Self::refusal(status, refusal)
    }
}

/// Whether the peer speaks plain HTTP. A request begins with its method, and a TLS record with a
/// byte that is no letter.
pub async fn is_spoken(socket: &TcpStream) -> io::Result<bool> {
    let mut first = [0];
    timeout(EXCHANGE_TIMEOUT, socket.peek(&mut first)).await??;
    Ok(first[0].is_ascii_uppercase())
}

/// Answers the one request of a connection.
pub async fn serve<A>(socket: TcpStream, answer: impl Fn(Question) -> A) -> io::Result<()>
where
    A: Future<Output = Answer>,
{
    let service = service_fn(move |request: Request<Incoming>| {
        let answering = match *request.method() {
            Method::GET | Method::HEAD => Some(answer(Question::of(&request))),
            _ => None,
        };
        async move {
            let answer = match answering {
                Some(answering) => answering.await,
                None => Answer(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "only GET is served\n".into(),
                ),
            };
            Ok::<_, Infallible>(respond(answer))
        }
    });
    let mut server = http1::Builder::new();
    server
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(HEAD_LIMIT_BYTES);
    timeout(
        EXCHANGE_TIMEOUT,
        server.serve_connection(TokioIo::new(socket), service),
    )
    .await?
    .map_err(io::Error::other)
}

fn respond(Answer(status, text): Answer) -> Response<String> {
    let response = Response::builder()
        .status(status)
        .header(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    let response = match status {
        StatusCode::UNAUTHORIZED => response.header(header::WWW_AUTHENTICATE, "Bearer"),
        StatusCode::METHOD_NOT_ALLOWED => response.header(header::ALLOW, "GET, HEAD"),
        _ => response,
    };
    response.body(text).expect("the headers are constants")
}

impl Question {
    fn of(request: &Request<Incoming>) -> Self {
        let header = |name: &str| request.headers().get(name)?.to_str().ok();
        let bearer = header("authorization").and_then(|text| text.split_once(' '));
        let bearer = bearer
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let mut words = request.uri().query().unwrap_or_default().split('&');
        Self {
            path: request.uri().path().to_owned(),
            is_verbose: words.any(|word| word.split('=').next() == Some("verbose")),
            token: header("x-slurm-user-token").or(bearer).map(str::to_owned),
            user: header("x-slurm-user-name").map(str::to_owned),
        }
    }

    /// `check` is given the caller's token, and the user whom it asks to act as.
    pub async fn authorize<C>(
        &self,
        check: impl FnOnce(String, Option<String>) -> C,
    ) -> Result<(), Answer>
    where
        C: Future<Output = Result<(), Answer>>,
    {
        let missing = "this needs a token from `scontrol token`, as Authorization: Bearer or X-SLURM-USER-TOKEN\n";
        let token = self
            .token
            .clone()
            .ok_or_else(|| Answer(StatusCode::UNAUTHORIZED, missing.into()))?;
        let late = || {
            Answer(
                StatusCode::SERVICE_UNAVAILABLE,
                "the token could not be checked in time\n".into(),
            )
        };
        timeout(TOKEN_CHECK_TIMEOUT, check(token, self.user.clone()))
            .await
            .unwrap_or_else(|_| Err(late()))
    }

    /// For a probe's path, or one that is not known. Anyone may learn which parts fall short, but
    /// not why.
    pub async fn probe<C>(&self, check: impl FnOnce(String, Option<String>) -> C) -> Answer
    where
        C: Future<Output = Result<(), Answer>>,
    {
        let Some(&(_, least)) = PROBES.iter().find(|(path, _)| *path == self.path) else {
            let status = if self.path == "/" {
                StatusCode::OK
            } else {
                StatusCode::NOT_FOUND
            };
            return Answer(status, PROBES.map(|(path, _)| format!("{path}\n")).concat());
        };
        if self.is_verbose
            && let Err(refusal) = self.authorize(check).await
        {
            return refusal;
        }
        let parts = probe::parts();
        let failing = parts.iter().filter(|part| part.state < least);
        let failing: String = failing
            .map(|part| format!("{}: {}\n", part.name, part.state.name()))
            .collect();
        let status = match (failing.is_empty(), self.is_verbose) {
            (false, _) => StatusCode::SERVICE_UNAVAILABLE,
            (true, true) => StatusCode::OK,
            (true, false) => StatusCode::NO_CONTENT,
        };
        if self.is_verbose {
            return Answer(
                status,
                parts.iter().map(|part| format!("{part}\n")).collect(),
            );
        }
        Answer(status, failing)
    }
}
