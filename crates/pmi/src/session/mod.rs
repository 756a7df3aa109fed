//! The server's end of one PMI-1 or PMI-2 connection from a task, with no I/O.
//!
//! Bytes go in at [`Session::receive`], calls for the exchange come out of [`Session::next_call`],
//! and their answers become bytes in [`Session::output`]. [`pmi1`] and [`pmi2`] each parse,
//! dispatch and reply for their version, and [`client`] makes the calls that both share.
//!
//! Each message shows by its first byte which version it is, so programs of both kinds can follow
//! each other on one connection.

mod client;
mod pmi1;
mod pmi2;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use slalom_model::Bytes;
use slalom_protocol::step::World;
use slalom_protocol::{NameReply, TypedValue};

use self::client::Client;
use crate::{Answer, Call};

/// Clients size their buffers by these, and split what is longer.
const KEY_LIMIT_BYTES: usize = 64;
const VALUE_LIMIT_BYTES: usize = 1024;
const MESSAGE_LIMIT_BYTES: usize = 16 << 10;
/// The key whose value says which host each rank is on. Nobody puts it.
const MAPPING_KEY: &[u8] = b"PMI_process_mapping";
/// How much of a bad message is shown.
const QUOTED_LIMIT_BYTES: usize = 60;

pub struct Session {
    client: Client,
    /// The host whose port was called, until the caller has said which rank it is.
    unidentified_on: Option<usize>,
    is_within_program: bool,
    /// [`Self::has_room`] bounds this and `output`.
    input: Vec<u8>,
    /// How much of `input` has been parsed.
    taken: usize,
    /// The request whose call has not been answered.
    pending: Option<Request>,
    /// For the task. The caller removes what it has written.
    pub output: Vec<u8>,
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

/// How a request gets its answer.
enum Dispatch {
    /// From the exchange.
    Ask(Call),
    /// Without the exchange.
    Known(Answer),
}

/// A request and how many bytes it took, unless more must come first. An error says what is wrong
/// with it.
type Parsed = Result<Option<(Request, usize)>, String>;

impl Session {
    /// For the connection that the task of this rank inherits as `PMI_FD`.
    pub fn new(world: Rc<World>, rank: u32) -> Self {
        Self {
            client: Client {
                world,
                rank,
                key_prefix: Vec::new(),
            },
            unidentified_on: None,
            is_within_program: false,
            input: Vec::new(),
            taken: 0,
            pending: None,
            output: Vec::new(),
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
        session.unidentified_on = Some(host);
        session.client.key_prefix = key_prefix;
        session
    }

    pub fn rank(&self) -> Option<u32> {
        self.unidentified_on.is_none().then_some(self.client.rank)
    }

    /// The rank, between its program's init and finalize.
    pub fn running_rank(&self) -> Option<u32> {
        if self.is_within_program {
            self.rank()
        } else {
            None
        }
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.input.drain(..std::mem::take(&mut self.taken));
        self.input.extend_from_slice(bytes);
    }

    /// Whether more may be read. It is false while a task sends without waiting for its answers, or
    /// without reading them.
    pub fn has_room(&self) -> bool {
        self.output.len() <= MESSAGE_LIMIT_BYTES
            && (self.pending.is_none() || self.input.len() - self.taken <= MESSAGE_LIMIT_BYTES)
    }

    /// The next call, which must be answered before there is another. An error is the cause for
    /// which the step fails.
    pub fn next_call(&mut self) -> Result<Option<Call>, String> {
        self.advance().map_err(|problem| {
            let sender = match self.unidentified_on {
                Some(host) => format!("a task on {}", self.client.world.hosts[host].node),
                None => self.client.world.describe(self.client.rank),
            };
            format!("{sender} sent a PMI message that {problem}")
        })
    }

    /// Learns the rank of a connection to `PMI_PORT`. It gives its `PMI_ID` first, or right after
    /// it has asked for PMI-2.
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
        self.client.rank = rank.ok_or("does not give the PMI_ID of a task there")?;
        self.unidentified_on = None;
        Ok(())
    }

    fn advance(&mut self) -> Result<Option<Call>, String> {
        while self.pending.is_none() {
            let input = &self.input[self.taken..];
            // A message of PMI-2 starts with its length.
            let is_pmi2 = input
                .first()
                .is_some_and(|first| first.is_ascii_digit() || *first == b' ');
            let parsed = if is_pmi2 {
                pmi2::parse(input)
            } else {
                pmi1::parse(input)
            };
            let Some((request, length)) = parsed? else {
                break;
            };
            self.taken += length;
            self.identify(&request)?;
            let dispatch = match request.version {
                Version::One => pmi1::dispatch(&request, &self.client)?,
                Version::Two => pmi2::dispatch(&request, &self.client)?,
            };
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
    format!(
        "\"{}\"",
        bytes[..bytes.len().min(QUOTED_LIMIT_BYTES)].escape_ascii()
    )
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
