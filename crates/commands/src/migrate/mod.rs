//! `slalom migrate`: brings a Slurm cluster's accounts, queue and history to Slalom.
//!
//! `export` runs Slurm's own commands, and saves what they print as tables in a folder. It
//! interprets as little as it can, since Slurm may be gone by the time that a mistake shows.
//! `import` turns those tables into Slalom's records, and sends them to the controller, which loads
//! all or none. `release` lets the imported waiting jobs go.
//!
//! Start with `folder.rs`, which has the format, and then `export/` and `import/`.

mod cells;
mod export;
mod folder;
mod import;
mod progress;

use std::ffi::OsString;
use std::path::Path;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_options::Table;
use slalom_protocol::calls;

const USAGE: &str = "export FOLDER | import FOLDER | release";

pub fn table() -> Table<()> {
    let summary = "Moves a Slurm cluster's accounts, usage, reservations, waiting jobs and history \
        to Slalom.\n\
        `export` runs Slurm's commands, which must be first on PATH, and fills a new FOLDER.\n\
        `import` loads all of FOLDER or none into a running Slalom cluster. Waiting jobs arrive \
        held.\n\
        `release` lets those jobs go. Run it once Slurm has stopped. All three are for \
        administrators.";
    let examples = &[
        "slalom migrate export /root/slurm-export",
        "slalom migrate import /root/slurm-export",
        "slalom migrate release",
    ];
    Table::plain(
        "migrate export FOLDER | import FOLDER | release",
        summary,
        examples,
    )
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let ((), operands) = table().parse(arguments)?;
    match &operands[..] {
        [verb, folder] if verb == "export" => export::run(Path::new(folder))?,
        [verb, folder] if verb == "import" => import::run(Path::new(folder))?,
        [verb] if verb == "release" => release()?,
        _ => return Err(Failure::error(format_args!("write slalom migrate {USAGE}"))),
    }
    Ok(0)
}

fn release() -> Result<(), Failure> {
    let jobs = connect::client()?
        .call(calls::release_imported())
        .map_err(|refusal| Failure::refused("Nothing was released", &refusal))?;
    output::line(format_args!(
        "Released {}.",
        count(jobs.released.into(), "job")
    ));
    if jobs.still_held > 0 {
        output::line(format_args!(
            "Still held: {}. `slalom why JOB` gives the reason.",
            count(jobs.still_held.into(), "job")
        ));
    }
    Ok(())
}

/// `1 job`, `2 jobs`.
fn count(number: u64, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

fn print_left_out(sentences: &[String]) {
    if sentences.is_empty() {
        return;
    }
    output::line("These do not come over as they were:");
    for sentence in sentences {
        output::line(format_args!("  {}", output::printable(sentence)));
    }
}
