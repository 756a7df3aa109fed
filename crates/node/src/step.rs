//! What srun tells the supervisors of its step, and what they say to each other while it runs.
//!
//! The [`Instructions`] go through the controller. Each supervisor then connects to srun and sends its
//! [`Greeting`], srun answers [`FromSrun::Welcome`], and only then do tasks start. Output is slowed by the connection
//! itself. Input is held to [`INPUT_WINDOW_BYTES`], so that a signal never queues behind it.

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, Context, Digest, ExitStatus, IndexSet, Job, PatternValues, Signal, StepId};
use slalom_wire::{digest_of, same_secret};

pub use crate::assignment::STEP_VARIABLE;
pub use crate::inbox::Inbox;
pub use crate::kernel::terminal::WindowSize;
pub use crate::mpi_talk::{MpiNews, MpiOrder, Offer, WORLD_PREFIX, launcher_variables};

/// The most that one frame carries of input or output, and so the longest line that is sure to stay whole.
pub const CHUNK_BYTES: usize = 64 << 10;
/// Enough for a world of a million ranks, and for any published name.
pub const FRAME_LIMIT_BYTES: u32 = 16 << 20;
/// How far the input may run ahead of the slowest task.
pub const INPUT_WINDOW_BYTES: u64 = 4 << 20;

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
    pub binding: crate::binding::Request,
    /// `--acctg-freq`, as typed.
    #[n(11)]
    pub usage_frequency: Option<String>,
    /// For a debugger: each program stops before its first instruction, until it gets CONT.
    #[cbor(n(12), default)]
    pub starts_stopped: bool,
    /// `--bcast`: the program's copy, which runs in its place.
    #[n(13)]
    pub copy: Option<CopyPlace>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct CopyPlace {
    #[n(0)]
    pub path: Bytes,
    /// Each node then has a file of its own there, so that nodes can share the folder.
    #[n(1)]
    pub is_folder: bool,
    /// They are in [`CopyPlace::libraries_of`] the file.
    #[cbor(n(2), default)]
    pub has_libraries: bool,
}

impl CopyPlace {
    pub fn libraries_of(copy: &std::path::Path) -> std::path::PathBuf {
        let mut folder = copy.as_os_str().to_owned();
        folder.push("_libs");
        folder.into()
    }

    pub fn file(&self, step: slalom_model::StepKey, node: &str) -> std::path::PathBuf {
        let path = self.path.as_path();
        if self.is_folder { path.join(format!("slurm_bcast_{step}_{node}")) } else { path.to_owned() }
    }
}

/// What sattach tells the supervisors. They then call it as they call srun.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Invitation {
    #[n(0)]
    pub rendezvous: Rendezvous,
    #[n(1)]
    pub secret: Secret,
    /// For each of the three, `None` is every rank.
    #[n(2)]
    pub input_rank: Option<u32>,
    #[n(3)]
    pub output_rank: Option<u32>,
    #[n(4)]
    pub error_rank: Option<u32>,
}

impl Invitation {
    pub fn shows(&self, rank: u32, channel: Channel) -> bool {
        let chosen = if channel == Channel::Output { self.output_rank } else { self.error_rank };
        chosen.is_none_or(|chosen| chosen == rank)
    }
}

/// Where srun listens.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Rendezvous {
    #[n(0)]
    Tcp {
        #[n(0)]
        host: String,
        #[n(1)]
        port: u16,
    },
    /// An abstract Unix socket.
    #[n(1)]
    Local(#[n(0)] String),
}

#[derive(Clone, Debug, Encode, Decode)]
#[cbor(transparent)]
pub struct Secret(#[n(0)] Bytes);

#[derive(Clone, Copy, Debug)]
pub enum Party {
    Srun,
    Supervisor,
    /// One supervisor to another.
    Neighbour,
}

impl Secret {
    pub fn random() -> Self {
        Self(Bytes(slalom_wire::random::<32>().into()))
    }

    /// It is good for one party on one node's connection, and srun takes each node only once.
    pub fn proof(&self, party: Party, node: &str) -> Digest {
        digest_of(&[&self.0[..], &[party as u8], node.as_bytes()].concat())
    }

    pub fn accepts(&self, proof: Digest, party: Party, node: &str) -> bool {
        same_secret(&proof.0, &self.proof(party, node).0)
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
    let program = programs.iter().find(|program| program.ranks.as_ref().is_none_or(|ranks| ranks.contains(rank)))?;
    let offset = program.ranks.as_ref().map_or(rank, |ranks| ranks.intersection(&IndexSet::below(rank)).len());
    let expand = |piece: &Piece| match piece {
        Piece::Text(text) => text.to_vec(),
        Piece::Rank => rank.to_string().into_bytes(),
        Piece::Offset => offset.to_string().into_bytes(),
    };
    Some(program.words.iter().map(|word| Bytes(word.iter().flat_map(expand).collect())).collect())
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

#[derive(Clone, Debug, Encode, Decode)]
pub struct Greeting {
    #[n(0)]
    pub node: String,
    #[n(1)]
    pub proof: Digest,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum FromSrun {
    #[n(0)]
    Welcome(#[n(0)] Digest),
    /// Empty at the end of the input.
    #[n(1)]
    Input(#[n(0)] Bytes),
    #[n(2)]
    Signal(#[n(0)] Signal),
    /// CONT and TERM, and KILL after KillWait.
    #[n(3)]
    Terminate,
    #[n(4)]
    Resize(#[n(0)] WindowSize),
    #[n(10)]
    Mpi(#[n(0)] MpiOrder),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Channel {
    #[n(0)]
    Output,
    #[n(1)]
    Error,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum ToSrun {
    #[n(0)]
    Output {
        #[n(0)]
        rank: u32,
        #[n(1)]
        channel: Channel,
        #[n(2)]
        bytes: Bytes,
    },
    /// A whole line of the supervisor's own, for the error output.
    #[n(1)]
    Notice(#[n(0)] String),
    /// Tasks to which the same happened at once come together.
    #[n(2)]
    Tasks {
        #[n(0)]
        ranks: IndexSet,
        #[n(1)]
        event: TaskEvent,
    },
    /// How much input every task here has taken, in all.
    #[n(3)]
    InputTaken(#[n(0)] u64),
    /// The last frame. The supervisor waits for srun to close, because closing first could discard output.
    #[n(4)]
    Finished,
    /// Each rank's pid. They come before the news that those tasks have started.
    #[n(5)]
    Pids(#[n(0)] Vec<(u32, i32)>),
    #[n(10)]
    Mpi(#[n(0)] MpiNews),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum TaskEvent {
    #[n(0)]
    Started,
    #[n(1)]
    NotStarted(#[n(0)] ExitStatus),
    #[n(2)]
    Exited(#[n(0)] ExitStatus),
    /// All of its output has been sent.
    #[n(3)]
    Drained,
}

/// Puts a rank before each line of one task's stream.
pub struct Labeller {
    label: String,
    within_line: bool,
}

impl Labeller {
    pub fn new(rank: u32, task_count: u32) -> Self {
        let width = task_count.saturating_sub(1).to_string().len();
        Self { label: format!("{rank:width$}: "), within_line: false }
    }

    pub fn label(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut labelled = Vec::with_capacity(bytes.len() + self.label.len());
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            if !std::mem::replace(&mut self.within_line, !line.ends_with(b"\n")) {
                labelled.extend_from_slice(self.label.as_bytes());
            }
            labelled.extend_from_slice(line);
        }
        labelled
    }

    /// What ends an unfinished last line, so that another task's label does not land in it.
    pub fn finish(&mut self) -> &'static [u8] {
        if std::mem::take(&mut self.within_line) { b"\n" } else { b"" }
    }
}

/// What a file name's letters stand for throughout a step.
pub fn pattern_values(job: &Job, step: StepId) -> PatternValues<'_> {
    PatternValues {
        job: Some(job.id),
        array_job: Some(job.family()),
        array_task: job.array_task(),
        step: Some(step),
        user: Some(&job.owner.user),
        job_name: Some(&job.spec.name),
        ..PatternValues::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gets_one_label_however_it_is_cut() {
        let mut labeller = Labeller::new(3, 11);
        let labelled = [&b"one\n\ntw"[..], b"o\nthr"].map(|piece| labeller.label(piece)).concat();
        assert_eq!([&labelled, labeller.finish()].concat(), b" 3: one\n 3: \n 3: two\n 3: thr\n");
    }

    #[test]
    fn a_proof_serves_one_party_on_one_node_of_one_step() {
        let secret = Secret::random();
        let proof = secret.proof(Party::Supervisor, "n1");
        assert!(secret.accepts(proof, Party::Supervisor, "n1"));
        assert!(!secret.accepts(proof, Party::Srun, "n1"));
        assert!(!secret.accepts(proof, Party::Supervisor, "n2"));
        assert!(!Secret::random().accepts(proof, Party::Supervisor, "n1"));
    }
}
