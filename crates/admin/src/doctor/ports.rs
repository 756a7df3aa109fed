//! Whether the configured ports lead to Slalom's daemons, which answer a probe there.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::{Finding, Grade, Patient, fault, warning, well};

const PATIENCE: Duration = Duration::from_secs(3);

pub fn check(patient: &Patient) -> Vec<Finding> {
    if patient.config.site.private_folder().is_some() {
        return vec![well("this cluster's daemon opens none")];
    }
    let config = &patient.config;
    let controllers = config.controllers.iter();
    let mut findings: Vec<Finding> = controllers
        .map(|host| {
            probe(
                "slurmctld",
                &host.address,
                config.controller_port,
                "SlurmctldPort",
            )
        })
        .collect();
    // One controller is enough to go on with.
    if findings.iter().any(|finding| finding.grade == Grade::Well) {
        findings = findings.into_iter().map(soften).collect();
    }
    // Only health probes use an agent's port.
    if let Some(node) = patient
        .node
        .as_ref()
        .filter(|node| node.port > 0 && patient.connected_node().is_some())
    {
        findings.push(soften(probe(
            "slurmd",
            &node.address,
            node.port,
            "SlurmdPort",
        )));
    }
    if let Some((first, last)) = config.agent.srun_ports {
        findings.push(
            match (first..=last).any(|port| TcpListener::bind(("127.0.0.1", port)).is_ok()) {
                true => well(format_args!("srun has a free port in {first}-{last}")),
                false => warning(
                    format_args!("srun has no free port in {first}-{last}"),
                    "widen SrunPortRange",
                ),
            },
        );
    }
    findings
}

fn soften(finding: Finding) -> Finding {
    if finding.grade == Grade::Fault {
        Finding {
            grade: Grade::Warning,
            ..finding
        }
    } else {
        finding
    }
}

fn probe(daemon: &str, host: &str, port: u16, key: &str) -> Finding {
    let Ok(addresses) = (host, port).to_socket_addrs() else {
        return fault(
            format_args!("{host} has no address"),
            "add it to DNS or /etc/hosts, or give its address in slurm.conf",
        );
    };
    let mut connected = Err(io::ErrorKind::NotFound.into());
    for address in addresses {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
    }
    match connected.map(is_live) {
        Ok(Ok(true)) => well(format_args!("{daemon} answers at {host}:{port}")),
        Ok(_) => fault(
            format_args!("what has {host}:{port} does not answer as {daemon}"),
            format_args!(
                "`ss -tlnp` on {host} names the program; stop it, or choose another {key}"
            ),
        ),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fault(
            format_args!("nothing listens at {host}:{port}"),
            format_args!(
                "start {daemon} on {host}; if it runs, let this host through its firewall"
            ),
        ),
        Err(error) => fault(
            format_args!("{host}:{port} cannot be reached: {}", error.kind()),
            format_args!(
                "see that {host} is up, and that no firewall keeps this host from TCP port {port}"
            ),
        ),
    }
}

fn is_live(mut stream: TcpStream) -> io::Result<bool> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET /livez HTTP/1.1\r\nHost: slalom\r\nConnection: close\r\n\r\n")?;
    let mut status = [0; 12];
    stream
        .read_exact(&mut status)
        .map(|()| &status == b"HTTP/1.1 204")
}
