//! `slurmrestd`: Slurm's REST interface. It is one more client of the controller, and has no rights of its own: each
//! request goes on with its caller's token, which the controller checks.

mod fields;
pub(crate) mod handlers;
mod job_description;
mod openapi;
pub(crate) mod router;
mod routes;
pub(crate) mod versions;

use std::ffi::{CString, OsString};
use std::path::PathBuf;

use anyhow::Context;
use nix::unistd::{Gid, Uid, User, initgroups, setgid, setuid};
use slalom_client::Client;
use slalom_client::connect;
use slalom_config::{Contact, DaemonFiles, Site};
use slalom_console::{Failure, output};
use slalom_daemon::startup;
use slalom_options::{Given, Operands, Table, Takes, advisory, daemon, flag, refused, set, valued};
use slalom_render::names;

pub use self::router::{Authenticated, TOKEN_HEADER, USER_HEADER, blocking, router};
pub use crate::http::error::Problem;
pub use crate::http::listener::{Listener, serve};
pub use crate::http::reply::{Answer, HEADERS};

const USUAL_ADDRESS: &str = "127.0.0.1:6820";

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
    const ALL_SERVED: &str = "every route is served, in versions v0.0.42 to v0.0.45";
    let mut rows = daemon::rows();
    rows.retain(|row| !matches!(row.long, "chdir" | "foreground" | "systemd"));
    rows.extend([
        valued("cert-file", "FILE", "serve TLS with this chain of certificates, in PEM",
            |options: &mut Options, given| set(&mut options.certificate, Some(given.raw().into()))),
        valued("key-file", "FILE", "the private key of that certificate, in PEM",
            |options: &mut Options, given| set(&mut options.key, Some(given.raw().into()))),
        valued("user", "USER", "become this user once the addresses are open",
            |options: &mut Options, given| set(&mut options.uid, Some(id(given, names::user_id)?))).short('u'),
        valued("group", "GROUP", "and take this group",
            |options: &mut Options, given| set(&mut options.gid, Some(id(given, names::group_id)?))).short('g'),
        flag("generate-openapi-spec", "print the OpenAPI document, and serve nothing",
            |options: &mut Options, _| set(&mut options.prints_document, true)),
        valued("auth-plugins", "rest_auth/jwt", "how callers are known, which is always by token", |_: &mut Options, given| {
            match given.list().iter().all(|name| name.trim_start_matches("rest_auth/") == "jwt") {
                true => Ok(()),
                false => Err(given.invalid("every request needs a token, on a Unix socket too")),
            }
        }).short('a'),
        advisory("data-parsers", Takes::Required("VERSIONS"), ALL_SERVED).short('d'),
        advisory("openapi-plugins", Takes::Required("PLUGINS"), ALL_SERVED).short('s'),
        advisory("threads", Takes::Required("COUNT"), "threads are started as requests need them").short('t'),
        refused("max-connections", Takes::Required("COUNT"), "the limit is a quarter of `ulimit -n`"),
    ]);
    Table {
        usage: "[OPTIONS] [[HOST]:PORT | unix:PATH]...",
        summary: "Serves Slurm's REST interface, at 127.0.0.1:6820 unless told, to callers with a token from `scontrol token`.",
        examples: &["slurmrestd", "slurmrestd --cert-file=site.pem --key-file=site.key -u nobody 0.0.0.0:6820"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

fn id(given: &Given, look_up: fn(&str) -> Option<u32>) -> Result<u32, Failure> {
    look_up(&given.text())
        .ok_or_else(|| given.invalid(format_args!("{:?} is not known on this host", given.text())))
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    if options.prints_document {
        output::line(format_args!("{:#}", openapi::document()));
        return Ok(0);
    }
    let client = match &options.daemon.conf {
        Some(path) => Client::new(Contact::read(&Site::find(Some(path))?)?),
        None => connect::client()?,
    };
    let listeners =
        open(&options, &operands).map_err(|error| Failure::fatal(format_args!("{error:#}")))?;
    startup::start(
        &options.daemon.files(&DaemonFiles {
            log_level: 3,
            ..DaemonFiles::default()
        }),
        options.daemon.verbosity,
        true,
    )?;
    startup::run(serve(listeners, router().with_state(client)))
}

/// Does all that may need root, and then gives it up.
fn open(options: &Options, operands: &[OsString]) -> anyhow::Result<Vec<Listener>> {
    let tls = match (&options.certificate, &options.key) {
        (Some(certificate), Some(key)) => Some(crate::http::listener::tls(certificate, key)?),
        (None, None) => None,
        _ => anyhow::bail!("TLS needs both --cert-file and --key-file"),
    };
    let mut addresses: Vec<_> = operands
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    if addresses.is_empty() {
        let listed = std::env::var("SLURMRESTD_LISTEN")
            .ok()
            .filter(|list| !list.is_empty());
        addresses.extend(
            listed
                .as_deref()
                .unwrap_or(USUAL_ADDRESS)
                .split(',')
                .map(str::to_owned),
        );
    }
    let bind = |address: &String| {
        Listener::bind(address, tls.clone()).with_context(|| format!("cannot listen on {address}"))
    };
    let listeners = addresses.iter().map(bind).collect::<Result<_, _>>()?;
    become_user(
        options.uid.map(Uid::from_raw),
        options.gid.map(Gid::from_raw),
    )
    .context("cannot change the user")?;
    Ok(listeners)
}

fn become_user(uid: Option<Uid>, gid: Option<Gid>) -> anyhow::Result<()> {
    let Some(uid) = uid.filter(|uid| *uid != Uid::effective()) else {
        return Ok(gid.map_or(Ok(()), setgid)?);
    };
    let user = User::from_uid(uid)?.with_context(|| format!("there is no user {uid}"))?;
    let gid = gid.unwrap_or(user.gid);
    initgroups(&CString::new(user.name)?, gid)?;
    Ok(setgid(gid).and_then(|()| setuid(uid))?)
}
