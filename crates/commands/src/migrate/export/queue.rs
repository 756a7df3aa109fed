//! Saves the jobs that wait, each with its script and environment, and notes those that run.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use memchr::memmem;
use slalom_console::Failure;

use super::Export;
use super::slurm::Cells;
use super::state_files::StateFiles;
use crate::migrate::folder::{QUEUE, is_given, utc_time};
use crate::migrate::progress::Progress;

/// From squeue: all that may hold spaces, and all that the owner must not be able to forge with
/// such text.
#[rustfmt::skip]
const FIELDS: &[&str] = &[
    "JobID", "State", "BatchFlag", "ArrayJobID", "ArrayTaskID", "HetJobID", "UserID", "GroupID",
    "UserName", "Name", "Comment", "admin_comment", "Account", "QOS", "Partition", "Reservation",
    "WCKey", "WorkDir", "Command", "STDIN", "STDOUT", "STDERR", "Dependency", "Reason",
    "PriorityLong", "Nice", "SubmitTime", "EligibleTime", "Deadline", "RestartCnt", "TimeLimit",
];
/// `Shown` is all that scontrol shows of the job. `ScriptWords` are the script's path and its arguments.
/// Each of those, and each variable of `Environment`, is ended by a zero byte. `Unread` says what
/// could not be read. A job that is left out has none of these.
const MORE_COLUMNS: &[&str] = &[
    "Shown",
    "SubmitLine",
    "Script",
    "ScriptWords",
    "Environment",
    "Unread",
];

const WAITING_STATES: &[&str] = &["PENDING", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"];
#[rustfmt::skip]
const RUNNING_STATES: &[&str] = &[
    "COMPLETING", "CONFIGURING", "RESIZING", "RUNNING", "SIGNALING", "STAGE_OUT", "STOPPED",
    "SUSPENDED",
];

/// One line of squeue.
struct QueuedJob(Cells);

impl QueuedJob {
    fn bytes(&self, field: &str) -> &[u8] {
        let position = FIELDS.iter().position(|name| *name == field);
        position.map_or(&[], |position| &self.0[position])
    }

    fn text(&self, field: &str) -> String {
        String::from_utf8_lossy(self.bytes(field)).into_owned()
    }

    fn id(&self, field: &str) -> Option<u32> {
        self.text(field).parse().ok()
    }

    /// Whether it is a later component of a heterogeneous job.
    fn is_follower(&self) -> bool {
        self.id("HetJobID")
            .is_some_and(|leader| Some(leader) != self.id("JobID"))
    }

    fn is_in(&self, states: &[&str]) -> bool {
        states.contains(&self.text("State").as_str())
    }
}

/// What is saved of a job besides its line of squeue.
enum Details {
    Saved {
        /// Those of [`MORE_COLUMNS`], but the last.
        cells: Cells,
        /// Says what could not be read, if anything.
        unread: String,
    },
    LeftOut(&'static str),
}

impl Export {
    /// It gives the number of waiting jobs. `unfinished` are those that the history has left out.
    pub(super) fn save_queue(
        &mut self,
        mut unfinished: BTreeMap<u32, Vec<u8>>,
    ) -> Result<u64, Failure> {
        // Without --array, squeue joins all the waiting records of an array, however they differ.
        // With it, each task has a line, and those of one record have the same id.
        let lines = self
            .slurm
            .listing("squeue", FIELDS, &["--states=all", "--array"])?;
        let mut jobs: Vec<_> = lines.into_iter().map(QueuedJob).collect();
        jobs.retain(|job| job.is_in(WAITING_STATES) || job.is_in(RUNNING_STATES));
        jobs.sort_by_cached_key(|job| job.id("JobID"));
        jobs.dedup_by_key(|job| job.id("JobID"));
        let state = self.state_files(&jobs);

        let mut progress = Progress::begin("Saving waiting jobs");
        let mut table = self.folder.write(QUEUE, &[FIELDS, MORE_COLUMNS].concat())?;
        for job in jobs {
            let Some(id) = job.id("JobID") else {
                return Err(Failure::error("squeue listed a job with no id"));
            };
            let submit_line = unfinished.remove(&id).unwrap_or_default();
            let user = job.text("UserName");
            let more = match self.details(id, &job, submit_line, &state)? {
                Details::Saved { cells, unread } => {
                    if !job.is_follower() {
                        progress.add_one();
                    }
                    if !unread.is_empty() {
                        self.held
                            .push(format!("job {id} will stay held for {user}: {unread}"));
                    }
                    [cells, vec![unread.into()]].concat()
                }
                Details::LeftOut(cause) => {
                    self.left_out.push(format!("job {id} of {user}: {cause}"));
                    Vec::new()
                }
            };
            // A job that is left out keeps squeue's cells, for the sake of those that wait for it.
            table.row(&[job.0, more].concat())?;
        }
        table.finish()?;
        for id in unfinished.keys() {
            self.left_out.push(format!(
                "job {id}: slurmdbd knows of no end, yet it is not queued"
            ));
        }
        Ok(progress.count())
    }

    fn state_files(&self, jobs: &[QueuedJob]) -> StateFiles {
        let with_files = jobs.iter().filter(|job| is_given(&job.text("Command")));
        let commands = with_files.clone().map(|job| job.bytes("Command")).collect();
        let submissions = with_files.filter_map(|job| utc_time(&job.text("SubmitTime")));
        // squeue shows whole seconds.
        let seconds = submissions
            .max()
            .map_or(0, |at| at.seconds().unsigned_abs() + 1);
        let folder = Path::new(self.slurm.setting("StateSaveLocation"));
        StateFiles::read(
            folder,
            &commands,
            SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
        )
    }

    fn details(
        &self,
        id: u32,
        job: &QueuedJob,
        submit_line: Vec<u8>,
        state: &StateFiles,
    ) -> Result<Details, Failure> {
        if !job.is_in(WAITING_STATES) {
            return Ok(Details::LeftOut("it is running"));
        }
        if job.bytes("BatchFlag") == b"0" {
            return Ok(Details::LeftOut("srun or salloc waits for it"));
        }
        let Some(shown) = self.shown(id, job)? else {
            return Ok(Details::LeftOut("it has left the queue during the export"));
        };
        if memmem::find(&shown, b"\n   CronJob=Yes").is_some() {
            return Ok(Details::LeftOut(
                "it is an entry of a crontab, which `scrontab -l` prints",
            ));
        }
        let submit_line = between(&shown, b"\n   SubmitLine=", b"\n   WorkDir=")
            .map_or(submit_line, <[u8]>::to_vec);
        let mut script = Vec::new();
        let mut words = Vec::new();
        let mut environment = Vec::new();
        let mut unread = Vec::new();
        // Only the first component of a heterogeneous job has a script.
        if !job.is_follower() {
            script = self
                .slurm
                .run("scontrol", &["write", "batch_script", &id.to_string(), "-"])?;
            match state.environment(job.id("ArrayJobID").unwrap_or(id)) {
                Ok(variables) => environment = variables,
                Err(error) => unread.push(format!(
                    "its environment could not be read from Slurm ({error})"
                )),
            }
        }
        if !job.is_follower() && is_given(&job.text("Command")) {
            match state.words_of(job.bytes("Command"), &submit_line) {
                Ok(found) => words = [found.join(&0), vec![0]].concat(),
                Err(cause) => unread.push(format!(
                    "its script's arguments could not be read from Slurm ({cause})"
                )),
            }
        }
        Ok(Details::Saved {
            cells: vec![shown, submit_line, script, words, environment],
            unread: unread.join(", and "),
        })
    }

    /// What scontrol shows of that very record. It also shows the rest of an array, or of a
    /// heterogeneous job, that has the id.
    fn shown(&self, id: u32, job: &QueuedJob) -> Result<Option<Vec<u8>>, Failure> {
        let mut all = self
            .slurm
            .run("scontrol", &["show", "job", &id.to_string()])?;
        // A line of a name or a comment could be taken for the start of a record.
        for text in ["Name", "Comment"].map(|field| job.bytes(field)) {
            while memmem::find(text, b"\nJobId=").is_some()
                && let Some(start) = memmem::find(&all, text)
            {
                all.splice(start..start + text.len(), *b"x");
            }
        }
        let all = [b"\n", &all[..], b"\nJobId="].concat();
        let start = format!("\nJobId={id} ");
        Ok(between(&all, start.as_bytes(), b"\nJobId=").map(<[u8]>::to_vec))
    }
}

fn between<'a>(text: &'a [u8], start: &[u8], end: &[u8]) -> Option<&'a [u8]> {
    let rest = &text[memmem::find(text, start)? + start.len()..];
    Some(&rest[..memmem::find(rest, end)?])
}
