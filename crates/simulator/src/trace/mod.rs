//! A recorded workload: who submitted which job when, and how long it ran.
//!
//! A [`Trace`] comes from a file, by [`Trace::read`], or from a cluster's own history. Each of the
//! three sources has a file here. A job that cannot be replayed is counted in [`Skipped`].

mod history;
mod sacct;
mod swf;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use slalom_model::{Resources, Shared, TimeLimit};

use self::sacct::SacctParser;
use self::swf::SwfParser;

const MAX_LINE_BYTES: u64 = 1 << 16;
const MAX_JOBS: usize = 20_000_000;
/// Some 300 years. Times beyond it are mistakes, and sums of them could overflow.
const MAX_SECONDS: i64 = 10_000_000_000;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    /// In order of submission.
    pub jobs: Vec<TraceJob>,
    /// The size of the machine that ran them, as far as the trace tells.
    pub cpus: Option<u32>,
    pub skipped: Skipped,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceJob {
    /// When it was submitted or, if the trace tells, became eligible. In seconds, from any origin.
    pub submitted: i64,
    pub run_seconds: i64,
    /// Its time limit. `None` leaves that to the partition.
    pub limit: Option<TimeLimit>,
    pub cpus: u32,
    /// All that it asked for, for a replay on a site's own nodes.
    pub resources: Shared<Resources>,
    pub user: String,
    pub account: Option<String>,
    pub partition: Option<String>,
}

/// How many jobs were left out, by cause. A cause is a clause such as "they never started".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Skipped(pub BTreeMap<String, u64>);

impl Skipped {
    /// Counts one more job.
    pub fn note(&mut self, cause: &str) {
        *self.0.entry(cause.to_owned()).or_default() += 1;
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("line {0}: {1}")]
    Line(usize, String),
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// The parser for a file, which its first line that is not blank decides.
enum Parser {
    Undecided,
    Sacct(SacctParser),
    Swf(SwfParser),
}

impl Parser {
    fn parse_line(&mut self, line: &str, trace: &mut Trace) -> Result<(), String> {
        match self {
            Self::Sacct(parser) => parser.parse_line(line, trace)?,
            Self::Swf(parser) => parser.parse_line(line, trace)?,
            Self::Undecided if line.contains('|') && !line.starts_with(swf::COMMENT) => {
                *self = Self::Sacct(SacctParser::from_titles(line)?);
            }
            Self::Undecided => {
                let mut parser = SwfParser::default();
                if let Err(cause) = parser.parse_line(line, trace) {
                    return Err(format!(
                        "{cause}; if this is from sacct, give that -P, and not -n"
                    ));
                }
                *self = Self::Swf(parser);
            }
        }
        Ok(())
    }
}

impl Trace {
    /// Reads the Standard Workload Format or the output of `sacct -P`, plain or gzipped.
    pub fn read<'a>(mut input: impl BufRead + 'a) -> Result<Self, TraceError> {
        if input.fill_buf()?.starts_with(&GZIP_MAGIC) {
            Self::read_lines(&mut BufReader::new(MultiGzDecoder::new(input)))
        } else {
            Self::read_lines(&mut input)
        }
    }

    fn read_lines(input: &mut dyn BufRead) -> Result<Self, TraceError> {
        let mut trace = Self::default();
        let mut parser = Parser::Undecided;
        let mut bytes = Vec::new();
        for number in 1.. {
            bytes.clear();
            let length = input.take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
            if length == 0 {
                break;
            }
            let wrong = |cause| TraceError::Line(number, cause);
            if length as u64 == MAX_LINE_BYTES {
                return Err(wrong(format!("it is longer than {MAX_LINE_BYTES} bytes")));
            }
            if trace.jobs.len() >= MAX_JOBS {
                return Err(wrong(format!("a trace may have at most {MAX_JOBS} jobs")));
            }
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_start_matches(BYTE_ORDER_MARK).trim();
            if !line.is_empty() {
                parser.parse_line(line, &mut trace).map_err(wrong)?;
            }
        }
        if let Parser::Sacct(parser) = parser {
            trace.cpus = parser.cpu_use.peak();
        }
        trace.jobs.sort_by_key(|job| job.submitted);
        Ok(trace)
    }

    /// Adds a job, or counts it as skipped. A run that is longer than its limit is cut to that.
    fn add(&mut self, mut job: TraceJob) {
        if job.run_seconds <= 0 || job.cpus == 0 {
            self.skipped.note("they have no run time or no size");
            return;
        }
        let limit_seconds = job.limit.and_then(TimeLimit::seconds);
        job.run_seconds = job.run_seconds.min(limit_seconds.unwrap_or(MAX_SECONDS));
        self.jobs.push(job);
    }
}

/// The CPUs that jobs used over time. Its peak stands for the size of a machine that is not given.
#[derive(Default)]
struct CpuUse {
    /// Each moment at which a job started or ended, with the change in the CPUs in use.
    changes: Vec<(i64, i64)>,
}

impl CpuUse {
    fn add_run(&mut self, start: i64, end: i64, cpus: u32) {
        self.changes.push((start, i64::from(cpus)));
        self.changes.push((end, -i64::from(cpus)));
    }

    /// The most CPUs that were in use at once, unless none ever was.
    fn peak(mut self) -> Option<u32> {
        // At one moment, ends sort before starts.
        self.changes.sort_unstable();
        let mut in_use = 0;
        let mut peak = 0;
        for (_, change) in self.changes {
            in_use += change;
            peak = peak.max(in_use);
        }
        u32::try_from(peak).ok().filter(|peak| *peak > 0)
    }
}
