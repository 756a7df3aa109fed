//! An identity provider's public keys, from a JSON Web Key Set (RFC 7517).

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value;

/// The keys of a set that are for signing with RS256.
#[derive(Debug)]
pub struct KeySet(Vec<PublicKey>);

#[derive(Debug)]
struct PublicKey {
    /// `kid`.
    id: Option<String>,
    components: RsaPublicKeyComponents<Vec<u8>>,
}

impl KeySet {
    /// Keys of other kinds are passed over: a provider's set also has some for encryption.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let document: Value =
            serde_json::from_slice(text).map_err(|error| format!("it is not JSON: {error}"))?;
        let listed = document["keys"]
            .as_array()
            .ok_or("it has no list of keys")?;
        let mut keys = Vec::new();
        for key in listed.iter().filter(|key| is_for_rs256(key)) {
            keys.push(PublicKey {
                id: key["kid"].as_str().map(str::to_owned),
                components: RsaPublicKeyComponents {
                    n: number(key, "n")?,
                    e: number(key, "e")?,
                },
            });
        }
        if keys.is_empty() {
            return Err("it has no RSA key for RS256 signatures".into());
        }
        Ok(Self(keys))
    }

    /// Checks a signature with the key that the token names. A token may name none only if the set
    /// has just one. A key under 2,048 bits verifies nothing.
    pub(crate) fn verify(
        &self,
        key_id: Option<&str>,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), String> {
        let key = match (key_id, &self.0[..]) {
            (None, [only]) => only,
            (None, _) => return Err("the token has no kid, which says what key signed it".into()),
            (Some(_), keys) => keys
                .iter()
                .find(|key| key.id.as_deref() == key_id)
                .ok_or("the token's kid is that of no key in this cluster's JWKS file")?,
        };
        key.components
            .verify(&RSA_PKCS1_2048_8192_SHA256, message, signature)
            .map_err(|_| "the token was not signed with the key that it names".into())
    }
}

fn is_for_rs256(key: &Value) -> bool {
    let allows = |name: &str, wanted: &str| key[name].is_null() || key[name] == wanted;
    let may_verify = match key["key_ops"].as_array() {
        Some(operations) => operations.iter().any(|operation| operation == "verify"),
        None => true,
    };
    key["kty"] == "RSA" && allows("alg", "RS256") && allows("use", "sig") && may_verify
}

/// Big-endian. Some providers pad the text, or put a zero in front of the number.
fn number(key: &Value, name: &str) -> Result<Vec<u8>, String> {
    let text = key[name].as_str().unwrap_or_default().trim_end_matches('=');
    let bytes = URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
    match bytes.iter().position(|byte| *byte != 0) {
        Some(first) => Ok(bytes[first..].to_vec()),
        None => Err(format!("the key {} has no number {name:?}", key["kid"])),
    }
}
