//! Cuts a command line into parts at each `:`, and finds the component of the job in which each
//! runs.

use std::ffi::OsString;

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::{IndexSet, Job, JobId, Shared};
use slalom_options::request::components;
use slalom_options::{Given, Table};

use super::job;
use super::options::Options;

/// Both lists have one entry for each part.
#[derive(Default)]
pub struct CommandLine {
    pub options: Vec<Vec<Given>>,
    /// A program and its arguments.
    pub words: Vec<Vec<OsString>>,
}

/// A part that has no program runs that of the next, as in `srun -n1 : -n4 ./solver`.
pub fn lex(table: &Table<Options>, arguments: Vec<OsString>) -> Result<CommandLine, Failure> {
    let mut line = CommandLine::default();
    let mut unread = Some(arguments);
    while let Some(arguments) = unread.take() {
        // This reads parts up to the first that has a program.
        let (options, mut words) = components::lex(table, arguments)?;
        if let Some(colon) = words.iter().position(|word| word == ":") {
            unread = Some(words.split_off(colon + 1));
            words.pop();
        }
        line.options.extend(options);
        components::check_count(line.options.len())?;
        line.words.resize(line.options.len(), words);
    }
    Ok(line)
}

pub struct Target {
    /// The part's position on the command line.
    pub part: usize,
    /// The job or component that it runs in. `None` if srun has yet to make the job.
    pub job: Option<Shared<Job>>,
}

/// Where the parts run, in the order of their ranks.
///
/// `het_groups` has each part's `--het-group`. That may name several components, and the part then
/// runs in each of them. Without it, the first part runs in the first component, and so on.
pub fn targets(
    client: &Client,
    enclosing_job: Option<&Shared<Job>>,
    het_groups: &[Option<IndexSet>],
) -> Result<Vec<Target>, Failure> {
    let components = enclosing_job.and_then(|job| job.components);
    let last_offset = components.map_or(0, |components| components.count - 1);
    check_named_offsets(enclosing_job, het_groups, last_offset)?;

    let is_plain_step = matches!(het_groups, [None]);
    let mut targets = Vec::new();
    if let Some(components) = components
        && !is_plain_step
    {
        for (offset, part) in offsets_and_parts(het_groups, last_offset)? {
            let id = JobId(components.leader.0 + offset);
            let job = Some(job::find_running(client, &id.into())?);
            targets.push(Target { part, job });
        }
    } else {
        for part in 0..het_groups.len() {
            let job = enclosing_job.cloned();
            targets.push(Target { part, job });
        }
    }
    Ok(targets)
}

fn check_named_offsets(
    enclosing_job: Option<&Shared<Job>>,
    het_groups: &[Option<IndexSet>],
    last_offset: u32,
) -> Result<(), Failure> {
    for offsets in het_groups.iter().flatten() {
        let highest = offsets.iter().next_back().unwrap_or(0);
        if highest <= last_offset {
            continue;
        }
        let line = format!(
            "Requested het-group offset exceeds highest hetjob index ({highest} > {last_offset})"
        );
        let hint = match enclosing_job.map(|job| job.leader()) {
            Some(id) => format!("`squeue -j {id}` lists the components, which count from 0"),
            None => "--het-group picks among the components of an existing job".to_owned(),
        };
        return Err(Failure::error(line).hint(hint));
    }
    Ok(())
}

/// Pairs of a component's offset and the part that runs in it, by offset.
fn offsets_and_parts(
    het_groups: &[Option<IndexSet>],
    last_offset: u32,
) -> Result<Vec<(u32, usize)>, Failure> {
    let mut pairs = Vec::new();
    for (part, offsets) in het_groups.iter().enumerate() {
        match offsets {
            Some(offsets) => pairs.extend(offsets.iter().map(|offset| (offset, part))),
            None => pairs.push((part as u32, part)),
        }
    }
    pairs.sort_unstable();
    if let Some(&(offset, _)) = pairs.last()
        && offset > last_offset
    {
        return Err(Failure::error(format_args!(
            "Attempt to run a job step with het group value of {offset}, but the job allocation \
             has maximum value of {last_offset}"
        )));
    }
    if pairs.windows(2).any(|two| two[0].0 == two[1].0) {
        let line = "Duplicate het groups in single srun not supported";
        return Err(Failure::fatal(line));
    }
    Ok(pairs)
}
