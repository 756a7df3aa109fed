//! What a job's processes inherit from this command: `--export`, `--export-file`, `--propagate` and the umask.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use nix::sys::resource::Resource;
use slalom_console::Failure;
use slalom_model::environment::Environment;
use slalom_model::{Bytes, Context, ProcessLimit};
use slalom_os::limits::LIMITS;

use super::{Command, Invocation, Request};
use crate::Given;

/// More than the kernel lets a program start with.
const EXPORT_FILE_LIMIT_BYTES: u64 = 8 << 20;

impl Request {
    /// It sets the umask for a moment, so call it before any thread may create a file.
    pub fn context(&self, command: Command, invocation: &Invocation) -> Result<Context, Failure> {
        let export = self.given("export").filter(|given| !given.raw().is_empty());
        let items = export.map_or(Vec::new(), |given| items(given.raw().as_bytes()));
        let says = |word: &str| {
            items
                .iter()
                .any(|item| item.eq_ignore_ascii_case(word.as_bytes()))
        };
        let (takes_all, file) = (export.is_none() || says("ALL"), self.given("export-file"));

        let is_named = |name: &[u8]| {
            name.starts_with(b"SLURM_") || name.starts_with(b"SLALOM_") || items.contains(&name)
        };
        let mut own = Environment::default();
        for (name, value) in invocation.variables() {
            if (takes_all && file.is_none()) || is_named(name.as_bytes()) {
                own.set(name.into_vec(), value.into_vec());
            }
        }
        let from_file = file
            .map(|given| read_export_file(given, invocation))
            .transpose()?
            .unwrap_or_default();
        let mut variables = Environment::parse(
            from_file
                .split(|byte| *byte == 0)
                .chain(items.iter().copied()),
        );
        variables.underlay(own);
        // Not a note on the job, which other users can read: the list may hold values.
        if let Some(given) = export.filter(|_| command == Command::Sbatch) {
            variables.set("SLURM_EXPORT_ENV", given.raw().as_bytes());
        }

        let wants_login = self.given("get-user-env").is_some() || (!takes_all && file.is_none());
        let chosen = self.given("propagate").map(chosen_limits).transpose()?;
        let limits = LIMITS
            .iter()
            .filter(|(name, _)| chosen.as_ref().is_none_or(|chosen| chosen.contains(name)));
        let read = |(name, resource): &(&str, Resource)| {
            Some(ProcessLimit {
                name: (*name).to_owned(),
                soft: invocation.soft_limit(*resource)?,
            })
        };
        Ok(Context {
            environment: variables
                .iter()
                .map(|(name, value)| Bytes([name, value].join(&b'=')))
                .collect(),
            on_login_environment: command == Command::Sbatch && wants_login && !says("NIL"),
            umask: creation_mask(invocation),
            limits: limits.filter_map(read).collect(),
            limits_are_chosen: chosen.is_some(),
            niceness: invocation.niceness(),
        })
    }
}

/// The items of an `--export` list. A comma between quotes parts nothing, and the quotes stay, as they do in Slurm.
fn items(list: &[u8]) -> Vec<&[u8]> {
    let mut quote = None;
    let parts = list.split(|&byte| {
        match quote {
            None if matches!(byte, b'"' | b'\'') => quote = Some(byte),
            Some(open) if open == byte => quote = None,
            _ => {}
        }
        byte == b',' && quote.is_none()
    });
    parts.map(<[u8]>::trim_ascii_start).collect()
}

fn read_export_file(given: &Given, invocation: &Invocation) -> Result<Vec<u8>, Failure> {
    let path = match given.text().parse::<u32>() {
        Ok(descriptor @ 3..) => PathBuf::from(format!("/dev/fd/{descriptor}")),
        _ => given.raw().into(),
    };
    invocation
        .read_file(&path, EXPORT_FILE_LIMIT_BYTES)
        .map_err(|error| {
            Failure::error(format_args!(
                "Could not open user environment file {}",
                given.text()
            ))
            .hint(given.locate(error))
        })
}

/// The names that `--propagate` stands for.
pub fn chosen_limits(given: &Given) -> Result<Vec<&'static str>, Failure> {
    let all = || LIMITS.iter().map(|(name, _)| *name);
    let mut chosen: Vec<_> = all().filter(|_| given.raw().is_empty()).collect();
    for word in given.list() {
        match word.to_ascii_uppercase().trim_start_matches("RLIMIT_") {
            "ALL" => chosen.extend(all()),
            "NONE" => {}
            typed => chosen.push(all().find(|name| *name == typed).ok_or_else(|| {
                Failure::error(format_args!("Bad rlimit name: {word}"))
                    .then_error(format_args!("--propagate={} is not valid.", given.text()))
                    .hint(given.locate(format_args!(
                        "it takes ALL, NONE, {}",
                        all().collect::<Vec<_>>().join(", ")
                    )))
            })?),
        }
    }
    Ok(chosen)
}

fn creation_mask(invocation: &Invocation) -> u32 {
    let asked = invocation
        .variable("SLURM_UMASK")
        .and_then(|text| u32::from_str_radix(text.to_str()?, 8).ok());
    asked.unwrap_or_else(|| invocation.umask()) & 0o777
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_keep_a_comma_in_its_value() {
        let items = super::items(br#"ALL, A='x,y',B="it's",C"#);
        assert_eq!(items, [&b"ALL"[..], b"A='x,y'", br#"B="it's""#, b"C"]);
    }
}
