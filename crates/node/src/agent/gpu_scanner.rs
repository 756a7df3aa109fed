//! Scans the host's GPUs in the background: on request, and repeatedly while something is wrong
//! with them.
//!
//! A failing driver can block a call for good, so each scan has a thread of its own, and only one
//! runs at a time.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::gpus::{BusCards, HostGpus};
use crate::hardware::{self, GPU_SCAN_TIMEOUT};
use crate::machine::Topology;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The least time between scans that nothing has called for.
const REFRESH_INTERVAL: Duration = Duration::from_secs(60);

pub struct GpuScanner {
    /// `None` in a sandbox, whose GPUs are made up.
    topology: Option<Topology>,
    spool: PathBuf,
    latest: HostGpus,
    /// The PCI bus as it was just before the latest scan.
    latest_bus: BusCards,
    ended_at: Instant,
    running: Option<RunningScan>,
    /// When the next scan starts, if one is wanted.
    due_at: Option<Instant>,
    /// The wait before the next retry. It doubles with each.
    pause: Duration,
}

struct RunningScan {
    result: oneshot::Receiver<(BusCards, HostGpus)>,
    /// `None` once the scan is overdue.
    deadline: Option<Instant>,
}

impl GpuScanner {
    /// Returns after the first scan.
    pub async fn start(topology: Option<Topology>, spool: &Path) -> Self {
        let mut scanner = Self {
            topology,
            spool: spool.to_owned(),
            latest: HostGpus::default(),
            latest_bus: BusCards::default(),
            ended_at: Instant::now(),
            running: None,
            due_at: None,
            pause: FIRST_PAUSE,
        };
        if scanner.topology.is_some() {
            scanner.latest.cards = HostGpus::load(&scanner.spool, &hardware::boot_id());
            scanner.request();
            scanner.next().await;
        }
        scanner
    }

    pub fn latest(&self) -> &HostGpus {
        &self.latest
    }

    pub fn request(&mut self) {
        self.due_at = Some(Instant::now());
        self.pause = FIRST_PAUSE;
    }

    /// Requests a scan, unless there has just been one or one is coming.
    pub fn refresh(&mut self) {
        if self.running.is_none()
            && self.due_at.is_none()
            && self.ended_at.elapsed() >= REFRESH_INTERVAL
        {
            self.due_at = Some(Instant::now());
        }
    }

    /// Whether the PCI bus shows that no card has come or gone since the latest scan.
    pub fn is_confirmed_by_bus(&self) -> bool {
        let bus = BusCards::read(Path::new("/"));
        bus == self.latest_bus && bus.includes_all(&self.latest)
    }

    /// Whether a scan that is requested now can be expected to end.
    pub fn is_responsive(&self) -> bool {
        self.running
            .as_ref()
            .is_none_or(|running| running.deadline.is_some())
    }

    /// Call it after each scan that leaves something wrong.
    pub fn retry_later(&mut self) {
        if self.due_at.is_none() {
            self.due_at = Some(Instant::now() + self.pause);
            self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Returns when a scan has ended or is overdue. It is cancel safe.
    pub async fn next(&mut self) {
        let running = match &mut self.running {
            Some(running) => running,
            None => {
                let (Some(topology), Some(due_at)) = (&self.topology, self.due_at) else {
                    return std::future::pending().await;
                };
                if due_at > Instant::now() {
                    sleep_until(due_at).await;
                }
                self.due_at = None;
                self.running.insert(start_scan(topology.clone()))
            }
        };
        let result = match running.deadline {
            Some(deadline) => timeout_at(deadline, &mut running.result).await,
            None => Ok((&mut running.result).await),
        };
        let Ok(result) = result else {
            // The driver may only be slow, so the cards are taken to be there still.
            running.deadline = None;
            self.latest.fault = Some(hardware::driver_timeout_fault());
            self.latest.distrust_numbers();
            return;
        };
        self.running = None;
        self.ended_at = Instant::now();
        let failed = || HostGpus {
            cards: Vec::new(),
            fault: Some("the scan of GPUs could not run".to_owned()),
        };
        let (bus, mut found) = result.unwrap_or_else(|_| (BusCards::default(), failed()));
        found.keep_indexes(&self.latest.cards);
        if let Err(error) = found.save(&self.spool, &hardware::boot_id()) {
            tracing::error!(
                "cannot save the list of GPUs in {}: {error}",
                self.spool.display()
            );
        }
        self.latest = found;
        self.latest_bus = bus;
    }
}

fn start_scan(topology: Topology) -> RunningScan {
    let (sender, result) = oneshot::channel();
    // If no thread can be had the sender is dropped, which the receiver sees.
    let _ = std::thread::Builder::new()
        .name("gpu-scan".into())
        .spawn(move || {
            // The bus comes first, so that a card which is lost during the scan shows as a change
            // to it.
            let bus = BusCards::read(Path::new("/"));
            let _ = sender.send((bus, HostGpus::find(Path::new("/"), &topology)));
        });
    RunningScan {
        result,
        deadline: Some(Instant::now() + GPU_SCAN_TIMEOUT),
    }
}
