//! Follows the progress of a job or an array on a thread, for a command that also needs a timeout.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use slalom_client::Client;
use slalom_model::{JobRef, Progress, Refusal};
use slalom_protocol::{calls, unexpected_reply};

pub struct ProgressWatcher {
    updates: Receiver<Result<Progress, Refusal>>,
}

impl ProgressWatcher {
    pub fn start(client: &Client, job: JobRef) -> Self {
        let client = client.clone();
        // While the reader is slow the thread waits, and the controller skips to the latest report.
        let (sender, updates) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            let last = client.follow(calls::wait(job), |progress| {
                if progress.is_over() {
                    return ControlFlow::Break(progress);
                }
                let _ = sender.send(Ok(progress));
                ControlFlow::Continue(())
            });
            let _ = sender.send(last);
        });
        Self { updates }
    }

    /// The next report, or `None` if none came in time. Do not call it after one that `is_over`.
    pub fn next(&self, timeout: Duration) -> Result<Option<Progress>, Refusal> {
        match self.updates.recv_timeout(timeout) {
            Ok(update) => update.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(unexpected_reply()),
        }
    }
}
