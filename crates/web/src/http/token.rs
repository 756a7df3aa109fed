//! The caller's token. The server has no rights of its own, and never reads a token: it passes each
//! on for the controller to check.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use slalom_client::Client;
use slalom_model::Fault;
use slalom_protocol::{Bearer, calls};

use super::{ApiError, blocking};

pub const TOKEN_HEADER: &str = "X-SLURM-USER-TOKEN";
pub const USER_HEADER: &str = "X-SLURM-USER-NAME";

/// A client that bears the request's token, which the controller has accepted.
pub struct Authenticated(pub Client);

impl FromRequestParts<Client> for Authenticated {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, client: &Client) -> Result<Self, ApiError> {
        let client = client.clone().bearing(from_headers(&parts.headers)?);
        blocking(move || {
            client.call(calls::ping())?;
            Ok(Self(client))
        })
        .await
    }
}

/// The token and the user's name in Slurm's headers, or else the token in `Authorization`.
pub fn from_headers(headers: &HeaderMap) -> Result<Bearer, ApiError> {
    let token = header_text(headers, TOKEN_HEADER).or_else(|| bearer_token(headers));
    let Some(token) = token else {
        let advice = format!(
            "send a token from `scontrol token`, as {TOKEN_HEADER} or as Authorization: Bearer"
        );
        return Err(Fault::AUTHENTICATION.because(advice).into());
    };
    let user = header_text(headers, USER_HEADER);
    Ok(Bearer { token, user })
}

fn bearer_token(headers: &HeaderMap) -> Option<String> {
    let authorization = header_text(headers, header::AUTHORIZATION.as_str())?;
    let (scheme, token) = authorization.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("bearer") {
        return None;
    }
    Some(token.trim().to_owned())
}

/// An empty header counts as absent.
fn header_text(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = headers.get(name).filter(|value| !value.is_empty())?;
    Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
}
