//! The task at the other end of a session, and the calls that PMI-1 and PMI-2 both make for it.

use std::rc::Rc;

use slalom_model::{Bytes, IndexSet};
use slalom_protocol::step::World;
use slalom_protocol::{Lifetime, Member, Name, NameRequest, TypedValue};

use super::{Dispatch, KEY_LIMIT_BYTES, MAPPING_KEY, VALUE_LIMIT_BYTES};
use crate::{Answer, Call, Scope};

pub(super) struct Client {
    pub world: Rc<World>,
    pub rank: u32,
    /// Put before each key. The only task of a step may run several programs at once, each a world
    /// of its own.
    pub key_prefix: Vec<u8>,
}

impl Client {
    pub fn prefixed(&self, key: Bytes) -> Bytes {
        Bytes([&self.key_prefix, &key[..]].concat())
    }

    pub fn put(&self, scope: Scope, key: Bytes, value: Bytes) -> Dispatch {
        if key.len() > KEY_LIMIT_BYTES || value.len() > VALUE_LIMIT_BYTES {
            return Dispatch::Known(Answer::OverLimit);
        }
        Dispatch::Ask(Call::Put {
            scope,
            key: self.prefixed(key),
            value,
        })
    }

    pub fn get(&self, key: Bytes, owner: Option<u32>) -> Dispatch {
        match &key[..] {
            // Without it, a library finds out for itself which ranks share a host.
            MAPPING_KEY => Dispatch::Known(match self.world.process_mapping(VALUE_LIMIT_BYTES) {
                Some(mapping) => Answer::Value(mapping.into()),
                None => Answer::Missing,
            }),
            _ => Dispatch::Ask(Call::Get {
                key: self.prefixed(key),
                owner,
            }),
        }
    }

    pub fn fence(&self) -> Dispatch {
        let ranks = IndexSet::below(self.world.size());
        Dispatch::Ask(Call::Fence {
            ranks,
            arrivals: Some(1),
            collect: true,
            attachment: Bytes::default(),
        })
    }

    pub fn abort(&self, code: Option<i32>, message: Option<&[u8]>) -> Dispatch {
        let message = String::from_utf8_lossy(message.unwrap_or_default()).into_owned();
        Dispatch::Ask(Call::Abort {
            rank: self.rank,
            code: code.unwrap_or(1),
            message,
        })
    }

    fn member(&self) -> Member {
        Member {
            world: self.world.name.clone(),
            rank: self.rank,
        }
    }

    pub fn publish(&self, key: Bytes, port: Bytes) -> Dispatch {
        if key.len().max(port.len()) > VALUE_LIMIT_BYTES {
            return Dispatch::Known(Answer::OverLimit);
        }
        let name = Name {
            key,
            value: TypedValue::Text(port),
            publisher: self.member(),
            lifetime: Lifetime::Job,
        };
        Dispatch::Ask(Call::Names(NameRequest::Publish {
            names: vec![name],
            replace: false,
        }))
    }

    pub fn look_up(&self, key: Bytes) -> Dispatch {
        Dispatch::Ask(Call::Names(NameRequest::Lookup {
            keys: vec![key],
            wanted: 0,
            timeout_seconds: None,
        }))
    }

    pub fn unpublish(&self, key: Bytes) -> Dispatch {
        Dispatch::Ask(Call::Names(NameRequest::Unpublish {
            keys: vec![key],
            by: self.member(),
        }))
    }
}
