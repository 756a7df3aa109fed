//! Creates or changes a partition, from settings that are written as in slurm.conf.

use slalom_model::{Fault, Partition, Refusal};

use super::State;

impl State {
    pub(super) fn set_partition(
        &mut self,
        name: &str,
        settings: &[(String, String)],
        create: bool,
    ) -> Result<(), Refusal> {
        let partitions = self.scheduler.view().partitions();
        let mut partition = match partitions.iter().find(|partition| partition.name == name) {
            Some(_) if create => {
                let cause = format!("there is a partition {name:?} already");
                return Err(Fault::INVALID_PARTITION.because(cause));
            }
            Some(existing) => Partition::clone(existing),
            None if create => new_partition(name)?,
            None => return Err(self.scheduler.view().no_such_partition(name)),
        };
        let old_cpu_bind = partition.cpu_bind;
        for (key, value) in settings {
            if let Err(cause) = self.config.change_partition(&mut partition, key, value) {
                let fault = if key.to_lowercase().starts_with("nodes") {
                    Fault::INVALID_NODE
                } else if key.eq_ignore_ascii_case("TRESBillingWeights") {
                    Fault::from_text("Invalid TRESBillingWeights specification")
                } else {
                    Fault::INVALID_VALUE
                };
                return Err(fault.because(format!("{key}: {cause}")));
            }
        }
        if partition.cpu_bind != old_cpu_bind {
            let cause = "the nodes read CpuBind from slurm.conf; change it there, then `scontrol reconfigure`";
            return Err(Fault::NOT_SUPPORTED.because(cause));
        }
        self.scheduler.set_partition(partition)
    }
}

fn new_partition(name: &str) -> Result<Partition, Refusal> {
    let is_forbidden =
        |letter: char| letter == ',' || letter.is_whitespace() || letter.is_control();
    if name.is_empty() || name.contains(is_forbidden) {
        return Err(Fault::INVALID_PARTITION.because("a name has no commas or spaces"));
    }
    // Slurm gives it this, though one in slurm.conf has zero.
    Ok(Partition {
        min_nodes: 1,
        ..Partition::named(name)
    })
}
