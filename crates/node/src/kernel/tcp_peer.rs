//! Finds which user holds the other end of a TCP connection within this host, by sock_diag(7).

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use nix::unistd::{Uid, read, write};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const ESTABLISHED: u8 = 1;
/// The size of `nlmsghdr`, and the offset of the message's type in it.
const HEADER_BYTES: usize = 16;
const TYPE_AT: usize = 4;
/// Offsets in `inet_diag_msg`.
const STATE_AT: usize = 1;
const UID_AT: usize = 64;

/// The owner of the socket at `caller`. Both ends are on 127.0.0.1. `None` if the caller has closed
/// its end, which the kernel then shows as root's.
pub fn owner(caller: SocketAddr, called: SocketAddr) -> io::Result<Option<Uid>> {
    if caller.ip() != Ipv4Addr::LOCALHOST {
        return Ok(None);
    }
    let kernel = socket(
        AddressFamily::Netlink,
        SockType::Datagram,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkSockDiag,
    )?;
    write(&kernel, &request(caller.port(), called.port()))?;
    let mut reply = [0; 512];
    read(&kernel, &mut reply)?;
    let is_found = reply[TYPE_AT..].starts_with(&SOCK_DIAG_BY_FAMILY.to_ne_bytes())
        && reply[HEADER_BYTES + STATE_AT] == ESTABLISHED;
    if !is_found {
        return Ok(None);
    }
    let uid = reply[HEADER_BYTES + UID_AT..].first_chunk();
    Ok(uid.map(|bytes| Uid::from_raw(u32::from_ne_bytes(*bytes))))
}

/// An `nlmsghdr` and an `inet_diag_req_v2`, which ask for the one socket with these ports.
fn request(source_port: u16, destination_port: u16) -> Vec<u8> {
    let address = [&Ipv4Addr::LOCALHOST.octets()[..], &[0; 12]].concat();
    let any_state = [0xff; 4];
    let any_interface = [0; 4];
    let no_cookie = [0xff; 8];
    let kind = [libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0];
    let ports = [source_port.to_be_bytes(), destination_port.to_be_bytes()].concat();
    let body = [
        &kind[..],
        &any_state,
        &ports,
        &address,
        &address,
        &any_interface,
        &no_cookie,
    ]
    .concat();
    let length = (HEADER_BYTES + body.len()) as u32;
    let flags = libc::NLM_F_REQUEST as u16;
    let header = [
        &length.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
    ];
    [header.concat(), body].concat()
}
