//! `sreport cluster Utilization`: where the whole cluster's time went.

use slalom_console::Failure;
use slalom_model::accounting::{CPU, NODE, Report};

use super::query::Query;
use super::sheet::{Sheet, figures, text};
use super::sums::{self, AccountScope};

pub fn of_cluster(query: &Query) -> Result<Sheet, Failure> {
    // Jobs share nodes, so their nodes do not add up to a part of the cluster's.
    query.refuse_nodes_in("the Cluster Utilization report")?;
    let report = sums::of_jobs(query, AccountScope::Named)?;
    let column = |names, title| figures(names, title, query.options.unit.width());
    let columns = vec![
        text("Clusters", "Cluster", 9),
        text("TresName", "TRES Name", 14).shown_if(query.is_by_resource()),
        column("Allocated", "Allocated"),
        column("Down", "Down"),
        column("PlannedDown", "PLND Down"),
        column("Idle", "Idle"),
        column("Planned Reserved", "Planned"),
        column("Reported", "Reported"),
        column("OverCommitted", "Over Comm").shown_if(false),
        column("Energy", "Energy").shown_if(false),
        figures("TresCount", "TRES Count", 10).shown_if(false),
    ];
    let mut rows = Vec::new();
    for resource in &query.resources {
        if resource != NODE && report.seconds > 0 {
            rows.push(row(query, &report, resource));
        }
    }
    Ok(Sheet {
        title: "Cluster Utilization".to_owned(),
        states_length: false,
        units: query.usage_units(),
        columns,
        rows,
    })
}

fn row(query: &Query, report: &Report, resource: &str) -> Vec<String> {
    let count = report.capacity.get(resource);
    let reported = report.reported.get(resource);
    let allocated = report.allocated.get(resource);
    let down = report.down.get(resource);
    let planned_down = report.planned_down.get(resource);
    let (planned, overcommitted) = if resource == CPU {
        (report.planned, report.overcommitted)
    } else {
        (0, 0)
    };
    let spent = [allocated, down, planned_down, planned];
    let idle = spent.into_iter().fold(reported, u64::saturating_sub);
    let period_seconds = query.until.seconds().abs_diff(query.from.seconds());

    let unit = query.options.unit;
    vec![
        query.cluster.to_owned(),
        resource.to_owned(),
        unit.show(allocated, reported),
        unit.show(down, reported),
        unit.show(planned_down, reported),
        unit.show(idle, reported),
        unit.show(planned, reported),
        unit.show(reported, count.saturating_mul(period_seconds)),
        unit.show(overcommitted, reported),
        // Energy is not measured.
        unit.show(0, 0),
        count.to_string(),
    ]
}
