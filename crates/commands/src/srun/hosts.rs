//! srun's connections with the supervisors of its step.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, ToSocketAddrs, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{Backlog, listen};
use slalom_config::Contact;
use slalom_console::Failure;
use slalom_model::IndexSet;
use slalom_protocol::frame;
use slalom_protocol::step::{
    FRAME_LIMIT_BYTES, Greeting, Party, Rendezvous, Secret, TaskEvent, ToSrun,
};
use slalom_transport::Stream;
use slalom_transport::step::{Acceptor, Inbox};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::console::Console;
use super::session::Event;

/// How long a connection may take to say who it is.
const GREETING_PATIENCE: Duration = Duration::from_secs(30);
/// After a failed accept, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub enum Listener {
    Local(UnixListener),
    Tcp(TcpListener),
}

/// A supervisor that has proved itself.
pub struct Arrival {
    pub node: String,
    stream: Stream,
    inbox: Inbox,
}

pub enum HostEvent {
    Tasks(IndexSet, TaskEvent),
    Pids(Vec<(u32, i32)>),
    Mpi(slalom_protocol::step::MpiNews),
    InputTaken(u64),
    Finished,
    Broken,
}

impl Listener {
    pub fn bind(contact: &Contact) -> Result<(Self, Rendezvous), Failure> {
        let bound = match contact.site.private_folder() {
            Some(_) => Self::local(),
            None => Self::tcp(contact),
        };
        bound.map_err(|error| {
            let failure = Failure::error(format_args!(
                "unable to initialize step launch listening socket: {error}"
            ));
            let range = contact
                .srun_ports
                .filter(|_| error.kind() == io::ErrorKind::AddrInUse);
            range.iter().fold(failure, |failure, (low, high)| {
                failure.hint(format_args!("SrunPortRange={low}-{high} is used up"))
            })
        })
    }

    fn local() -> io::Result<(Self, Rendezvous)> {
        let name = format!(
            "slalom/srun/{:x}",
            u128::from_be_bytes(slalom_protocol::random())
        );
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        Ok((Self::Local(listener), Rendezvous::Local(name)))
    }

    /// Nodes are taken to reach this host by the address from which it reaches the controller.
    fn tcp(contact: &Contact) -> io::Result<(Self, Rendezvous)> {
        let controller = &contact
            .controllers
            .first()
            .ok_or_else(|| io::Error::other("no SlurmctldHost is set"))?
            .address;
        let any = |ip: IpAddr| {
            if ip.is_ipv4() {
                IpAddr::from(Ipv4Addr::UNSPECIFIED)
            } else {
                Ipv6Addr::UNSPECIFIED.into()
            }
        };
        let route = |target: std::net::SocketAddr| {
            // Connecting a datagram socket sends nothing.
            let probe = UdpSocket::bind((any(target.ip()), 0)).ok()?;
            probe
                .connect(target)
                .and_then(|()| probe.local_addr())
                .ok()
                .map(|own| own.ip())
        };
        let routes = (controller.as_str(), contact.controller_port)
            .to_socket_addrs()?
            .filter_map(route);
        let own = routes
            .min_by_key(IpAddr::is_ipv6)
            .ok_or_else(|| io::Error::other(format!("no route to {controller}")))?;
        // A host's own name often stands for loopback here, and for its real address on the nodes.
        let is_own_name =
            own.is_loopback() && controller != "localhost" && controller.parse::<IpAddr>().is_err();
        let (bound, host) = if is_own_name {
            (any(own), controller.clone())
        } else {
            (own, own.to_string())
        };
        let (low, high) = contact.srun_ports.unwrap_or((0, 0));
        let first = low
            + (u32::from_be_bytes(slalom_protocol::random())
                % (u32::from(high.saturating_sub(low)) + 1)) as u16;
        let mut ports = (first..=high)
            .chain(low..first)
            .map(|port| TcpListener::bind((bound, port)));
        let is_taken = |tried: &io::Result<_>| matches!(tried, Err(error) if error.kind() == io::ErrorKind::AddrInUse);
        let listener = ports
            .find(|tried| !is_taken(tried))
            .unwrap_or(Err(io::ErrorKind::AddrInUse.into()))?;
        listen(&listener, Backlog::MAXALLOWABLE)?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        Ok((
            Self::Tcp(listener),
            Rendezvous::Tcp {
                host,
                port,
                takes_tls: true,
            },
        ))
    }

    /// Announces each supervisor that knows the secret, for as long as the runtime lives.
    pub fn admit(self, secret: Secret, events: UnboundedSender<Event>) -> io::Result<()> {
        if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        }
        match self {
            Self::Local(listener) => {
                tokio::spawn(accept_local(
                    tokio::net::UnixListener::from_std(listener)?,
                    secret,
                    events,
                ));
            }
            Self::Tcp(listener) => {
                let acceptor = Acceptor::new(&secret)?;
                tokio::spawn(accept_tcp(
                    tokio::net::TcpListener::from_std(listener)?,
                    acceptor,
                    secret,
                    events,
                ));
            }
        }
        Ok(())
    }
}

async fn accept_local(
    listener: tokio::net::UnixListener,
    secret: Secret,
    events: UnboundedSender<Event>,
) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        tokio::spawn(greet(
            async { Ok(Box::new(socket) as Stream) },
            secret.clone(),
            events.clone(),
        ));
    }
}

async fn accept_tcp(
    listener: tokio::net::TcpListener,
    acceptor: Acceptor,
    secret: Secret,
    events: UnboundedSender<Event>,
) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let acceptor = acceptor.clone();
        tokio::spawn(greet(
            async move { acceptor.accept(socket).await },
            secret.clone(),
            events.clone(),
        ));
    }
}

async fn greet(
    handshake: impl Future<Output = io::Result<Stream>>,
    secret: Secret,
    events: UnboundedSender<Event>,
) {
    let mut inbox = Inbox::default();
    let greeting = async {
        let mut stream = handshake.await?;
        let greeting = inbox
            .receive(&mut stream, frame::STRANGER_LIMIT_BYTES)
            .await?;
        io::Result::Ok((stream, greeting))
    };
    let greeted = tokio::time::timeout(GREETING_PATIENCE, greeting).await;
    if let Ok(Ok((stream, Greeting { node, proof }))) = greeted
        && secret.accepts(proof, Party::Supervisor, &node)
    {
        let _ = events.send(Event::Arrived(Arrival {
            node,
            stream,
            inbox,
        }));
    }
}

impl Arrival {
    /// Carries frames both ways until the supervisor is done, and then closes.
    pub async fn serve(
        mut self,
        host: usize,
        mut frames: UnboundedReceiver<Arc<[u8]>>,
        console: Console,
        events: UnboundedSender<Event>,
    ) {
        let (mut reader, mut writer) = tokio::io::split(self.stream);
        let tell = |event| drop(events.send(Event::Host(host, event)));
        let writing = async {
            while let Some(frame) = frames.recv().await
                && writer.write_all(&frame).await.is_ok()
                && writer.flush().await.is_ok()
            {}
            // What the supervisor has sent is still to be read.
            std::future::pending().await
        };
        let reading = async {
            loop {
                match self.inbox.receive(&mut reader, FRAME_LIMIT_BYTES).await {
                    Ok(ToSrun::Output {
                        rank,
                        channel,
                        bytes,
                    }) => console.output(rank, channel, bytes.0).await,
                    Ok(ToSrun::Diagnostic(line)) => console.notice(line),
                    Ok(ToSrun::Tasks { ranks, event }) => {
                        ranks
                            .iter()
                            .filter(|_| event == TaskEvent::Drained)
                            .for_each(|rank| console.end_of(rank));
                        tell(HostEvent::Tasks(ranks, event));
                    }
                    Ok(ToSrun::InputTaken(count)) => tell(HostEvent::InputTaken(count)),
                    Ok(ToSrun::Pids(pids)) => tell(HostEvent::Pids(pids)),
                    Ok(ToSrun::Mpi(news)) => tell(HostEvent::Mpi(news)),
                    Ok(ToSrun::Finished) => return HostEvent::Finished,
                    Err(_) => return HostEvent::Broken,
                }
            }
        };
        tell(tokio::select! {
            last = reading => last,
            never = writing => never,
        });
    }
}
