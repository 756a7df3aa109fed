//! Turns a list of trackable resources, such as `cpu=4,gres/gpu=1,mem=400M`, into an allocation.
//!
//! Slurm's database has only the sums. They are spread evenly over the nodes.

use slalom_console::Failure;
use slalom_model::{
    GresRequest, GresShare, IndexSet, LicenseCount, Megabytes, NodeShare, Totals, hostlist,
};

use crate::migrate::folder::Row;

#[derive(Default)]
pub struct Sums {
    pub totals: Totals,
    pub licenses: Vec<LicenseCount>,
}

impl Sums {
    /// A resource that Slalom does not know, such as energy, is passed over.
    pub fn read(row: &Row, column: &str) -> Result<Self, Failure> {
        let mut sums = Self::default();
        for item in row.text(column).split_terminator(',') {
            let (name, count) = item.split_once('=').unwrap_or((item, ""));
            sums.add(name, count)
                .ok_or_else(|| row.invalid_cell(column))?;
        }
        sums.leave_only_untyped_rest();
        Ok(sums)
    }

    fn add(&mut self, name: &str, count: &str) -> Option<()> {
        let totals = &mut self.totals;
        match name.split_once('/') {
            Some(("gres", gres)) => {
                let (name, kind) = gres.split_once(':').unzip();
                let name = name.unwrap_or(gres).to_owned();
                // Memory of GPUs and the like has a unit, and is no count.
                let count = count.parse().ok();
                let kind = kind.map(str::to_owned);
                totals
                    .gres
                    .extend(count.map(|count| GresRequest { name, kind, count }));
            }
            Some(("license", name)) => self.licenses.push(LicenseCount {
                name: name.to_owned(),
                count: count.parse().ok()?,
                is_bare: false,
            }),
            _ if name == "cpu" => totals.cpus = count.parse().ok()?,
            _ if name == "mem" => totals.memory = count.parse().ok()?,
            _ if name == "node" => totals.nodes = count.parse().ok()?,
            _ if name == "billing" => totals.billing = Some(count.parse().ok()?),
            _ => {}
        }
        Some(())
    }

    /// `gres/gpu=3,gres/gpu:a100=2` means two of that type, and one more.
    fn leave_only_untyped_rest(&mut self) {
        let all = self.totals.gres.clone();
        for gres in self
            .totals
            .gres
            .iter_mut()
            .filter(|gres| gres.kind.is_none())
        {
            for typed in all
                .iter()
                .filter(|other| other.name == gres.name && other.kind.is_some())
            {
                gres.count = gres.count.saturating_sub(typed.count);
            }
        }
        self.totals.gres.retain(|gres| gres.count > 0);
    }

    /// There is at least one share. A list that is no host list counts as one node's name.
    pub fn spread_over(&self, node_list: &str) -> Vec<NodeShare> {
        let names = hostlist::expand(node_list)
            .ok()
            .filter(|names| !names.is_empty());
        let names = names.unwrap_or_else(|| vec![node_list.to_owned()]);
        let node_count = names.len() as u64;
        let mut shares = Vec::with_capacity(names.len());
        for (position, node) in (0..).zip(names) {
            let part = |sum: u64| sum / node_count + u64::from(position < sum % node_count);
            let mut share = NodeShare {
                node,
                cpus: IndexSet::below(part(self.totals.cpus.into()) as u32),
                memory: Megabytes(part(self.totals.memory.0)),
                tasks: part(self.totals.tasks.into()) as u32,
                ..NodeShare::default()
            };
            for gres in self.totals.gres.iter().filter(|gres| part(gres.count) > 0) {
                share.gres.push(GresShare {
                    name: gres.name.clone(),
                    kind: gres.kind.clone(),
                    count: part(gres.count),
                    ..GresShare::default()
                });
            }
            shares.push(share);
        }
        shares
    }
}
