//! sstat's fields: sacct's usage fields, and three of its own.

use crate::sacct;
use crate::sacct::columns::{Field, text};

pub const DEFAULT_FORMAT: &str = "\
    JobID,AllocTRES,\
    MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,\
    MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,\
    AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,MaxDiskRead,\
    MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,\
    AveDiskWrite,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,\
    TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutAve,\
    TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutMin,TRESUsageOutMinNode,\
    TRESUsageOutMinTask,TRESUsageOutTot";
pub const PID_FORMAT: &str = "JobID,Nodelist,Pids";

/// AveDiskRead and AveDiskWrite are narrower than in sacct.
const AVERAGE_DISK_WIDTH: i16 = 12;

/// sstat has each field of sacct whose name starts with one of these.
const SACCT_PREFIXES: &[&str] = &[
    "AllocTRES",
    "Ave",
    "ConsumedEnergy",
    "Max",
    "MinCPU",
    "NTasks",
    "ReqCPUFreq",
    "SLUID",
    "TRESUsage",
];

const SSTAT_FIELDS: &[Field] = &[
    text("JobID", -12, |record| record.with_step_id(record.job.id)),
    text("Nodelist", 20, |record| match record.measured {
        [one] => one.node.clone(),
        _ => record.node_list(),
    }),
    text("Pids", 20, |record| {
        record
            .measured
            .iter()
            .flat_map(|node| &node.pids)
            .map(u32::to_string)
            .collect::<Vec<_>>()
            .join(",")
    }),
];

/// Every field, in alphabetical order, which decides what a shortened name means.
pub fn all() -> Vec<Field> {
    let mut fields = sacct::fields::all();
    fields.retain(|field| {
        SACCT_PREFIXES
            .iter()
            .any(|prefix| field.name.starts_with(prefix))
    });
    for field in &mut fields {
        if field.name.starts_with("AveDisk") {
            field.width = AVERAGE_DISK_WIDTH;
        }
    }
    fields.extend_from_slice(SSTAT_FIELDS);
    fields.sort_by_cached_key(|field| field.name.to_ascii_lowercase());
    fields
}
