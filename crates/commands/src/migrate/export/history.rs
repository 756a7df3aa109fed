//! Saves every job that slurmdbd knows, with its steps.
//!
//! sacct cannot list years of jobs at once. A list by time also leaves out the jobs that were never
//! eligible, such as those cancelled while held. So the lists by time only find which *blocks* of
//! ids are in use, and each of those is then listed by id.

use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;
use slalom_console::Failure;
use slalom_model::Timestamp;

use super::Export;
use super::slurm::Cells;
use crate::migrate::folder::{HISTORY, TableWriter};
use crate::migrate::import::history_fields;
use crate::migrate::progress::Progress;

const IDS_IN_A_BLOCK: u32 = 4096;
const DAY_SECONDS: i64 = 86_400;
/// A window of time is doubled while it has fewer jobs than this.
const FEW_JOBS: usize = 50_000;

pub(super) struct SavedHistory {
    pub ended: u64,
    /// The command line of each job that has not ended, by its id.
    pub unfinished: BTreeMap<u32, Vec<u8>>,
}

/// The positions of the cells that the export itself looks at.
struct Positions {
    id: usize,
    submit: usize,
    end: usize,
    submit_line: usize,
}

impl Export {
    pub(super) fn save_history(&mut self) -> Result<SavedHistory, Failure> {
        let mut saved = SavedHistory {
            ended: 0,
            unfinished: BTreeMap::new(),
        };
        let mut fields: Vec<&str> = history_fields().collect();
        let mut blocks = BTreeSet::new();
        if self.slurm.has_database() {
            let known = self.slurm.text("sacct", &["--helpformat"])?;
            fields.retain(|field| known.split_whitespace().any(|name| name == *field));
            blocks = self.blocks_in_use()?;
        }
        let position = |name: &str| {
            let found = fields.iter().position(|field| *field == name);
            found.ok_or_else(|| Failure::error(format_args!("this sacct has no field {name}")))
        };
        let positions = Positions {
            id: position("JobIDRaw")?,
            submit: position("Submit")?,
            end: position("End")?,
            submit_line: position("SubmitLine")?,
        };

        let mut progress = Progress::begin("Saving ended jobs");
        let mut table = self.folder.write(HISTORY, &fields)?;
        let mut listed = BTreeSet::new();
        while let Some(block) = blocks.pop_first() {
            if !listed.insert(block) {
                continue;
            }
            let jobs = self.jobs_of_block(block, &fields, &positions)?;
            // The next block may hold only jobs that were never eligible.
            if !jobs.is_empty() {
                blocks.extend([block.saturating_sub(1), block + 1]);
            }
            save_ended(jobs, &positions, &mut table, &mut saved)?;
            progress.set(saved.ended);
        }
        table.finish()?;
        Ok(saved)
    }

    /// Goes back from now to 1970, in windows that grow while slurmdbd can answer.
    fn blocks_in_use(&self) -> Result<BTreeSet<u32>, Failure> {
        let mut progress = Progress::begin("Finding jobs");
        let next_id: u32 = self.slurm.setting("NEXT_JOB_ID").parse().unwrap_or(1);
        let mut blocks = BTreeSet::from([next_id.saturating_sub(1) / IDS_IN_A_BLOCK]);
        let mut until = slalom_os::clock::now().seconds() + DAY_SECONDS;
        let mut length = 2 * DAY_SECONDS;
        while until > DAY_SECONDS {
            let from = (until - length).max(DAY_SECONDS);
            let [start, end] =
                [("starttime", from), ("endtime", until)].map(|(option, seconds)| {
                    format!(
                        "--{option}={}",
                        Timestamp::from_seconds(seconds).iso(&TimeZone::UTC)
                    )
                });
            let rows = match self
                .slurm
                .sacct(&["JobIDRaw"], &["--allocations", &start, &end])
            {
                Ok(rows) => rows,
                Err(_) if length > DAY_SECONDS => {
                    length /= 2;
                    continue;
                }
                Err(failure) => return Err(failure),
            };
            blocks.extend(
                rows.iter()
                    .filter_map(|row| job_id(&row[0]))
                    .map(|id| id / IDS_IN_A_BLOCK),
            );
            progress.set(progress.count() + rows.len() as u64);
            if rows.len() < FEW_JOBS {
                length *= 2;
            }
            until = from;
        }
        Ok(blocks)
    }

    /// Each attempt's lines, in the order of ids and then of time.
    fn jobs_of_block(
        &self,
        block: u32,
        fields: &[&str],
        positions: &Positions,
    ) -> Result<Vec<(u32, Vec<Cells>)>, Failure> {
        let Some(first) = block.checked_mul(IDS_IN_A_BLOCK) else {
            return Ok(Vec::new());
        };
        let wanted = first.max(1)..=first + (IDS_IN_A_BLOCK - 1);
        let ids: Vec<_> = wanted.clone().map(|id| id.to_string()).collect();
        let jobs_option = format!("--jobs={}", ids.join(","));
        let lines = self
            .slurm
            .sacct(fields, &["--duplicates", "--noconvert", &jobs_option])?;

        let mut jobs: Vec<(u32, Vec<Cells>)> = Vec::new();
        for line in lines {
            match (job_id(&line[positions.id]), jobs.last_mut()) {
                (Some(id), _) => jobs.push((id, vec![line])),
                (None, Some((_, lines_of_job))) => lines_of_job.push(line),
                (None, None) => return Err(Failure::error("sacct listed a step before any job")),
            }
        }
        // An array's id also brings its tasks, whose own ids may be in other blocks.
        jobs.retain(|(id, _)| wanted.contains(id));
        jobs.sort_by_cached_key(|(id, lines)| {
            (
                *id,
                lines[0][positions.submit].clone(),
                lines[0][positions.end].clone(),
            )
        });
        Ok(jobs)
    }
}

/// `None` for a step's id.
fn job_id(cell: &[u8]) -> Option<u32> {
    str::from_utf8(cell).ok()?.parse().ok()
}

fn save_ended(
    jobs: Vec<(u32, Vec<Cells>)>,
    positions: &Positions,
    table: &mut TableWriter,
    saved: &mut SavedHistory,
) -> Result<(), Failure> {
    for (id, lines) in jobs {
        let job = &lines[0];
        if !job[positions.end].first().is_some_and(u8::is_ascii_digit) {
            saved
                .unfinished
                .insert(id, job[positions.submit_line].clone());
            continue;
        }
        for line in &lines {
            table.row(line)?;
        }
        saved.ended += 1;
    }
    Ok(())
}
