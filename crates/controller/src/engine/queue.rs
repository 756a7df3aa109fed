//! The bounded queue of commands to the engine.
//!
//! A task that finds it full waits for a slot, first come first served. An agent's task reads no
//! more from its socket meanwhile, so the pressure reaches the sender.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Command;

/// A command holds its slot until the engine takes it.
type Queued = (Command, Option<OwnedSemaphorePermit>);

/// The channel itself is unbounded, because the standard library's bounded one takes all its memory
/// at the start, and tokio's cannot be waited on with a timeout from a plain thread.
pub(crate) struct CommandQueue {
    commands: Sender<Queued>,
    slots: Arc<Semaphore>,
}

/// Room for one command, which can then be sent without waiting.
pub(crate) struct QueueSlot {
    commands: Sender<Queued>,
    permit: Option<OwnedSemaphorePermit>,
}

/// The engine's end of the queue.
pub(crate) struct CommandReceiver(Receiver<Queued>);

impl CommandQueue {
    pub fn new(capacity: usize) -> (Self, CommandReceiver) {
        let (commands, receiver) = channel();
        let slots = Arc::new(Semaphore::new(capacity));
        (Self { commands, slots }, CommandReceiver(receiver))
    }

    pub async fn reserve(&self) -> QueueSlot {
        QueueSlot {
            // This fails only if the semaphore is closed, which it never is.
            permit: self.slots.clone().acquire_owned().await.ok(),
            commands: self.commands.clone(),
        }
    }

    pub async fn send(&self, command: Command) {
        self.reserve().await.send(command);
    }
}

impl QueueSlot {
    /// If the engine has stopped, the command is dropped, and so is its responder.
    pub fn send(self, command: Command) {
        let _ = self.commands.send((command, self.permit));
    }
}

impl CommandReceiver {
    pub fn wait(&self, timeout: Duration) -> Result<Command, RecvTimeoutError> {
        self.0.recv_timeout(timeout).map(|(command, _slot)| command)
    }

    /// The commands that are there without waiting.
    pub fn ready(&self) -> impl Iterator<Item = Command> {
        self.0.try_iter().map(|(command, _slot)| command)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;
    use crate::engine::StoreTask;

    #[test]
    fn a_sender_waits_while_the_queue_is_full_and_loses_nothing() {
        let (queue, receiver) = CommandQueue::new(2);
        let context = &mut Context::from_waker(Waker::noop());
        let send = || queue.send(Command::Store(StoreTask::Probe));
        assert!(pin!(send()).poll(context).is_ready());
        assert!(pin!(send()).poll(context).is_ready());
        let mut third = pin!(send());
        assert!(third.as_mut().poll(context).is_pending());

        assert_eq!(receiver.ready().count(), 2);
        assert!(third.poll(context).is_ready());
        assert_eq!(receiver.ready().count(), 1);
    }
}
