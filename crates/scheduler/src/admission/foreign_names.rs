//! Lets a script that was written for some other site run on a personal cluster, by dropping the
//! names of partitions, features and so on that mean nothing here.
//!
//! This happens to a submission before it becomes a job's request, as a site's job_submit.lua does.

use slalom_model::{GPU, JobRequest, KeptOption, LicenseCount, Resources};

use crate::cluster::ClusterView;

/// How many of the dropped names the hint lists.
const NAMES_LISTED: usize = 8;

/// The names that do not exist here, such as `partition gpu-long`.
#[derive(Default)]
struct Unknown(Vec<String>);

impl Unknown {
    /// Notes the name unless it `exists`, and passes that on.
    fn check(&mut self, kind: &str, name: &str, exists: bool) -> bool {
        if !exists {
            self.0.push(format!("{kind} {name}"));
        }
        exists
    }
}

/// Gives hints that say what was dropped.
pub(crate) fn drop_foreign_names(cluster: &ClusterView, request: &mut JobRequest) -> Vec<String> {
    let mut unknown = Unknown::default();
    request
        .partitions
        .retain(|name| unknown.check("partition", name, cluster.partition(name).is_some()));
    // These two stay, as labels.
    let directory = cluster.records.directory();
    if let Some(name) = &request.account {
        unknown.check("account", name, directory.accounts.contains_key(name));
    }
    if let Some(name) = &request.qos {
        unknown.check("QOS", name, directory.qos.contains_key(name));
    }
    let is_reservation = |name: &&str| {
        let exists = cluster.records.reservation(name).is_some();
        unknown.check("reservation", name, exists)
    };
    let names = Vec::from_iter(request.reservations().filter(is_reservation)).join(",");
    request.reservation = (!names.is_empty()).then_some(names);

    let resources = request.resources.edit();
    for constraint in [&mut resources.constraint, &mut resources.prefer] {
        constraint.take_if(|constraint| {
            let features = constraint.features();
            let exists = features.iter().all(|name| cluster.nodes.has_feature(name));
            !unknown.check("feature", &constraint.to_string(), exists)
        });
    }
    let mut is_license = |wanted: &LicenseCount| {
        let mut licenses = cluster.records.licenses().iter();
        let exists = licenses.any(|license| license.name == wanted.name);
        unknown.check("license", &wanted.name, exists)
    };
    if let Some(choices) = &mut resources.license_choices {
        choices.retain(&mut is_license);
        resources.licenses = Vec::from_iter(choices.first().cloned());
    }
    resources
        .license_choices
        .take_if(|choices| choices.is_empty());
    resources.licenses.retain(is_license);
    let is_node = |name: &String| cluster.nodes.find(name).is_some();
    resources
        .required_nodes
        .retain(|name| unknown.check("node", name, is_node(name)));
    resources.excluded_nodes.retain(is_node);

    let mut hints = translate_gpu_types(cluster, resources);
    // There is only one node for the script to run on.
    request.keep(KeptOption::BatchFeatures, None);
    if !unknown.0.is_empty() {
        unknown.0.truncate(NAMES_LISTED);
        let names = unknown.0.join(", no ");
        hints.push(format!("this machine has no {names}; the job runs without"));
    }
    hints
}

/// Replaces each GPU type by the one here that is like it, or else by any type. Gives hints.
fn translate_gpu_types(cluster: &ClusterView, resources: &mut Resources) -> Vec<String> {
    let mut hints = Vec::new();
    let lists = [
        &mut resources.gres_per_node,
        &mut resources.gres_per_job,
        &mut resources.gres_per_task,
        &mut resources.gres_per_socket,
    ];
    for gres in lists.into_iter().flatten() {
        if gres.name == GPU
            && let Some(asked) = gres.kind.take()
        {
            gres.kind = gpu_type_like(cluster, &asked);
            if gres.kind.is_none() {
                hints.push(format!(
                    "this machine has no GPU type {asked}; the job takes any GPU"
                ));
            }
        }
    }
    hints
}

/// The shortest type that contains the one asked for. Sites say `a100` for what the driver calls
/// `nvidia_a100-pcie-40gb`.
fn gpu_type_like(cluster: &ClusterView, asked: &str) -> Option<String> {
    let asked = asked.to_lowercase();
    let all_gres = cluster.nodes.all().flat_map(|node| &node.total.gres);
    let gpus = all_gres.filter(|gres| gres.name == GPU);
    let kinds = gpus.filter_map(|gres| gres.kind.as_ref());
    let alike = kinds.filter(|kind| kind.to_lowercase().contains(&asked));
    alike.min_by_key(|kind| kind.len()).cloned()
}
