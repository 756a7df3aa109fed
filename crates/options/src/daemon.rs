//! The options that every daemon takes.

use std::path::PathBuf;

use slalom_config::DaemonFiles;

use crate::{Row, Takes, advisory, flag, standard, valued};

#[derive(Default)]
pub struct Options {
    pub foreground: bool,
    pub conf: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    pub verbosity: u8,
}

impl Options {
    /// The configured files, with `-L` in place of the log.
    pub fn files(&self, configured: &DaemonFiles) -> DaemonFiles {
        DaemonFiles {
            log_file: self.log_file.clone().or(configured.log_file.clone()),
            ..configured.clone()
        }
    }
}

impl AsMut<Options> for Options {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

pub fn rows<T: AsMut<Options>>() -> Vec<Row<T>> {
    let stay = |options: &mut T, _: &_| {
        options.as_mut().foreground = true;
        Ok(())
    };
    let mut rows = vec![
        flag(
            "foreground",
            "stay in the foreground, and log to standard error too",
            stay,
        )
        .short('D'),
        flag(
            "systemd",
            "stay in the foreground, for a service manager",
            stay,
        ),
        valued(
            "conf-file",
            "FILE",
            "the slurm.conf to read",
            |options: &mut T, given| {
                options.as_mut().conf = Some(given.raw().into());
                Ok(())
            },
        )
        .short('f'),
        valued(
            "log-file",
            "FILE",
            "where to log",
            |options: &mut T, given| {
                options.as_mut().log_file = Some(given.raw().into());
                Ok(())
            },
        )
        .short('L'),
        flag(
            "verbose",
            "log more; may be repeated",
            |options: &mut T, _| {
                options.as_mut().verbosity = options.as_mut().verbosity.saturating_add(1);
                Ok(())
            },
        )
        .short('v'),
        advisory(
            "chdir",
            Takes::Nothing,
            "the daemons keep no files in their working directory",
        )
        .short('s'),
    ];
    rows.extend(standard(true));
    rows
}
