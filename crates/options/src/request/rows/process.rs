//! Options for what a job's processes start with: their folder, files, variables and limits.

use std::path::PathBuf;

use slalom_console::Failure;
use slalom_model::{Bytes, KeptOption};

use super::shared_row::{SharedRow, kept, optional, prefixed, valued};
use super::values::{any_value, choice, invalid, invalid_with_value, switched};
use crate::request::Command::{Sbatch, Srun};
use crate::request::{Request, context};
use crate::{Given, Origin, set};

const SAMPLED_KINDS: [&str; 5] = ["task", "energy", "network", "filesystem", "lustre"];

#[rustfmt::skip]
pub fn rows() -> Vec<SharedRow> {
    vec![
        valued("chdir", "FOLDER", "run in this folder", directory)
            .short('D').aliases(&["workdir"]).and_later_components()
            .read_by(Srun, &["SLURM_WORKING_DIR", "SLURM_REMOTE_CWD"]),
        valued("output", "FILE", "where output goes; %j is the job id, %x its name",
            |request, given| set(&mut request.stdout, pattern(given)))
            .short('o').only(&[Sbatch, Srun]).and_later_components()
            .read_by(Sbatch, &["SBATCH_OUTPUT"])
            .read_by(Srun, &["SLURM_STDOUTMODE", "SRUN_OUTPUT"]),
        valued("error", "FILE", "where error output goes",
            |request, given| set(&mut request.stderr, pattern(given)))
            .short('e').only(&[Sbatch, Srun]).and_later_components()
            .read_by(Sbatch, &["SBATCH_ERROR"]).read_by(Srun, &["SLURM_STDERRMODE", "SRUN_ERROR"]),
        valued("input", "FILE", "where input comes from",
            |request, given| set(&mut request.stdin, pattern(given)))
            .short('i').only(&[Sbatch, Srun]).and_later_components()
            .read_by(Sbatch, &["SBATCH_INPUT"]).read_by(Srun, &["SLURM_STDINMODE", "SRUN_INPUT"]),
        valued("open-mode", "append|truncate", "what happens to output files that exist", open_mode)
            .only(&[Sbatch, Srun]).and_later_components()
            .read_by(Sbatch, &["SBATCH_OPEN_MODE"]).read_by(Srun, &["SLURM_OPEN_MODE"]),
        valued("export", "ALL|NONE|NIL|NAME[=VALUE],...", "which of your variables to pass on",
            export)
            .only(&[Sbatch, Srun]).and_later_components()
            .read_by(Sbatch, &["SBATCH_EXPORT"])
            .read_by(Srun, &["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"]),
        valued("export-file", "FILE|FD", "take variables from a file, with NUL between them",
            any_value)
            .only(&[Sbatch]).and_later_components(),
        optional("get-user-env", "[SECONDS][S|L]", "start from the variables of a login shell",
            check_login_mode)
            .only(&[Sbatch]).and_later_components().read_by(Sbatch, &["SBATCH_GET_USER_ENV"]),
        kept(KeptOption::UsageFrequency, "task=SECONDS", "how often to sample the tasks' usage",
            usage_frequency)
            .and_later_components().variables(prefixed!("ACCTG_FREQ")),
        optional("propagate", "LIMITS", "which of your ulimits to pass on: ALL, NONE, STACK, ...",
            |_, given| context::chosen_limits(given).map(drop))
            .only(&[Sbatch, Srun]).and_later_components(),
    ]
}

fn directory(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let path = given.raw();
    request.directory = (!path.is_empty()).then(|| PathBuf::from(path));
    Ok(())
}

fn open_mode(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let words = [
        ("append", true),
        ("truncate", false),
        ("a", true),
        ("t", false),
    ];
    set(&mut request.append, Some(choice(given, &words)?))
}

/// Slurm's timeout and mode are accepted, and make no difference.
fn check_login_mode(_: &mut Request, given: &Given) -> Result<(), Failure> {
    let typed = given.text();
    let mode = typed.trim_start_matches(|digit: char| digit.is_ascii_digit());
    if switched(given).is_some() || matches!(mode, "" | "s" | "S" | "l" | "L") {
        return Ok(());
    }
    Err(invalid(given, "it needs no value"))
}

/// A file name pattern, as typed.
fn pattern(given: &Given) -> Option<Bytes> {
    given
        .value
        .clone()
        .filter(|value| !value.is_empty())
        .map(Bytes::from)
}

fn usage_frequency(request: &mut Request, given: &Given) -> Result<(), Failure> {
    for item in given.list() {
        let (kind, seconds) = item.split_once('=').unwrap_or(("task", &item));
        let is_kind = SAMPLED_KINDS
            .iter()
            .any(|known| known.eq_ignore_ascii_case(kind));
        if !is_kind || seconds.parse::<u32>().is_err() {
            return Err(invalid_with_value(
                given,
                format_args!("{item:?} is not like task=30"),
            ));
        }
        if !kind.eq_ignore_ascii_case("task") {
            request
                .hints
                .push(given.locate(format_args!("{item} has no effect: only tasks are sampled")));
        }
    }
    Ok(())
}

/// Only warns of a list that is lost. The list itself is read in `context.rs`.
fn export(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let differs_in_same_layer = |earlier: &&Given| match (earlier.origin, given.origin) {
        (Origin::Line(_), Origin::Line(_)) | (Origin::CommandLine, Origin::CommandLine) => {
            earlier.value != given.value
        }
        _ => false,
    };
    if let Some(earlier) = request.given("export").filter(differs_in_same_layer) {
        let lost = format!(
            "it replaces the earlier --export={}; join them with a comma to keep both",
            earlier.text()
        );
        request.hints.push(given.locate(lost));
    }
    Ok(())
}
