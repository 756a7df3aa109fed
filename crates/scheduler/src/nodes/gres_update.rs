//! `scontrol update NodeName= Gres=`, which takes a node's GRES out of use or changes its count.
//!
//! Devices are in use either all or not at all, since only gres.conf says which they are. A GRES
//! that is only a count can be given any.

use slalom_model::{Fault, GresRequest, GresShare, Hardware, IndexSet, Refusal};

use super::NodeState;
use crate::placement::capacity::{Arithmetic, matches};

/// Refuses a list that the node's hardware cannot be made to match.
pub(super) fn check(state: &NodeState, wanted: &[GresRequest]) -> Result<(), Refusal> {
    let node = &state.configured.name;
    let configured = &state.configured.hardware.gres;
    for request in wanted.iter().filter(|request| request.count > 0) {
        let matching = configured.iter().filter(|gres| matches(gres, request));
        let matching: Vec<&GresShare> = matching.collect();
        let devices: u64 = matching
            .iter()
            .map(|gres| u64::from(gres.devices.len()))
            .sum();
        let is_one_count = matching.len() == 1 && devices == 0;
        if !is_one_count && request.count != devices {
            return Err(Fault::INVALID_GRES.because(format!(
                "{node} cannot have {request}: devices can only be set to none, or back to all; \
                 anything else is changed in slurm.conf"
            )));
        }
    }
    let mut amended = state.configured.hardware.clone();
    amend(&mut amended, wanted);
    for gres in amended.gres.iter().filter(|gres| !gres.is_never_used_up) {
        let all = GresRequest::new(&gres.name, gres.kind.as_deref(), 0);
        let in_use = state.node.used.count(&all);
        if in_use > gres.count {
            let cause = format!(
                "jobs on {node} hold {in_use} of {}; drain it first",
                gres.name
            );
            return Err(Fault::INVALID_GRES.because(cause));
        }
    }
    Ok(())
}

/// Each entry stays, if only with a count of zero, so that it can be put back.
pub(super) fn amend(hardware: &mut Hardware, wanted: &[GresRequest]) {
    for gres in &mut hardware.gres {
        let request = wanted.iter().find(|request| matches(gres, request));
        let count = request.map_or(0, |request| request.count);
        let has_devices = hardware
            .devices
            .iter()
            .any(|device| device.name == gres.name);
        if count == 0 {
            gres.count = 0;
            gres.devices = IndexSet::default();
        } else if gres.devices.is_empty() && !has_devices {
            gres.count = count;
        }
    }
}
