//! Work on the store itself, which the engine does between batches since it holds the only
//! connection that writes.

use slalom_model::Fault;
use slalom_store::{Commit, Error};

use super::{Engine, Saved, StoreTask, Surroundings};
use crate::readers::unreadable;

impl Engine {
    /// `saved` is the outcome of the batch that brought the task. It fails if the engine must stop.
    pub(super) fn run_store_task(
        &mut self,
        task: StoreTask,
        saved: &Saved,
        around: &mut impl Surroundings,
    ) -> Result<(), Error> {
        match task {
            StoreTask::BeginPurge { reply } => {
                self.store.begin_purge();
                let _ = reply.send(saved.clone());
            }
            StoreTask::EndPurge => self.store.end_purge(),
            StoreTask::ClearLog { reply } => {
                let _ = reply.send(self.store.clear_log().map_err(unreadable));
            }
            StoreTask::Compact { reply } => {
                let result = self.store.compact().map_err(|error| {
                    Fault::NOT_SAVED.because(format!(
                        "they are dropped, but the store's file was not rewritten: {error}"
                    ))
                });
                let mut dispatch = self.state.empty_dispatch(&self.published);
                dispatch.is_store_replaced = true;
                around.dispatch(dispatch);
                let _ = reply.send(result);
            }
            StoreTask::CheckFiles { done } => {
                if let Err(error) = self.store.check_files() {
                    tracing::error!("cannot keep the store: {error}");
                }
                let _ = done.try_send(());
            }
            StoreTask::Probe => {
                // The surroundings record the outcome, and the next batch meets any failure again.
                let _ = around.commit(&mut self.store, &Commit::barrier());
            }
            StoreTask::Import { import, reply } => match saved {
                Ok(()) => self.run_import(*import, reply, around.now())?,
                Err(refusal) => drop(reply.send(Err(refusal.clone()))),
            },
            StoreTask::HandOver { successor, reply } => match self.store.hand_over(&successor) {
                Ok(()) => return Err(Error::Superseded),
                Err(error) if error.ends_term() => return Err(error),
                Err(error) => {
                    let _ = reply.send(Err(unreadable(error)));
                }
            },
        }
        Ok(())
    }
}
