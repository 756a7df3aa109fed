//! The HTTP paths on the controller's port, and who may read them.

use std::io;
use std::sync::Arc;

use slalom_config::Privacy;
use slalom_daemon::http::{self, Answer, Question, StatusCode};
use slalom_daemon::probe;
use slalom_protocol::health::State;
use slalom_protocol::{Bearer, Request};
use tokio::net::TcpStream;

use super::metrics;
use crate::controller::Controller;

impl Controller {
    pub(crate) async fn serve_http(self: &Arc<Self>, socket: TcpStream) -> io::Result<()> {
        http::serve(socket, |question| self.clone().answer_question(question)).await
    }

    async fn answer_question(self: Arc<Self>, question: Question) -> Answer {
        let config = self.config();
        let settings = &config.metrics;
        let check = |token, user| self.check_reader(Bearer { token, user });
        let Some(rest) = question.path.strip_prefix("/metrics") else {
            return question.probe(check).await;
        };
        if !settings.are_served {
            return Answer(
                StatusCode::NOT_FOUND,
                "metrics need MetricsType=metrics/openmetrics in slurm.conf\n".into(),
            );
        }
        let is_private =
            config.policy.private != Privacy::default() && !settings.ignore_private_data;
        if (is_private || !settings.readers.is_empty())
            && let Err(refusal) = question.authorize(check).await
        {
            return refusal;
        }
        match self.metrics(rest).await {
            Ok(Some(page)) => Answer(StatusCode::OK, page),
            Ok(None) => {
                let paths = metrics::PATHS
                    .map(|path| format!("/metrics{path}\n"))
                    .concat();
                match rest {
                    "" | "/" => Answer(StatusCode::OK, paths),
                    _ => Answer(StatusCode::NOT_FOUND, paths),
                }
            }
            Err(refusal) => Answer::refusal(StatusCode::SERVICE_UNAVAILABLE, &refusal),
        }
    }

    async fn check_reader(&self, bearer: Bearer) -> Result<(), Answer> {
        let checked = async {
            let holder = self.holder_of(&bearer, &Request::Health).await?;
            let caller = self.caller(holder.peer, holder.may_be_privileged).await?;
            self.may_monitor(&caller).await
        };
        checked.await.map_err(|refusal| Answer::denial(&refusal))
    }
}

/// Answers a probe on a standby. A connection that is not HTTP is held, unread, for as long as the
/// future lives.
pub(crate) async fn serve_as_standby(socket: TcpStream) -> io::Result<()> {
    if !http::is_spoken(&socket).await? {
        return std::future::pending().await;
    }
    let check = |_, _| async {
        Err(Answer(
            StatusCode::FORBIDDEN,
            "a standby checks no tokens\n".into(),
        ))
    };
    http::serve(socket, move |question| async move {
        let _part = probe::register("leadership", || (State::Online, "standing by".into()));
        question.probe(check).await
    })
    .await
}
