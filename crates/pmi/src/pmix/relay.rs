//! Relays the tasks' connections from the port in their variables to the one that libpmix chose.
//!
//! Anybody on the host can reach that port. A client's first message names its world, which only
//! the step knows, so a connection without the name neither starts libpmix nor reaches it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::linux::net::TcpStreamExt;
use std::sync::Arc;
use std::time::Duration;

const OPENING_LIMIT_BYTES: usize = 4096;
const OPENING_TIMEOUT: Duration = Duration::from_secs(30);
/// After running out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const COPY_BUFFER_BYTES: usize = 32 << 10;

/// Never returns. `target` is called only for a connection that has named the world.
///
/// Each connection has a thread. The open-file limit bounds them, and one that says nothing is
/// closed after [`OPENING_TIMEOUT`].
pub fn run(listener: &TcpListener, world: &str, target: impl Fn() -> Option<SocketAddr> + Sync) {
    std::thread::scope(|scope| {
        for accepted in listener.incoming() {
            match accepted {
                Ok(task) => drop(
                    std::thread::Builder::new().spawn_scoped(scope, || serve(task, world, &target)),
                ),
                Err(_) => std::thread::sleep(ACCEPT_PAUSE),
            }
        }
    });
}

fn serve(
    mut task: TcpStream,
    world: &str,
    target: &impl Fn() -> Option<SocketAddr>,
) -> io::Result<()> {
    let mut opening = [0; OPENING_LIMIT_BYTES];
    let mut length = 0;
    task.set_read_timeout(Some(OPENING_TIMEOUT))?;
    while !opening[..length]
        .windows(world.len())
        .any(|window| window == world.as_bytes())
    {
        if length == OPENING_LIMIT_BYTES {
            return Ok(());
        }
        match task.read(&mut opening[length..])? {
            0 => return Ok(()),
            count => length += count,
        }
    }
    task.set_read_timeout(None)?;
    let mut server = TcpStream::connect(target().ok_or(io::ErrorKind::NotConnected)?)?;
    task.set_nodelay(true).and(server.set_nodelay(true))?;
    server.write_all(&opening[..length])?;
    let task = Arc::new(task);
    let server = Arc::new(server);
    let (from, to) = (server.clone(), task.clone());
    std::thread::Builder::new().spawn(move || copy(&from, &to))?;
    copy(&task, &server);
    Ok(())
}

/// Copies until either end closes, and then shuts `to` down.
fn copy(mut from: &TcpStream, mut to: &TcpStream) {
    let mut buffer = vec![0; COPY_BUFFER_BYTES];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..count]).is_ok()
    {
        // libpmix leaves Nagle's algorithm on, so a delayed acknowledgement would hold its next
        // message for 40 ms.
        let _ = from.set_quickack(true);
    }
    let _ = to.shutdown(Shutdown::Both);
}
