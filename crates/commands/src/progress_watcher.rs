//! A job's progress as it is reported, for a command that has a clock to mind as well.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use slalom_client::Client;
use slalom_model::{JobRef, Progress, Refusal};
use slalom_protocol::calls;
use slalom_protocol::unexpected_reply;

pub struct Watch(Receiver<Result<Progress, Refusal>>);

impl Watch {
    pub fn start(client: &Client, job: JobRef) -> Self {
        let (client, (sender, receiver)) = (client.clone(), mpsc::channel());
        std::thread::spawn(move || {
            let end = client.follow(calls::wait(job), |progress| {
                if progress.is_over() {
                    return ControlFlow::Break(progress);
                }
                let _ = sender.send(Ok(progress));
                ControlFlow::Continue(())
            });
            let _ = sender.send(end);
        });
        Self(receiver)
    }

    /// `None` if nothing changed within `patience`. Nothing follows a progress that is over.
    pub fn next(&self, patience: Duration) -> Result<Option<Progress>, Refusal> {
        match self.0.recv_timeout(patience) {
            Ok(news) => news.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(unexpected_reply()),
        }
    }
}
