//! Passes the commands of this host on to the controller, and vouches for who ran them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use slalom_config::Contact;
use slalom_model::Fault;
use slalom_wire::local::{self, Door};
use slalom_wire::{Opening, Reply, Uplink, frame};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

/// How often to look whether another agent of this host has given up the door.
const DOOR_INTERVAL: Duration = Duration::from_secs(3);

/// Never returns.
pub async fn serve(contact: Contact, uplink: Arc<Uplink>) {
    let open = || {
        let listener = local::listen(&contact, Door::Relay)?;
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener)
    };
    let listener = loop {
        match open() {
            Ok(listener) => break listener,
            Err(_) => sleep(DOOR_INTERVAL).await,
        }
    };
    tracing::info!("relaying this host's commands");
    let mut commands = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((command, _)) => drop(commands.spawn(relay(command, uplink.clone()))),
                // Out of descriptors: the command waits in the backlog.
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
            Some(_) = commands.join_next() => {}
        }
    }
}

async fn relay(mut command: UnixStream, uplink: Arc<Uplink>) -> io::Result<()> {
    let opening = Opening::Relay(local::peer(&command)?);
    let connected = async {
        let mut controller = uplink.connect().await?;
        frame::send(&mut controller, &opening).await.map(|()| controller)
    };
    match connected.await {
        Ok(mut controller) => tokio::io::copy_bidirectional(&mut command, &mut controller).await.map(drop),
        Err(error) => {
            let refusal = Fault::UNREACHABLE.because(format!("this host's relay cannot reach the controller: {error}"));
            frame::send(&mut command, &Reply::Refused(refusal)).await?;
            // A command reads only once it has written, so its request must not meet a closed socket.
            tokio::io::copy(&mut command, &mut tokio::io::sink()).await.map(drop)
        }
    }
}
