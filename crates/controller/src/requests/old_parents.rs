//! Reads from history how the jobs ended that a dependency names and that have left memory.

use std::collections::BTreeSet;

use slalom_model::{Dependency, Refusal};
use slalom_scheduler::Snapshot;

use crate::controller::Controller;
use crate::engine::{Checked, Command, OldParents, Responder};

impl Controller {
    /// Asks the engine a command that has dependencies.
    ///
    /// A parent can leave memory between the read and the decision. The engine then changes
    /// nothing, and this reads and asks again.
    pub(super) async fn ask_with_old_parents<T>(
        &self,
        dependencies: &[&Dependency],
        make: impl Fn(OldParents, Responder<Checked<T>>) -> Command,
    ) -> Result<T, Refusal> {
        loop {
            let parents = self.old_parents(&self.snapshot(), dependencies).await?;
            if let Checked::Decided(answer) = self.ask(|reply| make(parents, reply)).await? {
                return Ok(answer);
            }
        }
    }

    /// The parents that `snapshot` does not have. An array is read once, however many of its tasks
    /// are named.
    pub(super) async fn old_parents(
        &self,
        snapshot: &Snapshot,
        dependencies: &[&Dependency],
    ) -> Result<OldParents, Refusal> {
        let mut ids = BTreeSet::new();
        for dependency in dependencies {
            ids.extend(snapshot.forgotten_parents(dependency));
        }
        if ids.is_empty() {
            return Ok(OldParents::default());
        }
        self.read(move |reader| {
            let ended_attempts = reader.ended_attempts(&ids)?;
            Ok(OldParents {
                ids,
                ended_attempts,
            })
        })
        .await
    }
}
