//! PMI-1: a message is a line of `KEY=VALUE` words, the first of them `cmd`. A value to put, or a
//! message, is the rest of its line. A spawn alone has a line for each field, from `mcmd=spawn` to
//! `endcmd`.

use super::{
    Client, Dispatch, KEY_LIMIT_BYTES, MESSAGE_LIMIT_BYTES, Outcome, Parsed, Request,
    VALUE_LIMIT_BYTES, Version, quoted, split_field, too_long,
};
use crate::{Answer, Call, Scope};

const WORLD_NAME_LIMIT_BYTES: usize = 256;

pub fn parse(input: &[u8]) -> Parsed {
    let starts = |word: &[u8]| input.iter().zip(word).all(|(one, other)| one == other);
    if !starts(b"cmd=") && !starts(b"mcmd=") {
        return Err(format!("does not start with cmd=: {}", quoted(input)));
    }
    let has_lines = input.starts_with(b"m");
    let end: &[u8] = if has_lines { b"\nendcmd\n" } else { b"\n" };
    let Some(length) = input
        .windows(end.len())
        .take(MESSAGE_LIMIT_BYTES)
        .position(|window| window == end)
    else {
        return if input.len() >= MESSAGE_LIMIT_BYTES + end.len() {
            Err(too_long())
        } else {
            Ok(None)
        };
    };
    let mut rest = &input[..length];
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let is_last = [&b"value="[..], b"message=", b"error_msg="]
            .iter()
            .any(|start| rest.starts_with(start));
        let gap = if has_lines || is_last { b'\n' } else { b' ' };
        let (field, after) = rest.split_at(
            rest.iter()
                .position(|byte| *byte == gap)
                .unwrap_or(rest.len()),
        );
        fields.push(split_field(field)?);
        rest = after.trim_ascii_start();
    }
    Ok(Some((
        Request {
            version: Version::One,
            fields,
        },
        length + end.len(),
    )))
}

/// Several programs are spawned by a message each, and only the last is answered.
fn is_last_spawn(request: &Request) -> bool {
    request.get("spawnssofar") == request.get("totspawns")
}

pub fn dispatch(request: &Request, client: &Client) -> Result<Dispatch, String> {
    Ok(match request.command() {
        b"init" if request.number("pmi_version") == Some(1) => {
            Dispatch::Ask(Call::Begin(client.rank))
        }
        b"init" if request.number("pmi_version") == Some(2) => Dispatch::Known(Answer::Done),
        b"init" => Dispatch::Known(Answer::Unsupported),
        b"initack" | b"get_maxes" | b"get_appnum" | b"get_my_kvsname" | b"get_universe_size" => {
            Dispatch::Known(Answer::Done)
        }
        b"put" => client.put(
            Scope::World,
            request.require("key")?,
            request.require("value")?,
        ),
        b"get" => client.get(request.require("key")?, None),
        b"barrier_in" => client.fence(),
        b"publish_name" => client.publish(request.require("service")?, request.require("port")?),
        b"lookup_name" => client.look_up(request.require("service")?),
        b"unpublish_name" => client.unpublish(request.require("service")?),
        b"spawn" if is_last_spawn(request) => Dispatch::Ask(Call::Spawn(client.rank)),
        b"spawn" => Dispatch::Known(Answer::Done),
        b"abort" => client.abort(
            request.number("exitcode"),
            request.get("message").or(request.get("error_msg")),
        ),
        b"finalize" => Dispatch::Ask(Call::Finalize(client.rank)),
        _ => return Err(request.unknown()),
    })
}

pub fn reply(request: &Request, client: &Client, outcome: Outcome) -> Vec<u8> {
    let world = &client.world;
    // The reply's command, and the fields that it has if all went well.
    let (name, fields) = match request.command() {
        b"initack" => {
            let size = world.size();
            let rank = client.rank;
            return format!(
                "cmd=initack\ncmd=set size={size}\ncmd=set rank={rank}\ncmd=set debug=0\n"
            )
            .into_bytes();
        }
        b"init" if request.number("pmi_version") == Some(2) => {
            ("response_to_init", " pmi_version=2 pmi_subversion=0".into())
        }
        b"init" => ("response_to_init", " pmi_version=1 pmi_subversion=1".into()),
        b"get_maxes" => (
            "maxes",
            format!(
                " kvsname_max={WORLD_NAME_LIMIT_BYTES} keylen_max={KEY_LIMIT_BYTES} \
                 vallen_max={VALUE_LIMIT_BYTES}"
            ),
        ),
        b"get_appnum" => (
            "appnum",
            format!(" appnum={}", world.application_of(client.rank)),
        ),
        b"get_my_kvsname" => ("my_kvsname", format!(" kvsname={}", world.name)),
        b"get_universe_size" => ("universe_size", format!(" size={}", world.size())),
        b"put" => ("put_result", String::new()),
        b"get" => ("get_result", " value=".into()),
        b"barrier_in" => ("barrier_out", String::new()),
        b"publish_name" => ("publish_result", " info=ok".into()),
        b"lookup_name" => ("lookup_result", " info=ok port=".into()),
        b"unpublish_name" => ("unpublish_result", " info=ok".into()),
        b"spawn" if is_last_spawn(request) => ("spawn_result", String::new()),
        b"finalize" => ("finalize_ack", String::new()),
        _ => return Vec::new(),
    };
    let ends_with_value = matches!(request.command(), b"get" | b"lookup_name");
    let failure = |word: &str| format!("cmd={name} rc=1 msg={word}\n").into_bytes();
    let value = match outcome {
        Err(word) => return failure(word),
        Ok(_) if !ends_with_value => Vec::new(),
        // It came through another interface, and would end the line.
        Ok(value) if value.contains(&b'\n') => return failure("not_text"),
        Ok(value) => value.0,
    };
    [format!("cmd={name} rc=0{fields}").as_bytes(), &value, b"\n"].concat()
}
