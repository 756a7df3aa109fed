//! PMI-2: a message is its length in six characters, and then `KEY=VALUE;` fields in which a
//! semicolon is doubled. A client first asks for it with a PMI-1 `init`.

use slalom_model::Bytes;

use super::{
    Client, Dispatch, MAPPING_KEY, MESSAGE_LIMIT_BYTES, NOT_FOUND, Outcome, Parsed, Request,
    Version, quoted, split_field, too_long,
};
use crate::{Answer, Call, Scope};

const HEADER_BYTES: usize = 6;

pub fn parse(input: &[u8]) -> Parsed {
    let Some((header, rest)) = input.split_at_checked(HEADER_BYTES) else {
        return Ok(None);
    };
    let length = std::str::from_utf8(header)
        .ok()
        .and_then(|text| text.trim().parse::<usize>().ok());
    let length =
        length.ok_or_else(|| format!("has {} where its length belongs", quoted(header)))?;
    if length > MESSAGE_LIMIT_BYTES {
        return Err(too_long());
    }
    let Some(body) = rest.get(..length) else {
        return Ok(None);
    };
    let mut bytes = body.iter().copied().peekable();
    let mut field = Vec::new();
    let mut fields = Vec::new();
    while let Some(byte) = bytes.next() {
        if byte != b';' || bytes.next_if_eq(&b';').is_some() {
            field.push(byte);
        } else {
            fields.push(split_field(&std::mem::take(&mut field))?);
        }
    }
    if !field.is_empty() {
        return Err(format!("has no semicolon after {}", quoted(&field)));
    }
    Ok(Some((
        Request {
            version: Version::Two,
            fields,
        },
        HEADER_BYTES + length,
    )))
}

pub fn dispatch(request: &Request, client: &Client) -> Result<Dispatch, String> {
    let key = || request.require("key");
    Ok(match request.command() {
        b"fullinit" => Dispatch::Ask(Call::Begin(client.rank)),
        b"job-getid" => Dispatch::Known(Answer::Done),
        b"kvs-put" => client.put(Scope::World, key()?, request.require("value")?),
        b"kvs-get" => client.get(key()?, request.number("srcid")),
        b"kvs-fence" => client.fence(),
        b"info-putnodeattr" => client.put(Scope::Host, key()?, request.require("value")?),
        b"info-getnodeattr" => {
            let wait = request
                .get("wait")
                .is_some_and(|wait| wait.eq_ignore_ascii_case(b"true"));
            Dispatch::Ask(Call::GetOnHost {
                key: client.prefixed(key()?),
                wait,
            })
        }
        b"info-getjobattr" => match &key()?[..] {
            MAPPING_KEY => client.get(key()?, None),
            b"universeSize" => {
                Dispatch::Known(Answer::Value(client.world.size().to_string().into()))
            }
            _ => Dispatch::Known(Answer::Missing),
        },
        b"name-publish" => client.publish(request.require("name")?, request.require("port")?),
        b"name-lookup" => client.look_up(request.require("name")?),
        b"name-unpublish" => client.unpublish(request.require("name")?),
        b"spawn" => Dispatch::Ask(Call::Spawn(client.rank)),
        b"job-connect" | b"job-disconnect" | b"ring" => Dispatch::Known(Answer::Unsupported),
        b"abort" => client.abort(request.number("exitcode"), request.get("msg")),
        b"finalize" => Dispatch::Ask(Call::Finalize(client.rank)),
        _ => return Err(request.unknown()),
    })
}

pub fn reply(request: &Request, client: &Client, outcome: Outcome) -> Vec<u8> {
    let command = request.command();
    let world = &client.world;
    let text = |value: &dyn ToString| Bytes::from(value.to_string());
    let is_get = matches!(
        command,
        b"kvs-get" | b"info-getnodeattr" | b"info-getjobattr"
    );
    let mut fields = vec![("cmd", Bytes([command, b"-response"].concat()))];
    if let Some(thread) = request.get("thrid") {
        fields.push(("thrid", Bytes(thread.to_vec())));
    }
    // A get that finds nothing has not failed.
    let has_failed = outcome
        .as_ref()
        .is_err_and(|word| !is_get || *word != NOT_FOUND);
    fields.push(("rc", text(&u8::from(has_failed))));
    match (command, outcome) {
        (b"abort", _) => return Vec::new(),
        (_, Err(word)) => fields.extend([("found", "FALSE".into()), ("errmsg", word.into())]),
        (b"fullinit", _) => fields.extend([
            ("pmi-version", text(&2)),
            ("pmi-subversion", text(&0)),
            ("rank", text(&client.rank)),
            ("size", text(&world.size())),
            ("appnum", text(&world.application_of(client.rank))),
            ("debugged", "FALSE".into()),
            ("pmiverbose", "FALSE".into()),
        ]),
        (b"job-getid", _) => fields.push(("jobid", text(&world.name))),
        // Clients differ in which of the two they read.
        (b"name-lookup", Ok(port)) => fields.extend([
            ("found", "TRUE".into()),
            ("port", port.clone()),
            ("value", port),
        ]),
        (_, Ok(value)) if is_get => fields.extend([("found", "TRUE".into()), ("value", value)]),
        (_, Ok(_)) => {}
    }
    encode(fields)
}

fn encode(fields: Vec<(&str, Bytes)>) -> Vec<u8> {
    let mut body = Vec::new();
    for (key, value) in fields {
        body.extend(key.bytes().chain([b'=']));
        for &byte in value.iter() {
            body.push(byte);
            if byte == b';' {
                body.push(byte);
            }
        }
        body.push(b';');
    }
    [format!("{:<HEADER_BYTES$}", body.len()).into_bytes(), body].concat()
}
