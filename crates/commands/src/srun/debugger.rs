//! The MPIR process acquisition interface, by which a parallel debugger finds a step's tasks.
//!
//! A debugger starts srun, sets `MPIR_being_debugged`, and stops at `MPIR_Breakpoint`. There it
//! reads each task's host and pid from `MPIR_proctable`. It finds all these symbols by name, so
//! `#[used]` keeps the optimiser from dropping or folding them.
#![allow(unsafe_code, non_upper_case_globals, non_snake_case)]

use std::ffi::{CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr};

use slalom_model::{IndexSet, Step, StepKey};
use slalom_protocol::step::{Program, words_for};

const DEBUG_SPAWNED: c_int = 1;

/// The interface's `MPIR_PROCDESC`.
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
    // Only the existence of these two matters. They say that srun is not itself a task, and that
    // it resumes the tasks to which the debugger does not attach.
    MPIR_i_am_starter: AtomicI32 = 1;
    MPIR_partial_attach_ok: AtomicI32 = 1;
    totalview_jobid: AtomicPtr<c_char> = null_mut();
    totalview_stepid: AtomicPtr<c_char> = null_mut();
}

/// The body keeps the optimiser from dropping the call, or merging this function with another.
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
fn leak_c_string(text: impl Into<Vec<u8>>) -> *mut c_char {
    CString::new(text).unwrap_or_default().into_raw()
}

/// `MPIR_proctable` while it is being filled in.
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
            let host_name = leak_c_string(node.share.node.as_str());
            for rank in node.ranks.iter() {
                processes[rank as usize].host_name = host_name;
            }
        }
        Self {
            step: step.key,
            processes,
            awaited: IndexSet::below(task_count),
        }
    }

    /// `pids` are pairs of a rank and its pid.
    pub fn add_pids(&mut self, pids: &[(u32, i32)], programs: &[Program]) {
        for (rank, pid) in pids {
            let program = words_for(programs, *rank)
                .and_then(|words| words.into_iter().next())
                .unwrap_or_default();
            if let Some(process) = self.processes.get_mut(*rank as usize) {
                process.executable_name = leak_c_string(program.0);
                process.pid = *pid;
            }
        }
    }

    /// Notes that these tasks have started, or never will.
    pub fn stop_awaiting(&mut self, ranks: &IndexSet) {
        self.awaited = self.awaited.difference(ranks);
    }

    pub fn is_complete(&self) -> bool {
        self.awaited.is_empty()
    }

    /// Shows the table to the debugger. It returns once the debugger, if any, lets srun go on.
    pub fn publish(self) {
        let processes = self.processes.leak();
        let size = c_int::try_from(processes.len()).unwrap_or(c_int::MAX);
        totalview_jobid.store(leak_c_string(self.step.attempt.job.to_string()), SeqCst);
        totalview_stepid.store(leak_c_string(self.step.step.to_string()), SeqCst);
        MPIR_proctable.store(processes.as_mut_ptr(), SeqCst);
        MPIR_proctable_size.store(size, SeqCst);
        MPIR_debug_state.store(DEBUG_SPAWNED, SeqCst);
        MPIR_Breakpoint();
    }
}
