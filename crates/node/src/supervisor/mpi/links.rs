//! A supervisor's connections with its parent and its children in the step's tree. Each end first
//! proves itself with the step's secret, and over TCP they use TLS.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::rc::Rc;
use std::time::Duration;

use nix::poll::PollFlags;
use slalom_pmi::{Exchange, Message};
use slalom_protocol::frame;
use slalom_protocol::step::{Greeting, Party, Rendezvous, Secret, World};
use slalom_transport::step::{Acceptor, StepSocket};

use super::Ready;
use super::channel::{FRAME_LIMIT_BYTES, FrameChannel};
use crate::supervisor::srun_link::dial;

/// The most connections that have not said who they are. One more replaces the oldest.
const UNAUTHENTICATED_LIMIT: usize = 32;

pub struct TreeLinks {
    host: usize,
    secret: Secret,
    /// Open until every child has connected.
    listener: Option<Listener>,
    /// Accepted connections whose greeting has not come.
    unauthenticated: VecDeque<FrameChannel>,
    /// The connection to the parent, until its greeting has come.
    unauthenticated_parent: Option<FrameChannel>,
    /// By host. Each is here from the start, so that frames can be queued before it is connected.
    neighbours: BTreeMap<usize, FrameChannel>,
}

/// The host whose link has broken.
pub struct LostNeighbour(pub usize);

enum Listener {
    Local(UnixListener),
    Tcp(TcpListener),
}

impl Listener {
    /// `local` is the address from which this host reaches srun.
    fn bind(srun: &Rendezvous, local: Option<IpAddr>) -> io::Result<(Self, Rendezvous)> {
        let (Rendezvous::Tcp { host, .. }, Some(local)) = (srun, local) else {
            let name = format!(
                "slalom/tree/{:x}",
                u128::from_be_bytes(slalom_protocol::random())
            );
            let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
            listener.set_nonblocking(true)?;
            return Ok((Self::Local(listener), Rendezvous::Local(name)));
        };
        // On srun's own host, its name may stand for loopback, and for its real address on the
        // others.
        let is_known_by_name =
            local.is_loopback() && host != "localhost" && host.parse::<IpAddr>().is_err();
        let any = if local.is_ipv4() {
            IpAddr::from(Ipv4Addr::UNSPECIFIED)
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let (bound, host) = if is_known_by_name {
            (any, host.clone())
        } else {
            (local, local.to_string())
        };
        let listener = TcpListener::bind((bound, 0))?;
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

    fn descriptor(&self) -> BorrowedFd<'_> {
        match self {
            Self::Local(listener) => listener.as_fd(),
            Self::Tcp(listener) => listener.as_fd(),
        }
    }

    fn accept(&self, secret: &Secret) -> io::Result<StepSocket> {
        match self {
            Self::Local(listener) => {
                let (socket, _) = listener.accept()?;
                socket.set_nonblocking(true)?;
                Ok(StepSocket::plain(socket.into()))
            }
            Self::Tcp(listener) => {
                let (socket, _) = listener.accept()?;
                socket.set_nonblocking(true)?;
                socket.set_nodelay(true)?;
                Ok(StepSocket::accepted(socket.into(), Acceptor::new(secret)?))
            }
        }
    }
}

impl TreeLinks {
    /// Starts to listen for this host's children. Also returns the address for them.
    pub fn open(
        world: &World,
        host: usize,
        secret: Secret,
        srun: &Rendezvous,
        local: Option<IpAddr>,
    ) -> io::Result<(Self, Rendezvous)> {
        let (listener, address) = Listener::bind(srun, local)?;
        let neighbours = world
            .children(host)
            .chain(World::parent(host))
            .map(|other| (other, FrameChannel::default()));
        let has_children = !world.children(host).is_empty();
        let links = Self {
            host,
            secret,
            listener: has_children.then_some(listener),
            unauthenticated: VecDeque::new(),
            unauthenticated_parent: None,
            neighbours: neighbours.collect(),
        };
        Ok((links, address))
    }

    /// The first frame for host `to`. Its proof serves only that direction of that link.
    fn greeting(&self, to: usize) -> Rc<[u8]> {
        let proof = self
            .secret
            .proof(Party::Neighbour, &format!("{} {to}", self.host));
        frame::encode(&Greeting {
            node: self.host.to_string(),
            proof,
        })
        .into()
    }

    pub fn connect_to_parent(&mut self, address: &Rendezvous, timeout: Duration) -> io::Result<()> {
        let Some(parent) = World::parent(self.host) else {
            return Ok(());
        };
        let mut channel = FrameChannel::new(dial(address, &self.secret, timeout)?);
        channel.queue(self.greeting(parent));
        self.unauthenticated_parent = Some(channel);
        Ok(())
    }

    pub fn send(&mut self, neighbours: &[usize], message: &Message) {
        let frame: Rc<[u8]> = frame::encode(message).into();
        for neighbour in neighbours {
            if let Some(channel) = self.neighbours.get_mut(neighbour) {
                channel.queue(frame.clone());
            }
        }
    }

    /// Fails for a neighbour that has stopped reading.
    pub fn flush(&mut self) -> Result<(), LostNeighbour> {
        for (neighbour, channel) in &mut self.neighbours {
            channel.flush();
            if channel.is_over_limit() {
                return Err(LostNeighbour(*neighbour));
            }
        }
        for channel in self
            .unauthenticated
            .iter_mut()
            .chain(&mut self.unauthenticated_parent)
        {
            channel.flush();
        }
        Ok(())
    }

    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let listener = self
            .listener
            .iter()
            .map(|listener| (listener.descriptor(), PollFlags::POLLIN));
        listener.chain(
            self.neighbours
                .values()
                .chain(&self.unauthenticated)
                .chain(&self.unauthenticated_parent)
                .filter_map(FrameChannel::interest),
        )
    }

    /// Accepts and authenticates connections, and passes the neighbours' messages to the exchange.
    pub fn read(
        &mut self,
        ready: &Ready,
        buffer: &mut [u8],
        exchange: &mut Exchange,
    ) -> Result<(), LostNeighbour> {
        if let Some(listener) = &self.listener
            && ready.contains(&listener.descriptor().as_raw_fd())
            && let Ok(socket) = listener.accept(&self.secret)
        {
            let excess = self
                .unauthenticated
                .len()
                .saturating_sub(UNAUTHENTICATED_LIMIT);
            self.unauthenticated.drain(..excess);
            self.unauthenticated.push_back(FrameChannel::new(socket));
        }
        for channel in std::mem::take(&mut self.unauthenticated) {
            let still_waiting = self.read_greeting(channel, ready, buffer);
            self.unauthenticated.extend(still_waiting);
        }
        if let Some(channel) = self.unauthenticated_parent.take()
            && let Some(parent) = World::parent(self.host)
        {
            self.unauthenticated_parent = self.read_greeting(channel, ready, buffer);
            if self.unauthenticated_parent.is_none() && self.neighbours[&parent].socket.is_none() {
                return Err(LostNeighbour(parent));
            }
        }
        for (&neighbour, channel) in &mut self.neighbours {
            if !channel.is_among(ready) {
                continue;
            }
            let is_open = channel.fill(buffer);
            loop {
                match channel.inbox.take(FRAME_LIMIT_BYTES) {
                    Ok(Some(message)) => exchange.receive(neighbour, message),
                    Ok(None) if is_open => break,
                    Ok(None) | Err(_) => return Err(LostNeighbour(neighbour)),
                }
            }
        }
        Ok(())
    }

    /// Returns the channel if its greeting is still to come.
    fn read_greeting(
        &mut self,
        mut channel: FrameChannel,
        ready: &Ready,
        buffer: &mut [u8],
    ) -> Option<FrameChannel> {
        let is_open = !channel.is_among(ready) || channel.fill(buffer);
        let Some(greeting) = channel
            .inbox
            .take(frame::UNAUTHENTICATED_LIMIT_BYTES)
            .ok()?
        else {
            return is_open.then_some(channel);
        };
        self.authenticate(channel, &greeting);
        None
    }

    /// Makes `channel` a neighbour's link, if the greeting proves that it is from one that has none
    /// yet.
    fn authenticate(&mut self, mut channel: FrameChannel, Greeting { node, proof }: &Greeting) {
        let direction = format!("{node} {}", self.host);
        if !self.secret.accepts(*proof, Party::Neighbour, &direction) {
            return;
        }
        let Ok(neighbour) = node.parse::<usize>() else {
            return;
        };
        // A child has a higher number than its parent, and greets first.
        if neighbour > self.host {
            channel.queue(self.greeting(neighbour));
        }
        let Some(link) = self
            .neighbours
            .get_mut(&neighbour)
            .filter(|link| link.socket.is_none())
        else {
            return;
        };
        channel.queue_all_of(std::mem::take(link));
        *link = channel;
        let mut children = self.neighbours.range(self.host..);
        if children.all(|(_, child)| child.socket.is_some()) {
            self.listener = None;
        }
    }
}
