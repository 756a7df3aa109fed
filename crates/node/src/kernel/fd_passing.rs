//! Sends and receives a descriptor together with bytes, over a Unix socket.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

/// Returns how many of the bytes were sent. The descriptor goes with the first.
pub fn send(socket: BorrowedFd, bytes: &[u8], passed: BorrowedFd) -> io::Result<usize> {
    let rights = [ControlMessage::ScmRights(&[passed.as_raw_fd()])];
    Ok(sendmsg::<()>(
        socket.as_raw_fd(),
        &[IoSlice::new(bytes)],
        &rights,
        MsgFlags::MSG_NOSIGNAL,
        None,
    )?)
}

/// Returns how many bytes were received, and the descriptor that came with them, if one did.
pub fn receive(socket: BorrowedFd, buffer: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut parts = [IoSliceMut::new(buffer)];
    let mut space = nix::cmsg_space!(RawFd);
    let message = recvmsg::<()>(
        socket.as_raw_fd(),
        &mut parts,
        Some(&mut space),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )?;
    let passed = message.cmsgs()?.find_map(|control| match control {
        ControlMessageOwned::ScmRights(numbers) => numbers.first().copied(),
        _ => None,
    });
    // SAFETY: the kernel has just opened this descriptor for us, and nothing else knows its number.
    let passed = passed.map(|number| unsafe { OwnedFd::from_raw_fd(number) });
    Ok((message.bytes, passed))
}
