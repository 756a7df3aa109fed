//! sbatch's own options, beside those that it shares with srun and salloc.

use std::ffi::OsString;

use nix::unistd::{Group, User};
use slalom_console::Failure;
use slalom_options::request::{self, Command, Request};
use slalom_options::{Given, Operands, Origin, Row, Table, flag, optional, standard, valued};

#[derive(Default)]
pub struct Options {
    pub request: Request,
    pub wrap: Option<OsString>,
    pub wait: bool,
    pub parsable: bool,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl AsMut<Request> for Options {
    fn as_mut(&mut self) -> &mut Request {
        &mut self.request
    }
}

pub fn table() -> Table<Options> {
    let mut rows = request::rows(Command::Sbatch);
    rows.extend(own_rows());
    rows.extend(standard(true));
    Table {
        usage: "[OPTIONS] [SCRIPT [ARGUMENTS]]",
        summary: "Submits a script, from a file or standard input, to run when its resources are free.\n\
                  The command line overrides SBATCH_* variables, which override the script's #SBATCH lines.",
        examples: &[
            "sbatch job.sh",
            "sbatch --cpus-per-task=4 --mem=8G --time=2:00:00 --wrap 'make -j4'",
            "sbatch --array=1-100%10 sweep.sh",
            "sbatch --dependency=afterok:$(sbatch --parsable first.sh) second.sh",
        ],
        operands: Operands::EndOptions,
        misuse_status: 255,
        rows,
    }
}

fn own_rows() -> Vec<Row<Options>> {
    vec![
        valued(
            "wrap",
            "COMMAND",
            "submit this shell command in place of a script",
            wrap,
        ),
        flag(
            "wait",
            "stay until the job ends, and give its exit code",
            |options: &mut Options, _| {
                options.wait = true;
                Ok(())
            },
        )
        .short('W')
        .variables(&["SBATCH_WAIT"]),
        flag("parsable", "print only the job's id", |options, _| {
            options.parsable = true;
            Ok(())
        }),
        optional(
            "requeue",
            "expedited",
            "the job may be run again, as after a node's failure",
            requeue,
        )
        .variables(&["SBATCH_REQUEUE"]),
        flag(
            "no-requeue",
            "never run the job again",
            |options: &mut Options, _| {
                options.request.spec.requeue = Some(false);
                Ok(())
            },
        )
        .variables(&["SBATCH_NO_REQUEUE"]),
        // It decides which lines are read, so it is looked for before any option is applied.
        flag("ignore-pbs", "do not read #PBS and #BSUB lines", |_, _| {
            Ok(())
        })
        .variables(&["SBATCH_IGNORE_PBS"]),
        valued(
            "uid",
            "USER",
            "submit as this user (root only)",
            |options, given| {
                options.uid = Some(id(given, |name| {
                    Some(User::from_name(name).ok()??.uid.as_raw())
                })?);
                Ok(())
            },
        ),
        valued(
            "gid",
            "GROUP",
            "submit with this group (root only)",
            |options, given| {
                options.gid = Some(id(given, |name| {
                    Some(Group::from_name(name).ok()??.gid.as_raw())
                })?);
                Ok(())
            },
        ),
    ]
}

fn wrap(options: &mut Options, given: &Given) -> Result<(), Failure> {
    match given.origin {
        Origin::Line(_) => options
            .request
            .hints
            .push(given.locate("it has no effect inside a script")),
        Origin::CommandLine | Origin::Variable(_) => options.wrap = given.value.clone(),
    }
    Ok(())
}

/// Every requeued job may start again at once, which is what `expedited` asks for.
fn requeue(options: &mut Options, given: &Given) -> Result<(), Failure> {
    match (&*given.text().to_ascii_lowercase(), given.origin) {
        ("0" | "no" | "false", Origin::Variable(_)) => {}
        ("" | "expedite" | "expedited", _) | (_, Origin::Variable(_)) => {
            options.request.spec.requeue = Some(true)
        }
        _ => {
            return Err(given
                .invalid("it needs no value; its opposite is --no-requeue")
                .status(255));
        }
    }
    Ok(())
}

fn id(given: &Given, look_up: fn(&str) -> Option<u32>) -> Result<u32, Failure> {
    let name = given.text();
    let found = name.parse().ok().or_else(|| look_up(&name));
    found.ok_or_else(|| {
        given
            .invalid(format_args!("{name:?} is not known on this host"))
            .status(255)
    })
}
