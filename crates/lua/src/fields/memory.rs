//! The fields for memory. A job has one request, which is per node, per CPU or per GPU. A script
//! sees a field for each kind, and `pn_min_memory`, which packs the first two into one number.

use std::mem::discriminant;

use slalom_model::{GPU, GresRequest, Megabytes, MemoryRequest};

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::constants::{MEM_PER_CPU, NO_VAL64};
use crate::value::FieldValue;

pub(crate) fn memory_per_node(memory: Option<MemoryRequest>) -> FieldValue {
    match memory {
        Some(MemoryRequest::PerNode(size)) => FieldValue::from_megabytes(size),
        _ => FieldValue::Nil,
    }
}

pub(crate) fn memory_per_cpu(memory: Option<MemoryRequest>) -> FieldValue {
    match memory {
        Some(MemoryRequest::PerCpu(size)) => FieldValue::from_megabytes(size),
        _ => FieldValue::Nil,
    }
}

pub(super) fn memory_per_gpu(memory: Option<MemoryRequest>) -> FieldValue {
    match memory {
        Some(MemoryRequest::PerGpu(size)) => encode_per_gpu(Some(size.0)),
        _ => FieldValue::Nil,
    }
}

/// Writes the field of one kind. Unsetting it leaves a request of another kind alone.
pub(super) fn write_kind(
    job: &mut JobDescription,
    kind: fn(Megabytes) -> MemoryRequest,
    value: FieldValue,
) -> Written {
    let size = value.into_megabytes()?;
    let memory = &mut edit::resources(job).memory;
    let this_kind = discriminant(&kind(Megabytes(0)));
    if let Some(size) = size {
        *memory = Some(kind(size));
    } else if memory.is_some_and(|old| discriminant(&old) == this_kind) {
        *memory = None;
    }
    Ok(())
}

/// `pn_min_memory`: megabytes per node, or `slurm.MEM_PER_CPU` plus megabytes per CPU.
pub(super) fn read_packed(job: &JobDescription) -> FieldValue {
    match view::resources(job).memory {
        Some(MemoryRequest::PerNode(size)) => FieldValue::from_megabytes(size),
        Some(MemoryRequest::PerCpu(size)) => FieldValue::Float(MEM_PER_CPU + size.0 as f64),
        Some(MemoryRequest::PerGpu(_)) | None => FieldValue::Float(NO_VAL64),
    }
}

pub(super) fn write_packed(job: &mut JobDescription, value: FieldValue) -> Written {
    if let FieldValue::Float(packed) = value
        && (MEM_PER_CPU..NO_VAL64).contains(&packed)
    {
        return Err(
            "a sum with slurm.MEM_PER_CPU loses its last digits; set min_mem_per_cpu".into(),
        );
    }
    edit::resources(job).memory = value.into_megabytes()?.map(MemoryRequest::PerNode);
    Ok(())
}

/// An amount for each GPU, as `mem_per_tres` and `cpus_per_tres` spell it: `gres/gpu:4`.
pub(super) fn encode_per_gpu(amount: Option<u64>) -> FieldValue {
    FieldValue::from_optional_text(amount.map(|amount| format!("gres/gpu:{amount}")))
}

/// The number in `gres/gpu:4`.
pub(super) fn decode_per_gpu(value: FieldValue) -> Result<FieldValue, String> {
    match value.into_parsed::<GresRequest>()? {
        Some(gres) if gres.name == GPU => Ok(FieldValue::from_text(gres.count)),
        Some(_) => Err("it takes gres/gpu:NUMBER".into()),
        None => Ok(FieldValue::Nil),
    }
}
