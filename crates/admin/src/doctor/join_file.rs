//! Whether this host has joined its cluster or has a join file to do so, and whether that secret
//! is safe here.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use slalom_transport::{JOIN_FILE, Uplink, is_join_file};

use super::finding::{Finding, fault, ok, unknown};
use super::host::Host;
use crate::init::{CONFIG_FOLDER, FETCHED_SLURM_CONF};
use crate::runtime;

const READ_OR_WRITE_BY_OTHERS: u32 = 0o066;

const MAKE_A_NEW_ONE: &str =
    "delete slalom.join from StateSaveLocation, and restart slurmctld for a new one";

pub fn check(host: &Host) -> Vec<Finding> {
    if !host.config.mode.uses_network {
        return vec![ok("this cluster needs none")];
    }
    let controllers_original = host.config.state_dir.join(JOIN_FILE);
    let mut paths = vec![controllers_original, path_of_copy(host)];
    paths.dedup();
    paths.retain(|path| !is_absent(path));
    if paths.is_empty() {
        return vec![explain_absence(host)];
    }
    paths.iter().map(|path| check_file(host, path)).collect()
}

fn is_absent(path: &Path) -> bool {
    path.metadata()
        .is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn explain_absence(host: &Host) -> Finding {
    if host.is_controller {
        return fault("there is none", "start slurmctld, which makes it");
    }
    match &host.controller {
        Ok(_) => ok("this host has joined, and no longer needs it"),
        Err(cause) if cause.contains("join") => {
            fault("there is none, and this host needs it", advise_copy(host))
        }
        Err(_) => unknown("there is none, which is right if this host has joined before"),
    }
}

/// Where this host's copy belongs: beside slurm.conf, unless that is fetched anew after each boot.
fn path_of_copy(host: &Host) -> PathBuf {
    let slurm_conf = host.config.site.path();
    if slurm_conf == Path::new(FETCHED_SLURM_CONF) {
        Path::new(CONFIG_FOLDER).join(JOIN_FILE)
    } else {
        slurm_conf.with_file_name(JOIN_FILE)
    }
}

/// The command that brings this host the right join file.
fn advise_copy(host: &Host) -> String {
    let name = &host.name;
    let command = match &host.node {
        Some(node) if slalom_controller::is_compute_node(&host.config, &node.name) => {
            "slalom join-file".to_owned()
        }
        Some(node) => format!("slalom join-file {}", node.host),
        None => format!("slalom join-file {name}"),
    };
    format!(
        "on the controller's host, `{command} | ssh {name} 'umask 077; cat > {}'`",
        path_of_copy(host).display()
    )
}

fn check_file(host: &Host, path: &Path) -> Finding {
    let file = path.display();
    if let Ok(metadata) = path.metadata()
        && metadata.mode() & READ_OR_WRITE_BY_OTHERS != 0
    {
        return fault(
            format!("other users can get at {file}, and with it act as anyone"),
            format!("`chmod 600 {file}`; if it may have been read, {MAKE_A_NEW_ONE}"),
        );
    }
    if File::open(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        let text = format!("{file} is private, as it should be; root can check it");
        return unknown(text);
    }

    let is_original = host.is_controller && path.starts_with(&host.config.state_dir);
    let remedy = if is_original {
        MAKE_A_NEW_ONE.to_owned()
    } else {
        advise_copy(host)
    };
    if !is_join_file(path) {
        return fault(format!("{file} is not a whole join file"), remedy);
    }
    if let Err(cause) = &host.controller
        && cause.contains("refused")
        && cause.contains("join file")
    {
        return fault(format!("{file} does not admit this host"), remedy);
    }
    match try_on_controller(host, path) {
        Ok(()) => ok(format!("{file} is private, and is this cluster's")),
        // This is how TLS reports a certificate from another authority.
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            let text = format!("{file} is not that of the controller at {error}");
            fault(text, remedy)
        }
        Err(_) => unknown(format!(
            "{file} is private and whole, but no controller answers to compare it with"
        )),
    }
}

/// Finds out whether the controller's certificate is from the authority that the join file names.
fn try_on_controller(host: &Host, join_file: &Path) -> io::Result<()> {
    let uplink = Uplink::new(host.config.contact(), &host.name, Path::new("/"));
    runtime::single_threaded()?.block_on(uplink.try_join_file(join_file))
}
