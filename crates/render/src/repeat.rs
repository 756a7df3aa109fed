//! What squeue and sinfo do round their tables: the lines above them, and `--iterate`.

use std::time::Duration;

use slalom_client::{Client, connect};
use slalom_console::{Failure, output};
use slalom_options::Given;

use super::layout::Format;
use super::time::Clock;

/// The options that decide what surrounds the table.
#[derive(Default)]
pub struct Frame {
    pub no_header: bool,
    pub long: bool,
    /// The value of `-M`.
    pub clusters: Option<String>,
    interval: Option<Duration>,
}

impl Frame {
    /// Takes `--iterate`. `preface` is what the command's error line has before the option.
    pub fn iterate(&mut self, given: &Given, preface: &str) -> Result<(), Failure> {
        let Ok(seconds @ 1..) = given.text().parse::<u32>() else {
            return Err(
                Failure::error(format_args!("{preface}--iterate={}", given.text()))
                    .hint("--iterate takes a number of seconds"),
            );
        };
        self.interval = Some(Duration::from_secs(seconds.into()));
        Ok(())
    }

    /// Connects to the cluster, which `--clusters` must name if it is given.
    pub fn client(&self) -> Result<Client, Failure> {
        let client = connect::client()?;
        if let Some(names) = &self.clusters {
            connect::check_clusters(&client, names).map_err(|failure| {
                let name = output::name();
                failure.then(format_args!(
                    "{name}: fatal: Could not get cluster information"
                ))
            })?;
        }
        Ok(client)
    }

    /// Refuses `--long` beside a typed format.
    pub fn check(&self, format: Option<&Format>) -> Result<(), Failure> {
        if self.long && format.is_some_and(|format| format.typed) {
            return Err(Failure::fatal(
                "Options -o(--format) and -l(--long) are mutually exclusive. Please remove one and retry.",
            ));
        }
        Ok(())
    }

    /// Reports once, or again and again until the command is interrupted.
    pub fn repeat(&self, mut report: impl FnMut() -> Result<(), Failure>) -> Result<u8, Failure> {
        loop {
            report()?;
            let Some(interval) = self.interval else {
                return Ok(0);
            };
            output::line("");
            std::thread::sleep(interval);
        }
    }

    /// Prints the time and the cluster's name, where the options call for them.
    pub fn open_table(&self, clock: &Clock, cluster: &str) {
        if !self.no_header && (self.long || self.interval.is_some()) {
            output::line(clock.banner());
        }
        if !self.no_header && self.clusters.is_some() {
            output::line(format_args!("CLUSTER: {cluster}"));
        }
    }
}
