//! Receives `slalom migrate import`, and hands it to the engine once all of it has come.
//!
//! History, scripts and environments go to files as they arrive, so memory grows only with the
//! number of waiting jobs. `slalom_protocol::ImportPart` describes the conversation.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use slalom_model::{ExportName, Fault, ImportedCluster, JobKind, Refusal};
use slalom_protocol::{ImportPart, ImportReply, Reply, WaitingPart, frame};
use slalom_scheduler::Caller;
use slalom_transport::{Stream, async_frame};

use super::follow::send_frame;
use super::reservations::resolve_names;
use super::submit::name_contents;
use crate::controller::{Controller, blocking};
use crate::engine::{Command, NewImport, StoreTask, check_is_first_import};

/// A part holds at least one job with all its steps, or all the accounts.
const PART_LIMIT_BYTES: u32 = 1 << 30;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

impl Controller {
    pub(super) async fn import(
        &self,
        caller: Caller,
        export: ExportName,
        stream: &mut Stream,
    ) -> Result<ImportReply, Refusal> {
        let cluster = export.cluster.clone();
        let earlier = self.read(move |reader| reader.imported_export(&cluster));
        if !check_is_first_import(&export, earlier.await?)? {
            return Ok(ImportReply::ImportedBefore);
        }
        let folder = self.config().state_dir.clone();
        let open = move || {
            io::Result::Ok([
                tempfile::tempfile_in(&folder)?,
                tempfile::tempfile_in(&folder)?,
            ])
        };
        let [past, contents] = blocking(open).await?.map_err(cannot_stage)?;
        let mut import = Box::new(NewImport {
            caller,
            export,
            cluster: ImportedCluster::default(),
            waiting: Vec::new(),
            past: Arc::new(past),
            contents: Arc::new(contents),
            left_out: Vec::new(),
            jobs_written: Arc::default(),
        });
        reply(stream, ImportReply::Ready).await?;
        self.receive_import(&mut import, stream).await?;

        let jobs_written = import.jobs_written.clone();
        let loading = self.ask(|reply| Command::Store(StoreTask::Import { import, reply }));
        tokio::pin!(loading);
        let outcome = loop {
            match tokio::time::timeout(PROGRESS_INTERVAL, &mut loading).await {
                Ok(outcome) => break outcome?,
                Err(_) => {
                    let jobs_written = jobs_written.load(Ordering::Relaxed);
                    reply(stream, ImportReply::Progress { jobs_written }).await?;
                }
            }
        };
        // The next batch publishes the imported state, so the command's caller finds it at once.
        self.await_batch().await?;
        Ok(outcome)
    }

    async fn receive_import(
        &self,
        import: &mut NewImport,
        stream: &mut Stream,
    ) -> Result<(), Refusal> {
        loop {
            let part = async_frame::receive(stream, PART_LIMIT_BYTES).await;
            let part = part.map_err(|error| {
                Fault::INVALID_VALUE.because(format!("the import broke off: {error}"))
            })?;
            match part {
                ImportPart::Past(page) => append(&import.past, frame::encode(&page)).await?,
                ImportPart::Waiting(part) => self.receive_waiting(import, *part).await?,
                ImportPart::Cluster(cluster) => return receive_cluster(import, *cluster).await,
            }
        }
    }

    /// The job went through Slurm's submit hook, so it does not go through this cluster's.
    async fn receive_waiting(
        &self,
        import: &mut NewImport,
        part: WaitingPart,
    ) -> Result<(), Refusal> {
        let mut job = part.job;
        let prepared = async {
            let submitter = self.users.submitter(part.uid, Some(part.gid)).await?;
            let kind = job
                .components
                .first_mut()
                .map(|leader| &mut leader.request.kind);
            let Some(JobKind::Batch(batch)) = kind else {
                return Err(Fault::INVALID_VALUE.because("it is not a batch job"));
            };
            let contents = name_contents(batch, part.script, &part.context, &self.config())?;
            Ok((submitter, contents))
        };
        match prepared.await {
            Ok((submitter, contents)) => {
                append(&import.contents, frame::encode(&(job.id, contents))).await?;
                import.waiting.push((submitter, job));
            }
            // A user directory that does not answer now may do so at the next try.
            Err(refusal) if refusal.fault == Fault::UNREACHABLE => return Err(refusal),
            Err(refusal) => {
                let sentence = format!("job {}: {}", job.id, refusal.cause());
                import.left_out.push(sentence);
            }
        }
        Ok(())
    }
}

/// Looks up the users and groups of the reservations.
async fn receive_cluster(
    import: &mut NewImport,
    mut cluster: ImportedCluster,
) -> Result<(), Refusal> {
    for (name, settings) in std::mem::take(&mut cluster.reservations) {
        match blocking(move || resolve_names(settings, &Default::default())).await? {
            Ok(settings) => cluster.reservations.push((name, settings)),
            Err(refusal) => {
                let sentence = format!("reservation {name}: {}", refusal.cause());
                import.left_out.push(sentence);
            }
        }
    }
    import.cluster = cluster;
    Ok(())
}

async fn reply(stream: &mut Stream, reply: ImportReply) -> Result<(), Refusal> {
    send_frame(stream, &frame::encode(&Reply::Import(reply))).await
}

async fn append(file: &Arc<File>, frame: Vec<u8>) -> Result<(), Refusal> {
    let mut file = file.clone();
    let written = blocking(move || file.write_all(&frame)).await?;
    written.map_err(cannot_stage)
}

fn cannot_stage(error: io::Error) -> Refusal {
    let cause = format!("the controller cannot write the import to StateSaveLocation: {error}");
    Fault::NOT_SAVED.because(cause)
}
