//! The fields that list resources with a count, a binding or a frequency for each.

use slalom_model::{GresRequest, KeptOption, LicenseCount};

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::constants::NO_VAL16;
use crate::value::FieldValue;

/// `cpu=2,gres/gpu:a100=1`.
pub(super) fn read_per_task(job: &JobDescription) -> FieldValue {
    let resources = view::resources(job);
    let mut items = Vec::new();
    if let Some(cpus) = resources.cpus_per_task {
        items.push(format!("cpu={cpus}"));
    }
    for GresRequest { name, kind, count } in &resources.gres_per_task {
        items.push(match kind {
            Some(kind) => format!("gres/{name}:{kind}={count}"),
            None => format!("gres/{name}={count}"),
        });
    }
    FieldValue::from_list(items)
}

/// A count may also follow a colon, as in older Slurm. A list without CPUs leaves those as they are.
pub(super) fn write_per_task(job: &mut JobDescription, value: FieldValue) -> Written {
    let list = value.into_text()?.unwrap_or_default().replace('=', ":");
    let resources = edit::resources(job);
    resources.gres_per_task.clear();
    for item in list.split(',').filter(|item| !item.is_empty()) {
        if let Some(cpus) = item.strip_prefix("cpu:") {
            resources.cpus_per_task = FieldValue::from_text(cpus).into_count(NO_VAL16)?;
        } else {
            let gres = FieldValue::from_text(item).into_parsed::<GresRequest>()?;
            resources.gres_per_task.extend(gres);
        }
    }
    Ok(())
}

/// `a:2,b` for all of them, or `a:2|b` for any one.
pub(super) fn read_licenses(job: &JobDescription) -> FieldValue {
    let resources = view::resources(job);
    let Some(choices) = &resources.license_choices else {
        return FieldValue::from_list(&resources.licenses);
    };
    let choices: Vec<String> = choices.iter().map(ToString::to_string).collect();
    FieldValue::from_text(choices.join("|"))
}

pub(super) fn write_licenses(job: &mut JobDescription, value: FieldValue) -> Written {
    let resources = edit::resources(job);
    if matches!(&value, FieldValue::Text(text) if text.contains('|')) {
        let choices = value.into_list(LicenseCount::parse_choices)?;
        resources.licenses = choices.iter().take(1).cloned().collect();
        resources.license_choices = Some(choices);
    } else {
        resources.licenses = value.into_list(LicenseCount::parse_list)?;
        resources.license_choices = None;
    }
    Ok(())
}

/// `gres/gpu:closest`, whether it was asked for with `--tres-bind` or with `--gpu-bind`.
pub(super) fn read_binding(job: &JobDescription) -> FieldValue {
    let request = view::request(job);
    if let Some(binding) = request.kept(KeptOption::TresBind) {
        return FieldValue::from_text(binding);
    }
    let for_gpus = request.kept(KeptOption::GpuBind);
    FieldValue::from_optional_text(for_gpus.map(|binding| format!("gres/gpu:{binding}")))
}

pub(super) fn write_binding(job: &mut JobDescription, value: FieldValue) -> Written {
    let binding = value.into_text()?.map(|text| {
        // Older Slurm has `gpu:closest`.
        if text.starts_with("gres/") {
            text
        } else {
            format!("gres/{text}")
        }
    });
    edit::keep(job, KeptOption::GpuBind, None);
    edit::keep(job, KeptOption::TresBind, binding);
    Ok(())
}

/// `gpu:high`.
pub(super) fn read_frequency(job: &JobDescription) -> FieldValue {
    let frequency = view::request(job).kept(KeptOption::GpuFrequency);
    FieldValue::from_optional_text(frequency.map(|frequency| format!("gpu:{frequency}")))
}

pub(super) fn write_frequency(job: &mut JobDescription, value: FieldValue) -> Written {
    let frequency = match value.into_text()? {
        Some(text) => match text.strip_prefix("gpu:") {
            Some(frequency) => Some(frequency.to_owned()),
            None => return Err("it takes gpu:FREQUENCY".into()),
        },
        None => None,
    };
    edit::keep(job, KeptOption::GpuFrequency, frequency);
    Ok(())
}
