//! All of a cluster's emulated agents, as a measure sees them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use slalom_model::{NodeReport, StepKey};
use slalom_protocol::calls;
use slalom_transport::Uplink;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::watch;

use crate::agent::{Agent, now};
use crate::controller::{Controller, node_name};
use crate::figures::{await_all, note};

const FAILURES_SHOWN: usize = 5;

/// When agents end a step.
#[derive(Clone, Copy)]
pub enum Ends {
    AtOnce,
    WhenTold,
}

/// A step that runs until it is told to end.
pub struct Launched {
    pub node: u32,
    pub step: StepKey,
    /// How many nodes its job has.
    pub width: usize,
    pub at: Instant,
}

/// What the agents share.
pub struct FleetState {
    pub ends: Ends,
    pub connected: AtomicU32,
    /// The ends that the controller has said are on its disk.
    pub saved_ends: AtomicU32,
    pub received_bytes: AtomicU64,
    /// How often each error has ended a connection or a try at one.
    pub failures: Mutex<BTreeMap<String, u32>>,
    pub launches: mpsc::Sender<Launched>,
    pub last_wide_launch: RwLock<Option<WideLaunch>>,
}

/// A launch that many nodes get, with what it decodes to.
pub struct WideLaunch {
    pub frame: Vec<u8>,
    pub step: StepKey,
    pub width: usize,
}

pub struct Fleet {
    state: Arc<FleetState>,
    launches: Mutex<mpsc::Receiver<Launched>>,
    /// For each agent, where to name a step that it is to end.
    agents: Vec<UnboundedSender<StepKey>>,
    may_dial: watch::Sender<bool>,
    _runtime: Runtime,
    _keys: TempDir,
}

impl Fleet {
    /// One agent for each node, none of which dials yet.
    pub fn new(controller: &Controller, ends: Ends) -> Result<Self> {
        // Real nodes sync their keys to disks of their own, not to the controller's.
        let keys = tempfile::Builder::new()
            .prefix("slalom-scale-")
            .tempdir_in("/dev/shm")?;
        let runtime = Runtime::new()?;
        let may_dial = watch::Sender::new(false);
        let (launched, launches) = mpsc::channel();
        let state = Arc::new(FleetState {
            ends,
            connected: 0.into(),
            saved_ends: 0.into(),
            received_bytes: 0.into(),
            failures: Mutex::default(),
            launches: launched,
            last_wide_launch: RwLock::default(),
        });
        let mut agents = Vec::new();
        for index in 0..controller.nodes {
            let name = node_name(index);
            let hardware = controller
                .config
                .node(&name)
                .context("a node is not configured")?
                .hardware
                .clone();
            let incarnation = name.clone();
            let booted_at = now();
            let started_at = now();
            let report = NodeReport {
                hardware,
                incarnation,
                booted_at,
                started_at,
                ..NodeReport::default()
            };
            let folder = keys.path().join(&name);
            std::fs::create_dir(&folder)?;
            let uplink = Uplink::new(controller.config.contact(), &name, &folder);
            let (end_sender, steps_to_end) = unbounded_channel();
            runtime.spawn(Agent::new(index, state.clone(), report).run(
                uplink,
                may_dial.subscribe(),
                steps_to_end,
            ));
            agents.push(end_sender);
        }
        Ok(Self {
            state,
            launches: launches.into(),
            agents,
            may_dial,
            _runtime: runtime,
            _keys: keys,
        })
    }

    pub fn connected(controller: &Controller, ends: Ends) -> Result<Self> {
        let fleet = Self::new(controller, ends)?;
        fleet.connect(controller)?;
        Ok(fleet)
    }

    /// All dial at once. It returns when the controller, too, has them all in service.
    pub fn connect(&self, controller: &Controller) -> Result<()> {
        self.may_dial.send_replace(true);
        let all = await_all(
            controller.limit,
            controller.nodes,
            "nodes connected",
            || self.state.connected.load(Relaxed),
        );
        self.note_failures();
        all?;
        let nodes = controller.call(calls::cluster())?.nodes;
        let in_service = nodes.iter().filter(|node| node.takes_jobs()).count();
        ensure!(
            in_service == self.agents.len(),
            "only {in_service} of the connected nodes take jobs"
        );
        Ok(())
    }

    /// The agents do not dial again until [`Self::connect`]: their failing tries would take the
    /// controller's CPUs.
    pub fn kill(&self, controller: &mut Controller) -> Result<()> {
        self.may_dial.send_replace(false);
        controller.kill()?;
        let cut_off = || controller.nodes - self.state.connected.load(Relaxed);
        await_all(
            controller.limit,
            controller.nodes,
            "nodes were cut off",
            cut_off,
        )
    }

    fn note_failures(&self) {
        let failures = std::mem::take(&mut *self.state.failures.lock().expect("no holder panics"));
        for (error, count) in failures.iter().take(FAILURES_SHOWN) {
            note(format!("agents failed {count} times: {error}"));
        }
    }

    pub fn saved_ends(&self) -> u32 {
        self.state.saved_ends.load(Relaxed)
    }

    pub fn received_bytes(&self) -> u64 {
        self.state.received_bytes.load(Relaxed)
    }

    /// The oldest that has not been taken yet.
    pub fn next_launch(&self, timeout: Duration) -> Option<Launched> {
        self.launches
            .lock()
            .expect("no holder panics")
            .recv_timeout(timeout)
            .ok()
    }

    pub fn await_launches(&self, count: u32, limit: Duration) -> Result<Vec<Launched>> {
        let began = Instant::now();
        let launches =
            std::iter::from_fn(|| self.next_launch(limit.saturating_sub(began.elapsed())));
        let launches: Vec<_> = launches.take(count as usize).collect();
        ensure!(
            launches.len() == count as usize,
            "{} of {count} launches came within {limit:?}",
            launches.len()
        );
        Ok(launches)
    }

    pub fn end(&self, launched: &Launched) {
        let _ = self.agents[launched.node as usize].send(launched.step);
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.note_failures();
    }
}
