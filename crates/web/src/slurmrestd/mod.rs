//! `slurmrestd`: Slurm's REST interface.
//!
//! It is one more client of the controller, and has no rights of its own: each request goes on with
//! its caller's token, which the controller checks. This file is its `main`.
//!
//! Start reading at `routes.rs`, which has one row for each route. `router` checks a request's
//! token, query and body against its row, using `fields`, and calls the row's function in
//! `handlers`. A field of a request names the option or the `scontrol` key that it stands for, so
//! its value is read, and refused, by the commands' own code. `job_description` has the fields of a
//! job. `openapi` makes the OpenAPI document from the same rows, and `versions` adapts replies for
//! older clients. `unserved` has the reason for each route of Slurm's that is left out.

mod fields;
mod handlers;
mod job_description;
mod openapi;
mod router;
mod routes;
mod unserved;
mod versions;

use std::ffi::{CString, OsString};
use std::path::PathBuf;

use anyhow::Context;
use nix::unistd::{Gid, Uid, User, initgroups, setgid, setuid};
use slalom_client::{Client, connect};
use slalom_config::{Contact, DaemonFiles, Site};
use slalom_console::{Failure, output};
use slalom_daemon::startup;
use slalom_options::{Given, Operands, Table, Takes, advisory, daemon, flag, refused, set, valued};
use slalom_render::names::{group_id, user_id};

pub(crate) use self::router::router;
use crate::http::listener::{self, Listener};

const DEFAULT_ADDRESS: &str = "127.0.0.1:6820";
/// Slurm's number for the log level `info`.
const LOG_LEVEL_INFO: u8 = 3;
const ALL_ARE_SERVED: &str = "every route is served, in versions v0.0.42 to v0.0.45";
const TOKEN_IS_NEEDED: &str = "every request needs a token, on a Unix socket too";

#[derive(Default)]
pub struct Options {
    daemon: daemon::Options,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    uid: Option<u32>,
    gid: Option<u32>,
    prints_document: bool,
}

impl AsMut<daemon::Options> for Options {
    fn as_mut(&mut self) -> &mut daemon::Options {
        &mut self.daemon
    }
}

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = daemon::rows();
    rows.retain(|row| !matches!(row.long, "chdir" | "foreground" | "systemd"));
    rows.extend([
        valued("cert-file", "FILE", "serve TLS with this chain of certificates, in PEM",
            |options: &mut Options, given| set(&mut options.certificate, Some(given.raw().into()))),
        valued("key-file", "FILE", "the private key of that certificate, in PEM",
            |options: &mut Options, given| set(&mut options.key, Some(given.raw().into()))),
        valued("user", "USER", "become this user once the addresses are open",
            |options: &mut Options, given| set(&mut options.uid, Some(look_up(given, user_id)?)))
            .short('u'),
        valued("group", "GROUP", "and take this group",
            |options: &mut Options, given| set(&mut options.gid, Some(look_up(given, group_id)?)))
            .short('g'),
        flag("generate-openapi-spec", "print the OpenAPI document, and serve nothing",
            |options: &mut Options, _| set(&mut options.prints_document, true)),
        valued("auth-plugins", "rest_auth/jwt", "how callers are known, which is always by token",
            check_auth_plugins).short('a'),
        advisory("data-parsers", Takes::Required("VERSIONS"), ALL_ARE_SERVED).short('d'),
        advisory("openapi-plugins", Takes::Required("PLUGINS"), ALL_ARE_SERVED).short('s'),
        advisory("threads", Takes::Required("COUNT"),
            "threads are started as requests need them").short('t'),
        refused("max-connections", Takes::Required("COUNT"),
            "the limit is a quarter of `ulimit -n`"),
    ]);
    Table {
        usage: "[OPTIONS] [[HOST]:PORT | unix:PATH]...",
        summary: "Serves Slurm's REST interface, at 127.0.0.1:6820 unless told, to callers with a \
            token from `scontrol token`.",
        examples: &[
            "slurmrestd",
            "slurmrestd --cert-file=site.pem --key-file=site.key -u nobody 0.0.0.0:6820",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

/// The id of the user or group that the option names.
fn look_up(given: &Given, id_of: fn(&str) -> Option<u32>) -> Result<u32, Failure> {
    let name = given.text();
    id_of(&name).ok_or_else(|| given.invalid(format_args!("{name:?} is not known on this host")))
}

fn is_jwt_plugin(name: &str) -> bool {
    name.trim_start_matches("rest_auth/") == "jwt"
}

fn check_auth_plugins(_: &mut Options, given: &Given) -> Result<(), Failure> {
    for name in given.list() {
        if !is_jwt_plugin(&name) {
            return Err(given.invalid(TOKEN_IS_NEEDED));
        }
    }
    Ok(())
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    if options.prints_document {
        output::line(format_args!("{:#}", openapi::document()));
        return Ok(0);
    }
    if let Ok(names) = std::env::var("SLURMRESTD_AUTH_TYPES")
        && !names.is_empty()
        && !names.split(',').all(is_jwt_plugin)
    {
        return Err(Failure::fatal(format_args!(
            "SLURMRESTD_AUTH_TYPES: {TOKEN_IS_NEEDED}"
        )));
    }
    let client = match &options.daemon.conf {
        Some(slurm_conf) => Client::new(Contact::read(&Site::find(Some(slurm_conf))?)?),
        None => connect::client()?,
    };
    let listeners = bind_and_drop_privileges(&options, &addresses(&operands))
        .map_err(|error| Failure::fatal(format_args!("{error:#}")))?;
    let files = options.daemon.files(&DaemonFiles {
        log_level: LOG_LEVEL_INFO,
        ..DaemonFiles::default()
    });
    let stays_in_foreground = true;
    startup::start(&files, options.daemon.verbosity, stays_in_foreground)?;
    startup::run(listener::serve(listeners, router().with_state(client)))
}

/// Where to listen: the operands, or else SLURMRESTD_LISTEN, or else the default.
fn addresses(operands: &[OsString]) -> Vec<String> {
    if !operands.is_empty() {
        return operands
            .iter()
            .map(|operand| operand.to_string_lossy().into_owned())
            .collect();
    }
    match std::env::var("SLURMRESTD_LISTEN") {
        Ok(list) if !list.is_empty() => list.split(',').map(str::to_owned).collect(),
        _ => vec![DEFAULT_ADDRESS.to_owned()],
    }
}

/// Reading the key and opening the addresses may need root, so they come before `--user`.
fn bind_and_drop_privileges(
    options: &Options,
    addresses: &[String],
) -> anyhow::Result<Vec<Listener>> {
    let tls = match (&options.certificate, &options.key) {
        (Some(certificate), Some(key)) => Some(listener::load_tls(certificate, key)?),
        (None, None) => None,
        _ => anyhow::bail!("TLS needs both --cert-file and --key-file"),
    };
    let mut listeners = Vec::new();
    for address in addresses {
        let listener = Listener::bind(address, tls.clone())
            .with_context(|| format!("cannot listen on {address}"))?;
        listeners.push(listener);
    }
    let uid = options.uid.map(Uid::from_raw);
    let gid = options.gid.map(Gid::from_raw);
    become_user(uid, gid).context("cannot change the user")?;
    Ok(listeners)
}

fn become_user(uid: Option<Uid>, gid: Option<Gid>) -> anyhow::Result<()> {
    if let Some(uid) = uid
        && uid != Uid::effective()
    {
        let user = User::from_uid(uid)?.with_context(|| format!("there is no user {uid}"))?;
        let gid = gid.unwrap_or(user.gid);
        initgroups(&CString::new(user.name)?, gid)?;
        setgid(gid)?;
        setuid(uid)?;
    } else if let Some(gid) = gid {
        setgid(gid)?;
    }
    Ok(())
}
