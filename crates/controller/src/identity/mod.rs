//! Who is asking, and with which rights.
//!
//! In come a uid from the kernel, a token, or a host's certificate. Out goes a
//! [`slalom_scheduler::Caller`], with which [`slalom_scheduler::authorize`] decides, or the name of
//! a member. Start with `callers.rs`.
//!
//! | file | what |
//! |---|---|
//! | `callers.rs` | a caller's rights, from the uid and the host |
//! | `user_directory.rs` | names and groups, from NSS |
//! | `owner_lookup.rs` | the same for the engine, which must not wait for it |
//! | `tokens.rs` | issuing and checking JWTs |
//! | `members.rs`, `authority.rs` | hosts' certificates, and the authority that signs them |

pub(crate) mod authority;
pub(crate) mod callers;
pub(crate) mod members;
pub(crate) mod owner_lookup;
pub(crate) mod tokens;
pub(crate) mod user_directory;
