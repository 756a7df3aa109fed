//! Trackable resources: `cpu=8,mem=4G,node=2,billing=8,gres/gpu=2`.

use serde_json::{Value, json};
use slalom_model::accounting::{Amounts, BUILT_IN_RESOURCES};
use slalom_model::{LicenseCount, Megabytes, SizeStyle, Totals};
use slalom_protocol::{About, Cluster};

// Slurm's ids for the resources.
pub const CPU: u32 = 1;
pub const MEMORY: u32 = 2;
pub const NODE: u32 = 4;
pub const BILLING: u32 = 5;
/// Those of AccountingStorageTRES count on from here.
pub const FIRST_CONFIGURED: u32 = 1001;

/// The names of all that accounting counts.
pub fn every_resource(about: &About) -> impl Iterator<Item = &str> {
    BUILT_IN_RESOURCES
        .into_iter()
        .chain(about.tracked_resources.iter().map(String::as_str))
}

/// The same, each with its id.
pub fn numbered(about: &About) -> impl Iterator<Item = (u32, &str)> {
    let configured = about.tracked_resources.iter().map(String::as_str);
    (CPU..)
        .zip(BUILT_IN_RESOURCES)
        .chain((FIRST_CONFIGURED..).zip(configured))
}

/// How much of each resource the cluster has.
pub fn capacity(cluster: &Cluster) -> Amounts {
    let mut totals = Totals::default();
    for node in &cluster.nodes {
        let hardware = &node.spec.hardware;
        totals.nodes += 1;
        totals.cpus = totals.cpus.saturating_add(hardware.cpus);
        totals.memory.0 = totals.memory.0.saturating_add(hardware.memory.0);
        for gres in &hardware.gres {
            totals.add_gres(&gres.name, &gres.kind, gres.count);
        }
    }
    let mut amounts = Amounts::of(&totals, &[]);
    for license in &cluster.licenses {
        let name = format!("license/{}", license.name).to_lowercase();
        amounts.add(&name, license.total.into());
    }
    amounts
}

/// An item of a list of resources in JSON, where `gres/gpu` is a type and a name.
pub fn entry_json(id: u32, resource: &str, count: u64) -> Value {
    let (kind, name) = resource.split_once('/').unwrap_or((resource, ""));
    json!({"type": kind, "name": name, "id": id, "count": count})
}

/// The resources of which there is some, in the order of their ids.
#[derive(Clone, Debug)]
pub struct Tres<'a>(Vec<Entry<'a>>);

#[derive(Clone, Copy, Debug)]
struct Entry<'a> {
    id: u32,
    name: &'a str,
    count: u64,
}

impl<'a> Tres<'a> {
    /// `tracked` is [`slalom_protocol::About::tracked_resources`]. Other generic resources and
    /// licenses are left out.
    pub fn of(totals: &Totals, licenses: &[LicenseCount], tracked: &'a [String]) -> Self {
        let mut entries = Vec::new();
        let mut add = |id, name, count| {
            if count > 0 {
                entries.push(Entry { id, name, count });
            }
        };
        let cpus = u64::from(totals.cpus);
        add(CPU, "cpu", cpus);
        add(MEMORY, "mem", totals.memory.0);
        add(NODE, "node", totals.nodes.into());
        add(BILLING, "billing", totals.billing.unwrap_or(cpus));
        for (id, name) in (FIRST_CONFIGURED..).zip(tracked) {
            add(id, name, count(name, totals, licenses));
        }
        Self(entries)
    }

    /// A step has no [`BILLING`], and a node no [`NODE`].
    pub fn without(mut self, id: u32) -> Self {
        self.0.retain(|entry| entry.id != id);
        self
    }

    /// As scontrol and squeue print it: `cpu=2,mem=200M,node=1,billing=2,gres/gpu=1`.
    pub fn by_id(&self, sizes: SizeStyle) -> String {
        let pair = |entry: &Entry| match entry.id {
            MEMORY => format!("{}={}", entry.name, Megabytes(entry.count).show(sizes)),
            _ => format!("{}={}", entry.name, entry.count),
        };
        self.0.iter().map(pair).collect::<Vec<_>>().join(",")
    }

    /// As sacct prints it: `billing=2,cpu=2,gres/gpu=1,mem=200M,node=1`.
    pub fn by_name(mut self, sizes: SizeStyle) -> String {
        self.0.sort_by_key(|entry| entry.name);
        self.by_id(sizes)
    }

    pub fn json(&self) -> Value {
        let object = |entry: &Entry| entry_json(entry.id, entry.name, entry.count);
        self.0.iter().map(object).collect()
    }
}

/// `gres/gpu` counts every type, and `gres/gpu:a100` only that one.
fn count(resource: &str, totals: &Totals, licenses: &[LicenseCount]) -> u64 {
    match resource.split_once('/') {
        Some(("gres", name)) => {
            let (name, kind) = name
                .split_once(':')
                .map_or((name, None), |(name, kind)| (name, Some(kind)));
            let alike = totals.gres.iter().filter(|gres| gres.name == name);
            let alike = alike.filter(|gres| kind.is_none() || gres.kind.as_deref() == kind);
            alike.fold(0, |sum, gres| sum.saturating_add(gres.count))
        }
        Some(("license", name)) => licenses
            .iter()
            .filter(|license| license.name == name)
            .map(|license| u64::from(license.count))
            .sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use slalom_model::GresRequest;

    use super::*;

    #[test]
    fn only_tracked_resources_are_listed_in_either_order() {
        let gres = GresRequest::parse_list("gpu:a100:1,gpu:v100:2,scratch:5").unwrap();
        let totals = Totals {
            nodes: 1,
            cpus: 2,
            tasks: 2,
            memory: Megabytes(2048),
            gres,
            billing: None,
        };
        let tracked = ["gres/gpu", "gres/gpu:v100", "license/solver", "gres/mps"].map(String::from);
        let tres = Tres::of(
            &totals,
            &LicenseCount::parse_list("solver:4,other").unwrap(),
            &tracked,
        );
        assert_eq!(
            tres.by_id(SizeStyle::Exact),
            "cpu=2,mem=2G,node=1,billing=2,gres/gpu=3,gres/gpu:v100=2,license/solver=4"
        );
        assert_eq!(
            tres.json()[4],
            json!({"type": "gres", "name": "gpu", "id": 1001, "count": 3})
        );
        assert_eq!(
            tres.without(BILLING).by_name(SizeStyle::Unconverted),
            "cpu=2,gres/gpu=3,gres/gpu:v100=2,license/solver=4,mem=2048M,node=1"
        );
    }
}
