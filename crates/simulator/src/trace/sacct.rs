//! What `sacct -P` prints: a line of titles, then a job or a step to a line.

use jiff::tz::TimeZone;
use slalom_model::{
    GPU, GresRequest, Lean, Megabytes, MemoryRequest, NodeRange, Resources, TimeLimit, Timestamp,
    duration,
};

use super::{Format, SECONDS_LIMIT, Trace, TraceJob, peak_cpus};

/// Each entry is the titles of which one is needed.
const NEEDED: [&[&str]; 3] = [&["Submit"], &["ElapsedRaw", "Elapsed", "End"], CPUS];
const CPUS: &[&str] = &["AllocCPUS", "NCPUS", "ReqCPUS"];
/// Users' own words, in which sacct does not escape a `|`.
const FREE_TEXT: [&str; 6] = [
    "JobName",
    "Constraints",
    "Comment",
    "AdminComment",
    "SubmitLine",
    "WorkDir",
];
/// A job always has these, and a step never.
const OF_JOBS_ONLY: [&str; 5] = ["User", "UID", "Partition", "Timelimit", "TimelimitRaw"];

pub(super) struct Columns {
    titles: Vec<String>,
    /// The column of free text, if there is just one.
    free_text: Option<usize>,
    runs: Vec<(i64, i64, u32)>,
}

struct Line<'a> {
    titles: &'a [String],
    fields: Vec<&'a str>,
}

impl Columns {
    pub fn of(header: &str) -> Result<Self, String> {
        let titles: Vec<_> = header
            .split('|')
            .map(|title| title.trim().to_owned())
            .collect();
        let has = |wanted: &&str| {
            titles
                .iter()
                .any(|title| title.eq_ignore_ascii_case(wanted))
        };
        let lacks_start = !["ElapsedRaw", "Elapsed", "Start"].iter().any(has);
        let is_free = |at: &usize| {
            FREE_TEXT
                .iter()
                .any(|free| titles[*at].eq_ignore_ascii_case(free))
        };
        let free: Vec<_> = (0..titles.len()).filter(is_free).collect();
        let free_text = free.first().copied().filter(|_| free.len() == 1);
        match NEEDED.iter().find(|choices| !choices.iter().any(has)) {
            Some(choices) => Err(format!(
                "sacct's titles should be here, with {} among them",
                choices.join(" or ")
            )),
            None if lacks_start => Err("sacct's titles have End but not Start".to_owned()),
            None => Ok(Self {
                titles,
                free_text,
                runs: Vec::new(),
            }),
        }
    }
}

impl Line<'_> {
    /// The first of these columns that has a value.
    fn text(&self, wanted: &[&str]) -> Option<&str> {
        wanted.iter().find_map(|wanted| {
            let field = self.fields[self
                .titles
                .iter()
                .position(|title| title.eq_ignore_ascii_case(wanted))?];
            let is_blank = ["", "None", "Unknown", "Partition_Limit", "INVALID"]
                .iter()
                .any(|word| field.eq_ignore_ascii_case(word));
            (!is_blank).then_some(field)
        })
    }

    fn is_step(&self) -> bool {
        let is_of_jobs = |title: &String| {
            OF_JOBS_ONLY
                .iter()
                .any(|own| title.eq_ignore_ascii_case(own))
        };
        let mut of_jobs = self
            .titles
            .iter()
            .zip(&self.fields)
            .filter(|(title, _)| is_of_jobs(title))
            .peekable();
        match self.text(&["JobID", "JobIDRaw"]) {
            Some(id) => id.contains('.'),
            None => of_jobs.peek().is_some() && of_jobs.all(|(_, field)| field.is_empty()),
        }
    }

    fn value<T>(
        &self,
        wanted: &[&str],
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        self.text(wanted)
            .map(|text| read(text).ok_or_else(|| format!("{text:?} is not a valid {}", wanted[0])))
            .transpose()
    }

    /// Only differences matter, so local times are read as if they were UTC.
    fn time(&self, title: &str) -> Result<Option<i64>, String> {
        let on_calendar =
            |text: &str| Timestamp::parse(text, Timestamp(0), &TimeZone::UTC, Lean::Future).ok();
        self.value(&[title], |text| {
            let seconds = text
                .parse()
                .ok()
                .or_else(|| on_calendar(text).map(Timestamp::seconds))?;
            (0..SECONDS_LIMIT).contains(&seconds).then_some(seconds)
        })
    }

    fn run_seconds(&self) -> Result<Option<i64>, String> {
        let raw = self
            .value(&["ElapsedRaw"], |text| text.parse::<u32>().ok())?
            .map(i64::from);
        let elapsed = self.value(&["Elapsed"], |text| {
            duration::parse_seconds(text).ok().flatten()
        })?;
        let between = self
            .time("Start")?
            .zip(self.time("End")?)
            .map(|(start, end)| end - start);
        Ok(raw
            .or(elapsed)
            .or(between)
            .map(|seconds| seconds.min(SECONDS_LIMIT)))
    }

    fn resources(&self, cpus: u32) -> Result<Resources, String> {
        let tres = |name: &str| {
            let mut items = self
                .text(&["AllocTRES", "ReqTRES"])?
                .split(',')
                .filter_map(|item| item.split_once('='));
            items.find(|(own, _)| *own == name).map(|(_, count)| count)
        };
        let nodes = self
            .value(&["NNodes", "AllocNodes"], count)?
            .or(tres("node").and_then(count))
            .filter(|nodes| *nodes > 0);
        let memory = tres("mem").and_then(|size| size.parse::<Megabytes>().ok());
        let gpus = tres("gres/gpu")
            .and_then(count)
            .map(|gpus| GresRequest::new(GPU, None, gpus.into()));
        Ok(Resources {
            tasks: Some(cpus),
            nodes: nodes.map(|nodes| NodeRange {
                min: nodes,
                max: nodes,
            }),
            memory: memory.map(|size| {
                MemoryRequest::PerCpu(Megabytes((size.0 / u64::from(cpus.max(1))).max(1)))
            }),
            gres_per_job: gpus.into_iter().collect(),
            ..Resources::default()
        })
    }
}

/// sacct shortens large counts unless it is given `--noconvert`.
fn count(text: &str) -> Option<u32> {
    match text.strip_suffix(['K', 'k']) {
        Some(kibi) => kibi.parse::<f64>().ok().map(|kibi| (kibi * 1024.0) as u32),
        None => text.parse().ok(),
    }
}

impl Format for Columns {
    fn read_line(&mut self, line: &str, trace: &mut Trace) -> Result<(), String> {
        let mut line = Line {
            titles: &self.titles,
            fields: line.split('|').map(str::trim).collect(),
        };
        if let Some((at, extra)) = self
            .free_text
            .zip(line.fields.len().checked_sub(self.titles.len()))
        {
            line.fields.drain(at..at + extra);
        }
        if line.fields.len() != self.titles.len() {
            return Err(format!(
                "there are {} titles, and this has {} fields",
                self.titles.len(),
                line.fields.len()
            ));
        }
        // The titles come again where several outputs were joined.
        if line.is_step() || line.fields == self.titles {
            return Ok(());
        }
        let submitted = line
            .time("Submit")?
            .ok_or("the job has no time of submission")?;
        let (run_seconds, cpus) = (
            line.run_seconds()?.unwrap_or(0),
            line.value(CPUS, count)?.unwrap_or(0),
        );
        self.runs.extend(
            line.time("Start")?
                .map(|start| (start, start + run_seconds, cpus)),
        );
        trace.add(TraceJob {
            submitted: line.time("Eligible")?.unwrap_or(submitted).max(submitted),
            run_seconds,
            limit: line.value(&["Timelimit", "TimelimitRaw"], |text| {
                text.parse::<TimeLimit>().ok()
            })?,
            cpus,
            resources: line.resources(cpus)?.into(),
            user: line.text(&["User", "UID"]).unwrap_or("user").to_owned(),
            account: line.text(&["Account"]).map(str::to_owned),
            partition: line.text(&["Partition"]).map(str::to_owned),
        });
        Ok(())
    }

    fn finish(&mut self, trace: &mut Trace) {
        trace.cpus = peak_cpus(self.runs.drain(..));
    }
}
