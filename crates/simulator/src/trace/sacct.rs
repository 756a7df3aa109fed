//! Parses what `sacct -P` prints: a line of titles, and then a line for each job or step.
//!
//! Sites choose their own columns, so each fact is looked for under several titles.

use jiff::tz::TimeZone;
use slalom_model::{
    GPU, GresRequest, Megabytes, MemoryRequest, NodeRange, Resources, TimeDirection, TimeLimit,
    Timestamp, duration,
};

use super::{CpuUse, MAX_SECONDS, Trace, TraceJob};

const CPU_TITLES: &[&str] = &["AllocCPUS", "NCPUS", "ReqCPUS"];
/// A trace needs one title from each of these lists.
const REQUIRED_TITLES: [&[&str]; 3] = [&["Submit"], &["ElapsedRaw", "Elapsed", "End"], CPU_TITLES];
/// These columns hold users' own text, in which sacct does not escape a `|`.
const FREE_TEXT_TITLES: &[&str] = &[
    "JobName",
    "Constraints",
    "Comment",
    "AdminComment",
    "SubmitLine",
    "WorkDir",
];
/// A job always has a value in these columns, and a step never.
const JOB_ONLY_TITLES: &[&str] = &["User", "UID", "Partition", "Timelimit", "TimelimitRaw"];
/// What sacct prints where there is no value.
const BLANKS: &[&str] = &["", "None", "Unknown", "Partition_Limit", "INVALID"];

pub(super) struct SacctParser {
    titles: Vec<String>,
    /// The column of free text, if there is exactly one. Any extra `|` in a line must be in it.
    free_text_column: Option<usize>,
    pub cpu_use: CpuUse,
}

impl SacctParser {
    pub fn from_titles(line: &str) -> Result<Self, String> {
        let titles: Vec<String> = line
            .split('|')
            .map(|title| title.trim().to_owned())
            .collect();
        let has_any_of = |wanted: &[&str]| titles.iter().any(|title| is_any_of(title, wanted));
        for choices in REQUIRED_TITLES {
            if !has_any_of(choices) {
                let choices = choices.join(" or ");
                return Err(format!(
                    "sacct's titles should be here, with {choices} among them"
                ));
            }
        }
        if !has_any_of(&["ElapsedRaw", "Elapsed", "Start"]) {
            return Err("sacct's titles have End but not Start".to_owned());
        }
        let free_text_columns: Vec<usize> = (0..titles.len())
            .filter(|column| is_any_of(&titles[*column], FREE_TEXT_TITLES))
            .collect();
        let free_text_column = match free_text_columns[..] {
            [only] => Some(only),
            _ => None,
        };
        Ok(Self {
            titles,
            free_text_column,
            cpu_use: CpuUse::default(),
        })
    }

    pub fn parse_line(&mut self, line: &str, trace: &mut Trace) -> Result<(), String> {
        let row = Row {
            titles: &self.titles,
            fields: self.split_fields(line)?,
        };
        // The titles come again where several outputs were joined.
        if row.is_step() || row.fields == self.titles {
            return Ok(());
        }
        let submitted = row
            .time("Submit")?
            .ok_or("the job has no time of submission")?;
        let run_seconds = row.run_seconds()?.unwrap_or(0);
        let cpus = row.parse(CPU_TITLES, parse_count)?.unwrap_or(0);
        if let Some(start) = row.time("Start")? {
            self.cpu_use.add_run(start, start + run_seconds, cpus);
        }
        let eligible = row.time("Eligible")?.unwrap_or(submitted);
        trace.add(TraceJob {
            submitted: eligible.max(submitted),
            run_seconds,
            limit: row.parse(&["Timelimit", "TimelimitRaw"], |text| {
                text.parse::<TimeLimit>().ok()
            })?,
            cpus,
            resources: row.resources(cpus)?.into(),
            user: row.text(&["User", "UID"]).unwrap_or("user").to_owned(),
            account: row.text(&["Account"]).map(str::to_owned),
            partition: row.text(&["Partition"]).map(str::to_owned),
        });
        Ok(())
    }

    /// One field for each title.
    fn split_fields<'a>(&self, line: &'a str) -> Result<Vec<&'a str>, String> {
        let mut fields: Vec<&str> = line.split('|').map(str::trim).collect();
        if let Some(column) = self.free_text_column {
            // The text itself is not used, so only its last part is kept.
            let extra_fields = fields.len().saturating_sub(self.titles.len());
            if extra_fields > 0 {
                fields.drain(column..column + extra_fields);
            }
        }
        if fields.len() != self.titles.len() {
            let (titles, fields) = (self.titles.len(), fields.len());
            return Err(format!(
                "there are {titles} titles, and this has {fields} fields"
            ));
        }
        Ok(fields)
    }
}

/// One line, whose fields are found by their titles.
struct Row<'a> {
    titles: &'a [String],
    fields: Vec<&'a str>,
}

impl Row<'_> {
    /// The value in the first of these columns that has one.
    fn text(&self, titles: &[&str]) -> Option<&str> {
        for wanted in titles {
            let column = self
                .titles
                .iter()
                .position(|title| title.eq_ignore_ascii_case(wanted));
            if let Some(column) = column
                && !is_any_of(self.fields[column], BLANKS)
            {
                return Some(self.fields[column]);
            }
        }
        None
    }

    /// Like [`Self::text`], but parsed. A value that does not parse is an error.
    fn parse<T>(
        &self,
        titles: &[&str],
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(text) = self.text(titles) else {
            return Ok(None);
        };
        match parse(text) {
            Some(value) => Ok(Some(value)),
            None => Err(format!("{text:?} is not a valid {}", titles[0])),
        }
    }

    fn is_step(&self) -> bool {
        if let Some(id) = self.text(&["JobID", "JobIDRaw"]) {
            return id.contains('.');
        }
        let mut has_job_only_column = false;
        for (title, field) in self.titles.iter().zip(&self.fields) {
            if is_any_of(title, JOB_ONLY_TITLES) {
                if !field.is_empty() {
                    return false;
                }
                has_job_only_column = true;
            }
        }
        has_job_only_column
    }

    fn time(&self, title: &str) -> Result<Option<i64>, String> {
        self.parse(&[title], parse_time)
    }

    fn run_seconds(&self) -> Result<Option<i64>, String> {
        let raw = self.parse(&["ElapsedRaw"], |text| {
            text.parse::<u32>().ok().map(i64::from)
        })?;
        let elapsed = self.parse(&["Elapsed"], |text| duration::parse_seconds(text).ok()?)?;
        let start_to_end = match (self.time("Start")?, self.time("End")?) {
            (Some(start), Some(end)) => Some(end - start),
            _ => None,
        };
        let seconds = raw.or(elapsed).or(start_to_end);
        Ok(seconds.map(|seconds| seconds.min(MAX_SECONDS)))
    }

    /// One amount from a list such as `cpu=4,mem=8G,node=1`.
    fn tres(&self, name: &str) -> Option<&str> {
        let items = self.text(&["AllocTRES", "ReqTRES"])?.split(',');
        let (_, amount) = items
            .filter_map(|item| item.split_once('='))
            .find(|(item_name, _)| *item_name == name)?;
        Some(amount)
    }

    /// A request for what the job had: a task for each CPU, and its nodes, memory and GPUs.
    fn resources(&self, cpus: u32) -> Result<Resources, String> {
        let mut resources = Resources {
            tasks: Some(cpus),
            ..Resources::default()
        };
        let nodes = self.parse(&["NNodes", "AllocNodes"], parse_count)?;
        if let Some(nodes) = nodes.or(self.tres("node").and_then(parse_count))
            && nodes > 0
        {
            resources.nodes = Some(NodeRange {
                min: nodes,
                max: nodes,
            });
        }
        if let Some(Ok(Megabytes(total))) = self.tres("mem").map(str::parse) {
            let per_cpu = total / u64::from(cpus.max(1));
            resources.memory = Some(MemoryRequest::PerCpu(Megabytes(per_cpu.max(1))));
        }
        if let Some(gpus) = self.tres("gres/gpu").and_then(parse_count) {
            resources.gres_per_job = vec![GresRequest::new(GPU, None, gpus.into())];
        }
        Ok(resources)
    }
}

fn is_any_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Seconds since the epoch, or a date and time. Only differences matter, so a local time is read as
/// if it were UTC.
fn parse_time(text: &str) -> Option<i64> {
    let seconds = match text.parse() {
        Ok(seconds) => seconds,
        Err(_) => Timestamp::parse(text, Timestamp(0), &TimeZone::UTC, TimeDirection::Future)
            .ok()?
            .seconds(),
    };
    (0..MAX_SECONDS).contains(&seconds).then_some(seconds)
}

/// sacct shortens a large count, as in `1.50K`, unless it is given `--noconvert`.
fn parse_count(text: &str) -> Option<u32> {
    match text.strip_suffix(['K', 'k']) {
        Some(number) => Some((number.parse::<f64>().ok()? * 1024.0) as u32),
        None => text.parse().ok(),
    }
}
