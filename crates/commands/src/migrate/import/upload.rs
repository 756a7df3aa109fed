//! The command's side of an import's connection. `slalom_protocol::ImportPart` describes it.

use std::os::unix::net::UnixStream;

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::{Bytes, ExportName, Fault, ImportedCluster};
use slalom_protocol::{
    ImportPart, ImportReply, PastRecords, Reply, Request, calls, frame, unexpected_reply,
};

use crate::migrate::progress::Progress;

pub const NOT_IMPORTED: &str = "Nothing was imported";

pub struct Upload(UnixStream);

impl Upload {
    /// `None` if this export has been imported before.
    pub fn begin(client: &Client, export: ExportName) -> Result<Option<Self>, Failure> {
        let refused = |refusal| Failure::refused(NOT_IMPORTED, &refusal);
        // An ordinary call starts a personal cluster, or waits for a controller that restarts.
        client.call(calls::ping()).map_err(refused)?;
        let mut upload = Self(client.open(Request::Import(export)).map_err(refused)?);
        match upload.next_reply()? {
            ImportReply::ImportedBefore => Ok(None),
            _ => Ok(Some(upload)),
        }
    }

    pub fn send(&mut self, part: &ImportPart) -> Result<(), Failure> {
        if frame::write(&mut self.0, part).is_ok() {
            return Ok(());
        }
        // The controller has closed the connection, and may have said why.
        self.next_reply()?;
        Err(Failure::refused(NOT_IMPORTED, &unexpected_reply()))
    }

    pub fn send_past(&mut self, records: &PastRecords) -> Result<(), Failure> {
        self.send(&ImportPart::Past(Bytes(frame::to_bytes(records))))
    }

    /// Has the controller load all that it was sent. It gives the number of waiting jobs that were
    /// accepted, and what was left out.
    pub fn finish(
        mut self,
        cluster: ImportedCluster,
        ended_jobs: u64,
    ) -> Result<(u32, Vec<String>), Failure> {
        self.send(&ImportPart::Cluster(Box::new(cluster)))?;
        let mut progress = Progress::begin("Storing ended jobs");
        loop {
            match self.next_reply()? {
                ImportReply::Progress { jobs_written } => progress.set(jobs_written),
                ImportReply::Imported { waiting, left_out } => {
                    progress.set(ended_jobs);
                    return Ok((waiting, left_out));
                }
                ImportReply::Ready | ImportReply::ImportedBefore => {
                    return Err(Failure::error(
                        "another command has just imported this export",
                    ));
                }
            }
        }
    }

    fn next_reply(&mut self) -> Result<ImportReply, Failure> {
        let in_doubt = |cause: &dyn std::fmt::Display| {
            Failure::error(format_args!(
                "the import may or may not have been loaded: {cause}"
            ))
            .hint("run the command again; it loads nothing twice")
        };
        match frame::read(&mut self.0, frame::NO_LIMIT) {
            Ok(Reply::Import(reply)) => Ok(reply),
            Ok(Reply::Refused(refusal)) if refusal.fault == Fault::TIMED_OUT => {
                Err(in_doubt(&refusal.cause()))
            }
            Ok(Reply::Refused(refusal)) => Err(Failure::refused(NOT_IMPORTED, &refusal)),
            Ok(_) => Err(Failure::refused(NOT_IMPORTED, &unexpected_reply())),
            Err(_) => Err(in_doubt(&"the controller has gone")),
        }
    }
}
