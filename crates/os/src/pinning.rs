//! Holds a new process to some CPUs and NUMA nodes.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_ulong};

use nix::errno::Errno;
use slalom_model::IndexSet;

/// Stands for any failure to pin, since nothing else in starting a program gives it.
pub const REFUSED: Errno = Errno::EDOM;

/// Prepared ahead, since the process that applies it may not allocate.
#[derive(Debug, Default)]
pub struct Pinning {
    cpus: Option<Vec<c_ulong>>,
    memory: Option<(c_int, Vec<c_ulong>)>,
}

fn bits(set: &IndexSet) -> Vec<c_ulong> {
    let mut words = vec![
        0;
        set.iter()
            .next_back()
            .map_or(0, |last| last / c_ulong::BITS) as usize
            + 1
    ];
    set.iter()
        .for_each(|bit| words[(bit / c_ulong::BITS) as usize] |= 1 << (bit % c_ulong::BITS));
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

    /// For the calling process, after it has joined its cgroups: joining a cpuset undoes it.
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
            // SAFETY: the kernel reads one bit fewer than it is told, which is as many as the vector has.
            checked(unsafe {
                libc::syscall(libc::SYS_set_mempolicy, *mode, nodes.as_ptr(), count)
            })?;
        }
        Ok(())
    }
}
