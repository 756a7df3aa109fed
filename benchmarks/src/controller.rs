//! A real slurmctld on a throw-away configuration and store, and what it costs its host.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::{User, geteuid};
use slalom_client::Client;
use slalom_config::{Config, short_host_name};
use slalom_model::Refusal;
use slalom_protocol::Diagnostics;
use slalom_protocol::calls::{self, Call};
use slalom_store::Store;
use tempfile::TempDir;

use crate::Options;
use crate::figures::POLL_INTERVAL;

pub const NODE_CPUS: u32 = 4;
const PARTITION: &str = "main";
/// The unit of /proc's CPU times.
const TICK: Duration = Duration::from_millis(10);
/// In /proc/PID/stat, how many fields after the name come before utime and stime.
const FIELDS_BEFORE_CPU_TIMES: usize = 11;
const LOGGED_ERRORS_SHOWN: usize = 5;

pub struct Controller {
    pub config: Config,
    pub client: Client,
    pub nodes: u32,
    /// For each stage of a measure.
    pub limit: Duration,
    command: Command,
    process: Child,
    folder: TempDir,
}

/// With the hint, which holds the cause.
pub fn explained(refusal: Refusal) -> anyhow::Error {
    anyhow!(
        "{refusal}: {}",
        refusal
            .hint
            .as_deref()
            .unwrap_or("the controller gave no hint")
    )
}

pub fn node_name(index: u32) -> String {
    format!("n{}", index + 1)
}

/// Below the range from which the kernel picks, so that no agent's socket takes it during a
/// restart.
fn free_port() -> Result<u16> {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..30_000)).take(1000);
    ports
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}

fn cpu_time(pid: u32) -> Duration {
    let status = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let fields = status
        .rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace();
    TICK * fields
        .skip(FIELDS_BEFORE_CPU_TIMES)
        .take(2)
        .filter_map(|ticks| ticks.parse::<u32>().ok())
        .sum()
}

impl Controller {
    /// `settings` are more lines for slurm.conf.
    pub fn start(options: &Options, nodes: u32, settings: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("slalom-scale-").tempdir()?;
        let user = User::from_uid(geteuid())?
            .context("this user has no name")?
            .name;
        let root = folder.path().display();
        let host = short_host_name();
        let port = free_port()?;
        let file = folder.path().join("slurm.conf");
        let text = format!(
            "ClusterName=scale
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={port}
            SlurmUser={user}
            StateSaveLocation={root}/state
            CommunicationParameters=NoCtldInAddrAny
            SelectType=select/cons_tres
            SelectTypeParameters=CR_Core_Memory
            DefMemPerCPU=1000
            MaxJobCount=200000000
            MaxArraySize=4000001
            {settings}
            NodeName=DEFAULT NodeAddr=127.0.0.1 CPUs={NODE_CPUS} RealMemory=16000
            NodeName=n[1-{nodes}]
            PartitionName={PARTITION} Nodes=ALL Default=YES MaxTime=INFINITE State=UP\n"
        );
        fs::write(&file, text)?;
        let config = Config::load(&file)?;
        let log = File::create(folder.path().join("log"))?;
        let mut command = Command::new(options.bin.join("slurmctld"));
        command
            .arg("-D")
            .env("SLURM_CONF", file)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let process = command
            .spawn()
            .with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let client = Client::new(config.contact());
        let mut controller = Self {
            config,
            client,
            nodes,
            limit: options.limit,
            command,
            process,
            folder,
        };
        controller.await_answer()?;
        Ok(controller)
    }

    fn await_answer(&mut self) -> Result<()> {
        let began = Instant::now();
        while self.client.call_once(calls::ping()).is_err() {
            if let Some(status) = self.process.try_wait()? {
                bail!("slurmctld ended with {status}");
            }
            ensure!(
                began.elapsed() < self.limit,
                "slurmctld did not answer within {:?}",
                self.limit
            );
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// With `kill -9`, so that only what was durable is left.
    pub fn kill(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process.wait()?;
        Ok(())
    }

    /// After [`Self::kill`]. It returns once the controller answers.
    pub fn start_again(&mut self) -> Result<()> {
        self.process = self.command.spawn()?;
        self.await_answer()
    }

    /// After [`Self::kill`].
    pub fn open_store(&self) -> Result<Store> {
        Ok(Store::open(&self.config.state_dir)?)
    }

    pub fn call<Answer>(&self, call: Call<Answer>) -> Result<Answer> {
        self.client.call(call).map_err(explained)
    }

    pub fn diagnostics(&self) -> Result<Box<Diagnostics>> {
        self.call(calls::diagnostics())
    }

    pub fn check_pending(&self, wanted: u32) -> Result<()> {
        let pending = self.diagnostics()?.jobs_pending;
        ensure!(
            pending == u64::from(wanted),
            "{pending} jobs are pending, and {wanted} should be"
        );
        Ok(())
    }

    /// `DOWN` takes jobs in and starts none.
    pub fn set_partition(&self, state: &str) -> Result<()> {
        let settings = vec![("State".to_owned(), state.to_owned())];
        self.call(calls::update_partition(PARTITION.to_owned(), settings))
    }

    /// Without the pages of the program's file.
    pub fn memory_bytes(&self) -> Result<u64> {
        self.status_bytes("RssAnon")
    }

    pub fn peak_memory_bytes(&self) -> Result<u64> {
        self.status_bytes("VmHWM")
    }

    fn status_bytes(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
        Ok(value.context("slurmctld has ended")?.parse::<u64>()? * 1024)
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.process.id()))?.count())
    }

    pub fn stopwatch(&self) -> Stopwatch {
        Stopwatch {
            began: Instant::now(),
            cpu: [self.process.id(), std::process::id()].map(|pid| (pid, cpu_time(pid))),
        }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.kill();
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        let errors = log
            .lines()
            .filter(|line| line.contains(" ERROR ") || line.contains("panicked"));
        for line in errors.take(LOGGED_ERRORS_SHOWN) {
            eprintln!("    slurmctld said: {line}");
        }
    }
}

pub struct Stopwatch {
    pub began: Instant,
    /// Of the controller, and of this process.
    cpu: [(u32, Duration); 2],
}

impl Stopwatch {
    pub fn cpu_times(&self) -> String {
        let [controller, benchmark] = self
            .cpu
            .map(|(pid, before)| cpu_time(pid).saturating_sub(before).as_secs_f64());
        format!("CPU: controller {controller:.2}s, agents and users {benchmark:.2}s")
    }
}
