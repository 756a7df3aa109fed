//! scrontab: shows, edits, replaces and removes a user's table of recurring jobs.

pub mod entries;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User, getuid};
use slalom_client::Client;
use slalom_client::connect;
use slalom_console::{Failure, input, output};
use slalom_model::{Crontab, Refusal};
use slalom_options::{Operands, Table, flag, set, standard, valued};
use slalom_protocol::calls;
use slalom_render::names;

use crate::sbatch;

const TEMPLATE: &str = "\
# Each entry is a job that recurs. #SCRON lines hold sbatch's options for the entry that follows them.
#
# minute (0-59)  hour (0-23)  day (1-31)  month (1-12, jan)  weekday (0-7, sun)  command
#
# #SCRON --time=10 --output=backup.log --open-mode=append
# 30 2 * * mon-fri  ./backup.sh
";

#[derive(Default)]
pub struct Options {
    edits: bool,
    lists: bool,
    removes: bool,
    uid: Option<u32>,
}

pub fn table() -> Table<Options> {
    let mut rows = vec![
        flag(
            "edit",
            "edit the table with VISUAL, EDITOR or vi",
            |options: &mut Options, _| set(&mut options.edits, true),
        )
        .short('e'),
        flag("list", "print the table", |options: &mut Options, _| {
            set(&mut options.lists, true)
        })
        .short('l'),
        flag(
            "remove",
            "remove the table, and cancel its waiting jobs",
            |options: &mut Options, _| set(&mut options.removes, true),
        )
        .short('r'),
        valued(
            "user",
            "USER",
            "whose table, for an administrator",
            |options: &mut Options, given| {
                let uid = names::user_id(&given.text())
                    .ok_or_else(|| given.invalid("there is no such user"))?;
                set(&mut options.uid, Some(uid))
            },
        )
        .short('u'),
    ];
    rows.extend(standard(true));
    Table {
        usage: "[-u USER] [-e | -l | -r | FILE | -]",
        summary: "Keeps a table of jobs that recur, in the syntax of cron. FILE or standard input replaces the table.",
        examples: &[
            "scrontab -e",
            "echo '@daily ./backup.sh' | scrontab -",
            "scrontab -l",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, files) = table().parse(arguments)?;
    if [options.edits, options.lists, options.removes]
        .into_iter()
        .filter(|given| *given)
        .count()
        + files.len()
        > 1
    {
        return Err(Failure::error("give only one of -e, -l, -r and a file"));
    }
    let (client, uid) = (connect::client()?, options.uid.unwrap_or(getuid().as_raw()));
    match files.first() {
        _ if options.lists => {
            let missing =
                || Failure::bare(format_args!("no crontab for {}", names::user_name(uid)));
            let text = fetch(&client, uid)?.ok_or_else(missing)?;
            text.lines()
                .map(output::printable_line)
                .for_each(output::line);
        }
        _ if options.removes => install(&client, uid, String::new())?,
        None if options.edits || io::stdin().is_terminal() => edit(&client, uid)?,
        Some(file) if file != "-" => install(&client, uid, read(Path::new(file))?)?,
        _ => {
            let text = decode(
                input::read_all(io::stdin(), Crontab::LIMIT_BYTES as u64),
                Path::new("-"),
            )?;
            if text.is_empty() && files.is_empty() {
                return Err(Failure::error("standard input is empty")
                    .hint("to remove the table, use scrontab -r"));
            }
            install(&client, uid, text)?;
        }
    }
    Ok(0)
}

fn read(path: &Path) -> Result<String, Failure> {
    decode(input::read_bounded(path, Crontab::LIMIT_BYTES as u64), path)
}

fn decode(bytes: io::Result<Vec<u8>>, path: &Path) -> Result<String, Failure> {
    let unreadable =
        |cause: String| Failure::error(format_args!("cannot read {}", path.display())).hint(cause);
    String::from_utf8(sbatch::as_unix_saves_it(
        bytes.map_err(|error| unreadable(error.to_string()))?,
    ))
    .map_err(|error| {
        let lines = error.as_bytes()[..error.utf8_error().valid_up_to()]
            .split(|byte| *byte == b'\n')
            .count();
        unreadable(format!("line {lines}: it is not UTF-8"))
    })
}

fn fetch(client: &Client, uid: u32) -> Result<Option<String>, Refusal> {
    client.call(calls::crontab(uid))
}

fn home_of(uid: u32) -> PathBuf {
    let own = std::env::var_os("HOME")
        .map(PathBuf::from)
        .filter(|home| home.is_absolute() && uid == getuid().as_raw());
    own.or_else(|| Some(User::from_uid(Uid::from_raw(uid)).ok()??.dir))
        .unwrap_or_else(|| "/".into())
}

fn install(client: &Client, uid: u32, text: String) -> Result<(), Failure> {
    let jobs = entries::read(&text, &home_of(uid))?;
    let remarks = client
        .call(calls::set_crontab(uid, text, jobs))
        .map_err(|cause| Failure::refused("The crontab was not changed", &cause))?;
    remarks.messages.iter().for_each(output::say);
    remarks.notes.iter().for_each(output::hint);
    Ok(())
}

/// What was typed is never lost: a table that is refused is edited again, or else left in its file.
fn edit(client: &Client, uid: u32) -> Result<(), Failure> {
    let old = fetch(client, uid)?.unwrap_or_else(|| TEMPLATE.to_owned());
    let file = tempfile::Builder::new()
        .prefix("scrontab-")
        .tempfile()
        .map(|file| file.into_temp_path());
    let mut file = file
        .and_then(|path| std::fs::write(&path, &old).map(|()| path))
        .map_err(|error| Failure::error(format_args!("cannot make a file to edit: {error}")))?;
    let named = ["VISUAL", "EDITOR"]
        .iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|name| !name.is_empty());
    let editor = named.unwrap_or_else(|| "vi".to_owned());
    loop {
        // The variable may hold arguments too.
        let mut command = std::process::Command::new("/bin/sh");
        let status = command
            .args(["-c", &format!("{editor} \"$0\"")])
            .arg(&*file)
            .status();
        if !status.is_ok_and(|status| status.success()) {
            return Err(Failure::error(format_args!(
                "{editor} failed, so the crontab was not changed"
            )));
        }
        let Err(failure) = read(&file).and_then(|text| {
            if text == old {
                Ok(())
            } else {
                install(client, uid, text)
            }
        }) else {
            return Ok(());
        };
        let status = failure.report();
        if !wants_another_try() {
            file.disable_cleanup(true);
            return Err(
                Failure::silent(status).hint(format_args!("your edits are in {}", file.display()))
            );
        }
    }
}

fn wants_another_try() -> bool {
    let mut answer = String::new();
    io::stdin().is_terminal() && {
        output::complain("Edit it again? (y/n)");
        io::stdin().read_line(&mut answer).is_ok() && answer.trim_start().starts_with(['y', 'Y'])
    }
}
