//! `--conf-server`: the configuration comes from the controller, and is kept where this host's
//! commands look for it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use slalom_config::{Contact, ControllerHost, Site};
use slalom_model::Bytes;
use slalom_protocol::{Opening, Reply, unexpected_reply};
use slalom_transport::Uplink;

const DEFAULT_PORT: u16 = 6817;
const DEFAULT_FOLDER: &str = "/run/slurm/conf";
/// Keys must outlast a reboot, which the default folder does not.
const DEFAULT_KEYS_FOLDER: &str = "/var/lib/slalom";
const JOIN_FOLDER: &str = "/etc/slurm";

#[derive(Clone)]
pub struct ConfServer {
    folder: PathBuf,
    uplink: Arc<Uplink>,
}

/// Reads `HOST`, `HOST:PORT` or `[ADDRESS]:PORT`. Of a list it reads the first, whose port is that
/// of all.
fn host_and_port(servers: &str) -> Option<(&str, u16)> {
    let server = servers.split(',').next()?.trim();
    let (host, port) = match server.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, port.parse().ok()?)
        }
        _ => (server, DEFAULT_PORT),
    };
    Some((host.trim_matches(['[', ']']), port)).filter(|(host, _)| !host.is_empty())
}

impl ConfServer {
    /// `member` is the name to join under. A `folder` of the user's choice holds the keys too, and
    /// may hold the join file.
    pub fn new(servers: &str, folder: Option<&Path>, member: &str) -> anyhow::Result<Self> {
        let (_, port) = host_and_port(servers)
            .with_context(|| format!("{servers:?} is not HOST or HOST:PORT"))?;
        let hosts = servers.split(',').filter_map(host_and_port);
        let keys = folder
            .unwrap_or(Path::new(DEFAULT_KEYS_FOLDER))
            .join(format!("keys-{member}"));
        let keys = std::path::absolute(keys)?;
        let folder = std::path::absolute(folder.unwrap_or(Path::new(DEFAULT_FOLDER)))?;
        for needed in [&folder, &keys] {
            fs::create_dir_all(needed)
                .with_context(|| format!("cannot create {}", needed.display()))?;
        }
        // The uplink looks for the join file in the state folder, and then beside slurm.conf.
        let contact = Contact {
            hooks: Default::default(),
            launching: Default::default(),
            site: Site::Cluster(Path::new(JOIN_FOLDER).join("slurm.conf")),
            mode: slalom_config::Mode::Cluster.settings(),
            cluster_name: String::new(),
            controllers: hosts
                .map(|(host, _)| ControllerHost {
                    name: host.to_owned(),
                    address: host.to_owned(),
                })
                .collect(),
            controller_port: port,
            state_dir: folder.clone(),
            daemon_users: Vec::new(),
            message_timeout_seconds: 10,
            srun_ports: None,
            mpi_default: Default::default(),
        };
        Ok(Self {
            folder,
            uplink: Arc::new(Uplink::new(contact, member, &keys)),
        })
    }

    pub fn conf_file(&self) -> PathBuf {
        self.folder.join("slurm.conf")
    }

    pub(super) fn uplink(&self) -> Arc<Uplink> {
        self.uplink.clone()
    }

    /// Fetches and saves the configuration, in one try.
    pub async fn fetch(&self) -> anyhow::Result<()> {
        match self.uplink.open(&Opening::Configuration).await? {
            (_, Reply::Files(files)) => self.save(&files),
            _ => Err(unexpected_reply().into()),
        }
    }

    /// Like [`Self::fetch`], but a failure is only logged. Returns whether it worked.
    pub(super) async fn refresh(&self) -> bool {
        let fetched = self.fetch().await;
        if let Err(error) = &fetched {
            tracing::debug!("cannot fetch the configuration: {error:#}");
        }
        fetched.is_ok()
    }

    /// Writes the files that have changed, each by a rename, so that a command never sees half of
    /// one.
    pub(super) fn save(&self, files: &[(String, Bytes)]) -> anyhow::Result<()> {
        for (name, content) in files {
            if !Path::new(name)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            {
                bail!(
                    "the controller's configuration includes {name}, which is outside the folder of slurm.conf"
                );
            }
            let path = self.folder.join(name);
            if fs::read(&path).is_ok_and(|kept| kept == content.0) {
                continue;
            }
            let draft = self.folder.join(format!(".draft-{}", std::process::id()));
            let write = || {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(&draft, &content.0)?;
                fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
                fs::rename(&draft, &path)
            };
            write().with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_a_host_with_or_without_a_port() {
        assert_eq!(host_and_port("head"), Some(("head", DEFAULT_PORT)));
        assert_eq!(host_and_port("head:7000,spare:7001"), Some(("head", 7000)));
        assert_eq!(host_and_port("[::1]:7000"), Some(("::1", 7000)));
        assert_eq!(host_and_port("::1"), Some(("::1", DEFAULT_PORT)));
        assert_eq!(
            [host_and_port("head:port"), host_and_port(":7000")],
            [None, None]
        );
    }

    #[test]
    fn fetched_files_stay_inside_their_folder() {
        let root = tempfile::tempdir().unwrap();
        let server = ConfServer::new("127.0.0.1", Some(&root.path().join("conf")), "n1").unwrap();
        server
            .save(&[("parts/nodes.conf".into(), "x".into())])
            .unwrap();
        assert_eq!(
            fs::read(root.path().join("conf/parts/nodes.conf")).unwrap(),
            b"x"
        );
        assert!(server.save(&[("../outside".into(), "x".into())]).is_err());
        assert!(!root.path().join("outside").exists());
    }
}
