//! A supervisor's connections with its parent and its children in the step's tree. Each end first proves itself with
//! the step's secret, and over TCP they use TLS.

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
use slalom_protocol::step::World;
use slalom_protocol::step::{Greeting, Party, Rendezvous, Secret};
use slalom_transport::step::{Acceptor, StepSocket};

use super::Ready;
use super::channel::FrameChannel;
use crate::supervisor::srun_link::dial;

/// Connections that have not said who they are. One more takes the place of the oldest.
const STRANGERS_LIMIT: usize = 32;
const FRAME_LIMIT_BYTES: u32 = 1 << 30;

pub struct TreeLinks {
    host: usize,
    secret: Secret,
    /// Until every child has come.
    listener: Option<Listener>,
    strangers: VecDeque<FrameChannel>,
    /// The parent, until it has proved itself.
    called: Option<FrameChannel>,
    neighbours: BTreeMap<usize, FrameChannel>,
}

enum Listener {
    Local(UnixListener),
    Tcp(TcpListener),
}

impl Listener {
    /// `own` is the address from which this host reaches srun.
    fn bind(srun: &Rendezvous, own: Option<IpAddr>) -> io::Result<(Self, Rendezvous)> {
        let (Rendezvous::Tcp { host, .. }, Some(own)) = (srun, own) else {
            let name = format!(
                "slalom/tree/{:x}",
                u128::from_be_bytes(slalom_protocol::random())
            );
            let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
            return listener
                .set_nonblocking(true)
                .map(|()| (Self::Local(listener), Rendezvous::Local(name)));
        };
        // This is srun's host, whose name stands for loopback here and for its real address on the others.
        let is_named = own.is_loopback() && host != "localhost" && host.parse::<IpAddr>().is_err();
        let any = if own.is_ipv4() {
            IpAddr::from(Ipv4Addr::UNSPECIFIED)
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let (bound, host) = if is_named {
            (any, host.clone())
        } else {
            (own, own.to_string())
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
    pub fn open(
        world: &World,
        host: usize,
        secret: Secret,
        srun: &Rendezvous,
        own: Option<IpAddr>,
    ) -> io::Result<(Self, Rendezvous)> {
        let (listener, address) = Listener::bind(srun, own)?;
        let neighbours = world
            .children(host)
            .chain(World::parent(host))
            .map(|other| (other, FrameChannel::default()));
        let listener = Some(listener).filter(|_| !world.children(host).is_empty());
        let (neighbours, strangers) = (neighbours.collect(), VecDeque::new());
        Ok((
            Self {
                host,
                secret,
                listener,
                strangers,
                called: None,
                neighbours,
            },
            address,
        ))
    }

    /// A proof serves one direction of one link.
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

    pub fn call_parent(&mut self, address: &Rendezvous, timeout: Duration) -> io::Result<()> {
        let Some(parent) = World::parent(self.host) else {
            return Ok(());
        };
        let mut channel = FrameChannel::on(dial(address, &self.secret, timeout)?);
        channel.outbox.push_back(self.greeting(parent));
        self.called = Some(channel);
        Ok(())
    }

    pub fn send(&mut self, neighbours: &[usize], message: &Message) {
        let frame: Rc<[u8]> = frame::encode(message).into();
        let chosen = self
            .neighbours
            .iter_mut()
            .filter(|(neighbour, _)| neighbours.contains(neighbour));
        chosen.for_each(|(_, channel)| channel.outbox.push_back(frame.clone()));
    }

    pub fn flush(&mut self) {
        self.neighbours
            .values_mut()
            .chain(&mut self.strangers)
            .chain(&mut self.called)
            .for_each(FrameChannel::flush);
    }

    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let listener = self
            .listener
            .iter()
            .map(|listener| (listener.descriptor(), PollFlags::POLLIN));
        listener.chain(
            self.neighbours
                .values()
                .chain(&self.strangers)
                .chain(&self.called)
                .filter_map(FrameChannel::interest),
        )
    }

    /// An error names the neighbour that has gone.
    pub fn read(
        &mut self,
        ready: &Ready,
        buffer: &mut [u8],
        exchange: &mut Exchange,
    ) -> Result<(), usize> {
        let listener = self
            .listener
            .as_ref()
            .filter(|listener| ready.contains(&listener.descriptor().as_raw_fd()));
        if let Some(Ok(socket)) = listener.map(|listener| listener.accept(&self.secret)) {
            self.strangers
                .drain(..self.strangers.len().saturating_sub(STRANGERS_LIMIT));
            self.strangers.push_back(FrameChannel::on(socket));
        }
        for stranger in std::mem::take(&mut self.strangers) {
            let unheard = self.hear(stranger, ready, buffer);
            self.strangers.extend(unheard);
        }
        if let (Some(called), Some(parent)) = (self.called.take(), World::parent(self.host)) {
            self.called = self.hear(called, ready, buffer);
            if self.called.is_none() && self.neighbours[&parent].socket.is_none() {
                return Err(parent);
            }
        }
        for (neighbour, channel) in self
            .neighbours
            .iter_mut()
            .filter(|(_, channel)| channel.is_among(ready))
        {
            let is_open = channel.fill(buffer);
            while let Some(message) = channel.inbox.take(FRAME_LIMIT_BYTES).or(Err(*neighbour))? {
                exchange.receive(*neighbour, message);
            }
            is_open.then_some(()).ok_or(*neighbour)?;
        }
        Ok(())
    }

    /// Gives it back if its greeting is still to come.
    fn hear(
        &mut self,
        mut channel: FrameChannel,
        ready: &Ready,
        buffer: &mut [u8],
    ) -> Option<FrameChannel> {
        let is_open = !channel.is_among(ready) || channel.fill(buffer);
        let Some(greeting) = channel.inbox.take(frame::STRANGER_LIMIT_BYTES).ok()? else {
            return is_open.then_some(channel);
        };
        self.admit(channel, &greeting);
        None
    }

    fn admit(&mut self, mut channel: FrameChannel, Greeting { node, proof }: &Greeting) {
        let is_proven =
            self.secret
                .accepts(*proof, Party::Neighbour, &format!("{node} {}", self.host));
        let Some(neighbour) = node.parse().ok().filter(|_| is_proven) else {
            return;
        };
        if neighbour > self.host {
            channel.outbox.push_back(self.greeting(neighbour));
        }
        let Some(place) = self
            .neighbours
            .get_mut(&neighbour)
            .filter(|place| place.socket.is_none())
        else {
            return;
        };
        channel.outbox.append(&mut place.outbox);
        *place = channel;
        if self
            .neighbours
            .range(self.host..)
            .all(|(_, child)| child.socket.is_some())
        {
            self.listener = None;
        }
    }
}
