//! The server's end of one connection from a task. Each message shows by its first byte whether it is PMI-1 or PMI-2,
//! so programs of both kinds can follow each other on it.

mod pmi1;
mod pmi2;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use slalom_model::{Bytes, IndexSet};
use slalom_protocol::step::World;
use slalom_protocol::{Lifetime, Member, Name, NameReply, NameRequest, TypedValue};

use crate::{Answer, Call, Scope};

/// Clients size their buffers by these, and split what is longer.
const KEY_LIMIT_BYTES: usize = 64;
const VALUE_LIMIT_BYTES: usize = 1024;
const MESSAGE_LIMIT_BYTES: usize = 16 << 10;
const MAPPING_KEY: &[u8] = b"PMI_process_mapping";

pub struct Session {
    client: Client,
    /// The host whose port was called, until the caller has said which rank it is.
    unidentified_on: Option<usize>,
    is_within_program: bool,
    input: Vec<u8>,
    taken: usize,
    /// Its call has not been answered.
    pending: Option<Request>,
    /// For the task. The caller removes what it has written.
    pub output: Vec<u8>,
}

struct Client {
    world: Rc<World>,
    rank: u32,
    /// Put before each key. The only task of a step may run several programs at once, each a world of its own.
    key_prefix: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    One,
    Two,
}

#[derive(Debug, PartialEq, Eq)]
struct Request {
    version: Version,
    fields: Vec<(Vec<u8>, Vec<u8>)>,
}

/// How a request comes by its answer.
enum Dispatch {
    Ask(Call),
    Known(Answer),
}

/// A request and how many bytes it took, unless more must come first. An error says what is wrong with it.
type Parsed = Result<Option<(Request, usize)>, String>;

impl Session {
    pub fn new(world: Rc<World>, rank: u32) -> Self {
        let (client, (input, output)) = (
            Client {
                world,
                rank,
                key_prefix: Vec::new(),
            },
            Default::default(),
        );
        Self {
            client,
            unidentified_on: None,
            is_within_program: false,
            input,
            taken: 0,
            pending: None,
            output,
        }
    }

    /// For a connection to a host's `PMI_PORT`, each of which has its own `number`.
    pub fn of_caller(world: Rc<World>, host: usize, number: u32) -> Self {
        let key_prefix = if world.size() == 1 {
            number.to_be_bytes().into()
        } else {
            Vec::new()
        };
        let mut session = Self::new(world, 0);
        (session.unidentified_on, session.client.key_prefix) = (Some(host), key_prefix);
        session
    }

    pub fn rank(&self) -> Option<u32> {
        self.unidentified_on.is_none().then_some(self.client.rank)
    }

    /// Between a program's init and its finalize.
    pub fn running_rank(&self) -> Option<u32> {
        self.rank().filter(|_| self.is_within_program)
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.input.drain(..std::mem::take(&mut self.taken));
        self.input.extend_from_slice(bytes);
    }

    /// False while a task sends without waiting for its answers, or without reading them.
    pub fn has_room(&self) -> bool {
        self.output.len() <= MESSAGE_LIMIT_BYTES
            && (self.pending.is_none() || self.input.len() - self.taken <= MESSAGE_LIMIT_BYTES)
    }

    /// It must be answered before there is another. An error is the cause for which the step fails.
    pub fn next_call(&mut self) -> Result<Option<Call>, String> {
        self.advance().map_err(|problem| {
            let sender = match self.unidentified_on {
                Some(host) => format!("a task on {}", self.client.world.hosts[host].node),
                None => self.client.world.describe(self.client.rank),
            };
            format!("{sender} sent a PMI message that {problem}")
        })
    }

    /// A caller gives its `PMI_ID` first, or right after it has asked for PMI-2.
    fn identify(&mut self, request: &Request) -> Result<(), String> {
        let Some(host) = self.unidentified_on else {
            return Ok(());
        };
        let rank = match request.command() {
            b"init" if request.number("pmi_version") == Some(2) => return Ok(()),
            b"initack" => request.number("pmiid"),
            b"fullinit" => request.number("srcid").or(request.number("pmirank")),
            _ => None,
        };
        let rank = rank.filter(|rank| self.client.world.host_of(*rank) == Some(host));
        (self.client.rank, self.unidentified_on) = (
            rank.ok_or("does not give the PMI_ID of a task there")?,
            None,
        );
        Ok(())
    }

    fn advance(&mut self) -> Result<Option<Call>, String> {
        while self.pending.is_none() {
            let input = &self.input[self.taken..];
            let is_second = input
                .first()
                .is_some_and(|first| first.is_ascii_digit() || *first == b' ');
            let parsed = if is_second {
                pmi2::parse(input)
            } else {
                pmi1::parse(input)
            };
            let Some((request, length)) = parsed? else {
                break;
            };
            self.taken += length;
            self.identify(&request)?;
            let dispatch = if is_second {
                pmi2::dispatch(&request, &self.client)
            } else {
                pmi1::dispatch(&request, &self.client)
            };
            let dispatch = dispatch?;
            self.pending = Some(request);
            match dispatch {
                Dispatch::Ask(call) => {
                    if let Call::Begin(_) | Call::Finalize(_) = call {
                        self.is_within_program = matches!(call, Call::Begin(_));
                    }
                    return Ok(Some(call));
                }
                Dispatch::Known(answer) => self.answer(answer),
            }
        }
        Ok(None)
    }

    pub fn answer(&mut self, answer: Answer) {
        let Some(request) = self.pending.take() else {
            return;
        };
        let outcome = outcome(answer);
        self.output.extend(match request.version {
            Version::One => pmi1::reply(&request, &self.client, outcome),
            Version::Two => pmi2::reply(&request, &self.client, outcome),
        });
    }
}

/// The value, if there is one, or a word for what went wrong.
type Outcome = Result<Bytes, &'static str>;
const NOT_FOUND: &str = "not_found";
const OVER_LIMIT: &str = "over_the_limit";

fn outcome(answer: Answer) -> Outcome {
    let fitting = |value: Bytes| {
        if value.len() <= VALUE_LIMIT_BYTES {
            Ok(value)
        } else {
            Err(OVER_LIMIT)
        }
    };
    match answer {
        Answer::Done | Answer::Names(NameReply::Done) => Ok(Bytes::default()),
        Answer::Value(value) => fitting(value),
        Answer::Names(NameReply::Found(mut names)) => match names.pop().map(|name| name.value) {
            Some(TypedValue::Text(text)) => fitting(text),
            _ => Err("not_text"),
        },
        Answer::Missing | Answer::Names(NameReply::NotFound | NameReply::TimedOut) => {
            Err(NOT_FOUND)
        }
        Answer::OverLimit | Answer::Names(NameReply::OverLimit) => Err(OVER_LIMIT),
        Answer::Unsupported => Err("not_supported"),
        Answer::Names(NameReply::Taken) => Err("already_published"),
        Answer::Names(NameReply::Unavailable) => Err("controller_unavailable"),
    }
}

/// The start of some bytes, safe for a terminal.
fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes[..bytes.len().min(60)].escape_ascii())
}

fn too_long() -> String {
    format!("is longer than {MESSAGE_LIMIT_BYTES} bytes")
}

fn split_field(field: &[u8]) -> Result<(Vec<u8>, Vec<u8>), String> {
    let equals = field.iter().position(|byte| *byte == b'=');
    let equals = equals.ok_or_else(|| format!("has {} where KEY=VALUE belongs", quoted(field)))?;
    Ok((field[..equals].to_vec(), field[equals + 1..].to_vec()))
}

impl Request {
    fn get(&self, name: &str) -> Option<&[u8]> {
        self.fields
            .iter()
            .find(|(key, _)| key == name.as_bytes())
            .map(|(_, value)| &value[..])
    }

    fn command(&self) -> &[u8] {
        self.get("cmd").or(self.get("mcmd")).unwrap_or_default()
    }

    fn require(&self, name: &str) -> Result<Bytes, String> {
        let value = self
            .get(name)
            .ok_or_else(|| format!("has no {name} for {}", quoted(self.command())))?;
        Ok(Bytes(value.to_vec()))
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        std::str::from_utf8(self.get(name)?).ok()?.parse().ok()
    }

    fn unknown(&self) -> String {
        format!("has the unknown command {}", quoted(self.command()))
    }
}

/// The calls that both versions make.
impl Client {
    fn own(&self, key: Bytes) -> Bytes {
        Bytes([&self.key_prefix, &key[..]].concat())
    }

    fn put(&self, scope: Scope, key: Bytes, value: Bytes) -> Dispatch {
        match key.len() <= KEY_LIMIT_BYTES && value.len() <= VALUE_LIMIT_BYTES {
            true => Dispatch::Ask(Call::Put {
                scope,
                key: self.own(key),
                value,
            }),
            false => Dispatch::Known(Answer::OverLimit),
        }
    }

    fn get(&self, key: Bytes, owner: Option<u32>) -> Dispatch {
        match &key[..] {
            MAPPING_KEY => Dispatch::Known(Answer::Value(self.world.process_mapping().into())),
            _ => Dispatch::Ask(Call::Get {
                key: self.own(key),
                owner,
            }),
        }
    }

    fn fence(&self) -> Dispatch {
        let ranks = IndexSet::below(self.world.size());
        Dispatch::Ask(Call::Fence {
            ranks,
            arrivals: Some(1),
            collect: true,
            attachment: Bytes::default(),
        })
    }

    fn abort(&self, code: Option<i32>, message: Option<&[u8]>) -> Dispatch {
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

    fn publish(&self, key: Bytes, port: Bytes) -> Dispatch {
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

    fn look_up(&self, key: Bytes) -> Dispatch {
        Dispatch::Ask(Call::Names(NameRequest::Lookup {
            keys: vec![key],
            wanted: 0,
            timeout_seconds: None,
        }))
    }

    fn unpublish(&self, key: Bytes) -> Dispatch {
        Dispatch::Ask(Call::Names(NameRequest::Unpublish {
            keys: vec![key],
            by: self.member(),
        }))
    }
}
