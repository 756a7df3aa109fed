//! A node: as configured, and as it is now.

use minicbor::{Decode, Encode};

use crate::{
    BindUnit, Device, GpuStatus, GresRequest, GresShare, IndexSet, Megabytes, Shared, Timestamp,
};

/// A node's number. It is given when the node is first configured, and stays the node's for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct NodeId(#[n(0)] pub u32);

impl NodeId {
    /// Ids are given in turn from 0, so they can index a table.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Hardware {
    /// How many CPUs are scheduled: every thread, or only one for each core or socket.
    #[n(0)]
    pub cpus: u32,
    #[n(1)]
    pub boards: u32,
    /// On all boards together.
    #[n(2)]
    pub sockets: u32,
    #[n(3)]
    pub cores_per_socket: u32,
    #[n(4)]
    pub threads_per_core: u32,
    #[n(5)]
    pub memory: Megabytes,
    #[n(6)]
    pub tmp_disk: Megabytes,
    /// One entry for each name and type, with every device of it.
    #[n(7)]
    pub gres: Vec<GresShare>,
    /// Those devices, one by one.
    #[n(8)]
    #[cbor(default)]
    pub devices: Vec<Device>,
    /// Only in what an agent reports.
    #[n(9)]
    pub gpu_status: Option<GpuStatus>,
    /// CoreSpecCount or CpuSpecList: whole cores that are set aside for the system.
    #[cbor(n(10), default)]
    pub specialized_cpus: IndexSet,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct NodeSpec {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub host: String,
    #[n(2)]
    pub address: String,
    #[n(3)]
    pub port: u16,
    #[n(4)]
    pub hardware: Hardware,
    /// The line has no RealMemory, so the node has whatever its agent finds.
    #[n(5)]
    pub memory_is_detected: bool,
    /// MemSpecLimit: kept from jobs.
    #[n(6)]
    pub reserved_memory: Megabytes,
    #[n(7)]
    pub weight: u32,
    #[n(8)]
    pub features: Vec<String>,
    /// State=DOWN, DRAIN, FAIL or FUTURE, with its reason.
    #[n(9)]
    pub initial: Service,
    /// gres.conf's AutoDetect: its GPUs are those that its agent finds.
    #[n(10)]
    #[cbor(default)]
    pub gpus_are_detected: bool,
    #[n(11)]
    pub cpu_bind: Option<BindUnit>,
    /// It has whichever GPUs its agent reports, and `hardware` has only those that were there at
    /// the start.
    #[cbor(n(12), default)]
    pub takes_host_gpus: bool,
}

/// Whether a node may be used, as an administrator or Slalom has decided. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Service {
    #[n(0)]
    pub down: bool,
    #[n(1)]
    pub drain: bool,
    /// Like `drain`, but shown as FAIL.
    #[n(2)]
    pub failing: bool,
    /// Not there yet, and hidden from listings.
    #[n(3)]
    pub future: bool,
    #[n(4)]
    pub reason: Option<NodeReason>,
    #[n(5)]
    pub reboot: Option<Reboot>,
    #[n(6)]
    pub comment: Option<String>,
    #[n(7)]
    pub extra: Option<String>,
    /// See [`crate::NodeReport::incarnation`].
    #[n(8)]
    pub incarnation: Option<String>,
    /// It is down only because its agent stopped answering.
    #[n(9)]
    pub timed_out: bool,
    #[n(15)]
    pub weight: Option<Amended<u32>>,
    #[n(16)]
    pub features: Option<Amended<Vec<String>>>,
    /// If scontrol has made only some of them active. `features` has those.
    #[n(17)]
    pub available_features: Option<Vec<String>>,
    /// What scontrol has left of its GRES.
    #[n(18)]
    pub gres: Option<Vec<GresRequest>>,
    /// ResumeAfter: when it is put back in service.
    #[n(19)]
    pub resume_at: Option<Timestamp>,
}

/// A value that scontrol has put in place of slurm.conf's.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Amended<T> {
    #[n(0)]
    pub configured: T,
    #[n(1)]
    pub value: T,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct NodeReason {
    #[n(0)]
    pub text: String,
    #[n(1)]
    pub user: String,
    #[n(2)]
    pub uid: u32,
    #[n(3)]
    pub at: Timestamp,
    #[n(4)]
    pub cause: Cause,
}

/// Who took a node out of service, which decides what brings it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Cause {
    #[n(0)]
    Administrator,
    /// Lifted when the agent answers again, unless ReturnToService is 0.
    #[n(1)]
    Silence,
    /// Lifted when the agent reports hardware that matches.
    #[n(2)]
    Hardware,
    /// Lifted when the agent reports that it can start jobs again.
    #[n(3)]
    Launch,
    #[n(4)]
    Reboot,
    /// A failed Prolog or Epilog, or a process that would not die. Only an administrator lifts it.
    #[n(5)]
    Hook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Reboot {
    /// The node has been told, and has not come back yet.
    #[n(0)]
    pub issued: bool,
    /// `nextstate=DOWN`.
    #[n(1)]
    pub then_down: bool,
    /// `nextstate=RESUME`.
    #[n(2)]
    pub then_resume: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Link {
    /// No agent has connected since the controller started.
    #[n(0)]
    Unknown {
        #[n(0)]
        since: Timestamp,
    },
    #[n(1)]
    Up,
    #[n(2)]
    Silent {
        #[n(0)]
        since: Timestamp,
    },
}

/// Resources that are free, or in use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Capacity {
    #[n(0)]
    pub cpus: IndexSet,
    #[n(1)]
    pub memory: Megabytes,
    /// Entry for entry as in the node's hardware.
    #[n(2)]
    pub gres: Vec<GresShare>,
}

/// What the agent last said about its host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Host {
    #[n(0)]
    pub booted_at: Option<Timestamp>,
    #[n(1)]
    pub agent_started_at: Option<Timestamp>,
    #[n(2)]
    pub system: String,
    #[n(3)]
    pub architecture: String,
    #[n(4)]
    pub load_hundredths: Option<u32>,
    #[n(5)]
    pub free_memory: Option<Megabytes>,
    #[n(6)]
    pub detected: Option<Hardware>,
    /// What jobs are held to there, and how, in a few words.
    #[n(7)]
    pub enforced: Option<String>,
    /// Steps that were given up for lost and turned out to run. What they use is on no job's
    /// record, so the node takes no jobs until they have been killed.
    #[cbor(n(8), default)]
    pub strays: Vec<crate::StepKey>,
    /// Why its GPUs keep it from taking jobs. An administrator cannot lift that.
    #[n(12)]
    pub gpu_problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Node {
    #[cbor(n(11), default)]
    pub id: NodeId,
    /// With its memory corrected to what the agent found.
    #[n(0)]
    pub spec: Shared<NodeSpec>,
    #[n(1)]
    pub service: Shared<Service>,
    #[n(2)]
    pub link: Link,
    #[n(3)]
    pub host: Shared<Host>,
    #[n(4)]
    pub used: Capacity,
    #[n(5)]
    pub jobs: u32,
    /// How many of `jobs` are completing.
    #[n(6)]
    pub completing: u32,
    #[n(7)]
    pub last_busy_at: Timestamp,
    #[n(10)]
    pub reservation: Option<Shared<crate::NodeReservation>>,
}

impl Service {
    pub fn takes_jobs(&self) -> bool {
        !(self.down
            || self.drain
            || self.failing
            || self.future
            || self.reboot.is_some_and(|reboot| reboot.issued))
    }
}

impl Node {
    pub fn takes_jobs(&self) -> bool {
        self.link == Link::Up
            && self.service.takes_jobs()
            && self.host.strays.is_empty()
            && self.host.gpu_problem.is_none()
    }

    /// Its spec has the active ones, which are the same unless scontrol has said otherwise.
    pub fn available_features(&self) -> &[String] {
        match (&self.service.available_features, &self.service.features) {
            (Some(available), Some(active)) if active.value == self.spec.features => available,
            _ => &self.spec.features,
        }
    }

    pub fn gpu_status(&self) -> Option<&GpuStatus> {
        self.host.detected.as_ref()?.gpu_status.as_ref()
    }
}
