//! The token in the link. It is a secret of this process, which stands in for a short-lived token of the cluster's.
//! So a page can stay open for weeks, while a link that is left in a browser's history dies with the command.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use slalom_client::Client;
use slalom_config::Contact;
use slalom_model::Refusal;
use slalom_protocol::calls;
use slalom_protocol::{random, same_secret, unexpected_reply};

use crate::slurmrestd::{Problem, TOKEN_HEADER, USER_HEADER, blocking};

/// Less than any lifespan that a site would set. The cluster's token lasts for half an hour unless it does.
const RENEWAL: Duration = Duration::from_secs(30);

pub struct Pass {
    secret: String,
    client: Client,
    token: Mutex<(HeaderValue, SystemTime)>,
}

/// Marks a request that is made as the user whom this process runs as.
#[derive(Clone, Copy)]
pub struct ByLink;

fn fetch(client: &Client) -> Result<(HeaderValue, SystemTime), Refusal> {
    let token = client.call(calls::token(None, None))?;
    let header = token.try_into().map_err(|_| unexpected_reply())?;
    Ok((header, SystemTime::now()))
}

impl Pass {
    pub fn new(client: Client) -> Result<Self, Refusal> {
        let (secret, token) = (
            format!("{:032x}", u128::from_le_bytes(random())),
            fetch(&client)?.into(),
        );
        Ok(Self {
            secret,
            client: Client::new(client.contact().clone()),
            token,
        })
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    pub fn contact(&self) -> &Contact {
        self.client.contact()
    }

    fn token(&self) -> Result<HeaderValue, Refusal> {
        let held = || self.token.lock().unwrap_or_else(PoisonError::into_inner);
        if !held().1.elapsed().is_ok_and(|age| age < RENEWAL) {
            let renewed = fetch(&self.client)?;
            *held() = renewed;
        }
        Ok(held().0.clone())
    }
}

/// Any other token goes on as it is, for the controller to judge.
pub async fn admit(
    State(pass): State<Arc<Pass>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let given = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if given.is_some_and(|given| same_secret(given, pass.secret.as_bytes())) {
        let token = blocking(move || Ok(pass.token()?)).await?;
        request.headers_mut().remove(USER_HEADER);
        request.headers_mut().insert(TOKEN_HEADER, token);
        request.extensions_mut().insert(ByLink);
    }
    Ok(next.run(request).await)
}
