//! The socket to which a step's supervisors connect.
//!
//! On a personal cluster or in a sandbox it is an abstract Unix socket. Otherwise it is a TCP port,
//! with TLS that is keyed by the step's secret.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixListener};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{Backlog, listen};
use slalom_config::Contact;
use slalom_console::Failure;
use slalom_protocol::step::{Rendezvous, Secret};
use slalom_transport::Stream;
use slalom_transport::step::Acceptor;

use super::EventSender;
use super::connection::authenticate;

/// The pause after a failed accept, as when descriptors have run out.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub enum Listener {
    Local(UnixListener),
    Tcp(TcpListener),
}

impl Listener {
    /// Also returns the address at which the supervisors can reach it.
    pub fn bind(contact: &Contact) -> Result<(Self, Rendezvous), Failure> {
        let result = if contact.mode.uses_network {
            Self::bind_tcp(contact)
        } else {
            Self::bind_local()
        };
        result.map_err(|error| {
            let line = format!("unable to initialize step launch listening socket: {error}");
            let mut failure = Failure::error(line);
            if error.kind() == io::ErrorKind::AddrInUse
                && let Some((low, high)) = contact.srun_ports
            {
                failure = failure.hint(format_args!("SrunPortRange={low}-{high} is used up"));
            }
            failure
        })
    }

    fn bind_local() -> io::Result<(Self, Rendezvous)> {
        let suffix = u128::from_be_bytes(slalom_protocol::random());
        let name = format!("slalom/srun/{suffix:x}");
        let listener = UnixListener::bind_addr(&unix::SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        Ok((Self::Local(listener), Rendezvous::Local(name)))
    }

    fn bind_tcp(contact: &Contact) -> io::Result<(Self, Rendezvous)> {
        let (ip, host) = choose_address(contact)?;
        // Port 0 leaves the choice to the kernel.
        let (low, high) = contact.srun_ports.unwrap_or((0, 0));
        let listener = bind_in_range(ip, low, high)?;
        // All the nodes of a large step connect at once.
        listen(&listener, Backlog::MAXALLOWABLE)?;
        listener.set_nonblocking(true)?;
        let rendezvous = Rendezvous::Tcp {
            host,
            port: listener.local_addr()?.port(),
            takes_tls: true,
        };
        Ok((Self::Tcp(listener), rendezvous))
    }

    /// For as long as the runtime lives, sends an `Event::Connected` for each supervisor that
    /// knows the secret.
    pub fn start_accepting(self, secret: Secret, events: EventSender) -> io::Result<()> {
        // Each node takes a descriptor.
        if let Ok((_, hard_limit)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit);
        }
        match self {
            Self::Local(listener) => {
                let listener = tokio::net::UnixListener::from_std(listener)?;
                tokio::spawn(accept_local(listener, secret, events));
            }
            Self::Tcp(listener) => {
                let tls = Acceptor::new(&secret)?;
                let listener = tokio::net::TcpListener::from_std(listener)?;
                tokio::spawn(accept_tcp(listener, tls, secret, events));
            }
        }
        Ok(())
    }
}

/// The address to bind, and the name or address that the nodes are told.
///
/// Nodes are assumed to reach this host by the address from which it reaches the controller.
fn choose_address(contact: &Contact) -> io::Result<(IpAddr, String)> {
    let Some(controller) = contact.controllers.first() else {
        return Err(io::Error::other("no SlurmctldHost is set"));
    };
    let controller = controller.address.as_str();
    let local_ip = (controller, contact.controller_port)
        .to_socket_addrs()?
        .filter_map(source_ip_towards)
        .min_by_key(IpAddr::is_ipv6)
        .ok_or_else(|| io::Error::other(format!("no route to {controller}")))?;
    // On the controller's host, its name often resolves to loopback, while on the nodes it resolves
    // to the real address. So listen on every address, and give the nodes the name.
    let is_host_name = controller != "localhost" && controller.parse::<IpAddr>().is_err();
    if local_ip.is_loopback() && is_host_name {
        return Ok((wildcard_like(local_ip), controller.to_owned()));
    }
    Ok((local_ip, local_ip.to_string()))
}

/// The local address that the kernel would use to reach `target`.
fn source_ip_towards(target: SocketAddr) -> Option<IpAddr> {
    let probe = UdpSocket::bind((wildcard_like(target.ip()), 0)).ok()?;
    // Connecting a datagram socket sends nothing.
    probe.connect(target).ok()?;
    Some(probe.local_addr().ok()?.ip())
}

fn wildcard_like(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

/// Tries each port of the range. It starts at a random one, so that many sruns do not all try the
/// same ports.
fn bind_in_range(ip: IpAddr, low: u16, high: u16) -> io::Result<TcpListener> {
    let port_count = u32::from(high.saturating_sub(low)) + 1;
    let offset = u32::from_be_bytes(slalom_protocol::random()) % port_count;
    let first = low + offset as u16;
    for port in (first..=high).chain(low..first) {
        match TcpListener::bind((ip, port)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            result => return result,
        }
    }
    Err(io::ErrorKind::AddrInUse.into())
}

async fn accept_local(listener: tokio::net::UnixListener, secret: Secret, events: EventSender) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let no_handshake = async { Ok(Box::new(socket) as Stream) };
        tokio::spawn(authenticate(no_handshake, secret.clone(), events.clone()));
    }
}

async fn accept_tcp(
    listener: tokio::net::TcpListener,
    tls: Acceptor,
    secret: Secret,
    events: EventSender,
) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let tls = tls.clone();
        let handshake = async move { tls.accept(socket).await };
        tokio::spawn(authenticate(handshake, secret.clone(), events.clone()));
    }
}
