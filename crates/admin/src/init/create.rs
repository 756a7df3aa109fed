//! `slalom init` on the first machine of a cluster, which becomes its controller and a node.

use slalom_config::{Report, short_host_name};
use slalom_console::{Failure, output};

use super::installation::Installation;
use super::{CONFIG_FOLDER, Options, Service, first_configuration};
use crate::daemons::node_line;
use crate::doctor::cgroups::{self, CgroupSupport};

pub fn create_cluster(options: &Options) -> Result<(), Failure> {
    let host = short_host_name();
    let hardware = node_line::detect_hardware();
    let (files, config) = first_configuration::generate(options, &host, &hardware)?;
    if options.print {
        for (path, text) in &files {
            output::print(format!("# ==> {} <==\n{text}\n", path.display()));
        }
        return Ok(());
    }

    let services = vec![Service::Slurmctld, Service::Slurmd];
    let installation = Installation::plan(services, files, options.force)?;
    if let CgroupSupport::Missing(cause) = cgroups::find_support(&config.agent.limits) {
        let text = format!("jobs cannot be held to their limits: {cause}");
        let hint = "nothing was changed; with --no-cgroups they are held more loosely, and can \
            open each other's GPUs";
        return Err(Failure::error(text).hint(hint));
    }
    installation.write_files()?;

    if installation.has_systemd {
        let slurm_conf = config.site.path();
        installation.start_services(slurm_conf, Some(&host))?;
        let name = &config.cluster_name;
        let totals = Report::of(slurm_conf).totals;
        output::line(format_args!(
            "Cluster {name} is up, for every user of this machine: {totals}"
        ));
    } else {
        installation.print_start_commands("");
    }
    let controller = options.address.as_ref().unwrap_or(&host);
    output::line(format_args!(
        "\nTo add a node, install Slalom on it and run these here:\n  \
         ssh NODE slurmd -C | grep NodeName >> {CONFIG_FOLDER}/slurm.conf\n  \
         scontrol reconfigure\n  \
         slalom join-file | ssh NODE slalom init --join {controller}"
    ));
    Ok(())
}
