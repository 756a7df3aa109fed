//! What libpmix calls, on its own thread, when a client needs more than this host knows.
//!
//! Each callback copies its arguments, which libpmix lends for the call alone. One that must wait
//! does so on a thread of its own, and then calls the function that it was given, which libpmix
//! allows from any thread.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::time::Duration;

use slalom_model::Bytes;
use slalom_protocol::{Lifetime, Member, Name, NameRequest};

use super::abi::{self, Arena, Info, Proc, Published, Status, find};
use super::server::{Server, data_of, names_of, server};
use crate::{Call, Event};

// Values of `pmix.persist`.
const PERSIST_FIRST_READ: i64 = 1;
const PERSIST_PROCESS: i64 = 2;
const PERSIST_APPLICATION: i64 = 3;

/// libpmix's own record of the request, to be handed back.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Token(*mut c_void);

// SAFETY: we never look behind the pointer, and libpmix takes it back on any thread.
unsafe impl Send for Token {}

type Done = Option<unsafe extern "C" fn(Status, Token)>;
type Release = unsafe extern "C" fn(*mut c_void);
type DoneWithData = unsafe extern "C" fn(Status, *const u8, usize, Token, Release, *mut c_void);
type DoneWithNames = unsafe extern "C" fn(Status, *const Published, usize, Token);
type Keys = *const *const c_char;

/// `pmix_server_module_t`, with room for the entries of later versions. libpmix refuses what has no
/// entry.
#[repr(C)]
pub struct Table([*const (); 64]);

// SAFETY: it holds only the addresses of functions.
unsafe impl Sync for Table {}

pub static TABLE: Table = {
    let mut table = [null(); 64];
    table[0] = connected as *const ();
    table[1] = finalized as *const ();
    table[2] = abort as *const ();
    table[3] = fence as *const ();
    table[4] = get_committed as *const ();
    table[5] = publish as *const ();
    table[6] = look_up as *const ();
    table[7] = unpublish as *const ();
    table[8] = spawn as *const ();
    table[9] = connect as *const ();
    table[10] = disconnect as *const ();
    table[11] = watch_events as *const ();
    table[12] = watch_events as *const ();
    table[14] = notify as *const ();
    table[17] = log as *const ();
    Table(table)
};

fn in_background(work: impl FnOnce(&'static Server) + Send + 'static) -> Status {
    std::thread::Builder::new()
        .spawn(move || work(server()))
        .map_or(abi::OUT_OF_RESOURCE, |_| abi::SUCCESS)
}

fn finish(done: Done, token: Token, result: Result<(), Status>) {
    if let Some(done) = done {
        // SAFETY: the function and its token came together, and are used once.
        unsafe { done(result.err().unwrap_or(abi::SUCCESS), token) };
    }
}

fn finish_with_data(done: DoneWithData, token: Token, result: Result<Bytes, Status>) {
    unsafe extern "C" fn release(data: *mut c_void) {
        // SAFETY: it is the box made below, and libpmix releases it once.
        drop(unsafe { Box::from_raw(data.cast::<Bytes>()) });
    }
    let status = result.as_ref().err().copied().unwrap_or(abi::SUCCESS);
    let data = Box::new(result.unwrap_or_default());
    let first = if data.is_empty() {
        null()
    } else {
        data.as_ptr()
    };
    let length = data.len();
    // SAFETY: the function and its token came together, and the data last until they are released.
    unsafe {
        done(
            status,
            first,
            length,
            token,
            release,
            Box::into_raw(data).cast(),
        )
    };
}

fn timeout_seconds(infos: &[Info]) -> Option<u32> {
    find(infos, "pmix.timeout")?
        .as_number()?
        .try_into()
        .ok()
        .filter(|seconds| *seconds > 0)
}

/// The call is written before the client goes on, so the supervisor can read it before the client's
/// task ends.
extern "C" fn connected(client: &Proc, _: *const c_void, _: Done, _: Token) -> Status {
    server().exchange.call(Call::Begin(client.rank));
    abi::DONE_ALREADY
}

extern "C" fn finalized(client: &Proc, _: *const c_void, _: Done, _: Token) -> Status {
    server().exchange.call(Call::Finalize(client.rank));
    abi::DONE_ALREADY
}

unsafe extern "C" fn abort(
    client: &Proc,
    _: *const c_void,
    code: c_int,
    message: *const c_char,
    _: *const Proc,
    _: usize,
    done: Done,
    token: Token,
) -> Status {
    // SAFETY: libpmix passes a string or null.
    let message = unsafe { abi::text(message) }.to_string();
    server().exchange.call(Call::Abort {
        rank: client.rank,
        code,
        message,
    });
    in_background(move |_| finish(done, token, Ok(())))
}

unsafe extern "C" fn fence(
    members: *const Proc,
    member_count: usize,
    infos: *const Info,
    info_count: usize,
    data: *const u8,
    data_bytes: usize,
    done: DoneWithData,
    token: Token,
) -> Status {
    // SAFETY: each pointer comes with its length.
    let (members, infos, data) = unsafe {
        (
            abi::slice(members, member_count),
            abi::slice(infos, info_count),
            abi::slice(data, data_bytes),
        )
    };
    let members: Vec<Member> = members.iter().map(Proc::member).collect();
    let data = Bytes(data.to_vec());
    let timeout = timeout_seconds(infos);
    if members
        .iter()
        .any(|member| member.world != server().world.name)
    {
        return in_background(move |server| {
            finish_with_data(
                done,
                token,
                server
                    .barrier_across_worlds(&members, timeout)
                    .map(|()| Bytes::default()),
            );
        });
    }
    // The call is made here, so that fences reach the exchange in the order in which they were
    // entered.
    let ranks = server().ranks_among(&members, &server().world);
    let answer = server().exchange.call(Call::Fence {
        ranks,
        arrivals: None,
        collect: true,
        attachment: data,
    });
    let timeout = timeout.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
    in_background(move |_| {
        let answer = answer.recv_timeout(timeout).or(Err(abi::TIMED_OUT));
        finish_with_data(done, token, answer.and_then(data_of));
    })
}

extern "C" fn get_committed(
    owner: &Proc,
    _: *const Info,
    _: usize,
    done: DoneWithData,
    token: Token,
) -> Status {
    let owner = owner.member();
    in_background(move |server| finish_with_data(done, token, server.committed_elsewhere(&owner)))
}

unsafe extern "C" fn publish(
    client: &Proc,
    infos: *const Info,
    count: usize,
    done: Done,
    token: Token,
) -> Status {
    // SAFETY: the pointer comes with its length.
    let infos = unsafe { abi::slice(infos, count) };
    let lifetime = match find(infos, "pmix.persist").and_then(abi::Value::as_number) {
        Some(PERSIST_FIRST_READ) => Lifetime::Reads(1),
        Some(PERSIST_PROCESS | PERSIST_APPLICATION) => Lifetime::Step,
        _ => Lifetime::Job,
    };
    let name = |info: &Info| {
        let value = server().library.pack_value(&info.value)?;
        Ok(Name {
            key: Bytes(info.key().to_vec()),
            value,
            publisher: client.member(),
            lifetime,
        })
    };
    // Keys that start like this are directives, which the standard keeps for itself.
    let names = infos
        .iter()
        .filter(|info| !info.key().starts_with(b"pmix."));
    match names.map(name).collect() {
        Ok(names) => change_names(
            NameRequest::Publish {
                names,
                replace: false,
            },
            done,
            token,
        ),
        Err(status) => status,
    }
}

unsafe extern "C" fn unpublish(
    client: &Proc,
    keys: Keys,
    _: *const Info,
    _: usize,
    done: Done,
    token: Token,
) -> Status {
    // SAFETY: the keys are null, or end in a null pointer.
    let keys = unsafe { abi::texts(keys) };
    change_names(
        NameRequest::Unpublish {
            keys,
            by: client.member(),
        },
        done,
        token,
    )
}

fn change_names(request: NameRequest, done: Done, token: Token) -> Status {
    in_background(move |server| {
        finish(
            done,
            token,
            names_of(server.exchange.ask_names(request)).map(drop),
        )
    })
}

/// How many of a lookup's keys it waits for. `pmix.wait` is a flag, or a count in which 0 stands
/// for all.
fn wanted_count(infos: &[Info]) -> u32 {
    const ALL: u32 = u32::MAX;
    let Some(wait) = find(infos, "pmix.wait") else {
        return 0;
    };
    match wait.as_number().unwrap_or(0) {
        0 if wait.is_flag() => 0,
        count @ 1.. if !wait.is_flag() => count.try_into().unwrap_or(ALL),
        _ => ALL,
    }
}

unsafe extern "C" fn look_up(
    _: &Proc,
    keys: Keys,
    infos: *const Info,
    count: usize,
    done: DoneWithNames,
    token: Token,
) -> Status {
    // SAFETY: the keys end in a null pointer, and the infos come with their length.
    let (keys, infos) = unsafe { (abi::texts(keys), abi::slice(infos, count)) };
    let request = NameRequest::Lookup {
        keys,
        wanted: wanted_count(infos),
        timeout_seconds: timeout_seconds(infos),
    };
    in_background(move |server| {
        let reply = server.exchange.ask_names(request);
        let mut arena = Arena::default();
        let published = |name: Name| {
            Ok(Published {
                publisher: Proc::new(&name.publisher),
                key: abi::padded(&name.key),
                value: server.library.unpack_value(name.value, &mut arena)?,
            })
        };
        let found: Result<Vec<Published>, Status> =
            names_of(reply).and_then(|names| names.into_iter().map(published).collect());
        // SAFETY: the function and its token came together, and it copies the names before it
        // returns.
        unsafe {
            match found {
                Ok(found) => done(abi::SUCCESS, found.as_ptr(), found.len(), token),
                Err(status) => done(status, null_mut(), 0, token),
            }
        }
    })
}

extern "C" fn spawn(
    client: &Proc,
    _: *const Info,
    _: usize,
    _: *const c_void,
    _: usize,
    _: Done,
    _: Token,
) -> Status {
    server().exchange.call(Call::Spawn(client.rank));
    abi::NOT_SUPPORTED
}

unsafe extern "C" fn connect(
    members: *const Proc,
    member_count: usize,
    infos: *const Info,
    info_count: usize,
    done: Done,
    token: Token,
) -> Status {
    // SAFETY: each pointer comes with its length.
    let (members, infos) = unsafe {
        (
            abi::slice(members, member_count),
            abi::slice(infos, info_count),
        )
    };
    let members: Vec<Member> = members.iter().map(Proc::member).collect();
    let timeout = timeout_seconds(infos);
    in_background(move |server| {
        finish(done, token, server.barrier_across_worlds(&members, timeout))
    })
}

use connect as disconnect;

/// Every event is passed to libpmix, which knows who has asked for it.
extern "C" fn watch_events() -> Status {
    abi::DONE_ALREADY
}

unsafe extern "C" fn notify(
    code: Status,
    source: &Proc,
    range: u8,
    infos: *const Info,
    count: usize,
    _: Done,
    _: Token,
) -> Status {
    let server = server();
    let Member { world, rank } = source.member();
    // libpmix reports a lost connection by itself, and the exchange will say more when the task has
    // ended.
    let is_for_others = ![abi::RANGE_NODE, abi::RANGE_PROCESS].contains(&range)
        && code != abi::ENDED_WITHOUT_FINALIZING;
    if is_for_others && world == server.world.name {
        // SAFETY: the pointer comes with its length.
        let infos = unsafe { abi::slice(infos, count) }
            .iter()
            .filter(|info| !info.key().starts_with(b"pmix.srvr."));
        let details = infos.filter_map(|info| {
            Some((
                Bytes(info.key().to_vec()),
                server.library.pack_value(&info.value).ok()?,
            ))
        });
        server.exchange.call(Call::Notify(Event::Raised {
            rank,
            code,
            details: details.collect(),
        }));
    }
    abi::DONE_ALREADY
}

unsafe extern "C" fn log(
    _: &Proc,
    infos: *const Info,
    count: usize,
    _: *const Info,
    _: usize,
    done: Done,
    token: Token,
) {
    // SAFETY: the pointer comes with its length.
    for text in unsafe { abi::slice(infos, count) }
        .iter()
        .filter_map(|info| info.value.as_text())
    {
        server().exchange.call(Call::Log(text.to_string()));
    }
    in_background(move |_| finish(done, token, Ok(())));
}
