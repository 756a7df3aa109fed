//! The server's way to the exchange. Any thread may call and wait; the main thread hands out the answers.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, MutexGuard};

use slalom_protocol::{NameReply, NameRequest, frame};

use super::FromServer;
use crate::{Answer, Call};

pub struct ExchangeClient {
    /// With the number of the last call.
    socket: Mutex<(UnixStream, u64)>,
    waiting: Mutex<HashMap<u64, Sender<Answer>>>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}

impl ExchangeClient {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket: Mutex::new((socket, 0)),
            waiting: Mutex::default(),
        }
    }

    /// The call is written when this returns. Its answer need not be waited for.
    pub fn call(&self, call: Call) -> Receiver<Answer> {
        let ((sender, answer), (socket, number)) = (channel(), &mut *lock(&self.socket));
        *number += 1;
        lock(&self.waiting).insert(*number, sender);
        // If the supervisor has gone, the main thread is ending the process.
        let _ = frame::write(socket, &FromServer(*number, call));
        answer
    }

    pub fn ask_names(&self, request: NameRequest) -> NameReply {
        match self.call(Call::Names(request)).recv() {
            Ok(Answer::Names(reply)) => reply,
            _ => NameReply::Unavailable,
        }
    }

    pub fn deliver(&self, number: u64, answer: Answer) {
        if let Some(waiting) = lock(&self.waiting).remove(&number) {
            let _ = waiting.send(answer);
        }
    }
}
