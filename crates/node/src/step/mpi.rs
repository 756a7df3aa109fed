//! What srun and the supervisors say to each other about MPI. The ranks' data goes over the supervisors' own tree.

use minicbor::{Decode, Encode};
use slalom_config::MpiOffer;
use slalom_pmi::{Asker, Failure, World};
use slalom_protocol::{NameReply, NameRequest};

use super::Rendezvous;

/// Every world's name starts with it, by which a nested step knows whose variables it has inherited.
pub const WORLD_PREFIX: &str = "slalom.";

#[derive(Clone, Debug, Encode, Decode)]
pub enum MpiOrder {
    /// It follows the welcome, and tasks wait for it.
    #[n(0)]
    Offer(#[n(0)] Option<Offer>),
    /// A rank on some host has begun, so every host is to listen.
    #[n(1)]
    Link,
    #[n(2)]
    Parent(#[n(0)] Rendezvous),
    /// A host has finished without listening, so the tree will never be whole.
    #[n(3)]
    Disband,
    #[n(4)]
    Names(#[n(0)] Asker, #[n(1)] NameReply),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Offer {
    #[n(0)]
    pub world: World,
    #[n(1)]
    pub has_pmi: bool,
    #[n(2)]
    pub has_pmix: bool,
}

impl Offer {
    pub fn of(choice: MpiOffer, world: impl FnOnce() -> World) -> Option<Self> {
        let (has_pmi, has_pmix) = (choice != MpiOffer::Pmix, choice != MpiOffer::Pmi);
        (choice != MpiOffer::Nothing).then(|| Self {
            world: world(),
            has_pmi,
            has_pmix,
        })
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum MpiNews {
    /// For its children in the tree.
    #[n(0)]
    Listening(#[n(0)] Rendezvous),
    #[n(1)]
    Names(#[n(0)] Asker, #[n(1)] NameRequest),
    #[n(2)]
    Failed(#[n(0)] Failure),
}

/// What has mpirun and mpiexec start their daemons as a step that uses up nothing. A user's own values are kept, and
/// one who has chosen another launcher for Hydra does not get srun's option for it.
pub fn launcher_variables(
    present: impl Fn(&str) -> Option<Vec<u8>>,
) -> Vec<(&'static str, &'static str)> {
    const OPTION: &str = "--external-launcher";
    let mut variables = vec![
        ("OMPI_MCA_plm_slurm_args", OPTION),
        ("PRTE_MCA_plm_slurm_args", OPTION),
    ];
    let hydras = [
        (
            "HYDRA_BOOTSTRAP",
            "HYDRA_LAUNCHER",
            "HYDRA_LAUNCHER_EXTRA_ARGS",
        ),
        (
            "I_MPI_HYDRA_BOOTSTRAP",
            "I_MPI_HYDRA_LAUNCHER",
            "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
        ),
    ];
    for (choice, other_name, arguments) in hydras {
        if present(choice)
            .or(present(other_name))
            .is_none_or(|launcher| launcher == b"slurm")
        {
            variables.extend([(choice, "slurm"), (arguments, OPTION)]);
        }
    }
    variables.retain(|(name, _)| present(name).is_none());
    variables
}
