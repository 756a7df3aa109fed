//! A command's side of a request. It blocks, and starts no runtime.

use std::io::{self, BufReader, Write};
use std::ops::ControlFlow;
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use slalom_config::{Contact, Site};
use slalom_model::{Bytes, Context, Fault, HistoryFilter, JobAction, JobFilter, JobRef, Refusal};

use crate::{Acted, Bearer, Break, Cluster, Listing, Opening, Persistence, Reply, Request, Tries, frame, local};

/// A reply may take this many times MessageTimeout, and so may settling a request that was cut off.
pub const SLOW_FACTOR: u32 = 6;

type Starter = fn(&Contact) -> Result<(), String>;

#[derive(Clone)]
pub struct Client {
    contact: Contact,
    starter: Option<Starter>,
    bearer: Option<Bearer>,
}

impl Client {
    pub fn new(contact: Contact) -> Self {
        Self { contact, starter: None, bearer: None }
    }

    /// `starter` is called if nobody answers, and returns once the controller listens.
    pub fn starting_with(self, starter: Starter) -> Self {
        Self { starter: Some(starter), ..self }
    }

    /// Its requests are then those of the token's user.
    pub fn bearing(self, bearer: Bearer) -> Self {
        Self { bearer: Some(bearer), ..self }
    }

    pub fn contact(&self) -> &Contact {
        &self.contact
    }

    /// One request and its reply. It rides out a restart of the controller.
    pub fn call(&self, request: Request) -> Result<Reply, Refusal> {
        self.exchange(request, false, ControlFlow::Break)
    }

    /// A request with a stream of replies, until `on_reply` breaks. It waits for a lost controller without end, and
    /// then asks again, so replies may repeat.
    pub fn follow<T>(&self, request: Request, on_reply: impl FnMut(Reply) -> ControlFlow<T>) -> Result<T, Refusal> {
        self.exchange(request, true, on_reply)
    }

    /// One try, which neither waits for a controller nor starts one.
    pub fn call_once(&self, request: Request) -> Result<Reply, Refusal> {
        let opening = self.opening(request);
        self.converse(&opening, Some(self.patience()), &mut ControlFlow::Break).map_err(|end| self.explain(end))
    }

    /// One try too, whose replies are the caller's to read.
    pub fn open(&self, request: Request) -> Result<UnixStream, Refusal> {
        let mut stream = local::connect(&self.contact).map_err(|error| self.explain(Break::NotConnected(error)))?;
        let _ = stream.write_all(&self.opening(request));
        Ok(stream)
    }

    pub fn jobs(&self, filter: JobFilter, with_steps: bool) -> Result<Listing, Refusal> {
        self.listing(Request::Jobs { filter: Box::new(filter), with_steps })
    }

    pub fn history(&self, filter: HistoryFilter) -> Result<Listing, Refusal> {
        self.listing(Request::History(Box::new(filter)))
    }

    pub fn cluster(&self) -> Result<Cluster, Refusal> {
        match self.call(Request::Cluster)? {
            Reply::Cluster(cluster) => Ok(cluster),
            _ => Err(unexpected_reply()),
        }
    }

    pub fn act(&self, filter: JobFilter, action: JobAction) -> Result<Vec<Acted>, Refusal> {
        match self.call(Request::Act { filter: Box::new(filter), action })? {
            Reply::Acted(results) => Ok(results),
            _ => Err(unexpected_reply()),
        }
    }

    pub fn script(&self, job: JobRef) -> Result<(Bytes, Context), Refusal> {
        match self.call(Request::Script(job))? {
            Reply::Script { script, context } => Ok((script, context)),
            _ => Err(unexpected_reply()),
        }
    }

    pub fn settings(&self) -> Result<Vec<(String, String)>, Refusal> {
        match self.call(Request::Settings)? {
            Reply::Settings(settings) => Ok(settings),
            _ => Err(unexpected_reply()),
        }
    }

    fn listing(&self, request: Request) -> Result<Listing, Refusal> {
        match self.call(request)? {
            Reply::Jobs(listing) => Ok(listing),
            _ => Err(unexpected_reply()),
        }
    }

    fn opening(&self, request: Request) -> Vec<u8> {
        frame::encode(&match &self.bearer {
            Some(bearer) => Opening::OnBehalf(bearer.clone(), request),
            None => Opening::Request(request),
        })
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(self.contact.message_timeout_seconds.max(1).into())
    }

    fn exchange<T>(
        &self,
        request: Request,
        streams: bool,
        mut on_reply: impl FnMut(Reply) -> ControlFlow<T>,
    ) -> Result<T, Refusal> {
        let persistence = match streams {
            true => Persistence::Endless,
            false if request.is_repeatable() => Persistence::Repeatable,
            false => Persistence::Once,
        };
        let opening = self.opening(request);
        let reply_timeout = (!streams).then(|| self.patience() * SLOW_FACTOR);
        let (began, mut tries) = (Instant::now(), Tries::new(persistence, self.patience()));
        let (mut pause, mut starter) = (Duration::from_millis(2), self.starter);
        loop {
            let end = match self.converse(&opening, reply_timeout, &mut on_reply) {
                Ok(value) => return Ok(value),
                Err(end) => end,
            };
            // If it was running and has been stopped, a waiting command does not bring it back.
            if matches!(end, Break::NotConnected(_))
                && !(streams && tries.is_in_doubt())
                && let Some(start) = starter.take()
            {
                start(&self.contact).map_err(|cause| Fault::UNREACHABLE.because(cause))?;
                continue;
            }
            if let Some(end) = tries.after(end, began.elapsed()) {
                return Err(self.explain(end));
            }
            sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }

    fn converse<T>(
        &self,
        opening: &[u8],
        timeout: Option<Duration>,
        on_reply: &mut impl FnMut(Reply) -> ControlFlow<T>,
    ) -> Result<T, Break> {
        if opening.len() > frame::REQUEST_LIMIT_BYTES as usize {
            let limit = frame::REQUEST_LIMIT_BYTES >> 20;
            return Err(Break::Final(Fault::TOO_LONG.because(format!("a request may have at most {limit} MB"))));
        }
        let mut stream: UnixStream = local::connect(&self.contact).map_err(Break::NotConnected)?;
        stream.set_read_timeout(timeout).map_err(Break::NotConnected)?;
        // A daemon with no room refuses without reading, so what became of the request shows in the reply alone.
        let _ = stream.write_all(opening);
        let mut replies = BufReader::new(stream);
        loop {
            let reply = match frame::read(&mut replies, frame::NO_LIMIT) {
                Ok(Reply::Refused(refusal)) => return Err(refusal.into()),
                Ok(reply) => reply,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return Err(Break::Final(unexpected_reply()));
                }
                Err(error) => return Err(Break::cut_off(error)),
            };
            if let ControlFlow::Break(value) = on_reply(reply) {
                return Ok(value);
            }
        }
    }

    fn explain(&self, end: Break) -> Refusal {
        match (end, &self.contact.site) {
            (Break::Final(refusal), _) => refusal,
            (Break::InDoubt(cause), _) => {
                Fault::TIMED_OUT.because(format!("{cause}; the request may still have taken effect"))
            }
            (Break::NotConnected(error), _) if error.raw_os_error().is_none() => {
                Fault::UNREACHABLE.because(error.to_string())
            }
            (Break::NotConnected(_), Site::Personal(folder)) => {
                Fault::UNREACHABLE.because(format!("the personal cluster in {} is not running", folder.display()))
            }
            (Break::NotConnected(_), Site::Cluster(file)) => Fault::UNREACHABLE
                .because(format!("no slurmctld, slurmd or sackd for {} runs on this host", file.display())),
        }
    }
}

/// For a reply of another kind than the request calls for.
pub fn unexpected_reply() -> Refusal {
    Fault::NOT_SUPPORTED.because("the controller's answer is not one that this version of Slalom understands")
}
