//! A user's own cluster, which needs no slurm.conf: its daemon, and the commands that manage it.
//!
//! The daemon is a controller and an agent in one background process. Start reading at [`daemon`].
//! Any of Slurm's commands starts it on demand, through [`slalom_client::personal`], and all that
//! it keeps is in one state folder. `slalom stop` ends it until the next command. `slalom enable`
//! hands it to the user's systemd, and `slalom disable` takes it back.

pub mod daemon;
pub(crate) mod disable;
pub(crate) mod enable;
mod node_name;
pub(crate) mod stop;

use std::path::{Path, PathBuf};

use nix::unistd::{User, geteuid};
use slalom_client::Client;
use slalom_config::{Config, Contact, Site, short_host_name};
use slalom_console::Failure;
use slalom_model::Hardware;

/// The configuration of the personal cluster in that folder.
pub(crate) fn config(state_folder: &Path, hardware: Hardware) -> Config {
    let node_name = node_name::last_used(state_folder);
    let mut config = Config::personal(state_folder, &node_name, &user_name(), hardware);
    // The node may have kept the name that the host had earlier.
    let host = short_host_name();
    config.controllers[0].name.clone_from(&host);
    config.nodes[0].host = host;
    config
}

/// The calling user's name, or their uid if it has no name.
pub(crate) fn user_name() -> String {
    match User::from_uid(geteuid()) {
        Ok(Some(user)) => user.name,
        Ok(None) | Err(_) => geteuid().to_string(),
    }
}

/// Whether a step still runs, going by the spool. That needs no daemon.
fn has_running_steps(state_folder: &Path) -> bool {
    slalom_node::has_running_steps(&spool_folder(state_folder))
}

fn spool_folder(state_folder: &Path) -> PathBuf {
    let config = Config::personal(state_folder, "", "", Hardware::default());
    config.agent.spool_dir
}

/// A client for `slalom enable` and `slalom disable`, which refuse any other kind of cluster.
fn client_if_personal(site: &Site) -> Result<Client, Failure> {
    if let Site::Cluster(slurm_conf) = site {
        let file = slurm_conf.display();
        let hint = format!("{file} describes a cluster whose daemons its administrator starts");
        return Err(Failure::error("this is not a personal cluster").hint(hint));
    }
    Ok(Client::new(Contact::read(site)?))
}
