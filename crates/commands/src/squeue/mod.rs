//! squeue: lists the jobs in the queue, or their running steps.
//!
//! `main` chooses the columns and the sort order. Then, once or at each `--iterate`, it loads the
//! matching jobs from the controller and prints them as a table, JSON or YAML.
//!
//! | file | its job |
//! |---|---|
//! | `options.rs` | the table of options |
//! | `query.rs` | asks the controller, and applies the filters that the controller lacks |
//! | `rows.rs` | sorts the jobs, and unfolds arrays for `--array` |
//! | `job_fields.rs`, `step_fields.rs` | one row for each column of `--format` and `--Format` |

mod job_fields;
mod options;
mod query;
mod rows;
mod step_fields;
#[cfg(test)]
mod tests;

use std::ffi::OsString;

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::Job;
use slalom_render::job::{JobView, ListingContext};
use slalom_render::layout::{Format, Layout};
use slalom_render::order::Order;
use slalom_render::page::Page;
use slalom_render::step::{self, StepView};
use slalom_render::{job_json, json};

pub use job_fields::FIELDS as JOB_FIELDS;
use options::Options;
pub use options::table;

const DEFAULT_FORMAT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG_FORMAT: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START_FORMAT: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
const ONLY_STATE_FORMAT: &str = "%.18i %.2t";
const STEPS_FORMAT: &str = "%.15i %.8j %.9P %.8u %.9M %N";

/// By partition, then state, then highest priority first.
const DEFAULT_SORT: &str = "P,t,-Q";
/// By expected start time.
const START_SORT: &str = "S";
const ONLY_STATE_SORT: &str = "t";
/// By partition, then step id.
const STEPS_SORT: &str = "P,i";

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let options = options::apply_operands(options, &operands)?;
    let client = options.frame.client()?;
    let format = choose_format(&options);
    let sort = choose_sort(&options);
    if options.steps.is_some() {
        let layout = Layout::read(&format, &step_fields::FIELDS)?;
        let order = Order::read(sort, &step_fields::FIELDS)?;
        options
            .frame
            .repeat(|| list_steps(&client, &options, &layout, &order))
    } else {
        let layout = Layout::read(&format, &job_fields::FIELDS)?;
        let order = Order::read(sort, &job_fields::FIELDS)?;
        options
            .frame
            .repeat(|| list_jobs(&client, &options, &layout, &order))
    }
}

/// A format on the command line comes first, then one that an option implies, and then one from a
/// variable such as `SQUEUE_FORMAT`.
fn choose_format(options: &Options) -> Format {
    match &options.format {
        Some(format) if format.typed => format.clone(),
        _ if options.steps.is_some() => Format::letters(STEPS_FORMAT),
        _ if options.start => Format::letters(START_FORMAT),
        _ if options.only_state => Format::letters(ONLY_STATE_FORMAT),
        _ if options.frame.long => Format::letters(LONG_FORMAT),
        Some(from_variable) => from_variable.clone(),
        None => Format::letters(DEFAULT_FORMAT),
    }
}

fn choose_sort(options: &Options) -> &str {
    match &options.sort {
        Some(sort) => sort,
        None if options.steps.is_some() => STEPS_SORT,
        None if options.start => START_SORT,
        None if options.only_state => ONLY_STATE_SORT,
        None => DEFAULT_SORT,
    }
}

fn list_jobs(
    client: &Client,
    options: &Options,
    layout: &Layout<job_fields::Getter>,
    order: &Order<job_fields::Getter>,
) -> Result<(), Failure> {
    let (listing, context) = query::load(client, options)?;
    query::check_single_job_exists(client, options, &listing)?;
    let jobs: Vec<&Job> = listing.jobs.iter().map(|job| &**job).collect();

    if let Some(notation) = options.notation {
        if options.only_state {
            let cluster = &context.about.cluster_name;
            let states = || jobs.iter().flat_map(|job| job_json::task_states(job));
            return json::print_each(notation, cluster, "jobs", states, &[]);
        }
        return job_json::print(notation, client, &jobs, &listing.steps, &context);
    }

    let mut views: Vec<_> = jobs.iter().map(|job| JobView::new(job, &context)).collect();
    if options.each_partition {
        views = split_by_partition(&views, &options.filter.partitions);
        let priorities = query::priorities_by_partition(client, &jobs)?;
        for view in &mut views {
            let key = (view.job.id, view.partition().into_owned());
            view.partition_priority = priorities.get(&key).copied();
        }
    }
    let mut page = start_table(options, &context, layout);
    rows::for_each_in_order(&views, order, options.each_task, |view| {
        layout.line(&mut page, |field| (field.value)(view))
    });
    Ok(())
}

/// For `--priority`: one view for each partition of each job. If `wanted` names any partitions,
/// the others are left out.
fn split_by_partition<'a>(views: &[JobView<'a>], wanted: &[String]) -> Vec<JobView<'a>> {
    let mut split = Vec::new();
    for view in views {
        for partition in view.partitions {
            if wanted.is_empty() || wanted.contains(partition) {
                split.push(JobView {
                    partitions: std::slice::from_ref(partition),
                    ..*view
                });
            }
        }
    }
    split
}

fn list_steps(
    client: &Client,
    options: &Options,
    layout: &Layout<step_fields::Getter>,
    order: &Order<step_fields::Getter>,
) -> Result<(), Failure> {
    let (listing, context) = query::load(client, options)?;
    let wanted = options.steps.as_deref().unwrap_or_default();
    let mut steps = step::select(&listing, wanted, &context);
    let names = &options.filter.names;
    if !names.is_empty() {
        steps.retain(|view| names.iter().any(|name| step_or_job_is_named(view, name)));
    }
    steps.sort_by_cached_key(|view| order.keys(|getter| getter(*view)));

    if let Some(notation) = options.notation {
        return step::print_json(notation, &steps, &context);
    }
    let mut page = start_table(options, &context, layout);
    for view in steps {
        layout.line(&mut page, |field| (field.value)(view));
    }
    Ok(())
}

fn step_or_job_is_named(view: &StepView, name: &str) -> bool {
    name.eq_ignore_ascii_case(view.step.name())
        || name.eq_ignore_ascii_case(&view.of.job.request.name)
}

/// Prints what comes before the first row, and returns the page for the rows.
fn start_table<V>(options: &Options, context: &ListingContext, layout: &Layout<V>) -> Page {
    options
        .frame
        .open_table(&context.clock, &context.about.cluster_name);
    let mut page = Page::default();
    if !options.frame.no_header {
        layout.header(&mut page);
    }
    page
}
