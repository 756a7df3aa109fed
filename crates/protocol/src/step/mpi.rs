//! What srun and the supervisors say to each other about MPI. The ranks' data goes over the
//! supervisors' own tree.

use minicbor::{Decode, Encode};
use slalom_model::ExitStatus;

use super::{Rendezvous, World};
use crate::{NameReply, NameRequest};

/// Every world's name starts with it, by which a nested step knows whose variables it has
/// inherited.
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

#[derive(Clone, Debug, Encode, Decode)]
pub enum MpiNews {
    /// Where the supervisor listens for its children in the tree.
    #[n(0)]
    Listening(#[n(0)] Rendezvous),
    #[n(1)]
    Names(#[n(0)] Asker, #[n(1)] NameRequest),
    #[n(2)]
    Failed(#[n(0)] Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Asker {
    /// A PMI-1 or PMI-2 connection, on which there is one call at a time.
    #[n(0)]
    Pmi(#[n(0)] u32),
    /// The PMIx server, with its number for the call.
    #[n(1)]
    Pmix(#[n(0)] u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Failure {
    #[n(0)]
    pub cause: String,
    /// For the step.
    #[n(1)]
    pub exit: ExitStatus,
    #[n(2)]
    pub urgency: Urgency,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Urgency {
    #[n(0)]
    Now,
    /// No fence waits yet, so the other ranks get a moment to hear of it and to end by themselves.
    #[n(1)]
    Soon,
    /// At once, because the tree is broken. srun may know better why.
    #[n(2)]
    CutOff,
}

/// The variables that make mpirun and mpiexec start their daemons as a step that uses up nothing. A
/// user's own values are kept, and one who has chosen another launcher for Hydra does not get
/// srun's option for it.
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
