//! A workload: who submitted what when, and for how long it ran.

mod history;
mod sacct;
mod swf;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use slalom_model::{Resources, Shared, TimeLimit};

const LINE_BYTES_LIMIT: u64 = 1 << 16;
const JOBS_LIMIT: usize = 20_000_000;
/// Some 300 years. Times beyond it are mistakes, and sums of them could overflow.
const SECONDS_LIMIT: i64 = 10_000_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceJob {
    /// In seconds, from any origin.
    pub submitted: i64,
    pub run_seconds: i64,
    /// `None` leaves it to the partition.
    pub limit: Option<TimeLimit>,
    pub cpus: u32,
    /// All that it asked for, for a replay on real nodes.
    pub resources: Shared<Resources>,
    pub user: String,
    pub account: Option<String>,
    pub partition: Option<String>,
}

/// How many jobs were left out, by cause.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Skipped(pub BTreeMap<String, u64>);

#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    /// In order of submission.
    pub jobs: Vec<TraceJob>,
    /// The size of the machine that ran them, as far as the trace tells.
    pub cpus: Option<u32>,
    pub skipped: Skipped,
}

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("line {0}: {1}")]
    Line(usize, String),
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// A kind of file, read line by line.
trait Format {
    fn read_line(&mut self, line: &str, trace: &mut Trace) -> Result<(), String>;
    fn finish(&mut self, _trace: &mut Trace) {}
}

impl Skipped {
    pub fn note(&mut self, cause: &str) {
        *self.0.entry(cause.to_owned()).or_default() += 1;
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

impl Trace {
    /// The Standard Workload Format or `sacct -P` output, plain or gzipped.
    pub fn read<'a>(mut input: impl BufRead + 'a) -> Result<Self, TraceError> {
        let mut input: Box<dyn BufRead + 'a> = match input.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(BufReader::new(MultiGzDecoder::new(input))),
            _ => Box::new(input),
        };
        let (mut trace, mut format, mut bytes) =
            (Self::default(), None::<Box<dyn Format>>, Vec::new());
        for number in 1.. {
            bytes.clear();
            if input
                .by_ref()
                .take(LINE_BYTES_LIMIT)
                .read_until(b'\n', &mut bytes)?
                == 0
            {
                break;
            }
            let wrong = |cause| TraceError::Line(number, cause);
            if bytes.len() as u64 == LINE_BYTES_LIMIT {
                return Err(wrong(format!("it is longer than {LINE_BYTES_LIMIT} bytes")));
            }
            if trace.jobs.len() >= JOBS_LIMIT {
                return Err(wrong(format!("a trace may have at most {JOBS_LIMIT} jobs")));
            }
            let line = String::from_utf8_lossy(&bytes);
            match (line.trim_start_matches('\u{feff}').trim(), &mut format) {
                ("", _) => {}
                (line, Some(format)) => format.read_line(line, &mut trace).map_err(wrong)?,
                (line, None) if line.contains('|') && !line.starts_with(';') => {
                    format = Some(Box::new(sacct::Columns::of(line).map_err(wrong)?));
                }
                (line, None) => {
                    let first = format
                        .insert(Box::<swf::Swf>::default())
                        .read_line(line, &mut trace);
                    first.map_err(|cause| {
                        wrong(format!(
                            "{cause}; if this is from sacct, give that -P, and not -n"
                        ))
                    })?;
                }
            }
        }
        format
            .iter_mut()
            .for_each(|format| format.finish(&mut trace));
        trace.jobs.sort_by_key(|job| job.submitted);
        Ok(trace)
    }

    /// A job cannot outrun its limit, so its run is cut to that.
    fn add(&mut self, mut job: TraceJob) {
        if job.run_seconds <= 0 || job.cpus == 0 {
            return self.skipped.note("they have no run time or no size");
        }
        job.run_seconds = job.run_seconds.min(
            job.limit
                .and_then(TimeLimit::seconds)
                .unwrap_or(SECONDS_LIMIT),
        );
        self.jobs.push(job);
    }
}

/// The most CPUs that were in use at once, from each job's start, end and CPUs.
fn peak_cpus(runs: impl Iterator<Item = (i64, i64, u32)>) -> Option<u32> {
    let edges =
        runs.flat_map(|(start, end, cpus)| [(start, i64::from(cpus)), (end, -i64::from(cpus))]);
    let mut edges: Vec<_> = edges.collect();
    edges.sort_unstable();
    let levels = edges.iter().scan(0, |level, (_, change)| {
        *level += change;
        Some(*level)
    });
    u32::try_from(levels.max()?).ok().filter(|peak| *peak > 0)
}
