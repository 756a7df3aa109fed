//! Which interfaces srun offers to MPI programs, as `MpiDefault` and `--mpi` name them.

use crate::Config;
use crate::keys::table::{Key, word};

type Row = Key<Config>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MpiOffer {
    #[default]
    All,
    /// PMI-1 and PMI-2, which share a descriptor.
    Pmi,
    Pmix,
    Nothing,
}

impl MpiOffer {
    /// As `--mpi` takes them. A version after `pmix` chooses nothing, since one server takes clients of them all.
    pub const NAMED: [(&str, Self); 6] = [
        ("none", Self::Nothing),
        ("pmi2", Self::Pmi),
        ("pmix", Self::Pmix),
        ("pmix_v3", Self::Pmix),
        ("pmix_v4", Self::Pmix),
        ("pmix_v5", Self::Pmix),
    ];
}

pub(super) const KEYS: &[Row] = &[Row::choice("MpiDefault", DEFAULTS).shows(|config| {
    let named = MpiOffer::NAMED
        .iter()
        .find(|(_, offer)| *offer == config.agent.mpi_default);
    Some(named.map_or("(null)", |(name, _)| name).to_owned())
})];

const DEFAULTS: &[Row] = &[
    // Most sites have it only because it is Slurm's default, so it counts as unset.
    word!("none", agent.mpi_default = MpiOffer::All),
    word!("pmi2", agent.mpi_default = MpiOffer::Pmi),
    word!("pmix", agent.mpi_default = MpiOffer::Pmix),
    word!("pmix_v3", agent.mpi_default = MpiOffer::Pmix),
    word!("pmix_v4", agent.mpi_default = MpiOffer::Pmix),
    word!("pmix_v5", agent.mpi_default = MpiOffer::Pmix),
    Row::unsupported("cray_shasta", "PMI-1, PMI-2 and PMIx are offered"),
];
