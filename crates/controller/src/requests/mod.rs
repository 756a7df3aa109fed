//! Each request, with the operation that it must be authorised for and the function that serves it.

pub(crate) mod account_history;
pub(crate) mod accounting;
pub(crate) mod attach;
pub(crate) mod change;
pub(crate) mod crontabs;
pub(crate) mod follow;
pub(crate) mod interactive_jobs;
pub(crate) mod job_events;
pub(crate) mod listings;
pub(crate) mod mpi_names;
pub(crate) mod privacy;
pub(crate) mod reservations;
pub(crate) mod steps;
pub(crate) mod submit;
pub(crate) mod submit_hook;
pub(crate) mod usage_report;

use std::io;
use std::sync::Arc;

use slalom_model::{Fault, Refusal};
use slalom_protocol::{Peer, Reply, Request, frame};
use slalom_scheduler::{Caller, Operation, authorize};
use slalom_transport::Stream;
use tokio::io::AsyncWriteExt;

use crate::controller::{Controller, blocking};
use crate::identity::tokens::Holder;
use crate::requests::privacy::{jobs_shown_to, records_shown_to};

/// The reply to a listing of more jobs than this is put together off the connections' thread.
const LONG_LISTING: usize = 200;

/// What must be allowed before the request is looked at further. Those that concern jobs are authorised again for
/// each job, once it has been found.
fn operation(request: &Request) -> Operation<'_> {
    match request {
        Request::Submit(submit) => Operation::Submit {
            submission: &submit.submission,
            as_another: submit.uid.or(submit.gid).is_some(),
        },
        Request::Crontab { uid } | Request::SetCrontab { uid, .. } => Operation::UseCrontab(*uid),
        // These are authorised by what they turn out to concern.
        Request::SetTrigger(_) | Request::Triggers(_) | Request::ClearTriggers(_) => {
            Operation::Look
        }
        Request::ResetDiagnostics => Operation::Monitor { is_named: false },
        Request::Ping
        | Request::Jobs { .. }
        | Request::History(_)
        | Request::Cluster
        | Request::Topology
        | Request::Diagnostics
        | Request::Health
        | Request::Token { .. }
        | Request::JobEvents
        | Request::Settings
        | Request::Accounting(_)
        | Request::Wait(_)
        | Request::Explain(_)
        | Request::Script(_)
        | Request::Act { .. }
        | Request::Attend(_)
        | Request::Finish { .. }
        | Request::RunStep(_)
        | Request::Names { .. }
        | Request::Attach { .. }
        | Request::Measure(_) => Operation::Look,
        Request::SetReservation { .. } | Request::DeleteReservation(_) => Operation::Reserve,
        Request::ChangeNodes { nodes, change } => Operation::ChangeNodes(nodes, change),
        Request::SetPartition { .. }
        | Request::DeletePartition(_)
        | Request::Reconfigure
        | Request::PurgeEnvironments
        | Request::SetLogLevel { .. }
        | Request::Shutdown { .. }
        | Request::Takeover(_)
        | Request::ReplaceTokenKey
        | Request::Revoke(_) => Operation::Administer,
    }
}

impl Controller {
    pub(crate) async fn serve_request(
        self: Arc<Self>,
        peer: Peer,
        relayed_by: Option<String>,
        holder: Option<Holder>,
        request: Request,
        mut stream: Stream,
    ) -> io::Result<()> {
        let call = self.monitor.begin_call(
            holder.as_ref().map_or(peer.uid, |holder| holder.peer.uid),
            &request,
        );
        let caller = match &holder {
            Some(holder) => self.caller(holder.peer, holder.may_be_privileged).await,
            None => self.caller_on_host(peer, relayed_by.as_deref()).await,
        };
        let is_shutdown = matches!(request, Request::Shutdown { .. });
        let reply = match caller
            .and_then(|caller| authorize(&caller, operation(&request)).map(|()| caller))
        {
            Ok(caller) => {
                let holder = holder.filter(|_| matches!(request, Request::JobEvents));
                tokio::select! {
                    reply = self.answer(caller, relayed_by.as_deref(), request, &mut stream) => reply,
                    Some(ended) = async { Some(self.await_token_end(holder?).await) } => Err(ended),
                }
            }
            Err(refusal) => Err(refusal),
        };
        call.end(&reply, relayed_by.as_deref());
        let is_stopping = is_shutdown && reply.is_ok();
        let bytes = match reply.unwrap_or_else(Reply::Refused) {
            Reply::Jobs(listing) if listing.jobs.len() > LONG_LISTING => {
                blocking(move || frame::encode(&Reply::Jobs(listing)))
                    .await
                    .map_err(io::Error::other)?
            }
            reply => frame::encode(&reply),
        };
        let sent = async { stream.write_all(&bytes).await.and(stream.flush().await) }.await;
        if is_stopping {
            self.shutdown.notify_one();
        }
        sent
    }

    /// The last reply. A request with a stream of them sends the earlier ones itself.
    async fn answer(
        self: &Arc<Self>,
        caller: Caller,
        relayed_by: Option<&str>,
        request: Request,
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let done = |()| Reply::Done;
        match request {
            Request::Ping => Ok(Reply::Pong {
                pid: std::process::id(),
                started_at: self.started_at,
                rank: crate::failover::own_rank(&self.config()).unwrap_or(0) as u32,
                standbys: self.standbys().await?,
                now: Some(crate::engine::now()),
            }),
            Request::Takeover(rank) => self.hand_over(rank).await.map(done),
            Request::Jobs { filter, with_steps } => {
                let named = filter.jobs.clone();
                self.jobs(*filter, with_steps)
                    .await
                    .map(|all| Reply::Jobs(jobs_shown_to(&caller, named, all)))
            }
            Request::History(filter) => {
                let named = filter.jobs.jobs.clone();
                self.history(*filter)
                    .await
                    .map(|all| Reply::Jobs(records_shown_to(&caller, named, all)))
            }
            Request::Accounting(request) => self.accounting(caller, *request).await,
            Request::Cluster => self.cluster_shown_to(&caller).await.map(Reply::Cluster),
            Request::Settings => Ok(Reply::Settings(self.settings())),
            Request::Script(job) => self.script(&caller, job).await,
            Request::Explain(job) => {
                self.check_visible(&caller, job.into()).await?;
                let snapshot = self.snapshot();
                blocking(move || snapshot.explain(job, crate::engine::now()))
                    .await?
                    .map(Reply::Sentences)
            }
            Request::Measure(key) => {
                let snapshot = self.snapshot();
                let job = snapshot.job(key.attempt.job).ok_or(Fault::INVALID_JOB)?;
                authorize(&caller, Operation::Measure(&job))?;
                self.measure(snapshot.step(key).ok_or(Fault::INVALID_JOB)?)
                    .await
                    .map(Reply::Measured)
            }
            Request::Names { step, request } => self
                .serve_names(&caller, step, request, stream)
                .await
                .map(Reply::Names),
            Request::Wait(job) => {
                self.check_visible(&caller, job.clone()).await?;
                self.wait(job, stream).await
            }
            Request::Attend(job) => {
                self.attend(&caller, job, relayed_by.is_some(), stream)
                    .await
            }
            Request::RunStep(request) => self.run_step(caller, *request, stream).await,
            Request::Attach { step, invitation } => {
                self.attach(&caller, step, invitation, stream).await
            }
            Request::Submit(submit) => self.submit(&caller, relayed_by, *submit).await,
            Request::Act { filter, action } => self.act(caller, *filter, action).await,
            Request::Finish { job, exit } => self
                .decide(move |engine| engine.scheduler.finish(&caller, job, exit))
                .await
                .map(done),
            Request::ChangeNodes { nodes, change } => {
                self.change_nodes(&caller, nodes, change).await.map(done)
            }
            Request::SetPartition {
                name,
                settings,
                create,
            } => self.set_partition(name, settings, create).await.map(done),
            Request::DeletePartition(name) => self
                .decide(move |engine| engine.scheduler.delete_partition(&name))
                .await
                .map(done),
            Request::SetTrigger(spec) => self.set_trigger(caller, spec).await.map(done),
            Request::Triggers(filter) => Ok(Reply::Triggers(
                self.snapshot().triggers_for(&caller, &filter),
            )),
            Request::ClearTriggers(filter) => self
                .decide(move |engine| engine.scheduler.clear_triggers(&caller, &filter))
                .await
                .map(done),
            Request::Crontab { uid } => self.crontab(uid),
            Request::SetCrontab { uid, text, jobs } => {
                self.set_crontab(caller, relayed_by, uid, text, jobs).await
            }
            Request::SetReservation {
                name,
                settings,
                create,
            } => self.set_reservation(name, settings, create).await,
            Request::DeleteReservation(name) => self
                .decide(move |engine| engine.scheduler.delete_reservation(&name))
                .await
                .map(done),
            Request::Token {
                user,
                lifespan_seconds,
            } => {
                self.issue_token(&caller, relayed_by, user, lifespan_seconds)
                    .await
            }
            Request::ReplaceTokenKey => self.replace_token_key().await.map(done),
            Request::JobEvents => self.follow_jobs(caller, stream).await,
            Request::Diagnostics => self.diagnostics_for(&caller).await,
            Request::ResetDiagnostics => {
                self.monitor.reset();
                Ok(Reply::Done)
            }
            Request::Health => self
                .may_monitor(&caller)
                .await
                .map(|()| Reply::Health(slalom_daemon::probe::parts())),
            Request::SetLogLevel { level, nodes } => {
                self.set_log_level(level, nodes).await.map(done)
            }
            Request::Topology => Ok(Reply::Switches(self.config().policy.switches.clone())),
            Request::PurgeEnvironments => self.purge_environments().await.map(done),
            Request::Reconfigure => self.reconfigure().await.map(done),
            Request::Shutdown { agents_too } => self.prepare_shutdown(agents_too).await.map(done),
            Request::Revoke(name) => self.revoke(name).await.map(done),
        }
    }
}
