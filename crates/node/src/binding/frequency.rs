//! `--cpu-freq`: sets the frequency of a step's CPUs through sysfs, and puts it back.
//!
//! What a CPU had is kept in the spool, under the name of the last step that changed it. So steps
//! that overlap restore what was there before the first of them, and an agent can restore for a
//! supervisor that was killed.

use std::collections::BTreeSet;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use slalom_model::{IndexSet, StepKey};
use slalom_protocol::step::frequency::{Frequency, Speed};

/// The one governor that holds a speed.
const FIXED_GOVERNOR: &str = "userspace";
/// The files of a cpufreq folder, in the order of writing. The lower limit comes twice, since older
/// kernels refuse one above the upper limit.
const SETTINGS: [&str; 5] = [
    "scaling_governor",
    "scaling_min_freq",
    "scaling_max_freq",
    "scaling_min_freq",
    "scaling_setspeed",
];
/// The position in [`SETTINGS`] of the write that may be refused for that.
const FIRST_LOWER_LIMIT: usize = 1;

fn read(folder: &Path, name: &str) -> io::Result<String> {
    Ok(fs::read_to_string(folder.join(name))?.trim().to_owned())
}

/// The speed that the CPU of this cpufreq folder has for `speed`. A driver that lists no speeds
/// takes any between its limits.
fn kilohertz(speed: Speed, folder: &Path) -> io::Result<u32> {
    let number = |name| read(folder, name)?.parse::<u32>().map_err(io::Error::other);
    let low = number("cpuinfo_min_freq")?;
    let high = number("cpuinfo_max_freq")?;
    let listed = read(folder, "scaling_available_frequencies").unwrap_or_default();
    let mut steps: Vec<u32> = listed
        .split_whitespace()
        .filter_map(|step| step.parse().ok())
        .collect();
    steps.sort_unstable();
    if steps.is_empty() {
        if let Speed::Kilohertz(wanted) = speed {
            return Ok(wanted.min(high).max(low));
        }
        steps = (0..=10)
            .map(|tenths| low + (u64::from(high.saturating_sub(low)) * tenths / 10) as u32)
            .collect();
    }
    let last = steps.len() - 1;
    let position = match speed {
        Speed::Kilohertz(wanted) => steps
            .partition_point(|step| *step <= wanted)
            .saturating_sub(1),
        // Low, Medium, Highm1 and High.
        Speed::Level(0) => 0,
        Speed::Level(1) => last / 2,
        Speed::Level(2) => last.saturating_sub(1),
        Speed::Level(_) => last,
    };
    Ok(steps[position])
}

/// Writes a value for each of [`SETTINGS`], but for those that are empty. It goes on after a
/// failure, and returns the first.
fn write_settings(folder: &Path, values: &[&str]) -> io::Result<()> {
    let mut outcome = Ok(());
    for (position, (name, value)) in SETTINGS.iter().zip(values).enumerate() {
        if value.is_empty() {
            continue;
        }
        let written = fs::write(folder.join(name), value);
        if position != FIRST_LOWER_LIMIT {
            outcome = outcome.and(written);
        }
    }
    outcome
}

/// The values for [`SETTINGS`]. A speed is held by its governor, or else by a range of one speed.
fn settings_for(frequency: &Frequency, folder: &Path) -> io::Result<[String; 5]> {
    let speeds = frequency
        .speeds
        .iter()
        .map(|speed| kilohertz(*speed, folder))
        .collect::<io::Result<Vec<_>>>()?;
    let governor = frequency.governor.clone().unwrap_or_default();
    let offered = read(folder, "scaling_available_governors")?;
    let is_offered = |governor: &str| offered.split_whitespace().any(|name| name == governor);
    if !governor.is_empty() && !is_offered(&governor) {
        return Err(io::Error::other(format!(
            "the kernel has only the governors {offered}"
        )));
    }
    let keep = String::new;
    let text = |speed: u32| speed.to_string();
    Ok(match speeds[..] {
        [] => [governor, keep(), keep(), keep(), keep()],
        [speed] if is_offered(FIXED_GOVERNOR) => [
            FIXED_GOVERNOR.to_owned(),
            keep(),
            keep(),
            keep(),
            text(speed),
        ],
        [speed] => [keep(), text(speed), text(speed), text(speed), keep()],
        [low, high, ..] => [
            governor,
            text(low.min(high)),
            text(high),
            text(low.min(high)),
            keep(),
        ],
    })
}

/// The folder's path and its present value for each of [`SETTINGS`], one to a line.
fn present_settings(folder: &Path) -> String {
    // Only a governor that holds a speed has one to show; the others say `<unsupported>`.
    let value = |name: &str| {
        read(folder, name)
            .ok()
            .filter(|value| !value.starts_with('<'))
            .unwrap_or_default()
    };
    format!("{}\n{}", folder.display(), SETTINGS.map(value).join("\n"))
}

/// The frequency settings of a host's CPUs.
pub struct CpuFrequencies {
    cpus: PathBuf,
    /// It has a file for each cpufreq folder that is changed: a line that names the last step, and
    /// then the original [`present_settings`].
    saved: PathBuf,
}

impl CpuFrequencies {
    pub fn new(root: &Path, spool: &Path) -> Self {
        Self {
            cpus: root.join("sys/devices/system/cpu"),
            saved: spool.join("frequencies"),
        }
    }

    pub fn set(&self, step: StepKey, cpus: &IndexSet, frequency: &Frequency) -> io::Result<()> {
        // CPUs that have one clock share a folder.
        let folders = cpus
            .iter()
            .map(|cpu| self.cpus.join(format!("cpu{cpu}/cpufreq")).canonicalize());
        let folders = folders.collect::<io::Result<BTreeSet<_>>>().map_err(|_| {
            io::Error::other("the kernel does not control the frequency of its CPUs")
        })?;
        for folder in folders {
            let wanted = settings_for(frequency, &folder)?;
            let file = self.saved.join(folder.to_string_lossy().replace('/', "-"));
            let earlier = fs::read_to_string(&file)
                .ok()
                .and_then(|text| Some(text.split_once('\n')?.1.to_owned()));
            let original = earlier.unwrap_or_else(|| present_settings(&folder));
            // The umask is the job owner's, and root writes wherever these files say.
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.saved)?;
            fs::write(&file, format!("{}\n{original}", step_line(step)))?;
            write_settings(&folder, &wanted.each_ref().map(String::as_str))?;
        }
        Ok(())
    }

    /// Restores the CPUs that `step` was the last to change.
    pub fn restore(&self, step: StepKey) {
        let Ok(entries) = fs::read_dir(&self.saved) else {
            return;
        };
        for entry in entries.flatten() {
            let file = entry.path();
            let text = fs::read_to_string(&file).unwrap_or_default();
            if let [last, folder, values @ ..] = &text.lines().collect::<Vec<_>>()[..]
                && *last == step_line(step)
            {
                let _ = write_settings(Path::new(folder), values);
                let _ = fs::remove_file(&file);
            }
        }
    }
}

fn step_line(step: StepKey) -> String {
    format!("{step} {}", step.attempt.number)
}

#[cfg(test)]
mod tests {
    use slalom_model::{Attempt, JobId, StepId};

    use super::*;

    #[test]
    fn steps_that_overlap_restore_what_was_there_before_the_first() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("sys/devices/system/cpu/cpu1/cpufreq");
        fs::create_dir_all(&folder).unwrap();
        let described = [
            ("cpuinfo_min_freq", "1000"),
            ("cpuinfo_max_freq", "4000"),
            ("scaling_available_frequencies", "4000 3000 2000 1000"),
            (
                "scaling_available_governors",
                "ondemand userspace performance",
            ),
        ];
        let original = ["ondemand", "1000", "4000", "1000", "<unsupported>"];
        for (name, value) in described
            .into_iter()
            .chain(SETTINGS.into_iter().zip(original))
        {
            fs::write(folder.join(name), value).unwrap();
        }
        let clocks = CpuFrequencies::new(root.path(), root.path());
        let step = |number| StepKey {
            attempt: Attempt {
                job: JobId(1),
                number: 0,
            },
            step: StepId::Numbered(number),
        };
        let set =
            |number, typed: &str| clocks.set(step(number), &(1..2).into(), &typed.parse().unwrap());
        let now = || SETTINGS.map(|name| read(&folder, name).unwrap());
        set(0, "2500").unwrap();
        assert_eq!(now(), ["userspace", "1000", "4000", "1000", "2000"]);
        set(1, "medium-highm1:performance").unwrap();
        clocks.restore(step(0));
        assert_eq!(now()[..3], ["performance", "2000", "3000"]);
        clocks.restore(step(1));
        assert_eq!(now()[..3], original[..3]);
        assert!(set(2, "powersave").is_err());
        assert!(
            clocks
                .set(step(3), &(0..1).into(), &"low".parse().unwrap())
                .is_err()
        );
    }
}
