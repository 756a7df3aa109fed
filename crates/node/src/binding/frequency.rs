//! `--cpu-freq`: sets the frequency of a step's CPUs through sysfs, and puts it back.
//!
//! What a CPU had is kept in the spool, under the name of the last step that changed it. So steps that overlap restore
//! what was there before the first of them, and an agent can restore for a supervisor that was killed.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use slalom_model::{IndexSet, StepKey};
use slalom_protocol::step::frequency::{Frequency, Speed};

/// The one governor that holds a speed.
const FIXED: &str = "userspace";
/// In the order of writing. The lower limit comes twice, since older kernels refuse one above the upper limit.
const SETTINGS: [&str; 5] = [
    "scaling_governor",
    "scaling_min_freq",
    "scaling_max_freq",
    "scaling_min_freq",
    "scaling_setspeed",
];

fn read(folder: &Path, name: &str) -> io::Result<String> {
    Ok(fs::read_to_string(folder.join(name))?.trim().to_owned())
}

/// A driver that lists no speeds takes any between its limits.
fn kilohertz(speed: Speed, folder: &Path) -> io::Result<u32> {
    let number = |name| read(folder, name)?.parse::<u32>().map_err(io::Error::other);
    let (low, high) = (number("cpuinfo_min_freq")?, number("cpuinfo_max_freq")?);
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
    Ok(match speed {
        Speed::Kilohertz(wanted) => {
            steps[steps
                .partition_point(|step| *step <= wanted)
                .saturating_sub(1)]
        }
        Speed::Level(level) => steps[[0, last / 2, last.saturating_sub(1), last][level.min(3)]],
    })
}

/// An empty value is left alone.
fn write_all(folder: &Path, values: &[&str]) -> io::Result<()> {
    let mut outcome = Ok(());
    for (place, (name, value)) in SETTINGS
        .iter()
        .zip(values)
        .enumerate()
        .filter(|(_, (_, value))| !value.is_empty())
    {
        let written = fs::write(folder.join(name), value);
        outcome = if place == 1 {
            outcome
        } else {
            outcome.and(written)
        };
    }
    outcome
}

/// The values for [`SETTINGS`]. A speed is held by its governor, or else by a range of one speed.
fn settings(frequency: &Frequency, folder: &Path) -> io::Result<[String; 5]> {
    let speeds = frequency
        .speeds
        .iter()
        .map(|speed| kilohertz(*speed, folder))
        .collect::<io::Result<Vec<_>>>()?;
    let (governor, offered) = (
        frequency.governor.clone().unwrap_or_default(),
        read(folder, "scaling_available_governors")?,
    );
    let is_offered = |name: &str| offered.split_whitespace().any(|own| own == name);
    if !governor.is_empty() && !is_offered(&governor) {
        return Err(io::Error::other(format!(
            "the kernel has only the governors {offered}"
        )));
    }
    let (no, text) = (String::new, |speed: u32| speed.to_string());
    Ok(match speeds[..] {
        [] => [governor, no(), no(), no(), no()],
        [speed] if is_offered(FIXED) => [FIXED.to_owned(), no(), no(), no(), text(speed)],
        [speed] => [no(), text(speed), text(speed), text(speed), no()],
        [low, high, ..] => [
            governor,
            text(low.min(high)),
            text(high),
            text(low.min(high)),
            no(),
        ],
    })
}

/// The clocks of a host's CPUs.
pub struct CpuFrequencies {
    cpus: PathBuf,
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
        let folders = folders.collect::<io::Result<std::collections::BTreeSet<_>>>();
        for folder in folders.map_err(|_| {
            io::Error::other("the kernel does not control the frequency of its CPUs")
        })? {
            let wanted = settings(frequency, &folder)?;
            let file = self.saved.join(folder.to_string_lossy().replace('/', "-"));
            // Only a governor that holds a speed has one to show; the others say `<unsupported>`.
            let value = |name: &str| {
                read(&folder, name)
                    .ok()
                    .filter(|value| !value.starts_with('<'))
                    .unwrap_or_default()
            };
            let earlier = fs::read_to_string(&file)
                .ok()
                .and_then(|text| Some(text.split_once('\n')?.1.to_owned()));
            let original = earlier.unwrap_or_else(|| {
                format!("{}\n{}", folder.display(), SETTINGS.map(value).join("\n"))
            });
            // The umask is the job owner's, and root writes wherever these files say.
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.saved)?;
            fs::write(&file, format!("{}\n{original}", owner(step)))?;
            write_all(&folder, &wanted.each_ref().map(String::as_str))?;
        }
        Ok(())
    }

    pub fn restore(&self, step: StepKey) {
        for file in fs::read_dir(&self.saved)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
        {
            let text = fs::read_to_string(&file).unwrap_or_default();
            if let [last, folder, values @ ..] = &text.lines().collect::<Vec<_>>()[..]
                && *last == owner(step)
            {
                let _ = write_all(Path::new(folder), values);
                let _ = fs::remove_file(&file);
            }
        }
    }
}

fn owner(step: StepKey) -> String {
    format!("{step} {}", step.attempt.number)
}

#[cfg(test)]
mod tests {
    use slalom_model::{Attempt, JobId, StepId};

    use super::*;

    #[test]
    fn frequencies_are_spelled_as_slurm_spells_them() {
        let spell = |typed: &str| {
            typed
                .parse::<Frequency>()
                .ok()
                .map(|frequency| frequency.to_string())
        };
        for (typed, spelled) in [
            ("2400000", "2400000"),
            ("low", "Low"),
            ("low-high:ondemand", "Low-High:OnDemand"),
        ] {
            assert_eq!(spell(typed).as_deref(), Some(spelled));
        }
        for typed in [
            "fast",
            "2400000-1200000:OnDemand",
            "high-low",
            "low-high:Sideways",
            "low:OnDemand",
            "1-2-3",
            "",
        ] {
            assert_eq!(spell(typed), None, "{typed}");
        }
    }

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
