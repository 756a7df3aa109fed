//! A frame is a 32-bit big-endian length and then that many bytes of CBOR.

use std::io::{self, Read, Write};

use minicbor::{Decode, Encode};

pub const HEADER_BYTES: usize = 4;
const FIRST_BUFFER_BYTES: u32 = 64 << 10;
/// The most that a daemon takes from a command: far above the largest script and environment
/// together.
pub const REQUEST_LIMIT_BYTES: u32 = 64 << 20;
/// The most that is taken from a peer that has not shown who it is.
pub const UNAUTHENTICATED_LIMIT_BYTES: u32 = 16 << 10;
/// For frames from a daemon.
pub const NO_LIMIT: u32 = u32::MAX;

/// CBOR without a frame.
pub fn to_bytes(value: &impl Encode<()>) -> Vec<u8> {
    minicbor::to_vec(value).expect("encoding into memory cannot fail")
}

pub fn from_bytes<T: for<'b> Decode<'b, ()>>(bytes: &[u8]) -> io::Result<T> {
    minicbor::decode(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// Whether a whole frame was read, and is of a kind that only a newer version knows.
pub fn is_from_newer_version(error: &io::Error) -> bool {
    error
        .get_ref()
        .and_then(|cause| cause.downcast_ref())
        .is_some_and(minicbor::decode::Error::is_unknown_variant)
}

/// Adds a whole frame to `out`, so that many can go in one write.
pub fn append(out: &mut Vec<u8>, message: &impl Encode<()>) {
    let start = out.len();
    out.extend([0; HEADER_BYTES]);
    minicbor::encode(message, &mut *out).expect("encoding into memory cannot fail");
    let length = u32::try_from(out.len() - start - HEADER_BYTES).unwrap_or(u32::MAX);
    out[start..start + HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
}

/// A whole frame.
pub fn encode(message: &impl Encode<()>) -> Vec<u8> {
    let mut frame = Vec::with_capacity(256);
    append(&mut frame, message);
    frame
}

/// The length that a header gives, unless it is over the limit.
pub fn length_in(header: [u8; HEADER_BYTES], limit: u32) -> io::Result<u32> {
    let length = u32::from_be_bytes(header);
    if length > limit {
        let problem = format!("a message of {length} bytes is over the limit of {limit}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
    }
    Ok(length)
}

/// A buffer for a body. It grows as bytes arrive: a claimed length alone reserves little.
pub fn buffer_for(length: u32) -> Vec<u8> {
    Vec::with_capacity(length.min(FIRST_BUFFER_BYTES) as usize)
}

/// The body, unless the connection closed before all of it came.
pub fn whole(body: Vec<u8>, length: u32) -> io::Result<Vec<u8>> {
    if body.len() < length as usize {
        Err(io::ErrorKind::UnexpectedEof.into())
    } else {
        Ok(body)
    }
}

pub fn write(out: &mut impl Write, message: &impl Encode<()>) -> io::Result<()> {
    out.write_all(&encode(message))
}

/// A closed connection is `UnexpectedEof`; a frame that cannot be understood is `InvalidData`.
pub fn read<T: for<'b> Decode<'b, ()>>(input: &mut impl Read, limit: u32) -> io::Result<T> {
    let mut header = [0; HEADER_BYTES];
    input.read_exact(&mut header)?;
    let length = length_in(header, limit)?;
    let mut body = buffer_for(length);
    input.take(length.into()).read_to_end(&mut body)?;
    from_bytes(&whole(body, length)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_back_one_by_one() {
        let mut bytes = encode(&"first");
        append(&mut bytes, &"second");
        let mut input = &bytes[..];
        assert_eq!(read::<String>(&mut input, 64).unwrap(), "first");
        assert_eq!(read::<String>(&mut input, 64).unwrap(), "second");
        assert_eq!(
            read::<String>(&mut input, 64).unwrap_err().kind(),
            io::ErrorKind::UnexpectedEof
        );
    }

    #[test]
    fn a_long_frame_is_refused_by_its_header_and_a_cut_one_is_a_closed_connection() {
        assert_eq!(
            read::<String>(&mut &[0xff; 4][..], 64).unwrap_err().kind(),
            io::ErrorKind::InvalidData
        );
        assert_eq!(
            read::<String>(&mut &encode(&"whole")[..7], 64)
                .unwrap_err()
                .kind(),
            io::ErrorKind::UnexpectedEof
        );
    }
}
