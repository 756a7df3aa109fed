//! Whether MPI programs that speak PMIx would find their server's library.

use slalom_config::MpiOffer;
use slalom_pmi::pmix;

use super::{Finding, Patient, fault, warning, well};

const INSTALL: &str = "install libpmix 4 or later (libpmix2 on Debian), or give its path as PmixLibrary in slalom.conf";

pub fn check(patient: &Patient) -> Vec<Finding> {
    if patient.node.is_none() {
        return Vec::new();
    }
    let agent = &patient.config.agent;
    vec![match pmix::try_library(agent.pmix_library.as_deref()) {
        Ok(name) => well(format_args!("{name} loads")),
        Err(cause) if agent.pmix_library.is_some() => fault(
            format_args!("PmixLibrary does not load: {cause}"),
            "name a libpmix of version 4 or later, or drop the key",
        ),
        Err(cause) if agent.mpi_default == MpiOffer::Pmix => {
            fault(format_args!("MpiDefault is pmix, but {cause}"), INSTALL)
        }
        Err(cause) => warning(
            format_args!("Open MPI programs run only if they bring their own: {cause}"),
            INSTALL,
        ),
    }]
}
