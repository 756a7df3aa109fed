//! The paths on the controller's port, and who may read them.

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
        let (config, check) = (self.config(), |token, user| {
            self.check_reader(Bearer { token, user })
        });
        let (Some(rest), settings) = (question.path.strip_prefix("/metrics"), &config.metrics)
        else {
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
        let status = if matches!(rest, "" | "/") {
            StatusCode::OK
        } else {
            StatusCode::NOT_FOUND
        };
        match self.metrics(rest).await {
            Some(page) => page.map_or_else(
                |refusal| Answer::refusal(StatusCode::SERVICE_UNAVAILABLE, &refusal),
                |text| Answer(StatusCode::OK, text),
            ),
            None => Answer(
                status,
                metrics::PATHS
                    .map(|path| format!("/metrics{path}\n"))
                    .concat(),
            ),
        }
    }

    async fn check_reader(&self, bearer: Bearer) -> Result<(), Answer> {
        let checked = async {
            let holder = self.holder_of(&bearer, &Request::Health).await?;
            self.may_monitor(&self.caller(holder.peer, holder.may_be_privileged).await?)
                .await
        };
        checked.await.map_err(|refusal| Answer::denial(&refusal))
    }
}

/// Holds a connection that is not HTTP, unread, for as long as the future lives.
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
