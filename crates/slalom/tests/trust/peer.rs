//! The other end of the controller's sockets, for what no command would send.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use slalom_config::{Contact, Site};
use slalom_model::Refusal;
use slalom_protocol::{Opening, Peer, Reply, Request, frame};
use slalom_transport::local;

use crate::harness::Cluster;

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));

pub type Tls = StreamOwned<ClientConnection, TcpStream>;

/// `conf` is relative to the working folder.
pub fn contact(cluster: &Cluster, conf: &str) -> Contact {
    Contact::read(&Site::Cluster(cluster.path(conf).canonicalize().unwrap())).unwrap()
}

/// To the controller's socket, or to that of a relay.
pub fn connect(contact: &Contact) -> UnixStream {
    let stream = local::connect(contact).unwrap();
    stream.set_read_timeout(TIMEOUT).unwrap();
    stream
}

/// The first reply. The outer error is for a connection that ends without one.
pub fn ask(
    stream: &mut (impl Read + Write),
    opening: &Opening,
) -> io::Result<Result<Reply, Refusal>> {
    frame::write(stream, opening)?;
    hear(stream)
}

pub fn hear(stream: &mut impl Read) -> io::Result<Result<Reply, Refusal>> {
    Ok(match frame::read(stream, frame::NO_LIMIT)? {
        Reply::Refused(refusal) => Err(refusal),
        reply => Ok(reply),
    })
}

/// A host that calls the TLS port.
pub struct Host {
    tls: Arc<ClientConfig>,
    port: u16,
}

fn fields(cluster: &Cluster, file: &str) -> Vec<Vec<u8>> {
    cluster
        .read(file)
        .split_whitespace()
        .skip(1)
        .map(|word| hex::decode(word).unwrap())
        .collect()
}

impl Host {
    /// With the certificate and key that are in `file` now, or with none.
    pub fn new(cluster: &Cluster, file: Option<&str>) -> Self {
        let mut roots = RootCertStore::empty();
        roots
            .add(fields(cluster, "../state/slalom.join").remove(1).into())
            .unwrap();
        #[expect(deprecated, reason = "ring is what the daemons use")]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        let tls = match file.map(|file| fields(cluster, file)) {
            Some(own) => {
                let key = PrivatePkcs8KeyDer::from(own[2].clone());
                builder
                    .with_client_auth_cert(vec![own[1].clone().into()], key.into())
                    .unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        Self {
            tls: tls.into(),
            port: contact(cluster, "../slurm.conf").controller_port,
        }
    }

    pub fn node(cluster: &Cluster, name: &str) -> Self {
        Self::new(
            cluster,
            Some(&format!("../spool/{name}/member.certificate")),
        )
    }

    pub fn connect(&self) -> Tls {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket
            .set_read_timeout(TIMEOUT)
            .and(socket.set_nodelay(true))
            .unwrap();
        let session =
            ClientConnection::new(self.tls.clone(), "controller.slalom".try_into().unwrap());
        StreamOwned::new(session.unwrap(), socket)
    }

    /// Passes a request on as that user's.
    pub fn relay(&self, uid: u32, request: Request) -> io::Result<Tls> {
        let (mut stream, mut bytes) = (
            self.connect(),
            frame::encode(&Opening::Relay(Peer { uid, gid: uid })),
        );
        frame::append(&mut bytes, &Opening::Request(request));
        stream.write_all(&bytes).map(|()| stream)
    }

    pub fn call(&self, uid: u32, request: Request) -> Result<Reply, Refusal> {
        hear(&mut self.relay(uid, request).unwrap()).unwrap()
    }
}

/// Starts a sackd as on another host: with a spool of its own, and no sight of the controller's
/// socket or folder. Commands reach it with `SLURM_CONF=login/slurm.conf`.
pub fn start_login_host(cluster: &mut Cluster, wrapper: &str) {
    cluster.output(
        "mkdir login; sed -e 's|/state$|/nowhere|; s|/spool/.*|/login-spool|' $SLURM_CONF > login/slurm.conf; \
         slalom join-file $(uname -n | cut -d. -f1) > login/slalom.join",
    );
    cluster.start_daemon(&format!("{wrapper} sackd -D -f login/slurm.conf"));
    cluster.await_success("SLURM_CONF=login/slurm.conf sinfo");
}
