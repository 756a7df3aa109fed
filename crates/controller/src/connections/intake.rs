//! Takes in a command's request within its user's quota: a seat, a size, and then a turn.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use slalom_model::{Fault, Refusal};
use slalom_protocol::frame::{self, REQUEST_LIMIT_BYTES};
use slalom_protocol::{AccountingRequest, Opening, Peer, Reply, Request, RequestClass};
use slalom_transport::Stream;
use slalom_transport::async_frame;
use slalom_transport::quota::{Chore, OPENING_PATIENCE, Seat, Turn};
use tokio::time::timeout;

use crate::controller::{Controller, blocking};

/// Above this a request is read only in its turn, and decoded off the connections' thread.
const BULK_BYTES: u32 = 128 << 10;
/// For a request that carries no script, environment or dump. That is some 300,000 job ids.
const PLAIN_LIMIT_BYTES: u32 = 4 << 20;
/// How long a relay gets to pass on a refusal.
const LINGER: Duration = Duration::from_secs(1);

tokio::task_local! {
    static TURNS: Cell<[Option<Turn>; 2]>;
}

/// The request that this task serves has begun to wait, perhaps for days, so its user's next one may go ahead.
pub(crate) fn give_up_turn() {
    let _ = TURNS.try_with(Cell::take);
}

pub(crate) struct Arrival {
    pub opening: Opening,
    bytes: u32,
    bulk_turn: Option<Turn>,
}

/// An opening that cannot be understood is refused here. Only a user has a `seat`.
pub(crate) async fn receive(
    stream: &mut Stream,
    limit: u32,
    seat: Option<&Seat>,
) -> io::Result<Arrival> {
    let arrival = async {
        let bytes = timeout(OPENING_PATIENCE, async_frame::receive_length(stream, limit)).await??;
        let bulk_turn = match seat {
            Some(seat) if bytes > BULK_BYTES => Some(seat.turn(Chore::Bulk).await),
            _ => None,
        };
        let body = timeout(OPENING_PATIENCE, async_frame::receive_body(stream, bytes)).await??;
        let decode = move || frame::from_bytes(&body);
        let opening = if bytes > BULK_BYTES {
            blocking(decode).await.map_err(io::Error::other)?
        } else {
            decode()
        };
        io::Result::Ok(Arrival {
            opening: opening?,
            bytes,
            bulk_turn,
        })
    };
    let arrival = arrival.await;
    if let Some(error) = arrival
        .as_ref()
        .err()
        .filter(|error| error.kind() == io::ErrorKind::InvalidData)
    {
        let refusal = Fault::NOT_SUPPORTED.because(format!(
            "the controller does not understand the request: {error}"
        ));
        async_frame::send(stream, &Reply::Refused(refusal)).await?;
    }
    arrival
}

/// Whether it may be served, and if so in which kind of turn.
fn weigh(request: &Request, bytes: u32, seat: &Seat) -> Result<Chore, Refusal> {
    let accounting = if let Request::Accounting(inner) = request {
        Some(&**inner)
    } else {
        None
    };
    let has_load = matches!(
        request,
        Request::Submit(_)
            | Request::RunStep(_)
            | Request::SetCrontab { .. }
            | Request::Names { .. }
    ) || matches!(accounting, Some(AccountingRequest::Edit { .. }));
    if bytes > PLAIN_LIMIT_BYTES && !has_load {
        return Err(Fault::TOO_LONG.because(format!(
            "such a request may have at most {} MB",
            PLAIN_LIMIT_BYTES >> 20
        )));
    }
    match request.class() {
        // What waits leaves room for the steps that it waits for, and they leave room for an scancel.
        RequestClass::Watch => seat.check_leaves(2).map(|()| Chore::Ordinary),
        RequestClass::Step => seat.check_leaves(1).map(|()| Chore::Ordinary),
        RequestClass::History => Ok(Chore::History),
        RequestClass::Listing => Ok(Chore::Listing),
        RequestClass::Ordinary => Ok(Chore::Ordinary),
    }
}

impl Controller {
    /// Gives back an opening that is not a request.
    pub(crate) async fn serve_command(
        self: &Arc<Self>,
        peer: Peer,
        relayed_by: Option<&str>,
        mut stream: Stream,
    ) -> io::Result<Option<(Opening, Stream)>> {
        let seat = match self.seats.take(peer.uid) {
            Ok(seat) => seat,
            Err(refusal) => {
                async_frame::send(&mut stream, &Reply::Refused(refusal)).await?;
                // Closing on unread data resets a TCP connection, which could lose the refusal.
                if relayed_by.is_some() {
                    timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await??;
                }
                return Ok(None);
            }
        };
        let Arrival {
            opening,
            bytes,
            bulk_turn,
        } = receive(&mut stream, REQUEST_LIMIT_BYTES, Some(&seat)).await?;
        let (request, holder, seat) = match opening {
            Opening::Request(request) => (request, None, seat),
            // A gateway's callers each have their own quota.
            Opening::OnBehalf(bearer, request) => {
                let holder = self.holder_of(&bearer, &request).await;
                drop(seat);
                match holder.and_then(|holder| Ok((self.seats.take(holder.peer.uid)?, holder))) {
                    Ok((seat, holder)) => (request, Some(holder), seat),
                    Err(refusal) => {
                        return async_frame::send(&mut stream, &Reply::Refused(refusal))
                            .await
                            .map(|()| None);
                    }
                }
            }
            other => return Ok(Some((other, stream))),
        };
        match weigh(&request, bytes, &seat) {
            Ok(chore) => {
                let turns = Cell::new([Some(seat.turn(chore).await), bulk_turn]);
                // Boxed, so that a connection that never gets this far is small.
                let serving = Box::pin(self.clone().serve_request(
                    peer,
                    relayed_by.map(str::to_owned),
                    holder,
                    request,
                    stream,
                ));
                TURNS.scope(turns, serving).await?;
            }
            Err(refusal) => async_frame::send(&mut stream, &Reply::Refused(refusal)).await?,
        }
        Ok(None)
    }
}
