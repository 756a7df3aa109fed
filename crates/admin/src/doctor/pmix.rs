//! Whether the PMIx server can load libpmix, for the MPI programs that need it.

use slalom_config::MpiOffer;
use slalom_pmi::pmix;

use super::finding::{Finding, fault, ok, warning};
use super::host::Host;

const INSTALL_LIBPMIX: &str = "install libpmix 4 or later (libpmix2 on Debian), or give its path \
    as PmixLibrary in slalom.conf";

pub fn check(host: &Host) -> Vec<Finding> {
    if host.node.is_none() {
        return Vec::new();
    }
    let agent = &host.config.agent;
    let finding = match pmix::try_library(agent.pmix_library.as_deref()) {
        Ok(library) => ok(format!("{library} loads")),
        Err(cause) if agent.pmix_library.is_some() => fault(
            format!("PmixLibrary does not load: {cause}"),
            "name a libpmix of version 4 or later, or drop the key",
        ),
        Err(cause) if agent.mpi_default == MpiOffer::Pmix => {
            fault(format!("MpiDefault is pmix, but {cause}"), INSTALL_LIBPMIX)
        }
        Err(cause) => warning(
            format!("Open MPI programs run only if they bring their own: {cause}"),
            INSTALL_LIBPMIX,
        ),
    };
    vec![finding]
}
