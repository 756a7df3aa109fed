//! The GPUs that a personal cluster may hand out: those that its user's `CUDA_VISIBLE_DEVICES`, or AMD's variables, show.
//!
//! The command that starts the cluster saves the variables in the state folder, since a daemon that systemd starts does
//! not inherit them. A command without them, as from cron, leaves the saved ones: other GPUs may be other people's.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs, io};

use slalom_config::CLUSTER_VARIABLE;
use slalom_model::IndexSet;

use super::{Card, amd, nvidia};

const FILE: &str = "visible-gpus";
/// On AMD's GPUs, the first of these that is set picks among those that `ROCR_VISIBLE_DEVICES` leaves.
const HIP_VARIABLES: [&str; 3] = [
    "HIP_VISIBLE_DEVICES",
    nvidia::VARIABLE,
    "GPU_DEVICE_ORDINAL",
];

/// The variables that are set, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VisibleGpus(BTreeMap<String, String>);

/// As a shell takes them.
impl fmt::Display for VisibleGpus {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let settings: Vec<String> = self
            .0
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        out.write_str(&settings.join(" "))
    }
}

impl VisibleGpus {
    pub fn of_this_process() -> Self {
        let mut set = BTreeMap::new();
        for name in [amd::VARIABLE].into_iter().chain(HIP_VARIABLES) {
            if let Some(value) = std::env::var_os(name) {
                set.insert(name.to_owned(), value.to_string_lossy().replace('\n', " "));
            }
        }
        Self(set)
    }

    /// Whether no variable is set, so that all GPUs are shown.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget(state_dir: &Path) {
        let _ = fs::remove_file(state_dir.join(FILE));
    }

    /// Saves this process's variables for the cluster in `state_dir`, which is about to start.
    pub fn save_own(state_dir: &Path) -> io::Result<()> {
        // In one of the cluster's own jobs they name that job's GPUs, and not all of the user's.
        if std::env::var_os(CLUSTER_VARIABLE).is_some_and(|cluster| cluster == state_dir)
            && std::env::var_os("SLURM_JOB_ID").is_some()
        {
            return Ok(());
        }
        let own = Self::of_this_process();
        if own.is_empty() || own == Self::load(state_dir) {
            return Ok(());
        }
        let text: String = own
            .0
            .iter()
            .map(|(name, value)| format!("{name}={value}\n"))
            .collect();
        let path = state_dir.join(FILE);
        // Several commands may start the cluster at once.
        let draft = path.with_extension(std::process::id().to_string());
        fs::write(&draft, text)?;
        fs::rename(draft, path)
    }

    pub fn load(state_dir: &Path) -> Self {
        Self::parse(&fs::read_to_string(state_dir.join(FILE)).unwrap_or_default())
    }

    /// From lines of `NAME=VALUE`.
    pub(super) fn parse(text: &str) -> Self {
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        Self(
            pairs
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        )
    }

    /// The indexes of the cards that are shown, and the settings that decided it, as `NAME=VALUE`.
    pub(super) fn select(&self, cards: &[Card]) -> (IndexSet, Vec<String>) {
        let is_amd = cards
            .iter()
            .flat_map(|card| card.device.variables.iter().flatten())
            .any(|name| name == amd::VARIABLE);
        let mut names = vec![if is_amd {
            amd::VARIABLE
        } else {
            nvidia::VARIABLE
        }];
        if is_amd {
            names.extend(
                HIP_VARIABLES
                    .into_iter()
                    .find(|name| self.0.contains_key(*name)),
            );
        }
        let mut shown = by_number(cards);
        let mut settings = Vec::new();
        for name in names {
            if let Some(list) = self.0.get(name) {
                shown = pick(&shown, list);
                settings.push(format!("{name}={list}"));
            }
        }
        (
            shown
                .into_iter()
                .flatten()
                .map(|card| card.device.index)
                .collect(),
            settings,
        )
    }
}

/// What each number stands for: a GPU, all the MIG instances of a card, or nothing for a card that cannot be read.
///
/// It goes by index, and not by the driver's present numbers, so that a lost card does not bring in somebody else's.
fn by_number(cards: &[Card]) -> Vec<Vec<&Card>> {
    if cards.iter().any(|card| card.parent_uuid.is_some()) {
        let mut ordered: Vec<&Card> = cards.iter().collect();
        ordered.sort_by_key(|card| &card.address);
        return ordered
            .chunk_by(|left, right| left.address == right.address)
            .map(<[_]>::to_vec)
            .collect();
    }
    let count = cards
        .iter()
        .map(|card| card.device.index + 1)
        .max()
        .unwrap_or(0);
    (0..count)
        .map(|index| {
            cards
                .iter()
                .filter(|card| card.device.index == index)
                .collect()
        })
        .collect()
}

/// As the vendors' runtimes read `list`: it ends at the first item that names nothing, such as `-1`.
fn pick<'a>(numbered: &[Vec<&'a Card>], list: &str) -> Vec<Vec<&'a Card>> {
    let named = |item: &str| match item.parse::<usize>() {
        Ok(number) => numbered.get(number).cloned(),
        Err(_) => by_uuid(numbered, item),
    };
    list.split(',').map(str::trim).map_while(named).collect()
}

/// The start of a UUID is enough, if no other starts so.
fn by_uuid<'a>(numbered: &[Vec<&'a Card>], start: &str) -> Option<Vec<&'a Card>> {
    let start = start.to_lowercase();
    if !start.starts_with("gpu-") && !start.starts_with("mig-") {
        return None;
    }
    let mut by_match = BTreeMap::<&String, Vec<&Card>>::new();
    for card in numbered.iter().flatten() {
        for uuid in [&card.device.uuid, &card.parent_uuid].into_iter().flatten() {
            if uuid.to_lowercase().starts_with(&start) {
                by_match.entry(uuid).or_default().push(card);
            }
        }
    }
    if by_match.len() == 1 {
        by_match.into_values().next()
    } else {
        None
    }
}
