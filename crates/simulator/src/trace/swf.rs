//! The Standard Workload Format of the Parallel Workloads Archive: 18 numbers to a job, and -1 for what is not known.

use std::collections::BTreeMap;

use slalom_model::{Resources, Shared, TimeLimit};

use super::{Format, SECONDS_LIMIT, Trace, TraceJob};

const FIELDS: usize = 18;

#[derive(Default)]
pub(super) struct Swf {
    /// By size, since jobs have nothing else to tell their requests apart.
    requests: BTreeMap<u32, Shared<Resources>>,
}

fn number(field: &str) -> Result<i64, String> {
    let value = field.parse().or_else(|_| {
        field.parse::<f64>().map(|value| {
            if value.is_nan() {
                i64::MAX
            } else {
                value as i64
            }
        })
    });
    value.map_err(|_| format!("{field:?} is not a number"))
}

impl Format for Swf {
    fn read_line(&mut self, line: &str, trace: &mut Trace) -> Result<(), String> {
        if let Some(comment) = line.strip_prefix(';') {
            if let Some((_, size)) = comment
                .split_once(':')
                .filter(|(key, _)| key.trim().eq_ignore_ascii_case("MaxProcs"))
            {
                let size = number(size.split_whitespace().next().unwrap_or_default())?;
                trace.cpus = u32::try_from(size).ok().filter(|size| *size > 0);
            }
            return Ok(());
        }
        let fields = line
            .split_whitespace()
            .map(number)
            .collect::<Result<Vec<_>, _>>()?;
        let Ok(
            [
                _,
                submitted,
                _,
                run_seconds,
                allocated,
                _,
                _,
                requested,
                limit,
                _,
                _,
                user,
                group,
                ..,
            ],
        ) = <[i64; FIELDS]>::try_from(&fields[..])
        else {
            return Err(format!(
                "a job has {FIELDS} fields, and this has {}",
                fields.len()
            ));
        };
        if !(0..SECONDS_LIMIT).contains(&submitted) {
            return Err(format!("{submitted} is not a time of submission"));
        }
        let Some(limit) = u32::try_from(limit).ok().filter(|limit| *limit > 0) else {
            trace.skipped.note("they have no requested time");
            return Ok(());
        };
        let cpus =
            if requested > 0 { requested } else { allocated }.clamp(0, u32::MAX.into()) as u32;
        let request = || {
            Resources {
                tasks: Some(cpus),
                ..Resources::default()
            }
            .into()
        };
        trace.add(TraceJob {
            submitted,
            run_seconds,
            limit: Some(TimeLimit::exactly(limit)),
            cpus,
            resources: self.requests.entry(cpus).or_insert_with(request).clone(),
            user: format!("user{user}"),
            account: (group >= 0).then(|| format!("group{group}")),
            partition: None,
        });
        Ok(())
    }
}
