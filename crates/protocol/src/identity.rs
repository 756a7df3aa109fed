//! Who makes a request, and as whom a job runs.

use minicbor::{Decode, Encode};
use slalom_model::Bytes;

/// For a user whose entry names no shell.
pub const USUAL_SHELL: &str = "/bin/sh";

/// The other end of a Unix socket, as the kernel reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Peer {
    #[n(0)]
    pub uid: u32,
    #[n(1)]
    pub gid: u32,
}

/// What a gateway passes on from its caller. Only the controller can tell whether it is worth
/// anything.
#[derive(Clone, Encode, Decode)]
pub struct Bearer {
    #[n(0)]
    pub token: String,
    /// Whom to act as. Only an administrator's token may name another user than its own.
    #[n(1)]
    pub user: Option<String>,
}

impl std::fmt::Debug for Bearer {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Bearer")
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

/// What a node needs to start a user's processes, besides the ids and the name in the job's record.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Account {
    /// All of them, with the job's own.
    #[n(0)]
    pub groups: Vec<u32>,
    #[n(1)]
    pub home: Bytes,
    #[n(2)]
    pub shell: Bytes,
}

impl Account {
    /// A user with no entry, as is common in containers, has only the job's group.
    pub fn unlisted(gid: u32) -> Self {
        Self {
            groups: vec![gid],
            home: "/".into(),
            shell: USUAL_SHELL.into(),
        }
    }
}
