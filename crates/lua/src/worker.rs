//! A thread that owns one interpreter, and runs its calls one at a time.
//!
//! The interpreter stops Lua code that runs for too long. It cannot stop a call that hangs outside
//! Lua, as in `io.popen`. Then the thread is abandoned, and the next call gets a new one.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::interpreter::{Interpreter, TIME_LIMIT, Verdict};
use crate::{CallContext, JobDescription};

/// Lua's own limit on nested calls assumes a stack as large as a main thread's.
const STACK_BYTES: usize = 16 * 1024 * 1024;
/// A little longer than the interpreter's limit, so that its error, which names the line, comes
/// first.
const HUNG_AFTER: Duration = TIME_LIMIT.saturating_add(Duration::from_secs(1));

/// The thread ends when this is dropped, or after its first error.
pub(crate) struct Worker {
    calls: SyncSender<Call>,
    thread: JoinHandle<()>,
}

struct Call {
    job: JobDescription,
    context: CallContext,
    reply: Sender<Result<Verdict, String>>,
}

/// Why a worker is of no more use.
pub(crate) enum Failure {
    /// The script failed, which may have left the Lua state half changed or out of memory.
    Error(String),
    Hung(JoinHandle<()>),
}

impl Worker {
    /// Starts the thread, and waits until it has loaded the script.
    pub fn start(source: Arc<[u8]>, cluster_name: String) -> Result<Self, Failure> {
        let (loaded, load_outcome) = mpsc::channel();
        // There is at most one call at a time.
        let (calls, incoming_calls) = mpsc::sync_channel(1);
        let run = move || match Interpreter::load(&source, &cluster_name) {
            Ok(interpreter) => {
                let _ = loaded.send(Ok(()));
                serve(&interpreter, incoming_calls);
            }
            Err(cause) => {
                let _ = loaded.send(Err(cause));
            }
        };
        let thread = std::thread::Builder::new()
            .name("lua".into())
            .stack_size(STACK_BYTES)
            .spawn(run)
            .map_err(|error| Failure::Error(error.to_string()))?;
        let (worker, ()) = Self { calls, thread }.wait_for(load_outcome)?;
        Ok(worker)
    }

    /// Runs one call. The worker is given back only if it can take another.
    pub fn call(
        self,
        job: JobDescription,
        context: CallContext,
    ) -> Result<(Self, Verdict), Failure> {
        let (reply, outcome) = mpsc::channel();
        let _ = self.calls.send(Call {
            job,
            context,
            reply,
        });
        self.wait_for(outcome)
    }

    fn wait_for<T>(self, outcome: Receiver<Result<T, String>>) -> Result<(Self, T), Failure> {
        match outcome.recv_timeout(HUNG_AFTER) {
            Ok(Ok(value)) => Ok((self, value)),
            Ok(Err(cause)) => Err(Failure::Error(cause)),
            Err(_) => Err(Failure::Hung(self.thread)),
        }
    }
}

fn serve(interpreter: &Interpreter, calls: Receiver<Call>) {
    for call in calls {
        let outcome = interpreter.call(call.job, call.context);
        let has_failed = outcome.is_err();
        let _ = call.reply.send(outcome);
        if has_failed {
            return;
        }
    }
}
