//! The names that a job's MPI programs publish, by which its steps find each other.

use minicbor::{Decode, Encode};
use slalom_model::Bytes;

/// Bytes with a type.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum TypedValue {
    /// Every interface can read it.
    #[n(0)]
    Text(#[n(0)] Bytes),
    /// Any other of PMIx's types, as libpmix packs it.
    #[n(1)]
    Packed(#[n(0)] Bytes),
}

/// A rank of one step's world.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Member {
    #[n(0)]
    pub world: String,
    #[n(1)]
    pub rank: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Lifetime {
    #[n(0)]
    Job,
    #[n(1)]
    Step,
    /// Until it has been looked up this often.
    #[n(2)]
    Reads(#[n(0)] u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Name {
    #[n(0)]
    pub key: Bytes,
    #[n(1)]
    pub value: TypedValue,
    #[n(2)]
    pub publisher: Member,
    #[n(3)]
    pub lifetime: Lifetime,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum NameRequest {
    /// All or none.
    #[n(0)]
    Publish {
        #[n(0)]
        names: Vec<Name>,
        #[n(1)]
        replace: bool,
    },
    #[n(1)]
    Lookup {
        #[n(0)]
        keys: Vec<Bytes>,
        /// It waits until this many of them exist.
        #[n(1)]
        wanted: u32,
        #[n(2)]
        timeout_seconds: Option<u32>,
    },
    /// No keys stand for all that the member has published.
    #[n(2)]
    Unpublish {
        #[n(0)]
        keys: Vec<Bytes>,
        #[n(1)]
        by: Member,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum NameReply {
    #[n(0)]
    Done,
    #[n(1)]
    Found(#[n(0)] Vec<Name>),
    #[n(2)]
    NotFound,
    #[n(3)]
    Taken,
    #[n(4)]
    TimedOut,
    #[n(5)]
    OverLimit,
    /// The controller could not be asked, or refused.
    #[n(6)]
    Unavailable,
}

impl Name {
    pub fn size_bytes(&self) -> usize {
        let (TypedValue::Text(value) | TypedValue::Packed(value)) = &self.value;
        size_of::<Self>() + self.key.len() + value.len() + self.publisher.world.len()
    }
}
