//! sattach. The controller checks who asks, and tells the step's supervisors where to call. It sees
//! none of the step's output.

use slalom_model::{Bytes, Fault, Order, Refusal, StepKey};
use slalom_protocol::Reply;
use slalom_scheduler::{Caller, Operation, Snapshot, authorize};
use slalom_transport::Stream;

use crate::controller::Controller;
use crate::engine::Command;

/// An invitation is an address, a secret and three ranks.
const INVITATION_LIMIT_BYTES: usize = 1024;

impl Controller {
    pub(super) async fn attach(
        &self,
        caller: &Caller,
        key: StepKey,
        invitation: Bytes,
        stream: &mut Stream,
    ) -> Result<Reply, Refusal> {
        let orders = attach_orders(&self.snapshot(), caller, key, invitation)?;
        self.tell(Command::SendOrders(orders)).await;
        self.follow_step(&[key], stream).await
    }
}

/// An order for each node on which the step still runs.
fn attach_orders(
    snapshot: &Snapshot,
    caller: &Caller,
    key: StepKey,
    invitation: Bytes,
) -> Result<Vec<(String, Order)>, Refusal> {
    let job = snapshot.job(key.attempt.job).ok_or(Fault::INVALID_JOB)?;
    authorize(caller, Operation::UseJob(&job))?;
    if invitation.len() > INVITATION_LIMIT_BYTES {
        return Err(Fault::TOO_LONG.into());
    }
    let Some(step) = snapshot.step(key) else {
        return Ok(Vec::new());
    };
    let order = Order::Attach {
        step: key,
        invitation,
    };
    let running = step.running_parts();
    Ok(running
        .map(|part| (part.share.node.clone(), order.clone()))
        .collect())
}
