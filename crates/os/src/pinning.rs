//! Binds a new process to some CPUs and NUMA nodes.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_ulong};

use nix::errno::Errno;
use slalom_model::IndexSet;

/// The error for any failure to pin. Nothing else in starting a program gives it, so the parent can
/// tell the cause.
pub const REFUSED: Errno = Errno::EDOM;

/// The masks for sched_setaffinity(2) and set_mempolicy(2). They are prepared ahead, since the
/// process that applies it may not allocate.
#[derive(Debug, Default)]
pub struct Pinning {
    cpus: Option<Vec<c_ulong>>,
    /// The policy, and its NUMA nodes.
    memory: Option<(c_int, Vec<c_ulong>)>,
}

fn bits(set: &IndexSet) -> Vec<c_ulong> {
    let highest = set.iter().next_back().unwrap_or(0);
    let mut words = vec![0; (highest / c_ulong::BITS) as usize + 1];
    for bit in set.iter() {
        words[(bit / c_ulong::BITS) as usize] |= 1 << (bit % c_ulong::BITS);
    }
    words
}

impl Pinning {
    /// In the kernel's numbers.
    pub fn new(
        cpus: Option<&IndexSet>,
        memory_nodes: Option<&IndexSet>,
        is_preference: bool,
    ) -> Self {
        let mode = if is_preference {
            libc::MPOL_PREFERRED
        } else {
            libc::MPOL_BIND
        };
        Self {
            cpus: cpus.map(bits),
            memory: memory_nodes.map(|nodes| (mode, bits(nodes))),
        }
    }

    /// Binds the calling process. Call it after joining the cgroups, since joining a cpuset undoes
    /// it.
    pub fn apply(&self) -> Result<(), Errno> {
        let checked = |result| Errno::result(result).or(Err(REFUSED));
        if let Some(cpus) = &self.cpus {
            // SAFETY: the kernel reads as many bytes as the vector has.
            checked(unsafe {
                libc::syscall(
                    libc::SYS_sched_setaffinity,
                    0,
                    size_of_val(&cpus[..]),
                    cpus.as_ptr(),
                )
            })?;
        }
        if let Some((mode, nodes)) = &self.memory {
            let count = size_of_val(&nodes[..]) * 8 + 1;
            // SAFETY: the kernel reads one bit fewer than it is told, which is as many as the
            // vector has.
            checked(unsafe {
                libc::syscall(libc::SYS_set_mempolicy, *mode, nodes.as_ptr(), count)
            })?;
        }
        Ok(())
    }
}
