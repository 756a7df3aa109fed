//! `slalom migrate import`: turns an export's tables into records, and sends them to the controller.
//!
//! Each table is read once, a row at a time, and sent in parts. The controller loads nothing until
//! the last part, so a damaged line anywhere leaves the cluster as it was.
//!
//! | file | the tables that it reads |
//! |---|---|
//! | `accounts.rs` | accounts, licenses and usage |
//! | `cluster.rs` | reservations and nodes |
//! | `history.rs`, with `ended_job.rs`, `ended_step.rs` and `resources.rs` | history |
//! | `queue.rs`, with `request.rs` and `typed.rs` | the queue |
//! | `records.rs` | events, transactions and past reservations |

mod accounts;
mod cluster;
mod ended_job;
mod ended_step;
mod history;
mod queue;
mod records;
mod request;
mod resources;
mod typed;
mod upload;

use std::collections::HashMap;
use std::path::Path;

use slalom_client::{Client, connect};
use slalom_console::{Failure, output};
use slalom_model::{ExportName, ImportedCluster};
use slalom_protocol::{About, calls};

pub use self::history::fields as history_fields;
use self::upload::{NOT_IMPORTED, Upload};
use super::folder::{self, Folder};
use super::{count, print_left_out};

struct Import {
    folder: Folder,
    export: ExportName,
    client: Client,
    about: About,
    /// A sentence for each thing that does not come over as it was.
    left_out: Vec<String>,
    highest_job_id: u32,
    /// Whether Slurm gave jobs memory, or only CPUs.
    counted_memory: bool,
}

pub fn run(path: &Path) -> Result<(), Failure> {
    let (folder, summary) = Folder::open(path)?;
    let export = ExportName {
        cluster: summary.text("Cluster").into_owned(),
        id: folder.id.clone(),
        made_at: summary
            .time("Time")?
            .ok_or_else(|| summary.invalid_cell("Time"))?,
    };
    let left_out = folder.read_all(folder::LEFT_OUT)?;
    let client = connect::client()?;
    let Some(mut upload) = Upload::begin(&client, export.clone())? else {
        output::line("This export has been imported before. Nothing was changed.");
        return Ok(());
    };
    let refused = |refusal| Failure::refused(NOT_IMPORTED, &refusal);
    let (directory, about) = client.call(calls::directory(None)).map_err(refused)?;
    let mut import = Import {
        left_out: left_out
            .iter()
            .map(|row| row.text("Sentence").into_owned())
            .collect(),
        counted_memory: summary
            .text("SelectTypeParameters")
            .to_uppercase()
            .contains("MEMORY"),
        highest_job_id: summary
            .parse::<u32>("NextJobId")
            .unwrap_or(1)
            .saturating_sub(1),
        folder,
        export,
        client,
        about,
    };

    let mut cluster = ImportedCluster {
        edits: import.read_accounts(&directory)?,
        reservations: import.read_reservations()?,
        nodes: import.read_nodes()?,
        ..ImportedCluster::default()
    };
    import.read_usage(&mut cluster)?;
    cluster.parents = import.send_records(&mut upload)?;
    let ended = import.send_history(&mut upload)?;
    import.send_queue(&mut upload)?;
    cluster.next_job_id = import.highest_job_id.saturating_add(1);
    let (waiting, left_out) = upload.finish(cluster, ended)?;

    output::line(format_args!(
        "Imported {}, with {} and {}.",
        output::printable(&import.export.cluster),
        count(ended, "ended job"),
        count(waiting.into(), "waiting job"),
    ));
    print_left_out(&[import.left_out, left_out].concat());
    if waiting > 0 {
        output::line(
            "The waiting jobs are held. Once Slurm has stopped, run `slalom migrate release`.",
        );
    }
    Ok(())
}

/// The `Key=Value` words of what scontrol shows. Of a key that comes twice, the first counts.
struct Shown<'a>(HashMap<&'a str, &'a str>);

impl<'a> Shown<'a> {
    fn of(text: &'a str) -> Self {
        let pairs = text
            .split_whitespace()
            .filter_map(|word| word.split_once('='));
        Self(pairs.rev().collect())
    }

    /// `None` also for one of Slurm's words for nothing.
    fn get(&self, key: &str) -> Option<&'a str> {
        self.0
            .get(key)
            .copied()
            .filter(|value| folder::is_given(value))
    }
}

/// All that a failure says, as part of a sentence.
fn cause_of(failure: &Failure) -> String {
    let said = failure.hints.first().or(failure.lines.first());
    said.cloned().unwrap_or_default()
}
