//! What srun asks of its supervisors: the programs, their surroundings, and where their streams
//! lead.

use std::path::{Path, PathBuf};

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, Context, IndexSet, Job, PatternValues, StepId, StepKey};

use super::{Rendezvous, Secret, WindowSize};

#[derive(Clone, Debug, Encode, Decode)]
#[cbor(map)]
pub struct Instructions {
    #[n(0)]
    pub rendezvous: Rendezvous,
    #[n(1)]
    pub secret: Secret,
    #[n(2)]
    pub context: Context,
    #[n(3)]
    pub work_dir: Bytes,
    /// srun's own PATH, which finds the program even if it is not exported.
    #[n(4)]
    pub search_path: Bytes,
    /// A task runs the first that names its rank.
    #[n(5)]
    pub programs: Vec<Program>,
    #[n(6)]
    pub stdio: Stdio,
    #[n(7)]
    pub task_prolog: Option<Bytes>,
    #[n(8)]
    pub task_epilog: Option<Bytes>,
    /// `--preserve-env`.
    #[n(9)]
    pub keep_job_size: bool,
    #[n(10)]
    pub binding: super::binding::Request,
    /// `--wait-for-children`.
    #[cbor(n(20), default)]
    pub waits_for_children: bool,
    /// srun's, for `SRUN_DEBUG`.
    #[n(21)]
    pub log_level: Option<u8>,
    /// `--acctg-freq`, as typed.
    #[n(11)]
    pub usage_frequency: Option<String>,
    /// For a debugger: each program stops before its first instruction, until it gets CONT.
    #[cbor(n(12), default)]
    pub starts_stopped: bool,
    /// `--bcast`: the program's copy, which runs in its place.
    #[n(13)]
    pub copy: Option<CopyDestination>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct CopyDestination {
    #[n(0)]
    pub path: Bytes,
    /// Each node then has a file of its own there, so that nodes can share the folder.
    #[n(1)]
    pub is_folder: bool,
    /// They are in [`CopyDestination::libraries_of`] the file.
    #[cbor(n(2), default)]
    pub has_libraries: bool,
}

impl CopyDestination {
    pub fn libraries_of(copy: &Path) -> PathBuf {
        let mut folder = copy.as_os_str().to_owned();
        folder.push("_libs");
        folder.into()
    }

    pub fn file(&self, step: StepKey, node: &str) -> PathBuf {
        let path = self.path.as_path();
        if self.is_folder {
            path.join(format!("slurm_bcast_{step}_{node}"))
        } else {
            path.to_owned()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Program {
    /// `None` is every rank.
    #[n(0)]
    pub ranks: Option<IndexSet>,
    /// The program and its arguments.
    #[n(1)]
    pub words: Vec<Vec<Piece>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Piece {
    #[n(0)]
    Text(#[n(0)] Bytes),
    /// `%t`.
    #[n(1)]
    Rank,
    /// `%o`: how many of the program's ranks come before this one.
    #[n(2)]
    Offset,
}

/// The command line of one task.
pub fn words_for(programs: &[Program], rank: u32) -> Option<Vec<Bytes>> {
    let program = programs.iter().find(|program| {
        program
            .ranks
            .as_ref()
            .is_none_or(|ranks| ranks.contains(rank))
    })?;
    let offset = program.ranks.as_ref().map_or(rank, |ranks| {
        ranks.intersection(&IndexSet::below(rank)).len()
    });
    let expand = |piece: &Piece| match piece {
        Piece::Text(text) => text.to_vec(),
        Piece::Rank => rank.to_string().into_bytes(),
        Piece::Offset => offset.to_string().into_bytes(),
    };
    Some(
        program
            .words
            .iter()
            .map(|word| Bytes(word.iter().flat_map(expand).collect()))
            .collect(),
    )
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Stdio {
    #[n(0)]
    pub input: Route,
    #[n(1)]
    pub output: Route,
    #[n(2)]
    pub error: Route,
    /// `None` follows JobFileAppend.
    #[n(3)]
    pub append: Option<bool>,
    #[n(4)]
    pub label: bool,
    #[n(5)]
    pub unbuffered: bool,
    /// `--pty`: rank 0 gets a terminal of this size.
    #[n(6)]
    pub terminal: Option<WindowSize>,
}

/// Where one of the tasks' three streams leads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Route {
    #[default]
    #[n(0)]
    Srun,
    /// That rank's leads to srun, and the others' nowhere.
    #[n(1)]
    Rank(#[n(0)] u32),
    #[n(2)]
    Nowhere,
    /// A pattern for files that the nodes open.
    #[n(3)]
    Files(#[n(0)] Bytes),
}

/// What a file name's letters stand for throughout a step.
pub fn pattern_values(job: &Job, step: StepId) -> PatternValues<'_> {
    // Outside an array, `%a` is 0 in srun's names. A batch script's have the pattern's own default.
    let outside_array = (step != StepId::Batch).then_some(0);
    PatternValues {
        job: Some(job.id),
        array_job: Some(job.array_or_own_id()),
        array_task: job.array_task().or(outside_array),
        restart_count: Some(job.restart_count()),
        sluid: Some(job.sluid()),
        step: Some(step),
        user: Some(&job.owner.user),
        job_name: Some(&job.request.name),
        ..PatternValues::default()
    }
}
