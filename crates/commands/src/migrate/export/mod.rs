//! `slalom migrate export`: saves what Slurm's commands say of their cluster.
//!
//! It only reads. `slurm.rs` runs the commands, and each other file saves some of the tables.

mod accounts;
mod cluster;
mod history;
mod queue;
mod records;
mod slurm;
mod state_files;

use std::path::Path;

use jiff::tz::TimeZone;
use slalom_console::{Failure, output};

use self::slurm::Slurm;
use super::folder::{self, Folder};
use super::{count, print_left_out};

struct Export {
    slurm: Slurm,
    folder: Folder,
    /// A sentence for each thing that is not saved.
    left_out: Vec<String>,
    /// A sentence for each job that is saved only in part. The import says so again by itself.
    held: Vec<String>,
}

pub fn run(path: &Path) -> Result<(), Failure> {
    let slurm = Slurm::find()?;
    let folder = Folder::create(path, slurm::random_word())?;
    let mut export = Export {
        slurm,
        folder,
        left_out: Vec::new(),
        held: Vec::new(),
    };
    let made_at = slalom_os::clock::now();
    export.save_accounts()?;
    export.save_usage()?;
    export.save_reservations()?;
    export.save_nodes()?;
    export.save_records()?;
    // The queue comes after the history. A job that runs between the two is then in neither, and
    // is listed. The other way round it would be in both, and run twice.
    let history = export.save_history()?;
    let waiting = export.save_queue(history.unfinished)?;
    export.note_what_is_not_saved()?;

    let Export {
        slurm,
        folder,
        left_out,
        held,
    } = export;
    folder.write_all(
        folder::LEFT_OUT,
        &["Sentence"],
        left_out.iter().map(|sentence| [sentence]),
    )?;
    let about = [
        ("Format", folder::FORMAT.to_string()),
        ("Id", folder.id.clone()),
        ("Time", made_at.iso(&TimeZone::UTC)),
        ("Cluster", slurm.cluster().to_owned()),
        (
            "SelectTypeParameters",
            slurm.setting("SelectTypeParameters").to_owned(),
        ),
        ("Version", slurm.setting("SLURM_VERSION").to_owned()),
        (
            "NextJobId",
            Slurm::find()?.setting("NEXT_JOB_ID").to_owned(),
        ),
    ];
    let (columns, cells): (Vec<_>, Vec<_>) = about.into_iter().unzip();
    folder.write_all(folder::ABOUT, &columns, [cells])?;

    output::line(format_args!(
        "Exported {} to {}, with {} and {}.",
        output::printable(slurm.cluster()),
        path.display(),
        count(history.ended, "ended job"),
        count(waiting, "waiting job"),
    ));
    print_left_out(&[left_out, held].concat());
    if waiting > 0 && slurm.has_partition_up()? {
        output::hint(
            "a partition is up, so Slurm may still start jobs that this export has as waiting; \
             set all partitions down before the export that you will import",
        );
    }
    Ok(())
}

impl Export {
    fn note_what_is_not_saved(&mut self) -> Result<(), Failure> {
        if !self.slurm.has_database() {
            self.left_out
                .push("accounts and history: the cluster has no slurmdbd".into());
        }
        let stored = self.slurm.setting("AccountingStoreFlags");
        if stored.contains("job_script") || stored.contains("job_env") {
            self.left_out
                .push("the scripts and environments of ended jobs".into());
        }
        let triggers = self.slurm.text("strigger", &["--get", "--noheader"])?;
        for trigger in triggers.lines() {
            let words: Vec<_> = trigger.split_whitespace().collect();
            self.left_out.push(format!("trigger {}", words.join(" ")));
        }
        Ok(())
    }
}
