//! Frames that arrive in pieces, for readers that must never block in the middle of one.

use std::io;

use minicbor::Decode;
use slalom_protocol::frame;
use tokio::io::{AsyncRead, AsyncReadExt};

#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    /// How much of `bytes` has been returned as frames.
    taken: usize,
}

impl Inbox {
    /// Drops the frames that have been taken, and returns the buffer to add to.
    fn compacted(&mut self) -> &mut Vec<u8> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        &mut self.bytes
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.compacted().extend_from_slice(bytes);
    }

    /// The next whole frame, if there is one.
    pub fn take<T: for<'b> Decode<'b, ()>>(&mut self, limit_bytes: u32) -> io::Result<Option<T>> {
        let Some((header, rest)) = self.bytes[self.taken..].split_first_chunk() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*header);
        if length > limit_bytes {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "a message is over the limit",
            ));
        }
        let Some(body) = rest.get(..length as usize) else {
            return Ok(None);
        };
        self.taken += header.len() + body.len();
        frame::from_bytes(body).map(Some)
    }

    /// Reads until there is a whole frame. It is cancel safe.
    pub async fn receive<T: for<'b> Decode<'b, ()>>(
        &mut self,
        input: &mut (impl AsyncRead + Unpin),
        limit_bytes: u32,
    ) -> io::Result<T> {
        loop {
            if let Some(message) = self.take(limit_bytes)? {
                return Ok(message);
            }
            let bytes = self.compacted();
            bytes.reserve(1024);
            if input.read_buf(bytes).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_out_whole_wherever_the_bytes_are_cut() {
        let bytes = [frame::encode(&"first"), frame::encode(&"second")].concat();
        for piece_bytes in 1..=bytes.len() {
            let mut inbox = Inbox::default();
            let mut found = Vec::new();
            for piece in bytes.chunks(piece_bytes) {
                inbox.extend(piece);
                found.extend(std::iter::from_fn(|| inbox.take::<String>(64).unwrap()));
            }
            assert_eq!(found, ["first", "second"]);
        }
    }
}
