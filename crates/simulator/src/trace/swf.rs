//! Parses the Standard Workload Format (SWF) of the Parallel Workloads Archive.
//!
//! A job is a line of 18 numbers, with -1 for what is not known. The comments at the top describe
//! the machine.

use std::collections::BTreeMap;

use slalom_model::{Resources, Shared, TimeLimit};

use super::{MAX_SECONDS, Trace, TraceJob};

/// A line that begins with this is a comment.
pub(super) const COMMENT: char = ';';

const FIELDS: usize = 18;
/// The positions of the fields that are used, from 0.
const SUBMIT_TIME: usize = 1;
const RUN_TIME: usize = 3;
const ALLOCATED_PROCESSORS: usize = 4;
const REQUESTED_PROCESSORS: usize = 7;
const REQUESTED_TIME: usize = 8;
const USER_ID: usize = 11;
const GROUP_ID: usize = 12;

#[derive(Default)]
pub(super) struct SwfParser {
    /// Jobs of one size share a request, since the format has nothing else to tell them apart.
    requests_by_cpus: BTreeMap<u32, Shared<Resources>>,
}

impl SwfParser {
    pub fn parse_line(&mut self, line: &str, trace: &mut Trace) -> Result<(), String> {
        if let Some(comment) = line.strip_prefix(COMMENT) {
            return parse_comment(comment, trace);
        }
        let fields: Vec<i64> = line
            .split_whitespace()
            .map(parse_number)
            .collect::<Result<_, _>>()?;
        if fields.len() != FIELDS {
            return Err(format!(
                "a job has {FIELDS} fields, and this has {}",
                fields.len()
            ));
        }
        let submitted = fields[SUBMIT_TIME];
        if !(0..MAX_SECONDS).contains(&submitted) {
            return Err(format!("{submitted} is not a time of submission"));
        }
        let Some(limit_seconds) = positive(fields[REQUESTED_TIME]) else {
            trace.skipped.note("they have no requested time");
            return Ok(());
        };
        let cpus = if fields[REQUESTED_PROCESSORS] > 0 {
            fields[REQUESTED_PROCESSORS]
        } else {
            fields[ALLOCATED_PROCESSORS]
        };
        let cpus = cpus.clamp(0, u32::MAX.into()) as u32;
        let group = fields[GROUP_ID];
        trace.add(TraceJob {
            submitted,
            run_seconds: fields[RUN_TIME],
            limit: Some(TimeLimit::exactly(limit_seconds)),
            cpus,
            resources: self.request_for(cpus),
            user: format!("user{}", fields[USER_ID]),
            account: (group >= 0).then(|| format!("group{group}")),
            partition: None,
        });
        Ok(())
    }

    fn request_for(&mut self, cpus: u32) -> Shared<Resources> {
        let one_task_per_cpu = || {
            Shared::from(Resources {
                tasks: Some(cpus),
                ..Resources::default()
            })
        };
        self.requests_by_cpus
            .entry(cpus)
            .or_insert_with(one_task_per_cpu)
            .clone()
    }
}

/// Takes the machine's size from `; MaxProcs: 128`. Other comments are ignored.
fn parse_comment(comment: &str, trace: &mut Trace) -> Result<(), String> {
    if let Some((key, value)) = comment.split_once(':')
        && key.trim().eq_ignore_ascii_case("MaxProcs")
    {
        let first_word = value.split_whitespace().next().unwrap_or_default();
        trace.cpus = positive(parse_number(first_word)?);
    }
    Ok(())
}

/// Some traces have fractions, which are cut off. NaN becomes a number too large for any use.
fn parse_number(field: &str) -> Result<i64, String> {
    if let Ok(whole) = field.parse() {
        return Ok(whole);
    }
    match field.parse::<f64>() {
        Ok(number) if number.is_nan() => Ok(i64::MAX),
        Ok(number) => Ok(number as i64),
        Err(_) => Err(format!("{field:?} is not a number")),
    }
}

fn positive(number: i64) -> Option<u32> {
    u32::try_from(number).ok().filter(|number| *number > 0)
}
