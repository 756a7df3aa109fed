//! Every key that Slalom knows, in one table for each kind of file or line.

pub(crate) mod table;
pub(crate) mod value;

mod accounting;
mod binding;
mod companions;
mod gres;
mod honoured;
mod hooks;
mod launching;
mod limits;
mod monitoring;
mod mpi;
mod node;
mod not_needed;
mod parameters;
mod partition;
mod preemption;
mod store;
mod tokens;
mod unsupported;

pub(crate) use accounting::SLURMDBD;
pub use binding::Binding;
pub(crate) use companions::{SLALOM, UNREAD_FILES};
pub(crate) use gres::{GRES, GresLine};
pub use honoured::log_level;
pub use launching::Launching;
pub(crate) use limits::CGROUP;
pub use monitoring::{MetricsSettings, PoolSettings};
pub use mpi::MpiOffer;
pub(crate) use node::{DOWN_NODES, InitialState, NODE, NODE_SET, NodeLine};
pub(crate) use partition::PARTITION;
pub use preemption::{PreemptBasis, PreemptionRules};
use slalom_model::SyntaxError;
pub use store::{Database, StoreSettings};
pub use tokens::TokenSettings;

use crate::keys::table::{Key, Table};
use crate::load::topology::SWITCH;
use crate::{Config, Status};

pub(crate) const SLURM: Table<Config> = Table {
    place: "slurm.conf",
    has_defaults: false,
    sections: &[
        honoured::CONTROLLER,
        mpi::KEYS,
        honoured::POLICY,
        honoured::AGENT,
        accounting::KEYS,
        hooks::KEYS,
        launching::KEYS,
        limits::KEYS,
        binding::KEYS,
        monitoring::KEYS,
        preemption::KEYS,
        tokens::KEYS,
        not_needed::KEYS,
        unsupported::KEYS,
        not_needed::RETIRED,
    ],
};

/// A row of a table, for documentation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyInfo {
    /// Where it is written: `slurm.conf`, `a NodeName line`, `gres.conf`.
    pub place: &'static str,
    pub name: &'static str,
    /// For a key with `words`, the status of a word that is not among them; if it is honoured there are no others.
    pub status: Status,
    pub note: &'static str,
    pub words: Vec<KeyInfo>,
}

/// Every key of every file, place by place.
pub fn keys() -> Vec<KeyInfo> {
    fn describe<T>(key: &Key<T>, place: &'static str) -> KeyInfo {
        let words = key.words.iter().map(|word| describe(word, place)).collect();
        KeyInfo {
            place,
            name: key.name,
            status: key.status,
            note: key.note,
            words,
        }
    }
    fn rows<T>(table: Table<T>) -> Vec<KeyInfo> {
        table.keys().map(|key| describe(key, table.place)).collect()
    }
    let of_slurm_conf = [
        rows(SLURM),
        rows(NODE),
        rows(PARTITION),
        rows(NODE_SET),
        rows(DOWN_NODES),
    ];
    let companions = [
        rows(GRES),
        rows(CGROUP),
        rows(SWITCH),
        rows(SLURMDBD),
        rows(SLALOM),
    ];
    of_slurm_conf
        .into_iter()
        .chain(companions)
        .flatten()
        .collect()
}

/// Says where the key does belong, or else which key it is probably a slip for.
pub(crate) fn unknown(typed: &str, place: &str) -> SyntaxError {
    const LONGEST_SLIP_BYTES: usize = 40;
    let keys = keys();
    let lower = typed.to_lowercase();
    let nearest = || {
        let usable = keys
            .iter()
            .filter(|key| key.place == place && key.status != Status::Retired);
        let distances = usable.map(|key| {
            (
                strsim::osa_distance(&lower, &key.name.to_lowercase()),
                key.name,
            )
        });
        distances
            .min()
            .filter(|(distance, _)| *distance <= 1 + typed.len() / 4)
    };
    let advice = match keys.iter().find(|key| key.name.eq_ignore_ascii_case(typed)) {
        Some(key) => format!("; it belongs in {}", key.place),
        None if typed.len() > LONGEST_SLIP_BYTES => String::new(),
        None => nearest()
            .map(|(_, name)| format!("; did you mean {name}?"))
            .unwrap_or_default(),
    };
    SyntaxError::not(typed, format_args!("a key of {place}{advice}"))
}
