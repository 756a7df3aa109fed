//! The PMIx server's connection to the exchange in the supervisor. Any thread may call and wait,
//! and the main thread hands out the answers.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, MutexGuard};

use slalom_protocol::{NameReply, NameRequest, frame};

use super::FromServer;
use crate::{Answer, Call};

pub struct ExchangeClient {
    sending: Mutex<Sending>,
    /// By the call's number. The exchange bounds the calls that wait, and answers all others at
    /// once.
    waiting: Mutex<HashMap<u64, Sender<Answer>>>,
}

struct Sending {
    socket: UnixStream,
    last_number: u64,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}

impl ExchangeClient {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            sending: Mutex::new(Sending {
                socket,
                last_number: 0,
            }),
            waiting: Mutex::default(),
        }
    }

    /// The call is written when this returns. Its answer need not be waited for.
    pub fn call(&self, call: Call) -> Receiver<Answer> {
        let (sender, answer) = channel();
        let mut sending = lock(&self.sending);
        sending.last_number += 1;
        let number = sending.last_number;
        lock(&self.waiting).insert(number, sender);
        // If the supervisor has gone, the main thread is ending the process.
        let _ = frame::write(&mut sending.socket, &FromServer(number, call));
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
