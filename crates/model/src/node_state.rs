//! A node's state as Slurm names it: a base state and flags, as in `MIXED+DRAIN`.
//!
//! It is never stored. [`State::of`] derives it from the node's record.

use crate::{Cause, Link, Node};

/// A node is in exactly one of these. They are in the order that sinfo sorts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Unknown,
    Down,
    Idle,
    Allocated,
    Mixed,
    Future,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    pub base: Base,
    pub draining: bool,
    pub completing: bool,
    /// NOT_RESPONDING.
    pub silent: bool,
    pub failing: bool,
    pub reboot_requested: bool,
    pub reboot_issued: bool,
    pub reserved: bool,
    pub maintenance: bool,
}

impl Base {
    fn name(self) -> &'static str {
        match self {
            Self::Unknown => "UNKNOWN",
            Self::Down => "DOWN",
            Self::Idle => "IDLE",
            Self::Allocated => "ALLOCATED",
            Self::Mixed => "MIXED",
            Self::Future => "FUTURE",
        }
    }
}

impl State {
    pub fn of(node: &Node) -> Self {
        let service = &node.service;
        let base = if service.future {
            Base::Future
        } else if service.down || service.reboot.is_some_and(|reboot| reboot.issued) {
            Base::Down
        } else if node.jobs > 0 && node.used.cpus.len() >= node.spec.hardware.effective_cpu_count()
        {
            Base::Allocated
        } else if node.jobs > 0 {
            Base::Mixed
        } else {
            match node.link {
                Link::Unknown { .. } => Base::Unknown,
                Link::Up | Link::Silent { .. } => Base::Idle,
            }
        };
        let silent = match node.link {
            Link::Up => false,
            Link::Silent { .. } => true,
            Link::Unknown { .. } => service
                .reason
                .as_ref()
                .is_some_and(|reason| reason.cause == Cause::Silence),
        };
        Self {
            base,
            draining: service.drain,
            completing: node.completing > 0
                || (node.link == Link::Up && !node.host.strays.is_empty()),
            silent: silent && !service.future,
            failing: service.failing,
            reserved: node.reservation.is_some(),
            maintenance: node
                .reservation
                .as_ref()
                .is_some_and(|reservation| reservation.is_maintenance),
            reboot_requested: service.reboot.is_some_and(|reboot| !reboot.issued),
            reboot_issued: service.reboot.is_some_and(|reboot| reboot.issued),
        }
    }

    pub fn is_busy(self) -> bool {
        matches!(self.base, Base::Allocated | Base::Mixed) || self.completing
    }

    /// Whether its free CPUs count as idle, rather than as "other".
    pub fn is_in_service(self) -> bool {
        matches!(self.base, Base::Idle | Base::Allocated | Base::Mixed)
            && !self.draining
            && !self.failing
    }

    /// Each flag's name, and whether it is set, in the order that they are shown.
    fn flags(self) -> [(&'static str, bool); 8] {
        [
            ("RESERVED", self.reserved),
            ("DRAIN", self.draining),
            ("COMPLETING", self.completing),
            ("NOT_RESPONDING", self.silent),
            ("FAIL", self.failing),
            ("MAINTENANCE", self.maintenance),
            ("REBOOT_REQUESTED", self.reboot_requested),
            ("REBOOT_ISSUED", self.reboot_issued),
        ]
    }

    /// `["MIXED", "DRAIN"]`.
    pub fn words(self) -> Vec<&'static str> {
        let mut words = vec![self.base.name()];
        for (flag, is_set) in self.flags() {
            if is_set {
                words.push(flag);
            }
        }
        words
    }

    /// `MIXED+DRAIN`. As in Slurm, RESERVED comes later here than in the list for JSON.
    pub fn joined(self) -> String {
        let unreserved = Self {
            reserved: false,
            ..self
        };
        let mut words = unreserved.words();
        if self.reserved {
            words.push("RESERVED");
        }
        words.join("+")
    }

    /// A number to sort by. Flags weigh more than the base, and later flags more than earlier ones.
    pub fn rank(self) -> i64 {
        const BASE_BITS: usize = 3;
        let mut rank = self.base as i64;
        for (position, (_, is_set)) in self.flags().into_iter().enumerate() {
            if is_set {
                rank |= 1 << (BASE_BITS + position);
            }
        }
        rank
    }

    /// `draining*`.
    pub fn long(self) -> String {
        let (word, _, mark) = self.summary();
        [word, mark].concat()
    }

    /// `drng*`.
    pub fn compact(self) -> String {
        let (_, word, mark) = self.summary();
        [word, mark].concat()
    }

    /// The one word of sinfo's STATE column, long and compact, and the mark that follows it.
    fn summary(self) -> (&'static str, &'static str, &'static str) {
        let rebooting = (self.reboot_requested || self.reboot_issued) && !self.is_busy();
        let (long, compact) = match self.base {
            _ if rebooting => ("reboot", "boot"),
            _ if self.draining && self.is_busy() => ("draining", "drng"),
            _ if self.draining => ("drained", "drain"),
            _ if self.failing && self.is_busy() => ("failing", "failg"),
            _ if self.failing => ("fail", "fail"),
            Base::Down => ("down", "down"),
            _ if self.completing => ("completing", "comp"),
            Base::Unknown => ("unknown", "unk"),
            Base::Idle if self.maintenance => ("maint", "maint"),
            Base::Idle if self.reserved => ("reserved", "resv"),
            Base::Idle => ("idle", "idle"),
            Base::Allocated => ("allocated", "alloc"),
            Base::Mixed => ("mixed", "mix"),
            Base::Future => ("future", "futr"),
        };
        let mark = if self.maintenance && long != "maint" {
            "$"
        } else if self.reboot_issued {
            "^"
        } else if self.reboot_requested && !rebooting {
            "@"
        } else if self.silent {
            "*"
        } else {
            ""
        };
        (long, compact, mark)
    }
}
