//! The key of slurm.conf that says which interfaces srun offers to MPI programs.

use super::row::{Key, word};
use super::value::NULL;
use crate::{Config, MpiOffer};

type Row = Key<Config>;

pub(super) const KEYS: &[Row] = &[Row::choice("MpiDefault", DEFAULTS).shows(show_default)];

const DEFAULTS: &[Row] = &[
    // Most sites write `none` only because it is Slurm's default, so it counts as unset.
    word!("none", agent.mpi_default = MpiOffer::All),
    word!("pmi2", agent.mpi_default = MpiOffer::Pmi),
    word!("pmix", agent.mpi_default = MpiOffer::Pmix),
    word!("pmix_v3", agent.mpi_default = MpiOffer::Pmix),
    word!("pmix_v4", agent.mpi_default = MpiOffer::Pmix),
    word!("pmix_v5", agent.mpi_default = MpiOffer::Pmix),
    word!("pmix_v6", agent.mpi_default = MpiOffer::Pmix),
    Row::unsupported("cray_shasta", "PMI-1, PMI-2 and PMIx are offered"),
];

fn show_default(config: &Config) -> Option<String> {
    for (name, offer) in MpiOffer::NAMED {
        if offer == config.agent.mpi_default {
            return Some(name.to_owned());
        }
    }
    Some(NULL.to_owned())
}
