//! The link between a command and the tasks of a running step. srun and sattach both use it.
//!
//! The command listens (`listener.rs`), and the step's supervisor on each node connects to it, so
//! input, output and signals bypass the controller. `connection.rs` serves one such connection, and
//! `outbound.rs` queues what is sent on them. `console.rs` and `input.rs` read and write the
//! command's own streams.
//!
//! All that happens meanwhile reaches the command's main loop as an [`Event`] on one channel. That
//! loop runs on a single-threaded tokio runtime, and whatever can block has a thread of its own.
//! Start reading at `events.rs`.

mod connection;
mod console;
mod events;
mod input;
mod listener;
mod outbound;
pub mod wording;

use std::io;
use std::time::Instant;

use tokio::runtime::Runtime;

pub use self::connection::Connection;
pub use self::console::{Console, ConsoleSettings, duplicate};
pub use self::events::{
    Event, EventReceiver, EventSender, FORWARDED_SIGNALS, NodeEvent, catch_signals, event_queue,
    follow_step, status_if_fatal,
};
pub use self::input::{RawTerminal, read_input};
pub use self::listener::Listener;
pub use self::outbound::Outbound;

pub fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

/// Without a deadline, it sleeps for ever.
pub async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
