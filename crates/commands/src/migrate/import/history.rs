//! Reads the ended jobs, and sends them a page at a time.
//!
//! Each line of sacct becomes an ordinary record. Then the record is shown as sacct would show it,
//! and any field that comes out otherwise than Slurm printed it is kept as text. So nothing is lost
//! that Slalom has no place for, and sacct prints what Slurm's did.

use std::collections::{HashMap, HashSet};

use slalom_console::Failure;
use slalom_model::{EndedImport, Job, JobId, PrintedFields, Shared, SizeStyle, Step, StepId};
use slalom_protocol::PastRecords;
use slalom_render::job::ListingContext;

use super::Import;
use super::ended_job::ended_job;
use super::ended_step::{USAGE_IN, USAGE_OUT, ended_step};
use super::upload::Upload;
use crate::migrate::folder::{HISTORY, Row, TableReader};
use crate::migrate::progress::Progress;
use crate::sacct::columns::Field;
use crate::sacct::record::{Record, View};

/// The fields that a record always has a place for.
#[rustfmt::skip]
const TAKEN: &[&str] = &[
    "Account", "AdminComment", "Comment", "Container", "Eligible", "End", "Extra", "GID", "Group",
    "JobName", "McsLabel", "QOS", "Reservation", "Restarts", "Start", "Submit", "SubmitLine",
    "SystemComment", "UID", "User", "WCKey", "WorkDir",
];
/// The fields that are kept as text where they do not follow from the record.
#[rustfmt::skip]
const COMPARED: &[&str] = &[
    "AllocCPUS", "AllocNodes", "AllocTRES", "AveCPUFreq", "Constraints", "ConsumedEnergy",
    "ConsumedEnergyRaw", "DerivedExitCode", "Exclusive", "ExitCode", "FailedNode", "Flags", "JobID",
    "JobIDRaw", "Layout", "Licenses", "NCPUS", "NNodes", "NodeList", "NTasks", "OriginalSLUID",
    "OverSubscribe", "Partition", "Priority", "QOSREQ", "Reason", "ReqCPUFreq", "ReqCPUFreqGov",
    "ReqCPUFreqMax", "ReqCPUFreqMin", "ReqCPUS", "ReqMem", "ReqNodes", "ReqReservation", "ReqTRES",
    "ReservationId", "SegmentSize", "SLUID", "State", "StdErr", "StdIn", "StdOut", "Suspended",
    "SystemCPU", "Timelimit", "TimelimitRaw", "TotalCPU", "UserCPU",
];
const USAGE_AVERAGES: [&str; 2] = ["TRESUsageInAve", "TRESUsageOutAve"];

/// A page ends with the line that takes it past this many nodes, since a record has a part for each.
const PAGE_NODES: usize = 2000;
/// Steps that share a number, as the parts of `srun a : b` do, get numbers from here on.
const FIRST_SPARE_STEP: u32 = 1 << 31;

/// The fields of sacct that an export saves, if its version of Slurm has them.
pub fn fields() -> impl Iterator<Item = &'static str> {
    TAKEN.iter().chain(COMPARED).copied().chain(usage_fields())
}

fn usage_fields() -> impl Iterator<Item = &'static str> {
    USAGE_IN.into_iter().chain(USAGE_OUT).chain(USAGE_AVERAGES)
}

impl Import {
    /// It gives the number of jobs.
    pub(super) fn send_history(&mut self, upload: &mut Upload) -> Result<u64, Failure> {
        let table = self.folder.read(HISTORY)?;
        let converter = Converter::new(&table, ListingContext::new(self.about.clone()));
        let mut progress = Progress::begin("Reading ended jobs");
        let mut page: Vec<EndedImport> = Vec::new();
        let mut page_nodes = 0;
        let mut lines = Lines::of(table)?;
        while let Some(job_line) = lines.next_line()? {
            let mut step_ids = StepIds::default();
            let step_lines = lines.next_steps()?;
            let ended = converter.convert(&job_line, &step_lines, &mut step_ids)?;
            let job = ended.job.clone();
            self.highest_job_id = self.highest_job_id.max(job.id.0);
            if page_nodes >= PAGE_NODES && !is_of_same_whole(page.last(), &ended) {
                send_page(std::mem::take(&mut page), upload)?;
                page_nodes = 0;
            }
            page_nodes += node_count(&job_line) + step_lines.iter().map(node_count).sum::<usize>();
            page.push(ended);
            progress.add_one();
            while lines.is_at_step() {
                send_page(std::mem::take(&mut page), upload)?;
                let steps = converter.steps(&job, &lines.next_steps()?, &mut step_ids)?;
                upload.send_past(&PastRecords::MoreSteps(steps))?;
            }
        }
        send_page(page, upload)?;
        Ok(progress.count())
    }
}

/// The table, with a look at its next line.
struct Lines {
    table: TableReader,
    next: Option<Row>,
}

impl Lines {
    fn of(mut table: TableReader) -> Result<Self, Failure> {
        let next = table.next_row()?;
        Ok(Self { table, next })
    }

    fn next_line(&mut self) -> Result<Option<Row>, Failure> {
        let line = self.next.take();
        if line.is_some() {
            self.next = self.table.next_row()?;
        }
        Ok(line)
    }

    fn is_at_step(&self) -> bool {
        self.next
            .as_ref()
            .is_some_and(|line| line.bytes("JobIDRaw").contains(&b'.'))
    }

    /// The steps that come next, up to a page of them.
    fn next_steps(&mut self) -> Result<Vec<Row>, Failure> {
        let mut steps = Vec::new();
        let mut nodes = 0;
        while self.is_at_step()
            && nodes < PAGE_NODES
            && let Some(line) = self.next_line()?
        {
            nodes += node_count(&line);
            steps.push(line);
        }
        Ok(steps)
    }
}

fn node_count(line: &Row) -> usize {
    line.text("NNodes").parse::<u32>().unwrap_or(1).max(1) as usize
}

/// Whether both are components of one heterogeneous job.
fn is_of_same_whole(earlier: Option<&EndedImport>, later: &EndedImport) -> bool {
    let leader = |ended: &EndedImport| ended.job.components.map(|all| all.leader);
    leader(later).is_some() && earlier.and_then(leader) == leader(later)
}

fn send_page(mut page: Vec<EndedImport>, upload: &mut Upload) -> Result<(), Failure> {
    if page.is_empty() {
        return Ok(());
    }
    let mut component_counts: HashMap<JobId, u32> = HashMap::new();
    for all in page.iter().filter_map(|ended| ended.job.components) {
        let count = component_counts.entry(all.leader).or_default();
        *count = all.count.max(*count);
    }
    for ended in &mut page {
        if let Some(all) = &mut ended.job.edit().components {
            all.count = component_counts[&all.leader];
        }
    }
    upload.send_past(&PastRecords::Jobs(page))
}

struct Converter {
    view: View,
    /// Each with its position in the table.
    compared: Vec<(usize, Field)>,
    usage_fields: Vec<(usize, &'static str)>,
}

impl Converter {
    fn new(table: &TableReader, context: ListingContext) -> Self {
        let compared = crate::sacct::fields::all().into_iter();
        let compared = compared.filter(|field| COMPARED.contains(&field.name));
        Self {
            view: View::new(ListingContext {
                sizes: SizeStyle::Unconverted,
                task_list_bytes: usize::MAX,
                ..context
            }),
            compared: compared
                .filter_map(|field| Some((table.position(field.name)?, field)))
                .collect(),
            usage_fields: usage_fields()
                .filter_map(|name| Some((table.position(name)?, name)))
                .collect(),
        }
    }

    /// If the job has more steps than these, its sums of CPU time differ, and so are kept as text.
    fn convert(
        &self,
        job_line: &Row,
        step_lines: &[Row],
        ids: &mut StepIds,
    ) -> Result<EndedImport, Failure> {
        let is_batch = step_lines
            .iter()
            .any(|line| line.bytes("JobIDRaw").ends_with(b".batch"));
        let mut job = ended_job(job_line, is_batch)?;
        let steps = self.steps(&job, step_lines, ids)?;
        let mut printed = self.unlike(Record::of_job(&self.view, &job, &steps), job_line);
        add_start_without_run(&job, job_line, &mut printed)?;
        job.imported.get_or_insert_default().printed = printed;
        Ok(EndedImport {
            job: job.into(),
            steps,
        })
    }

    fn steps(
        &self,
        job: &Job,
        lines: &[Row],
        ids: &mut StepIds,
    ) -> Result<Vec<Shared<Step>>, Failure> {
        let mut steps = Vec::with_capacity(lines.len());
        for line in lines {
            let mut step = Shared::new(ended_step(line, job, ids.id_of(line))?);
            let printed = self.unlike(Record::of_job(&self.view, job, &[]).of_step(&step), line);
            step.edit().printed = Some(printed);
            steps.push(step);
        }
        Ok(steps)
    }

    /// The cells of the line that the record would not print.
    fn unlike(&self, record: Record, line: &Row) -> PrintedFields {
        let mut printed = Vec::new();
        let mut keep = |name: &str, cell: &[u8]| {
            printed.push((name.to_owned(), String::from_utf8_lossy(cell).into_owned()));
        };
        for (position, field) in &self.compared {
            let shown = (field.value)(&record);
            let cell = line.at(*position);
            // Many cells are empty, and memcmp is very slow on the dangling pointer of an empty string.
            let are_both_empty = cell.is_empty() && shown.is_empty();
            if !are_both_empty && shown.as_bytes() != cell {
                keep(field.name, cell);
            }
        }
        // Showing these takes long, and they differ only by what Slalom does not measure.
        if self
            .usage_fields
            .iter()
            .any(|(position, _)| has_foreign_measure(line.at(*position)))
        {
            for (position, name) in &self.usage_fields {
                keep(name, line.at(*position));
            }
        }
        PrintedFields(printed)
    }
}

/// Whether a list such as `cpu=00:00:01,energy=40` has any energy, or any use of a GPU or a network.
fn has_foreign_measure(list: &[u8]) -> bool {
    list.split(|byte| *byte == b',').any(|item| match item {
        [b'e', b'n', b'e', b'r', b'g', b'y', b'=', first_digit, ..] => {
            (b'1'..=b'9').contains(first_digit)
        }
        _ => item.contains(&b'/') && !item.starts_with(b"fs/disk="),
    })
}

/// Older versions of Slurm give a start to a job that was cancelled as it waited.
fn add_start_without_run(
    job: &Job,
    line: &Row,
    printed: &mut PrintedFields,
) -> Result<(), Failure> {
    if let (None, Some(at)) = (job.run(), line.time("Start")?) {
        printed
            .0
            .push(("Start".to_owned(), at.seconds().to_string()));
    }
    Ok(())
}

/// The ids that one job's steps have been given.
#[derive(Default)]
struct StepIds(HashSet<StepId>);

impl StepIds {
    /// A different one for each line.
    fn id_of(&mut self, line: &Row) -> StepId {
        let label = line.text("JobIDRaw");
        let own = label
            .split_once('.')
            .and_then(|(_, step)| step.parse().ok());
        let spare = StepId::Numbered(FIRST_SPARE_STEP + self.0.len() as u32);
        let id = own.filter(|id| !self.0.contains(id)).unwrap_or(spare);
        self.0.insert(id);
        id
    }
}
