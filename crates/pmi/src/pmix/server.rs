//! The server's process: finds and starts libpmix, and then obeys the supervisor until that closes the connection.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::io::{self, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Builder;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, raise};
use nix::unistd::geteuid;
use slalom_model::{Bytes, IndexSet};
use slalom_protocol::step::World;
use slalom_protocol::{Member, Name, NameReply, frame};
use slalom_transport::quota;

use super::abi::{self, Arena, Datum, Info, Status};
use super::connect::COMMIT_TIMEOUT;
use super::exchange_client::ExchangeClient;
use super::library::Library;
use super::namespace::{self, text};
use super::{Setup, ToServer, host_names, relay, server_name};
use crate::{Answer, Call, Event};

const SYSTEM_LIBRARY: &str = "libpmix.so.2";

pub struct Server {
    pub library: Library,
    pub exchange: Arc<ExchangeClient>,
    pub world: World,
    pub host: usize,
    pub other_worlds: Mutex<HashMap<String, World>>,
    /// How often each set of ranks has met before.
    pub barrier_counts: Mutex<HashMap<u128, u64>>,
}

/// libpmix gives its callbacks no argument of ours.
static SERVER: OnceLock<Server> = OnceLock::new();
/// Where libpmix listens, once the first client has had it started.
static ADDRESS: OnceLock<Option<SocketAddr>> = OnceLock::new();

pub fn server() -> &'static Server {
    SERVER.wait()
}

/// Waits until libpmix knows the world, which is for ever if it could not start.
fn started() -> &'static Server {
    while ADDRESS.wait().is_none() {
        std::thread::park();
    }
    server()
}

/// Call it before any thread exists. It returns only with an error.
pub fn serve() -> io::Result<()> {
    // A signal for the step reaches all of its processes, and the ranks may go on after it.
    SigSet::all().thread_block()?;
    let _ = nix::sys::prctl::set_name(c"slalom-pmix");
    quota::allow_all_descriptors();
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let listener = TcpListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut input, exchange) = (
        BufReader::new(socket.try_clone()?),
        Arc::new(ExchangeClient::new(socket)),
    );
    let (setup, shared): (Setup, _) = (frame::read(&mut input, frame::NO_LIMIT)?, exchange.clone());
    let world = setup.world.name.clone();
    let address = move || {
        *ADDRESS.get_or_init(|| {
            start(&setup, &shared)
                .map_err(|cause| shared.call(Call::Fail(cause)))
                .ok()
        })
    };
    Builder::new().spawn(move || relay::run(&listener, &world, address))?;
    let (events, queued) = channel();
    Builder::new().spawn(move || {
        queued
            .into_iter()
            .for_each(|event| started().announce(event))
    })?;
    while let Ok(message) = frame::read(&mut input, frame::NO_LIMIT) {
        match message {
            ToServer::Answer(number, answer) => exchange.deliver(number, answer),
            ToServer::Supply { rank, has_ended } => {
                drop(Builder::new().spawn(move || started().supply(rank, has_ended))?)
            }
            ToServer::Event(event) => drop(events.send(event)),
        }
    }
    // An ordinary exit would run libpmix's destructors under its running threads. The supervisor removes its files.
    Ok(raise(Signal::SIGKILL)?)
}

/// An error is the cause for which the step fails.
fn start(setup: &Setup, exchange: &Arc<ExchangeClient>) -> Result<SocketAddr, String> {
    let (world, host, node) = (
        setup.world.clone(),
        setup.host,
        &setup.world.hosts[setup.host].node,
    );
    let library = find_library(setup).map_err(|cause| {
        format!(
            "the program uses PMIx, and {node} has no libpmix of version 4 or later ({cause}); \
             install it (libpmix2 on Debian), or give its path as PmixLibrary in slalom.conf"
        )
    })?;
    let (exchange, (other_worlds, barrier_counts)) = (exchange.clone(), Default::default());
    let server = SERVER.get_or_init(|| Server {
        library,
        exchange,
        world,
        host,
        other_worlds,
        barrier_counts,
    });
    server.start(setup).map_err(|status| {
        format!("the PMIx server on {node} could not start: libpmix gave error {status}")
    })
}

/// Loads the library that a server would try first. Gives its name, or why it does not load.
pub fn try_library(configured: Option<&std::path::Path>) -> Result<String, String> {
    let path = configured.unwrap_or(SYSTEM_LIBRARY.as_ref());
    Library::load(path.as_os_str())
        .map(|_| path.display().to_string())
        .map_err(|error| error.to_string())
}

/// The configured one if there is one. Otherwise the system's, and then one that a task has loaded, which is how the
/// library of a conda prefix or a wheel is found.
fn find_library(setup: &Setup) -> Result<Library, libloading::Error> {
    if let Some(path) = &setup.library {
        return Library::load(path.as_os_str());
    }
    Library::load(SYSTEM_LIBRARY.as_ref()).or_else(|error| {
        let mark = format!("PMIX_NAMESPACE={}", setup.world.name);
        let is_task = |process: &PathBuf| {
            let variables = fs::read(process.join("environ")).unwrap_or_default();
            variables
                .split(|byte| *byte == 0)
                .any(|variable| variable == mark.as_bytes())
        };
        let is_own = |entry: &fs::DirEntry| {
            entry
                .metadata()
                .is_ok_and(|facts| facts.uid() == geteuid().as_raw())
        };
        let processes = fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_own)
            .map(|entry| entry.path());
        let maps = processes
            .filter(is_task)
            .filter_map(|task| fs::read_to_string(task.join("maps")).ok());
        let libraries = |maps: String| -> BTreeSet<OsString> {
            let paths = maps
                .lines()
                .filter_map(|line| Some(&line[line.find('/')?..]));
            let is_pmix = |path: &&str| {
                path.rsplit('/')
                    .next()
                    .is_some_and(|name| name.starts_with("libpmix"))
            };
            paths.filter(is_pmix).map(OsString::from).collect()
        };
        maps.flat_map(libraries)
            .find_map(|path| Library::load(&path).ok())
            .ok_or(error)
    })
}

pub fn data(answer: Answer) -> Result<Bytes, Status> {
    if let Answer::Value(data) = answer {
        Ok(data)
    } else {
        Err(abi::NOT_FOUND)
    }
}

pub fn status_of(reply: NameReply) -> Result<Vec<Name>, Status> {
    match reply {
        NameReply::Done => Ok(Vec::new()),
        NameReply::Found(names) => Ok(names),
        NameReply::NotFound => Err(abi::NOT_FOUND),
        NameReply::Taken => Err(abi::DUPLICATE_KEY),
        NameReply::TimedOut => Err(abi::TIMED_OUT),
        NameReply::OverLimit => Err(abi::OUT_OF_RESOURCE),
        NameReply::Unavailable => Err(abi::UNREACHABLE),
    }
}

impl Server {
    pub fn member(&self, rank: u32) -> Member {
        Member {
            world: self.world.name.clone(),
            rank,
        }
    }

    pub fn ranks_among(&self, members: &[Member], world: &World) -> IndexSet {
        let ranks = || {
            members
                .iter()
                .filter(|member| member.world == world.name)
                .map(|member| member.rank)
        };
        match ranks().find(|rank| *rank >= abi::SPECIAL_RANKS) {
            Some(abi::ALL_RANKS) => IndexSet::below(world.size()),
            Some(_) => self.world.hosts[self.host].ranks.clone(),
            None => ranks().collect(),
        }
    }

    fn start(
        &self,
        Setup {
            folder, bindings, ..
        }: &Setup,
    ) -> Result<SocketAddr, Status> {
        self.library.start(vec![
            ("pmix.srv.nspace", text(server_name(&self.world))),
            ("pmix.srv.rank", Datum::Rank(self.host as u32)),
            (
                "pmix.hname",
                text(host_names(&self.world).swap_remove(self.host)),
            ),
            ("pmix.nodeid", Datum::U32(self.host as u32)),
            ("pmix.srvr.tmpdir", text(folder.clone())),
            ("pmix.sys.tmpdir", text(folder.clone())),
        ])?;
        let place = |(rank, cpus): &(u32, IndexSet)| {
            let cpus = format!("hwloc:{cpus}");
            let locality = self
                .library
                .locality(&cpus)
                .map(|locality| ("pmix.locstr", text(locality)));
            (
                *rank,
                locality
                    .into_iter()
                    .chain([("pmix.cpuset", text(cpus))])
                    .collect(),
            )
        };
        let here = &self.world.hosts[self.host].ranks;
        let mut facts = namespace::of_world(&self.world, bindings.iter().map(place).collect());
        facts.extend(namespace::of_host(here, folder));
        self.library.register(&self.world.name, here, facts)?;
        self.library
            .address(&self.member(here.iter().next().unwrap_or(0)))
            .ok_or(abi::UNREACHABLE)
    }

    fn supply(&self, rank: u32, has_ended: bool) {
        let timeout = if has_ended {
            COMMIT_TIMEOUT
        } else {
            Duration::MAX
        };
        let committed = self
            .library
            .committed(&self.member(rank))
            .recv_timeout(timeout)
            .ok();
        self.exchange.call(Call::Supply { rank, committed });
    }

    pub fn committed_elsewhere(&self, owner: &Member) -> Result<Bytes, Status> {
        if owner.world != self.world.name {
            return self.committed_in_other_world(owner);
        }
        self.exchange
            .call(Call::GetCommitted(owner.rank))
            .recv()
            .or(Err(abi::UNREACHABLE))
            .and_then(data)
    }

    fn announce(&self, event: Event) {
        let mut arena = Arena::default();
        match event {
            Event::Death { rank, exit } => {
                let code = if exit.is_success() {
                    abi::ENDED_WITHOUT_FINALIZING
                } else {
                    abi::PROCESS_ABORTED
                };
                let infos = arena.infos(vec![
                    ("pmix.evproc", Datum::Member(self.member(rank))),
                    ("pmix.exit.code", Datum::Int(exit.shell_status().into())),
                ]);
                self.library.notify(code, &self.member(rank), &infos);
            }
            Event::Raised {
                rank,
                code,
                details,
            } => {
                let info = |(key, value): (Bytes, _)| {
                    Some(Info::new(
                        &key,
                        self.library.untyped(value, &mut arena).ok()?,
                    ))
                };
                self.library.notify(
                    code,
                    &self.member(rank),
                    &details.into_iter().filter_map(info).collect::<Vec<_>>(),
                );
            }
        }
    }
}
