//! A command line that `:` cuts into parts, and the component of the job in which each part runs.

use std::ffi::OsString;

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::{IndexSet, Job, JobId, Shared};
use slalom_options::request::components;
use slalom_options::{Given, Table};

use super::job;
use super::options::Options;

/// A program and its arguments.
type Words = Vec<OsString>;

/// The options and the program of each part. One that has no program runs that of the next.
pub fn lex(
    table: &Table<Options>,
    mut rest: Vec<OsString>,
) -> Result<(Vec<Vec<Given>>, Vec<Words>), Failure> {
    let (mut typed, mut programs) = (Vec::new(), Vec::new());
    loop {
        let (options, mut words) = components::lex(table, rest)?;
        let after = words
            .iter()
            .position(|word| word == ":")
            .map(|at| words.drain(at..).skip(1).collect());
        typed.extend(options);
        components::check_count(typed.len())?;
        programs.resize(typed.len(), words);
        match after {
            Some(after) => rest = after,
            None => return Ok((typed, programs)),
        }
    }
}

/// A part of the command line by its position, and the job that it runs in if that exists.
pub type Target = (usize, Option<Shared<Job>>);

/// In the order of their ranks. `groups` has each part's `--het-group`, which may name several components.
pub fn targets(
    client: &Client,
    surrounding: Option<&Shared<Job>>,
    groups: &[Option<IndexSet>],
) -> Result<Vec<Target>, Failure> {
    let all = surrounding.and_then(|job| job.components);
    let last = all.map_or(0, |all| all.count - 1);
    if let Some(named) = groups
        .iter()
        .flatten()
        .filter_map(|set| set.iter().next_back())
        .find(|named| *named > last)
    {
        let line =
            format!("Requested het-group offset exceeds highest hetjob index ({named} > {last})");
        return Err(Failure::error(line).hint(match surrounding {
            Some(job) => format!(
                "`squeue -j {}` lists the components, which count from 0",
                job.leader()
            ),
            None => "--het-group picks among the components of an existing job".to_owned(),
        }));
    }
    let Some(all) = all.filter(|_| !matches!(groups, [None])) else {
        return Ok((0..groups.len())
            .map(|part| (part, surrounding.cloned()))
            .collect());
    };
    let mut chosen: Vec<(u32, usize)> = Vec::new();
    for (part, named) in groups.iter().enumerate() {
        match named {
            Some(named) => chosen.extend(named.iter().map(|offset| (offset, part))),
            None => chosen.push((part as u32, part)),
        }
    }
    chosen.sort_unstable();
    if let Some((offset, _)) = chosen.last().filter(|(offset, _)| *offset > last) {
        return Err(Failure::error(format_args!(
            "Attempt to run a job step with het group value of {offset}, but the job allocation has maximum value of {last}"
        )));
    }
    if chosen.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Err(Failure::fatal(
            "Duplicate het groups in single srun not supported",
        ));
    }
    let find = |(offset, part)| Ok((part, Some(job::find(client, JobId(all.leader.0 + offset))?)));
    chosen.into_iter().map(find).collect()
}
