//! squeue: asks for the jobs or steps that match, and lists them.

mod job_fields;
mod options;
mod rows;
mod step_fields;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;

use nix::unistd::getuid;
use slalom_client::Client;
use slalom_client::connect;
use slalom_config::short_host_name;
use slalom_console::Failure;
use slalom_model::{Fault, Job, JobFilter, Phase, Refusal, SizeStyle};
use slalom_protocol::Listing;
use slalom_protocol::calls;
use slalom_render::job::{self, JobView, Scene};
use slalom_render::layout::{Format, Layout};
use slalom_render::order::Order;
use slalom_render::page::Page;
use slalom_render::step::{self, StepView};
use slalom_render::{job_json, json};

pub use job_fields::FIELDS as JOB_FIELDS;
use options::Options;
pub use options::table;

const DEFAULT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
const ONLY_STATE: &str = "%.18i %.2t";
const STEPS: &str = "%.15i %.8j %.9P %.8u %.9M %N";

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let options = options::complete(options, &operands)?;
    let client = connect::client_for(options.frame.clusters.as_deref())?;
    let (format, sort) = (format(&options), options.sort.as_deref());
    if options.steps.is_some() {
        let layout = Layout::read(&format, &step_fields::FIELDS)?;
        let order = Order::read(sort.unwrap_or("P,i"), &step_fields::FIELDS)?;
        options
            .frame
            .repeat(|| list_steps(&client, &options, &layout, &order))
    } else {
        let layout = Layout::read(&format, &job_fields::FIELDS)?;
        let order = Order::read(
            sort.unwrap_or(if options.start { "S" } else { "P,t,-Q" }),
            &job_fields::FIELDS,
        )?;
        options
            .frame
            .repeat(|| list_jobs(&client, &options, &layout, &order))
    }
}

/// An option that implies a format beats a variable.
fn format(options: &Options) -> Format {
    let implied = [
        (options.steps.is_some(), STEPS),
        (options.start, START),
        (options.only_state, ONLY_STATE),
    ];
    let implied = implied
        .into_iter()
        .chain([(options.frame.long, LONG)])
        .find(|(applies, _)| *applies);
    match (&options.format, implied) {
        (Some(format), _) if format.typed => format.clone(),
        (_, Some((_, implied))) => Format::letters(implied),
        (Some(format), None) => format.clone(),
        (None, None) => Format::letters(DEFAULT),
    }
}

fn list_jobs(
    client: &Client,
    options: &Options,
    layout: &Layout<job_fields::Value>,
    order: &Order<job_fields::Value>,
) -> Result<(), Failure> {
    let (listing, scene) = load(client, options)?;
    // Slurm fails only when a single id is asked for, and tools count on both outcomes.
    if let ([_], [unmatched]) = (&options.filter.jobs[..], &listing.unknown[..])
        && job::is_unheard_of(client, unmatched).map_err(|refusal| not_loaded(options, &refusal))?
    {
        return Err(not_loaded(options, &Fault::INVALID_JOB.into()));
    }
    let jobs: Vec<&Job> = listing.jobs.iter().map(|job| &**job).collect();
    match options.notation {
        Some(notation) if options.only_state => {
            let state = |job: &&Job| job_json::state(job);
            return json::print(
                notation,
                &scene.about.cluster_name,
                "jobs",
                &jobs,
                state,
                &[],
            );
        }
        Some(notation) => return job_json::print(notation, client, &jobs, &scene),
        None => {}
    }
    let mut records: Vec<_> = jobs.iter().map(|job| JobView::new(job, &scene)).collect();
    if options.each_partition {
        let wanted = &options.filter.partitions;
        let in_each = records.iter().flat_map(|view| {
            view.partitions.chunks(1).map(|partitions| JobView {
                partitions,
                ..*view
            })
        });
        records = in_each
            .filter(|view| wanted.is_empty() || wanted.contains(&view.partitions[0]))
            .collect();
    }
    let mut page = open(options, &scene, layout);
    rows::in_order(&records, order, options.each_task, |view| {
        layout.line(&mut page, |field| (field.value)(view))
    });
    Ok(())
}

fn list_steps(
    client: &Client,
    options: &Options,
    layout: &Layout<step_fields::Value>,
    order: &Order<step_fields::Value>,
) -> Result<(), Failure> {
    let (listing, scene) = load(client, options)?;
    let mut steps = step::select(
        &listing,
        options.steps.as_deref().unwrap_or_default(),
        &scene,
    );
    let is_named =
        |view: &StepView, name: &String| name == view.step.name() || *name == view.of.job.spec.name;
    let names = &options.filter.names;
    steps.retain(|view| names.is_empty() || names.iter().any(|name| is_named(view, name)));
    steps.sort_by_cached_key(|view| order.keys(|value| value(*view)));
    if let Some(notation) = options.notation {
        return step::print_json(notation, &steps, &scene);
    }
    let mut page = open(options, &scene, layout);
    steps
        .into_iter()
        .for_each(|view| layout.line(&mut page, |field| (field.value)(view)));
    Ok(())
}

fn open<V>(options: &Options, scene: &Scene, layout: &Layout<V>) -> Page {
    options
        .frame
        .open_table(&scene.clock, &scene.about.cluster_name);
    let mut page = Page::default();
    if !options.frame.no_header {
        layout.header(&mut page);
    }
    page
}

fn not_loaded(options: &Options, refusal: &Refusal) -> Failure {
    let call = if options.steps.is_some() {
        "slurm_get_job_steps"
    } else {
        "slurm_load_jobs"
    };
    Failure::refused_bare(format_args!("{call} error"), refusal)
}

fn load(client: &Client, options: &Options) -> Result<(Listing, Scene), Failure> {
    let filter = filter(client, options)?;
    let names_them = !filter.jobs.is_empty() || !filter.partitions.is_empty();
    let mut listing = client
        .call(calls::jobs(filter, options.steps.is_some()))
        .map_err(|refusal| not_loaded(options, &refusal))?;
    let scene = Scene {
        sizes: if options.unconverted {
            SizeStyle::Unconverted
        } else {
            SizeStyle::Exact
        },
        expand_patterns: options.expand_patterns,
        ..Scene::new(listing.about.clone())
    };
    let me = getuid();
    let hidden = if options.all || names_them || me.is_root() {
        &[][..]
    } else {
        &scene.about.hidden_partitions
    };
    listing.jobs.retain(|job| {
        let elapsed = job.run().map(|_| job.elapsed_seconds(scene.clock.now));
        let left_out = !options.emptied.is_empty()
            || (options.not_me && job.owner.uid == me.as_raw())
            || (!hidden.is_empty() && job.partitions().iter().all(|name| hidden.contains(name)));
        !left_out
            && options
                .over_seconds
                .is_none_or(|bound| elapsed.is_some_and(|elapsed| elapsed > bound))
            && options
                .under_seconds
                .is_none_or(|bound| elapsed.is_some_and(|elapsed| elapsed < bound))
    });
    job::narrow(&mut listing.jobs, &options.filter.jobs);
    Ok((listing, scene))
}

fn filter(client: &Client, options: &Options) -> Result<JobFilter, Failure> {
    let mut filter = options.filter.clone();
    let usual = if options.start {
        &[Phase::Pending]
    } else {
        Phase::LIVE
    };
    filter.phases = options.phases.clone().unwrap_or_else(|| usual.to_vec());
    if options.steps.is_some() {
        // A name may be a step's, which the controller does not filter by.
        filter.names.clear();
    }
    if filter.jobs.is_empty() {
        filter.jobs = step::jobs_of(options.steps.as_deref().unwrap_or_default());
    }
    if !filter.nodes.is_empty() {
        filter.nodes = node_names(client, options)?;
    }
    Ok(filter)
}

/// `-w` takes the name of a node or of its host.
fn node_names(client: &Client, options: &Options) -> Result<Vec<String>, Failure> {
    let nodes = client
        .call(calls::cluster())
        .map_err(|refusal| not_loaded(options, &refusal))?
        .nodes;
    let own_host = short_host_name();
    let known: HashSet<&str> = nodes.iter().map(|node| node.spec.name.as_str()).collect();
    let mut on_host: HashMap<&str, Vec<String>> = HashMap::new();
    nodes.iter().for_each(|node| {
        on_host
            .entry(&node.spec.host)
            .or_default()
            .push(node.spec.name.clone())
    });
    let mut names = Vec::new();
    for name in &options.filter.nodes {
        let host = if name == "localhost" { &own_host } else { name };
        match on_host.get(name.as_str()).or(on_host.get(host.as_str())) {
            _ if known.contains(name.as_str()) => names.push(name.clone()),
            Some(nodes) => names.extend_from_slice(nodes),
            None => return Err(Failure::error(format_args!("Invalid node name {name}"))),
        }
    }
    Ok(names)
}
