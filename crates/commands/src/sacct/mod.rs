//! sacct: past and present jobs, their steps, and what they used.

pub mod columns;
pub mod fields;
mod json;
pub mod lookup;
mod options;
pub mod record;
pub mod selection;
mod stored;
#[cfg(test)]
mod tests;
pub mod usage;

use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{HistoryFilter, Job, Shared, SizeStyle, SizeUnit, Step, Timestamp};
use slalom_protocol::About;
use slalom_render::job::Scene;
use slalom_render::page::Page;

use columns::Field;
pub use options::{Options, job_list, table};
use record::{Record, View, steps_of};
use selection::Named;

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (mut options, operands) = table().parse(arguments)?;
    if !operands.is_empty() {
        let unknown = Failure::error("Unknown arguments:").hint("jobs are named with -j");
        return Err(operands.iter().fold(unknown, |failure, word| {
            failure.then_error(format_args!(" {}", word.display()))
        }));
    }
    if options.list_fields {
        slalom_render::columns::list(&fields::all());
        return Ok(0);
    }
    options.selection.settle_components()?;
    let selection = &options.selection;
    if options.stored.is_some() && selection.filter.jobs.is_empty() {
        return Err(Failure::fatal(
            "When requesting job scripts you must also request specific jobs with the '-j' option.",
        ));
    }
    let (columns, scene) = (chosen_columns(&options)?, Scene::new(About::default()));
    let clock = &scene.clock;
    let question = selection.question(clock, nix::unistd::getuid().as_raw())?;
    if options.verbose {
        let (from, until) = (
            clock.show_or(question.from, "Epoch 0"),
            clock.show(question.until.unwrap_or(clock.now)),
        );
        output::say(format_args!(
            "Jobs Eligible in the time window from {from} to {until}"
        ));
    }
    let client = connect::client_for(options.clusters.as_deref())?;
    let listing = client
        .history(question.clone())
        .map_err(|refusal| Failure::refused("Problem talking to the database", &refusal))?;
    let view = view(
        &options,
        &question,
        Scene {
            about: listing.about,
            ..scene
        },
    );
    let named = Named::new(&selection.filter.jobs);
    let mut jobs = listing.jobs;
    selection::arrange(&mut jobs, &selection.filter.jobs);
    jobs.retain(|job| selection.admits(&Record::of_job(&view, job, &[])));
    if jobs.is_empty() && selection.until.is_none() && question.until.is_some() {
        output::hint(
            "with --state and no --endtime, only the moment of --starttime is searched; add -E now",
        );
    }
    match (options.stored, options.notation) {
        (Some(stored), _) => return Ok(stored::print(&client, stored, &jobs)),
        (None, Some(notation)) => {
            let jobs: Vec<_> = jobs
                .iter()
                .flat_map(|job| selection.unfolded(job))
                .collect();
            let describe = |job: &Shared<Job>| describe(&view, &named, job, &listing.steps);
            slalom_render::json::print(
                notation,
                &view.about.cluster_name,
                "jobs",
                &jobs,
                describe,
                &[],
            )?;
        }
        (None, None) => print_table(&options, &question, &columns, &view, &jobs, &listing.steps),
    }
    Ok(0)
}

fn chosen_columns(options: &Options) -> Result<Vec<Field>, Failure> {
    if options.long && !options.formats.is_empty() {
        return Err(Failure::fatal(
            "Options -o(--format) and -l(--long) are mutually exclusive. Please remove one and retry.",
        ));
    }
    let mut formats = options.formats.clone();
    formats.extend(options.brief.then(|| fields::BRIEF.to_owned()));
    formats.extend(options.long.then(|| fields::LONG.to_owned()));
    if formats.is_empty() {
        let preferred = std::env::var("SACCT_FORMAT")
            .ok()
            .filter(|format| !format.is_empty());
        formats.push(preferred.unwrap_or_else(|| fields::DEFAULT.to_owned()));
    }
    slalom_render::columns::choose(&fields::all(), &formats.join(","))
}

/// As JSON, with those of a listing's `steps` that are its own and are asked for.
pub fn describe(
    view: &View,
    named: &Named,
    job: &Job,
    steps: &[Shared<Step>],
) -> serde_json::Value {
    let steps = steps_of(job, steps)
        .iter()
        .filter(|step| named.wants_step(job, step));
    json::job(&Record::of_job(
        view,
        job,
        &steps.cloned().collect::<Vec<_>>(),
    ))
}

pub fn view(options: &Options, question: &HistoryFilter, scene: Scene) -> View {
    let plain = if options.unconverted {
        SizeStyle::Unconverted
    } else {
        SizeStyle::Exact
    };
    let now = scene.clock.now;
    let bounds = (
        question.from.unwrap_or(Timestamp(0)),
        question.until.unwrap_or(now).min(now),
    );
    View {
        scene: Scene {
            sizes: options.units.map_or(plain, SizeStyle::In),
            expand_patterns: options.expand_patterns,
            ..scene
        },
        traffic_sizes: SizeStyle::In(options.units.unwrap_or(SizeUnit::Mega)),
        bounds: options.truncate.then_some(bounds),
        look_up_uids: options.look_up_uids,
    }
}

fn print_table(
    options: &Options,
    question: &HistoryFilter,
    columns: &[Field],
    view: &View,
    jobs: &[Shared<Job>],
    steps: &[Shared<Step>],
) {
    let (selection, layout, mut page) = (&options.selection, &options.layout, Page::default());
    let named = Named::new(&selection.filter.jobs);
    layout.header(columns, &mut page);
    for job in jobs.iter().flat_map(|job| selection.unfolded(job)) {
        let record = Record::of_job(view, &job, steps_of(&job, steps));
        if selection.without_steps || named.wants_whole(&job) {
            page.push(layout.row(columns, |value| value(&record)));
        }
        for step in record.steps {
            if named.wants_step(&job, step) && selection::ran_within(step, question) {
                let record = record.of_step(step);
                page.push(layout.row(columns, |value| value(&record)));
            }
        }
    }
}
