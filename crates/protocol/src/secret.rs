//! Random values and hashes.

use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use slalom_model::{Digest, RetryKey};

pub fn random<const LENGTH: usize>() -> [u8; LENGTH] {
    let mut bytes = [0; LENGTH];
    SystemRandom::new()
        .fill(&mut bytes)
        .expect("the kernel gives random bytes");
    bytes
}

pub fn new_retry_key() -> RetryKey {
    RetryKey(random())
}

/// The first half of the SHA-256 hash.
pub fn digest_of(bytes: &[u8]) -> Digest {
    let mut half = [0; 16];
    half.copy_from_slice(&digest(&SHA256, bytes).as_ref()[..16]);
    Digest(half)
}

/// Compares hashes, so that the time taken says nothing about the secret.
pub fn same_secret(one: &[u8], other: &[u8]) -> bool {
    digest_of(one) == digest_of(other)
}
