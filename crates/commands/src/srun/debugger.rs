//! The MPIR process acquisition interface: the symbols by which a parallel debugger finds a step's tasks.
//!
//! A debugger reads and writes them from outside, by name. `#[used]` keeps the optimiser from dropping or folding
//! them.
#![allow(unsafe_code, non_upper_case_globals, non_snake_case)]

use std::ffi::{CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr};

use slalom_model::{IndexSet, Step, StepKey};
use slalom_protocol::step::{Program, words_for};

const DEBUG_SPAWNED: c_int = 1;

/// `MPIR_PROCDESC`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    host_name: *const c_char,
    executable_name: *const c_char,
    pid: c_int,
}

macro_rules! symbols {
    ($($name:ident: $kind:ty = $value:expr;)*) => {$(
        #[used]
        #[unsafe(no_mangle)]
        static $name: $kind = <$kind>::new($value);
    )*};
}

symbols! {
    MPIR_proctable: AtomicPtr<Process> = null_mut();
    MPIR_proctable_size: AtomicI32 = 0;
    MPIR_being_debugged: AtomicI32 = 0;
    MPIR_debug_state: AtomicI32 = 0;
    // These two speak by existing: srun is not a task, and it releases the tasks that the debugger leaves alone.
    MPIR_i_am_starter: AtomicI32 = 1;
    MPIR_partial_attach_ok: AtomicI32 = 1;
    totalview_jobid: AtomicPtr<c_char> = null_mut();
    totalview_stepid: AtomicPtr<c_char> = null_mut();
}

/// Its body keeps the call from being dropped, and the function from being merged with another.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn MPIR_Breakpoint() {
    std::hint::black_box(MPIR_debug_state.load(SeqCst));
}

/// Whether a debugger started srun, and wants the tasks stopped before their first instruction.
pub fn is_present() -> bool {
    MPIR_being_debugged.load(SeqCst) != 0
}

/// A debugger may look at any time, so the text is never freed.
fn lasting(text: impl Into<Vec<u8>>) -> *mut c_char {
    CString::new(text).unwrap_or_default().into_raw()
}

/// The table while it is being filled in.
pub struct ProcessTable {
    step: StepKey,
    processes: Vec<Process>,
    /// The ranks that have neither started nor failed to.
    awaited: IndexSet,
}

impl ProcessTable {
    pub fn new(step: &Step) -> Self {
        let task_count: u32 = step.nodes.iter().map(|node| node.ranks.len()).sum();
        let unknown = Process {
            host_name: c"".as_ptr(),
            executable_name: c"".as_ptr(),
            pid: 0,
        };
        let mut processes = vec![unknown; task_count as usize];
        for node in &step.nodes {
            let host_name = lasting(node.share.node.as_str());
            node.ranks
                .iter()
                .for_each(|rank| processes[rank as usize].host_name = host_name);
        }
        Self {
            step: step.key,
            processes,
            awaited: IndexSet::below(task_count),
        }
    }

    pub fn add(&mut self, pids: &[(u32, i32)], programs: &[Program]) {
        for (rank, pid) in pids {
            let program = words_for(programs, *rank)
                .and_then(|words| words.into_iter().next())
                .unwrap_or_default();
            if let Some(process) = self.processes.get_mut(*rank as usize) {
                (process.executable_name, process.pid) = (lasting(program.0), *pid);
            }
        }
    }

    /// True for the call that completes the table. It returns once the debugger, if there is one, lets srun go on.
    pub fn settle(&mut self, ranks: &IndexSet) -> bool {
        if self.awaited.is_empty() {
            return false;
        }
        self.awaited = self.awaited.difference(ranks);
        if !self.awaited.is_empty() {
            return false;
        }
        let processes = std::mem::take(&mut self.processes).leak();
        totalview_jobid.store(lasting(self.step.attempt.job.to_string()), SeqCst);
        totalview_stepid.store(lasting(self.step.step.to_string()), SeqCst);
        MPIR_proctable.store(processes.as_mut_ptr(), SeqCst);
        MPIR_proctable_size.store(
            c_int::try_from(processes.len()).unwrap_or(c_int::MAX),
            SeqCst,
        );
        MPIR_debug_state.store(DEBUG_SPAWNED, SeqCst);
        MPIR_Breakpoint();
        true
    }
}
