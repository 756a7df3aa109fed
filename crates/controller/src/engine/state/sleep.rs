//! Counts a sleep of the machine as a suspension of its jobs, if the whole cluster is that machine.
//!
//! The kernel tells only how long it has slept since it booted. The total that has been counted is
//! saved together with the jobs, so a sleep counts once, also if a commit fails or no controller
//! was running when it happened.

use nix::time::{ClockId, clock_gettime};
use slalom_config::Config;
use slalom_model::Timestamp;

use super::State;

pub(super) struct Sleep {
    /// Only then do the jobs sleep when the controller does.
    is_one_machine: bool,
    /// The part of the machine's total that the jobs' records account for.
    counted_seconds: Option<i64>,
}

impl Sleep {
    pub fn new(config: &Config, counted_seconds: Option<i64>) -> Self {
        Self {
            is_one_machine: is_one_machine(config),
            counted_seconds,
        }
    }

    pub fn reconfigure(&mut self, config: &Config) {
        self.is_one_machine = is_one_machine(config);
    }
}

impl State {
    pub fn count_sleep(&mut self, total_seconds: i64, now: Timestamp) {
        if !self.sleep.is_one_machine {
            return;
        }
        match self
            .sleep
            .counted_seconds
            .map(|counted| total_seconds - counted)
        {
            // One second less is rounding.
            Some(-1 | 0) => return,
            Some(seconds @ 1..) => {
                tracing::info!(
                    "the machine slept for {seconds} seconds, which counts as a suspension of its jobs"
                );
                self.scheduler.count_sleep(seconds, now);
            }
            // The cluster is new, or the machine has booted and its total has begun anew.
            _ => {}
        }
        self.sleep.counted_seconds = Some(total_seconds);
        self.commit.slept_seconds = Some(total_seconds);
    }
}

/// How long the machine has slept since it booted.
///
/// CLOCK_BOOTTIME counts that time and CLOCK_MONOTONIC does not, and setting the date moves
/// neither.
pub(crate) fn machine_slept_seconds() -> i64 {
    // In this order, a delay between the two readings can only make the result too small.
    let with_sleep = clock_gettime(ClockId::CLOCK_BOOTTIME);
    let without_sleep = clock_gettime(ClockId::CLOCK_MONOTONIC);
    match (with_sleep, without_sleep) {
        (Ok(with_sleep), Ok(without_sleep)) => (with_sleep - without_sleep).tv_sec().max(0),
        _ => 0,
    }
}

/// Whether every node is on the host of the only controller.
fn is_one_machine(config: &Config) -> bool {
    if !config.mode.uses_network {
        return true;
    }
    let [controller] = &config.controllers[..] else {
        return false;
    };
    let short = |name: &str| name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let own_names = [
        short(&controller.name),
        short(&slalom_config::short_host_name()),
        "localhost".to_owned(),
    ];
    config
        .nodes
        .iter()
        .all(|node| own_names.contains(&short(&node.host)))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn jobs_sleep_with_the_controller_only_if_no_other_host_takes_part() {
        let is_one = |lines: &str| {
            let text = format!("ClusterName=c\nSlurmctldHost=head\n{lines}\n");
            is_one_machine(
                &Config::from_files(Path::new("/absent"), &[("slurm.conf".into(), text.into())])
                    .unwrap(),
            )
        };
        assert!(is_one("NodeName=head"));
        assert!(is_one("NodeName=n[1-2] NodeHostname=localhost"));
        assert!(!is_one("NodeName=head\nNodeName=elsewhere"));
        assert!(!is_one("SlurmctldHost=standby\nNodeName=head"));
    }
}
