//! Tokens that stand for a user: JSON Web Tokens whose `sun` claim is the user's name, as Slurm's.
//! The cluster signs its own with HS256, and an identity provider signs with RS256.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use serde_json::{Value, json};

use crate::KeySet;

/// Far above what an identity provider issues.
const TOKEN_LIMIT_BYTES: usize = 16 << 10;
const HS256: &str = "HS256";
const RS256: &str = "RS256";
/// The name of a claim of Slalom's own.
const UNPRIVILEGED: &str = "slalom_unprivileged";

/// What a token says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claims {
    pub user: String,
    /// In seconds since the epoch.
    pub expires_at: i64,
    /// It was asked for from a host whose root is not trusted, so it carries no right to
    /// administer.
    pub is_unprivileged: bool,
    /// An identity provider signed it, rather than the cluster.
    pub is_from_provider: bool,
}

/// What a token may be signed with. Each algorithm has its own keys, so a token cannot have a
/// public key taken for a secret.
#[derive(Clone, Copy)]
pub struct TokenKeys<'a> {
    /// For HS256.
    pub secret: Option<&'a [u8]>,
    /// For RS256.
    pub provider: Option<&'a KeySet>,
}

impl Claims {
    pub fn sign(&self, key: &[u8], now_seconds: i64) -> String {
        let mut claims = json!({"exp": self.expires_at, "iat": now_seconds, "sun": self.user});
        if self.is_unprivileged {
            claims[UNPRIVILEGED] = true.into();
        }
        signed(&json!({"alg": HS256, "typ": "JWT"}), &claims, key)
    }

    /// `user_claim` is the site's own name for the claim that holds the user. An error is a
    /// sentence for the caller.
    pub fn verify(
        token: &str,
        keys: TokenKeys,
        user_claim: Option<&str>,
        now_seconds: i64,
    ) -> Result<Self, String> {
        let (algorithm, claims) = verified_claims(token, keys)?;
        let is_from_provider = algorithm == RS256;
        let moment = |name: &str| claims[name].as_f64().map(|seconds| seconds as i64);
        let expires_at = moment("exp").ok_or("the token has no exp claim")?;
        if expires_at <= now_seconds && is_from_provider {
            return Err("the token has expired".into());
        }
        if expires_at <= now_seconds {
            return Err("the token has expired; `scontrol token` prints a new one".into());
        }
        if !claims["nbf"].is_null() && moment("nbf").is_none_or(|start| start > now_seconds) {
            return Err("the token is not valid yet".into());
        }
        let user = ["sun", "username"]
            .into_iter()
            .chain(user_claim)
            .find_map(|name| claims[name].as_str());
        let user = user.ok_or("the token names no user")?.to_owned();
        Ok(Self {
            user,
            expires_at,
            is_unprivileged: claims[UNPRIVILEGED] == true,
            is_from_provider,
        })
    }
}

/// Checks the token's form and signature, and gives its algorithm and its claims unchecked.
fn verified_claims(token: &str, keys: TokenKeys) -> Result<(&'static str, Value), String> {
    let malformed = || "the token is not a JSON Web Token; `scontrol token` prints one".to_owned();
    let decode = |part: &str| URL_SAFE_NO_PAD.decode(part).map_err(|_| malformed());
    let parse = |part| serde_json::from_slice::<Value>(&decode(part)?).map_err(|_| malformed());
    if token.len() > TOKEN_LIMIT_BYTES {
        return Err(malformed());
    }
    let (message, signature) = token.rsplit_once('.').ok_or_else(malformed)?;
    let (header, claims) = message.split_once('.').ok_or_else(malformed)?;
    let header = parse(header)?;
    let signature = decode(signature)?;
    if !header["crit"].is_null() {
        return Err("the token needs extensions (crit) that are not supported".into());
    }
    match (header["alg"].as_str(), keys.secret, keys.provider) {
        (Some(HS256), Some(secret), _) => {
            let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
            hmac::verify(&key, message.as_bytes(), &signature)
                .map_err(|_| "the token was not signed with this cluster's key")?;
            Ok((HS256, parse(claims)?))
        }
        (Some(RS256), _, Some(provider)) => {
            provider.verify(header["kid"].as_str(), message.as_bytes(), &signature)?;
            Ok((RS256, parse(claims)?))
        }
        (_, secret, provider) => {
            let accepted = [secret.map(|_| HS256), provider.map(|_| RS256)];
            let accepted: Vec<&str> = accepted.into_iter().flatten().collect();
            Err(format!(
                "the token is not signed with {}, and no other algorithm is accepted",
                accepted.join(" or ")
            ))
        }
    }
}

fn signed(header: &Value, claims: &Value, key: &[u8]) -> String {
    let message = [header, claims]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message.as_bytes());
    format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(key: &[u8]) -> TokenKeys<'_> {
        TokenKeys {
            secret: Some(key),
            provider: None,
        }
    }

    #[test]
    fn a_token_holds_only_under_its_key_and_until_it_expires() {
        let claims = Claims {
            user: "ann".into(),
            expires_at: 100,
            is_unprivileged: true,
            is_from_provider: false,
        };
        let token = claims.sign(b"key", 40);
        assert_eq!(Claims::verify(&token, secret(b"key"), None, 99), Ok(claims));
        assert!(
            Claims::verify(&token, secret(b"key"), None, 100)
                .unwrap_err()
                .contains("expired")
        );
        assert!(
            Claims::verify(&token, secret(b"other"), None, 99)
                .unwrap_err()
                .contains("this cluster's key")
        );
        for end in 0..token.len() {
            assert!(Claims::verify(&token[..end], secret(b"key"), None, 99).is_err());
        }
    }

    #[test]
    fn a_signature_alone_is_not_enough() {
        let check = |algorithm: &str, claims: Value| {
            Claims::verify(
                &signed(&json!({"alg": algorithm}), &claims, b"key"),
                secret(b"key"),
                Some("sub"),
                50,
            )
        };
        assert_eq!(
            check("HS256", json!({"exp": 60.5, "sub": "ann"}))
                .unwrap()
                .user,
            "ann"
        );
        assert!(check("none", json!({"exp": 60, "sun": "ann"})).is_err());
        for claims in [
            json!({"sun": "ann"}),
            json!({"exp": 60}),
            json!({"exp": 60, "nbf": 55, "sun": "ann"}),
            json!({"exp": 60, "nbf": "55", "sun": "ann"}),
            json!(1),
        ] {
            assert!(check("HS256", claims).is_err());
        }
    }
}
