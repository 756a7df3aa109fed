//! Whether the configured ports lead to Slalom's daemons, which answer a liveness probe there.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use slalom_config::Config;

use super::finding::{Finding, Severity, fault, ok, warning};
use super::host::Host;

const TIMEOUT: Duration = Duration::from_secs(3);
const LIVENESS_REQUEST: &[u8] = b"GET /livez HTTP/1.1\r\nHost: slalom\r\nConnection: close\r\n\r\n";
const LIVE_STATUS_LINE: &[u8] = b"HTTP/1.1 204";

pub fn check(host: &Host) -> Vec<Finding> {
    if !host.config.mode.uses_network {
        return vec![ok("this cluster's daemon opens none")];
    }
    let mut findings = probe_controllers(&host.config);
    if let Some(node) = &host.node
        && node.port > 0
        && host.connected_node().is_some()
    {
        let finding = probe("slurmd", &node.address, node.port, "SlurmdPort");
        // Only health probes use an agent's port.
        findings.push(finding.at_most_a_warning());
    }
    if let Some((first, last)) = host.config.agent.srun_ports {
        findings.push(check_srun_ports(first, last));
    }
    findings
}

fn probe_controllers(config: &Config) -> Vec<Finding> {
    let port = config.controller_port;
    let findings: Vec<Finding> = config
        .controllers
        .iter()
        .map(|controller| probe("slurmctld", &controller.address, port, "SlurmctldPort"))
        .collect();
    let one_answers = findings
        .iter()
        .any(|finding| finding.severity == Severity::Ok);
    if !one_answers {
        return findings;
    }
    // The cluster works as long as one controller does.
    findings
        .into_iter()
        .map(Finding::at_most_a_warning)
        .collect()
}

fn check_srun_ports(first: u16, last: u16) -> Finding {
    let has_free_port = (first..=last).any(|port| TcpListener::bind(("127.0.0.1", port)).is_ok());
    if has_free_port {
        ok(format!("srun has a free port in {first}-{last}"))
    } else {
        let text = format!("srun has no free port in {first}-{last}");
        warning(text, "widen SrunPortRange")
    }
}

/// `key` is the one in slurm.conf that sets the port.
fn probe(daemon: &str, host: &str, port: u16, key: &str) -> Finding {
    let Ok(addresses) = (host, port).to_socket_addrs() else {
        return fault(
            format!("{host} has no address"),
            "add it to DNS or /etc/hosts, or give its address in slurm.conf",
        );
    };
    match connect_to_any(addresses) {
        Ok(stream) if answers_as_live(&stream).unwrap_or(false) => {
            ok(format!("{daemon} answers at {host}:{port}"))
        }
        Ok(_) => fault(
            format!("what has {host}:{port} does not answer as {daemon}"),
            format!("`ss -tlnp` on {host} names the program; stop it, or choose another {key}"),
        ),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fault(
            format!("nothing listens at {host}:{port}"),
            format!("start {daemon} on {host}; if it runs, let this host through its firewall"),
        ),
        Err(error) => fault(
            format!("{host}:{port} cannot be reached: {}", error.kind()),
            format!(
                "see that {host} is up, and that no firewall keeps this host from TCP port {port}"
            ),
        ),
    }
}

/// The first connection that succeeds, or else the last error.
fn connect_to_any(addresses: impl Iterator<Item = SocketAddr>) -> io::Result<TcpStream> {
    let mut last_error = io::Error::from(ErrorKind::NotFound);
    for address in addresses {
        match TcpStream::connect_timeout(&address, TIMEOUT) {
            Ok(stream) => return Ok(stream),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

fn answers_as_live(mut stream: &TcpStream) -> io::Result<bool> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(LIVENESS_REQUEST)?;
    let mut status_line = [0; LIVE_STATUS_LINE.len()];
    stream.read_exact(&mut status_line)?;
    Ok(status_line == LIVE_STATUS_LINE)
}
