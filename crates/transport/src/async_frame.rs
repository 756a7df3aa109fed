//! Sends and receives the frames of [`slalom_protocol::frame`] on tokio's streams.

use std::io;

use minicbor::{Decode, Encode};
use slalom_protocol::frame::{HEADER_BYTES, buffer_for, encode, from_bytes, length_in, whole};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub async fn send(
    out: &mut (impl AsyncWrite + Unpin),
    message: &impl Encode<()>,
) -> io::Result<()> {
    out.write_all(&encode(message)).await?;
    out.flush().await
}

/// Like [`slalom_protocol::frame::read`]. Dropping the future part-way loses bytes, so it must not
/// race in a `select!` that goes on reading.
pub async fn receive<T: for<'b> Decode<'b, ()>>(
    input: &mut (impl AsyncRead + Unpin),
    limit: u32,
) -> io::Result<T> {
    let length = receive_length(input, limit).await?;
    from_bytes(&receive_body(input, length).await?)
}

/// The first half of [`receive`], for a caller that treats large frames differently.
pub async fn receive_length(input: &mut (impl AsyncRead + Unpin), limit: u32) -> io::Result<u32> {
    let mut header = [0; HEADER_BYTES];
    input.read_exact(&mut header).await?;
    length_in(header, limit)
}

pub async fn receive_body(
    input: &mut (impl AsyncRead + Unpin),
    length: u32,
) -> io::Result<Vec<u8>> {
    let mut body = buffer_for(length);
    input.take(length.into()).read_to_end(&mut body).await?;
    whole(body, length)
}
