//! cli_filter.lua, where Slalom goes beyond the cases that were recorded from Slurm.

use crate::harness::Cluster;

fn site(defaults: &str, before_submit: &str) -> Cluster {
    let cluster = Cluster::start();
    let script = format!(
        "function slurm_cli_setup_defaults(options) {defaults} end\n\
         function slurm_cli_pre_submit(options) {before_submit} end\n\
         function slurm_cli_post_submit() end\n"
    );
    cluster.write("../cli_filter.lua", &script);
    cluster.output("echo CliFilterPlugins=lua >> $SLURM_CONF; slalom check; scontrol reconfigure");
    cluster
}

#[test]
fn a_default_gives_way_to_a_conflicting_option_and_the_filter_has_the_last_word() {
    let cluster = site(
        "options.mem = 10",
        "if options.comment == 'capped' then options['mem-per-gpu'], options.gpus = 30, 1 end",
    );
    let job = cluster.submit("-H --mem-per-cpu=20 --wrap true");
    assert_eq!(cluster.field(&job, "MinMemoryCPU"), "20M");
    let job = cluster.submit("-H --mem-per-cpu=20 --comment=capped --wrap true");
    assert_eq!(cluster.field(&job, "MemPerTres"), "gres/gpu:30");
}

#[test]
fn a_filter_can_take_an_option_away_and_is_told_of_an_unknown_one() {
    let cluster = site(
        "",
        "options.comment, options.contiguous, options.nice, options.tiem = nil, false, options.nice, 5",
    );
    let ran = cluster.run("sbatch -H --comment=x --contiguous --wrap true");
    assert_eq!(
        ran.stderr,
        "sbatch: hint: cli_filter.lua: there is no option \"tiem\"\n"
    );
    assert_eq!(cluster.output("squeue -h -o '%k %O %y'"), "(null) 0 0");
}

#[test]
fn a_filter_that_does_not_load_stops_jobs_but_not_help() {
    let cluster = site("", "");
    cluster.write("../cli_filter.lua", "\nlocal x = = 1\n");
    for line in [
        "slalom check",
        "sbatch --wrap true",
        "salloc true",
        "srun true",
    ] {
        let ran = cluster.run(line);
        assert!(
            ran.status == 1 && ran.stderr.contains("cli_filter.lua:2: unexpected symbol"),
            "{line}: {ran:?}"
        );
    }
    cluster.output("sbatch --help && salloc --help && srun --help && squeue");
}

#[test]
fn a_host_that_fetches_its_configuration_gets_the_filter() {
    let mut cluster = site("options.comment = 'filtered'", "");
    let port = cluster.output("sed -n 's/^SlurmctldPort=//p' $SLURM_CONF");
    cluster.output("echo NodeName=n3 >> $SLURM_CONF; scontrol reconfigure");
    cluster.output("mkdir fetched; slalom join-file n3 > fetched/slalom.join");
    cluster.start_daemon(&format!(
        "env -u SLURM_CONF slurmd -D -N n3 --conf-server 127.0.0.1:{port} --conf-dir fetched"
    ));
    cluster.await_success("cmp fetched/cli_filter.lua ../cli_filter.lua");
}
