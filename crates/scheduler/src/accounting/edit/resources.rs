//! Edits to resources, which are the licenses that sacctmgr keeps.

use slalom_model::accounting::{Resource, ResourceFlag};
use slalom_model::{Fault, Refusal};

use super::apply::check_name;
use super::draft::Draft;
use crate::accounting::Context;

/// These would end a license's name in a job's `--licenses`.
const SEPARATORS: [char; 6] = [':', ';', '*', '|', '@', ' '];

pub(super) fn add(draft: &mut Draft, full_name: &str) -> Result<(), String> {
    let (name, server) = full_name.split_once('@').unwrap_or((full_name, ""));
    for part in [name, server] {
        check_name(part)?;
        if part.contains(SEPARATORS) {
            return Err(format!(
                "no job could ask for {full_name:?}: a name or a server has no blank, and none of : ; * | @"
            ));
        }
    }
    let id = draft.next_id(|ids| &mut ids.resource);
    draft.put_resource(Resource {
        id,
        name: name.to_owned(),
        server: server.to_owned(),
        description: name.to_owned(),
        ..Resource::default()
    });
    Ok(())
}

/// Notes in each touched resource the time, and how many of its licenses are unaccounted for.
///
/// That number stays until the next edit, because jobs that start later are not in `LastConsumed`.
pub(super) fn update_deficits(draft: &mut Draft, context: Context) {
    let touched: Vec<_> = draft.touched_resources().cloned().collect();
    for resource in touched {
        let name = resource.full_name();
        let license = context.licenses.iter().find(|license| license.name == name);
        draft.put_resource(Resource {
            deficit: resource.deficit_with(license.map_or(0, |license| license.used)),
            updated_at: context.now,
            ..Resource::clone(&resource)
        });
    }
}

/// The cluster's part is no more than the whole, and of a shared pool it is all or nothing.
pub(super) fn check_parts(draft: &Draft) -> Result<(), Refusal> {
    for resource in draft.touched_resources() {
        let name = resource.full_name();
        let allowed = resource.allowed.unwrap_or(0);
        let whole = resource.whole();
        if allowed > whole {
            let cause = format!("Allowed is at most {whole} for {name}");
            return Err(Fault::OVER_ALLOCATED.because(cause));
        }
        if resource.flags.contains(&ResourceFlag::SharedPool) && allowed != 0 && allowed != whole {
            let cause = format!("Allowed is 0 or {whole} for {name}");
            return Err(Fault::PART_OF_SHARED_POOL.because(cause));
        }
    }
    Ok(())
}
