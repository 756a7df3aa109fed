//! The secret in the dashboard's link.
//!
//! Only this process knows it, and swaps it in each request for a short-lived token of the
//! cluster's, which it keeps renewing. So a page can stay open for weeks, while a link that is left
//! in a browser's history is worthless once the command has ended.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use slalom_client::Client;
use slalom_model::Refusal;
use slalom_protocol::{calls, random, same_secret, unexpected_reply};

use crate::http::token::{TOKEN_HEADER, USER_HEADER};
use crate::http::{ApiError, blocking};

/// Shorter than any lifespan that a site would give its tokens. The default is half an hour.
const RENEW_AFTER: Duration = Duration::from_secs(30);

pub struct LinkSecret {
    text: String,
    /// It renews the token, and starts no personal cluster to do so.
    client: Client,
    token: Mutex<Token>,
}

#[derive(Clone)]
struct Token {
    header: HeaderValue,
    fetched_at: SystemTime,
}

/// Marks a request that had the secret, and so is made as the user who runs this process.
#[derive(Clone, Copy)]
pub struct HasLinkSecret;

impl Token {
    fn fetch(client: &Client) -> Result<Self, Refusal> {
        let token = client.call(calls::token(None, None))?;
        Ok(Self {
            header: token.try_into().map_err(|_| unexpected_reply())?,
            fetched_at: SystemTime::now(),
        })
    }

    fn is_fresh(&self) -> bool {
        self.fetched_at.elapsed().is_ok_and(|age| age < RENEW_AFTER)
    }
}

impl LinkSecret {
    /// Makes up a secret, and fetches the first token.
    pub fn new(client: &Client) -> Result<Self, Refusal> {
        Ok(Self {
            text: format!("{:032x}", u128::from_le_bytes(random())),
            client: Client::new(client.contact().clone()),
            token: Mutex::new(Token::fetch(client)?),
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    fn is_in(&self, request: &Request) -> bool {
        let authorization = request.headers().get(header::AUTHORIZATION);
        let given = authorization.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        given.is_some_and(|given| same_secret(given, self.text.as_bytes()))
    }

    fn lock_token(&self) -> MutexGuard<'_, Token> {
        self.token.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The lock is not held while the controller is asked.
    fn fresh_token(&self) -> Result<HeaderValue, Refusal> {
        let mut token = self.lock_token().clone();
        if !token.is_fresh() {
            token = Token::fetch(&self.client)?;
            *self.lock_token() = token.clone();
        }
        Ok(token.header)
    }
}

/// The middleware. A request with any other token goes on as it is, for the controller to judge.
pub async fn swap_for_token(
    State(secret): State<Arc<LinkSecret>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if secret.is_in(&request) {
        let token = blocking(move || Ok(secret.fresh_token()?)).await?;
        request.headers_mut().remove(USER_HEADER);
        request.headers_mut().insert(TOKEN_HEADER, token);
        request.extensions_mut().insert(HasLinkSecret);
    }
    Ok(next.run(request).await)
}
