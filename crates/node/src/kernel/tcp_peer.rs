//! Who holds the other end of a TCP connection within this host, by sock_diag(7).

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use nix::unistd::{Uid, read, write};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const ESTABLISHED: u8 = 1;
const HEADER_BYTES: usize = 16;
/// Within `inet_diag_msg`.
const STATE_AT: usize = 1;
const UID_AT: usize = 64;

/// Both are on 127.0.0.1. `None` if the caller has closed its end, which the kernel then shows as root's.
pub fn owner(caller: SocketAddr, called: SocketAddr) -> io::Result<Option<Uid>> {
    if caller.ip() != Ipv4Addr::LOCALHOST {
        return Ok(None);
    }
    let address = [&Ipv4Addr::LOCALHOST.octets()[..], &[0; 12]].concat();
    let (any_state, any_interface, no_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
    let kind = [libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0];
    let ports = [caller.port().to_be_bytes(), called.port().to_be_bytes()].concat();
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
    let (length, flags) = (
        (HEADER_BYTES + body.len()) as u32,
        libc::NLM_F_REQUEST as u16,
    );
    let header = [
        &length.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
    ];

    let kernel = socket(
        AddressFamily::Netlink,
        SockType::Datagram,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkSockDiag,
    )?;
    write(&kernel, &[header.concat(), body].concat())?;
    let mut reply = [0; 512];
    read(&kernel, &mut reply)?;
    let is_found = reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()
        && reply[HEADER_BYTES + STATE_AT] == ESTABLISHED;
    let uid = reply[HEADER_BYTES + UID_AT..]
        .first_chunk()
        .filter(|_| is_found);
    Ok(uid.map(|bytes| Uid::from_raw(u32::from_ne_bytes(*bytes))))
}
