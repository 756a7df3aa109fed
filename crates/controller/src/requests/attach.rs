//! sattach: the controller checks who asks, and tells the step's supervisors where to call. It sees no output.

use slalom_model::{Bytes, Fault, Order, Refusal, StepKey};
use slalom_protocol::Reply;
use slalom_scheduler::{Caller, Operation, authorize};
use slalom_transport::Stream;

use crate::controller::Controller;

/// An address, a secret and three ranks.
const INVITATION_LIMIT_BYTES: usize = 1024;

impl Controller {
    pub(crate) async fn attach(
        &self,
        caller: &Caller,
        key: StepKey,
        invitation: Bytes,
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let snapshot = self.snapshot();
        let job = snapshot.job(key.attempt.job).ok_or(Fault::INVALID_JOB)?;
        authorize(caller, Operation::UseJob(&job))?;
        if invitation.len() > INVITATION_LIMIT_BYTES {
            return Err(Fault::TOO_LONG.into());
        }
        let running = snapshot
            .step(key)
            .into_iter()
            .flat_map(|step| &step.nodes)
            .filter(|node| node.end.is_none());
        let order = Order::Attach {
            step: key,
            invitation,
        };
        let orders: Vec<_> = running
            .map(|node| (node.share.node.clone(), order.clone()))
            .collect();
        drop(snapshot);
        self.tell(move |engine| engine.deliver(orders));
        self.follow_step(&[key], stream).await
    }
}
