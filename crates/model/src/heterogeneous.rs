//! Heterogeneous jobs, whose components are jobs with consecutive ids, and steps whose tasks span
//! several components.

use std::collections::HashMap;

use minicbor::{Decode, Encode};

use crate::{IndexSet, Job, JobId, JobRef, Shared, Step, StepKey, StepNode};

/// The most components of one job or step.
pub const COMPONENTS_LIMIT: usize = 128;

/// The ids of a heterogeneous job's components.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Components {
    /// The first, which stands for the whole and runs the script. The others are its followers.
    #[n(0)]
    pub leader: JobId,
    #[n(1)]
    pub count: u32,
}

impl Components {
    pub fn ids(self) -> impl Iterator<Item = JobId> {
        (0..self.count).map(move |offset| JobId(self.leader.0 + offset))
    }

    /// `12-14`.
    pub fn id_set(self) -> String {
        format!("{}-{}", self.leader, self.leader.0 + self.count - 1)
    }
}

impl Job {
    /// Which component it is, from 0.
    pub fn component(&self) -> Option<u32> {
        self.components
            .map(|components| self.id.0 - components.leader.0)
    }

    /// The id of its first component, which for an ordinary job is its own.
    pub fn leader(&self) -> JobId {
        self.components
            .map_or(self.id, |components| components.leader)
    }

    pub fn is_follower(&self) -> bool {
        self.leader() != self.id
    }

    /// The followers in a batch job are batch jobs too, but only hold resources.
    pub fn runs_script(&self) -> bool {
        self.request.batch().is_some() && !self.is_follower()
    }

    /// The id that names this record and no other.
    pub fn reference(&self) -> JobRef {
        let tasks = self.array.as_ref().map(|array| array.tasks.to_set());
        let job = self
            .components
            .map_or(self.array_or_own_id(), |components| components.leader);
        JobRef {
            job,
            tasks,
            component: self.component(),
            step: None,
        }
    }
}

/// The steps that one `srun a : b` starts, named after MPI's world. Each is a *part*, and its ranks
/// follow those of the part before.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct World {
    /// Each step with its ranks.
    #[n(0)]
    pub parts: Vec<(StepKey, IndexSet)>,
    /// Each node once, with the ranks that all the parts have there.
    #[n(1)]
    pub hosts: Vec<(String, IndexSet)>,
}

impl World {
    pub fn of(parts: &[Step]) -> Self {
        let mut hosts: Vec<(String, IndexSet)> = Vec::new();
        let mut positions = HashMap::new();
        for node in parts.iter().flat_map(|part| &part.nodes) {
            let position = *positions.entry(&node.share.node).or_insert(hosts.len());
            match hosts.get_mut(position) {
                Some((_, ranks)) => *ranks = ranks.union(&node.ranks),
                None => hosts.push((node.share.node.clone(), node.ranks.clone())),
            }
        }
        let ranks = |part: &Step| {
            part.nodes
                .iter()
                .flat_map(|node| node.ranks.iter())
                .collect()
        };
        Self {
            parts: parts.iter().map(|part| (part.key, ranks(part))).collect(),
            hosts,
        }
    }
}

impl Step {
    /// The world that it is a part of. An ordinary step is the only part of its own.
    pub fn world(&self) -> Shared<World> {
        self.world
            .clone()
            .unwrap_or_else(|| World::of(std::slice::from_ref(self)).into())
    }

    /// How many tasks its world has.
    pub fn world_size(&self) -> u32 {
        match &self.world {
            Some(world) => world.hosts.iter().map(|(_, ranks)| ranks.len()).sum(),
            None => self.nodes.iter().map(|node| node.ranks.len()).sum(),
        }
    }

    /// The name by which srun knows the supervisor on one of the step's nodes. In a world the name
    /// has the first rank too, because two parts may share a node.
    pub fn supervisor_name(&self, node: &StepNode) -> String {
        match (&self.world, node.ranks.iter().next()) {
            (Some(_), Some(rank)) => format!("{}/{rank}", node.share.node),
            _ => node.share.node.clone(),
        }
    }

    /// This step and the `others` of its world as one step, which is how srun sees them. It is
    /// ending, or over, only when all its parts are.
    pub fn joined(mut self, others: &[Shared<Self>]) -> Self {
        let is_running = |step: &Self| step.ending.is_none() && step.outcome.is_none();
        let any_is_running = is_running(&self) || others.iter().any(|other| is_running(other));
        for other in others {
            self.nodes.extend_from_slice(&other.nodes);
            if self.ending.is_none() {
                self.ending = other.ending.clone();
            }
            if other.outcome.is_none() {
                self.outcome = None;
            }
        }
        if any_is_running {
            self.ending = None;
        }
        self
    }
}
