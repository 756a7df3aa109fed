//! Reads the command's own input, for the tasks.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use nix::poll::PollFlags;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use slalom_protocol::step::CHUNK_BYTES;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::console::retry_until_ready;

/// How often a command in the background tries again to read the terminal.
const BACKGROUND_RETRY_DELAY: Duration = Duration::from_millis(250);

/// Reads the file on a thread, in chunks and no faster than they are taken. The last chunk is
/// empty.
pub fn read_input(source: File) -> io::Result<Receiver<Vec<u8>>> {
    let (sender, receiver) = channel(1);
    std::thread::Builder::new()
        .name("input".into())
        .spawn(move || send_chunks(&source, &sender))?;
    Ok(receiver)
}

fn send_chunks(source: &File, chunks: &Sender<Vec<u8>>) {
    // With SIGTTIN blocked, reading the terminal from the background fails with EIO, where it would
    // otherwise stop the process.
    let _ = SigSet::from(Signal::SIGTTIN).thread_block();
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let result =
            retry_until_ready(source, PollFlags::POLLIN, |mut file| file.read(&mut buffer));
        if let Err(error) = &result
            && error.raw_os_error() == Some(libc::EIO)
            && tcgetattr(source).is_ok()
        {
            std::thread::sleep(BACKGROUND_RETRY_DELAY);
            continue;
        }
        // Any other error ends the input.
        let count = result.unwrap_or(0);
        if chunks.blocking_send(buffer[..count].to_vec()).is_err() || count == 0 {
            return;
        }
    }
}

/// Keeps the terminal in raw mode until it is dropped, so that every key reaches the task as it is.
pub struct RawTerminal {
    earlier_settings: Termios,
}

impl RawTerminal {
    pub fn enter() -> io::Result<Self> {
        let earlier_settings = tcgetattr(io::stdin())?;
        let mut raw = earlier_settings.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &raw)?;
        Ok(Self { earlier_settings })
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.earlier_settings);
    }
}
