//! Whether this host has joined, or has what it takes, and whether the secret is safe here.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use slalom_transport::{JOIN_FILE, Uplink, is_join_file};

use super::{Finding, Patient, fault, unknown, well};
use crate::init::{FETCHED_CONF, FOLDER};

const RENEW: &str =
    "delete slalom.join from StateSaveLocation, and restart slurmctld for a new one";

pub fn check(patient: &Patient) -> Vec<Finding> {
    if patient.config.site.private_folder().is_some() {
        return vec![well("this cluster needs none")];
    }
    let mut paths = vec![
        patient.config.state_dir.join(JOIN_FILE),
        place_of_copy(patient),
    ];
    paths.dedup();
    paths.retain(|path| {
        !path
            .metadata()
            .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    });
    let mut findings: Vec<Finding> = paths.iter().map(|path| examine(patient, path)).collect();
    if findings.is_empty() {
        findings.push(match &patient.heard {
            _ if patient.is_controller => fault("there is none", "start slurmctld, which makes it"),
            Ok(_) => well("this host has joined, and no longer needs it"),
            Err(cause) if cause.contains("join") => {
                fault("there is none, and this host needs it", copy(patient))
            }
            Err(_) => unknown("there is none, which is right if this host has joined before"),
        });
    }
    findings
}

/// Beside slurm.conf, unless that is fetched anew after each boot.
fn place_of_copy(patient: &Patient) -> PathBuf {
    let conf = patient.config.site.path();
    if conf == Path::new(FETCHED_CONF) {
        Path::new(FOLDER).join(JOIN_FILE)
    } else {
        conf.with_file_name(JOIN_FILE)
    }
}

fn copy(patient: &Patient) -> String {
    let (host, file) = (&patient.host, place_of_copy(patient));
    let command = match &patient.node {
        Some(node) if slalom_controller::is_compute_node(&patient.config, &node.name) => {
            "slalom join-file".to_owned()
        }
        Some(node) => format!("slalom join-file {}", node.host),
        None => format!("slalom join-file {host}"),
    };
    format!(
        "on the controller's host, `{command} | ssh {host} 'umask 077; cat > {}'`",
        file.display()
    )
}

fn examine(patient: &Patient, path: &Path) -> Finding {
    let shown = path.display();
    if path.metadata().is_ok_and(|file| file.mode() & 0o066 != 0) {
        let text = format!("other users can get at {shown}, and with it act as anyone");
        return fault(
            text,
            format_args!("`chmod 600 {shown}`; if it may have been read, {RENEW}"),
        );
    }
    let mend = if path.starts_with(&patient.config.state_dir) && patient.is_controller {
        RENEW.to_owned()
    } else {
        copy(patient)
    };
    if File::open(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        return unknown(format_args!(
            "{shown} is private, as it should be; root can check it"
        ));
    }
    if !is_join_file(path) {
        return fault(format_args!("{shown} is not a whole join file"), mend);
    }
    if patient
        .heard
        .as_ref()
        .is_err_and(|cause| cause.contains("refused") && cause.contains("join file"))
    {
        return fault(format_args!("{shown} does not admit this host"), mend);
    }
    let uplink = Uplink::new(patient.config.contact(), &patient.host, Path::new("/"));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    match runtime.and_then(|runtime| runtime.block_on(uplink.try_join_file(path))) {
        Ok(()) => well(format_args!("{shown} is private, and is this cluster's")),
        // As TLS reports a certificate from another authority.
        Err(error) if error.kind() == io::ErrorKind::InvalidData => fault(
            format_args!("{shown} is not that of the controller at {error}"),
            mend,
        ),
        Err(_) => unknown(format_args!(
            "{shown} is private and whole, but no controller answers to compare it with"
        )),
    }
}
