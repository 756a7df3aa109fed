//! This host's `NodeName=` line for slurm.conf, which `slurmd -C` prints and `slalom init` writes.

use slalom_console::output;
use slalom_model::{GresShare, Hardware};

/// Detects this host's hardware. Prints a hint if the GPU driver fails, since the line would
/// otherwise silently lack those GPUs.
pub fn detect_hardware() -> Hardware {
    let hardware = slalom_node::detect_hardware();
    if let Some(status) = &hardware.gpu_status
        && let Some(fault) = &status.fault
    {
        output::hint(format_args!("Gres= may lack GPUs: {fault}"));
    }
    hardware
}

pub fn format(host: &str, hardware: &Hardware) -> String {
    let Hardware {
        cpus,
        boards,
        cores_per_socket,
        threads_per_core,
        ..
    } = hardware;
    let sockets_per_board = hardware.sockets / hardware.boards.max(1);
    let memory_mb = hardware.memory.0;
    let mut line = format!(
        "NodeName={host} CPUs={cpus} Boards={boards} SocketsPerBoard={sockets_per_board} \
         CoresPerSocket={cores_per_socket} ThreadsPerCore={threads_per_core} RealMemory={memory_mb}"
    );
    if !hardware.gres.is_empty() {
        let list: Vec<String> = hardware.gres.iter().map(format_gres).collect();
        line += &format!(" Gres={}", list.join(","));
    }
    line
}

fn format_gres(gres: &GresShare) -> String {
    match &gres.kind {
        Some(kind) => format!("{}:{kind}:{}", gres.name, gres.count),
        None => format!("{}:{}", gres.name, gres.count),
    }
}
