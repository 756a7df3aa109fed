//! The orders that wait to be written to one step's supervisor.
//!
//! A supervisor reads nothing while it is blocked, as on a file server that has gone, and users can
//! send orders without end. So the queue has a limit. Beyond that it refuses signals, notes,
//! attachments and measurements, and keeps only what decides the step's state: the order to end,
//! and the latest order to suspend or resume.

use std::sync::{Mutex, MutexGuard};

use slalom_daemon::lock;
use slalom_model::Order;
use slalom_protocol::frame;
use tokio::sync::Notify;

use crate::assignment::ToSupervisor;

const LIMIT_BYTES: usize = 1 << 20;

/// The agent's loop pushes, and the step's monitor takes.
#[derive(Default)]
pub struct OrderQueue {
    waiting: Mutex<Waiting>,
    changed: Notify,
}

#[derive(Default)]
struct Waiting {
    batch: Batch,
    /// The latest `Suspend` that came while the queue was full, as a frame.
    late_suspension: Vec<u8>,
    /// The first `End`, as a frame. It stays after it has been taken.
    end_order: Option<Vec<u8>>,
    is_closed: bool,
}

/// Orders in the sequence in which they came.
#[derive(Default)]
pub struct Batch {
    pub frames: Vec<u8>,
    /// The tickets of the measurements among them.
    pub tickets: Vec<u64>,
}

impl OrderQueue {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        lock(&self.waiting)
    }

    /// Returns false if the order is refused, because the queue is full or the step has ended.
    pub fn push(&self, order: &ToSupervisor) -> bool {
        let mut waiting = self.waiting();
        if waiting.is_closed {
            return false;
        }
        let is_full = waiting.batch.frames.len() >= LIMIT_BYTES;
        match order {
            ToSupervisor::Order(Order::End { .. }) if waiting.end_order.is_none() => {
                waiting.end_order = Some(frame::encode(order));
                frame::append(&mut waiting.batch.frames, order);
            }
            ToSupervisor::Order(Order::Suspend { .. }) if is_full => {
                waiting.late_suspension = frame::encode(order);
            }
            _ if is_full => return false,
            ToSupervisor::Measure { ticket } => {
                waiting.batch.tickets.push(*ticket);
                frame::append(&mut waiting.batch.frames, order);
            }
            _ => frame::append(&mut waiting.batch.frames, order),
        }
        self.changed.notify_one();
        true
    }

    /// Returns once an order has been pushed since the last call returned. It is cancel safe.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Waits until the queue has orders, and empties it. It is cancel safe.
    pub async fn next_batch(&self) -> Batch {
        loop {
            let batch = self.take();
            if !batch.frames.is_empty() {
                return batch;
            }
            self.changed().await;
        }
    }

    fn take(&self) -> Batch {
        let mut waiting = self.waiting();
        let mut batch = std::mem::take(&mut waiting.batch);
        batch.frames.append(&mut waiting.late_suspension);
        batch
    }

    /// The order to end the step, as a frame, if one has ever been pushed.
    pub fn end_order(&self) -> Option<Vec<u8>> {
        self.waiting().end_order.clone()
    }

    /// Refuses all further orders, and returns those that still wait.
    pub fn close(&self) -> Batch {
        self.waiting().is_closed = true;
        self.take()
    }
}

#[cfg(test)]
mod tests {
    use slalom_model::{Attempt, Ending, JobId, StepId, StepKey};

    use super::*;

    const STEP: StepKey = StepKey {
        attempt: Attempt {
            job: JobId(1),
            number: 0,
        },
        step: StepId::Batch,
    };

    fn suspend(suspended: bool) -> ToSupervisor {
        ToSupervisor::Order(Order::Suspend {
            step: STEP,
            suspended,
        })
    }

    fn end() -> ToSupervisor {
        ToSupervisor::Order(Order::End {
            step: STEP,
            ending: Ending::TimedOut,
        })
    }

    #[test]
    fn a_full_queue_keeps_only_the_end_and_the_latest_suspension() {
        let queue = OrderQueue::default();
        let mut expected = Vec::new();
        let mut tickets = Vec::new();
        for ticket in 0.. {
            let order = ToSupervisor::Measure { ticket };
            assert_eq!(queue.push(&order), expected.len() < LIMIT_BYTES);
            if expected.len() >= LIMIT_BYTES {
                break;
            }
            frame::append(&mut expected, &order);
            tickets.push(ticket);
        }
        assert!(queue.push(&suspend(true)));
        assert!(queue.push(&suspend(false)));
        assert!(queue.push(&end()));
        assert!(!queue.push(&end()));

        frame::append(&mut expected, &end());
        frame::append(&mut expected, &suspend(false));
        let batch = queue.take();
        assert!(batch.frames == expected && batch.tickets == tickets);
        assert_eq!(queue.end_order(), Some(frame::encode(&end())));
        assert!(
            queue.push(&ToSupervisor::Measure { ticket: 0 }),
            "there is room again"
        );
    }

    #[test]
    fn closing_returns_the_open_tickets_and_refuses_more() {
        let queue = OrderQueue::default();
        queue.push(&ToSupervisor::Measure { ticket: 7 });
        assert_eq!(queue.close().tickets, [7]);
        assert!(!queue.push(&ToSupervisor::Measure { ticket: 8 }));
    }
}
