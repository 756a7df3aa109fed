//! A supervisor's end of one of its step's connections, plain or under [`tls`]. It suits a loop
//! around poll(2): no call blocks, and no input is held back where poll would not report it.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::poll::PollFlags;
use rustls::{Connection, ServerConnection};

use super::tls::{self, Acceptor, HANDSHAKE_RECORD};
use slalom_protocol::step::Secret;

pub struct StepSocket {
    /// In non-blocking mode.
    socket: File,
    layer: Layer,
}

enum Layer {
    Plain,
    /// The caller's first byte will tell.
    Undecided(Acceptor),
    Tls(Box<Connection>),
}

impl StepSocket {
    pub fn plain(socket: OwnedFd) -> Self {
        Self {
            socket: socket.into(),
            layer: Layer::Plain,
        }
    }

    /// It takes no output until the listener has shown that it knows the secret.
    pub fn calling_with_tls(socket: OwnedFd, secret: &Secret) -> io::Result<Self> {
        Ok(Self {
            socket: socket.into(),
            layer: Layer::Tls(Box::new(tls::client(secret)?.into())),
        })
    }

    pub fn accepted(socket: OwnedFd, acceptor: Acceptor) -> Self {
        Self {
            socket: socket.into(),
            layer: Layer::Undecided(acceptor),
        }
    }

    pub fn is_handshaking(&self) -> bool {
        match &self.layer {
            Layer::Plain => false,
            Layer::Undecided(_) => true,
            Layer::Tls(tls) => tls.is_handshaking(),
        }
    }

    /// What to poll for. `has_output` if the owner has bytes that [`Self::write`] has yet to take.
    pub fn interest(&self, has_output: bool) -> (BorrowedFd<'_>, PollFlags) {
        let has_records = matches!(&self.layer, Layer::Tls(tls) if tls.wants_write());
        let mut flags = PollFlags::POLLIN;
        if has_records || (has_output && !self.is_handshaking()) {
            flags |= PollFlags::POLLOUT;
        }
        (self.socket.as_fd(), flags)
    }

    /// Reads the socket once, and passes what that brings to `deliver`. It fails with `WouldBlock`
    /// if nothing has come, and with `UnexpectedEof` once the other end has closed.
    pub fn read(&mut self, buffer: &mut [u8], mut deliver: impl FnMut(&[u8])) -> io::Result<()> {
        let count = self.socket.read(buffer)?;
        if count == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        if let Layer::Undecided(acceptor) = &self.layer {
            self.layer = if buffer[0] == HANDSHAKE_RECORD {
                Layer::Tls(Box::new(
                    ServerConnection::new(acceptor.0.clone())
                        .map_err(io::Error::other)?
                        .into(),
                ))
            } else {
                Layer::Plain
            };
        }
        match &mut self.layer {
            Layer::Tls(tls) => decrypt(tls, &buffer[..count], deliver),
            Layer::Plain | Layer::Undecided(_) => {
                deliver(&buffer[..count]);
                Ok(())
            }
        }
    }

    /// Returns how many of the bytes it has taken, which may be none. Call it after each poll, even
    /// with no bytes: it also sends the handshake, and what it has taken earlier.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut taken = 0;
        let outcome = match &mut self.layer {
            Layer::Tls(tls) => encrypt(tls, &mut self.socket, bytes, &mut taken),
            Layer::Plain if !bytes.is_empty() => {
                self.socket.write(bytes).map(|count| taken = count)
            }
            Layer::Plain | Layer::Undecided(_) => Ok(()),
        };
        match outcome {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(taken),
        }
    }
}

impl AsFd for StepSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn decrypt(
    tls: &mut Connection,
    mut records: &[u8],
    mut deliver: impl FnMut(&[u8]),
) -> io::Result<()> {
    while !records.is_empty() {
        if tls.read_tls(&mut records)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        tls.process_new_packets()
            .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        let mut reader = tls.reader();
        while let Ok(text @ [_, ..]) = reader.fill_buf() {
            let count = text.len();
            deliver(text);
            reader.consume(count);
        }
    }
    Ok(())
}

/// Takes more only when all before it has gone to the socket, so a slow reader holds back the
/// writer.
fn encrypt(
    tls: &mut Connection,
    socket: &mut File,
    bytes: &[u8],
    taken: &mut usize,
) -> io::Result<()> {
    loop {
        while tls.wants_write() {
            tls.write_tls(socket)?;
        }
        if tls.is_handshaking() || *taken == bytes.len() {
            return Ok(());
        }
        *taken += tls.writer().write(&bytes[*taken..])?;
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    const TEXT: &[u8] = b"a line of the job's output\n";

    fn secret() -> Secret {
        Secret("the step's secret".into())
    }

    /// One end, with the far side of its socket, from which the test carries bytes to the other
    /// end.
    struct End {
        socket: StepSocket,
        wire: UnixStream,
        unsent: Vec<u8>,
        received: Vec<u8>,
        /// All that this end has put on the wire, and how much of that the other end has been
        /// given.
        recorded: Vec<u8>,
        carried: usize,
    }

    impl End {
        fn new(wrap: impl FnOnce(OwnedFd) -> StepSocket, unsent: Vec<u8>) -> Self {
            let (socket, wire) = UnixStream::pair().unwrap();
            socket
                .set_nonblocking(true)
                .and(wire.set_nonblocking(true))
                .unwrap();
            Self {
                socket: wrap(socket.into()),
                wire,
                unsent,
                received: Vec::new(),
                recorded: Vec::new(),
                carried: 0,
            }
        }

        fn caller(unsent: Vec<u8>) -> Self {
            Self::new(
                |socket| StepSocket::calling_with_tls(socket, &secret()).unwrap(),
                unsent,
            )
        }

        fn listener(secret: &Secret, unsent: Vec<u8>) -> Self {
            Self::new(
                |socket| StepSocket::accepted(socket, Acceptor::new(secret).unwrap()),
                unsent,
            )
        }

        /// Carries at most 9,999 bytes, so records arrive in pieces. Returns whether any moved.
        fn send_to(&mut self, other: &mut Self) -> io::Result<bool> {
            let taken = self.socket.write(&self.unsent)?;
            self.unsent.drain(..taken);
            let _ = self.wire.read_to_end(&mut self.recorded);
            let waiting = &self.recorded[self.carried..];
            let piece = &waiting[..waiting.len().min(9999)];
            if piece.is_empty() {
                return Ok(false);
            }
            other.wire.write_all(piece)?;
            self.carried += piece.len();
            other
                .socket
                .read(&mut [0; 1 << 16], |text| other.received.extend(text))?;
            Ok(true)
        }

        fn has_shown_text(&self) -> bool {
            self.recorded
                .windows(TEXT.len())
                .any(|window| window == TEXT)
        }
    }

    fn converse(one: &mut End, other: &mut End) -> io::Result<()> {
        while one.send_to(other)? | other.send_to(one)? {}
        Ok(())
    }

    #[test]
    fn text_arrives_whole_both_ways_and_is_not_on_the_wire() {
        let text = TEXT.repeat(20_000);
        let mut caller = End::caller(text.clone());
        let mut listener = End::listener(&secret(), text.clone());
        converse(&mut caller, &mut listener).unwrap();
        assert!(listener.received == text && caller.received == text);
        assert!(!caller.has_shown_text() && !listener.has_shown_text());
    }

    #[test]
    fn a_caller_tells_nothing_to_a_listener_without_the_secret() {
        let plain_listener = End::new(
            StepSocket::plain,
            slalom_protocol::frame::encode(&"welcome"),
        );
        for mut listener in [End::listener(&Secret::random(), Vec::new()), plain_listener] {
            let mut caller = End::caller(TEXT.to_vec());
            assert_eq!(
                converse(&mut caller, &mut listener).unwrap_err().kind(),
                ErrorKind::InvalidData
            );
            let _ = caller.send_to(&mut listener);
            assert!(
                caller.unsent == TEXT && caller.received.is_empty() && !caller.has_shown_text()
            );
        }
    }

    #[test]
    fn a_changed_byte_ends_the_connection() {
        let mut caller = End::caller(Vec::new());
        let mut listener = End::listener(&secret(), Vec::new());
        converse(&mut caller, &mut listener).unwrap();
        caller.socket.write(TEXT).unwrap();
        let _ = caller.wire.read_to_end(&mut caller.recorded);
        *caller.recorded.last_mut().unwrap() ^= 1;
        assert!(caller.send_to(&mut listener).is_err() && listener.received.is_empty());
    }

    #[test]
    fn a_listener_still_hears_a_plain_caller() {
        let greeting = slalom_protocol::frame::encode(&"greeting");
        let mut caller = End::new(StepSocket::plain, greeting.clone());
        let mut listener = End::listener(&secret(), TEXT.to_vec());
        converse(&mut caller, &mut listener).unwrap();
        assert_eq!((listener.received, &caller.received[..]), (greeting, TEXT));
    }
}
