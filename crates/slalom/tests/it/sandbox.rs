//! `slalom sandbox`, called with only `slalom` on PATH and with a TMPDIR of the test's own.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use crate::harness::{Cluster, Ran, as_nobody};

/// Fills every node with a job, leaves one more waiting, and starts a daemon that ignores SIGTERM
/// if asked to.
const BUSY: &str = r#"#!/bin/bash
for _ in 1 2 3; do sbatch -Q --exclusive --wrap 'setsid sleep 600 & touch began-$SLURM_JOB_ID; srun sleep 600'; done
(trap "${1--}" TERM; setsid sleep 600 &) > /dev/null 2>&1
until [[ -e began-1 && -e began-2 ]]; do sleep 0.01; done
touch ready
"#;

struct Laptop(Cluster);

impl Laptop {
    fn new() -> Self {
        let cluster = Cluster::without_daemons();
        cluster.output("mkdir tmp other && ln -s $(readlink -f ../bin/slalom) other/");
        for name in ["sbatch", "srun", "squeue", "sinfo"] {
            cluster.write(
                &format!("other/{name}"),
                "#!/bin/sh\necho another Slurm; exit 99\n",
            );
        }
        cluster.write("busy", BUSY);
        Self(cluster)
    }

    fn line(line: &str) -> String {
        format!("export PATH=$PWD/other:/usr/bin:/bin TMPDIR=$PWD/tmp; {line}")
    }

    fn run(&self, line: &str) -> Ran {
        let ran = self.0.run(&Self::line(line));
        assert_eq!(self.0.output(&self.leftovers()), "", "{line}: {ran:?}");
        ran
    }

    #[track_caller]
    fn output(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, 0, "{line}: {ran:?}");
        ran.stdout.trim_end().to_owned()
    }

    /// Lists the processes that have the test's TMPDIR, and the files in it and in the home folder.
    fn leftovers(&self) -> String {
        let temporary = self.0.path("tmp");
        format!(
            "grep -lsxzF 'TMPDIR={}' /proc/[0-9]*/environ; find tmp ../home -mindepth 1",
            temporary.display()
        )
    }

    /// A sandbox with running jobs, in a process group of its own.
    fn start_busy(&self, then: &str) -> Child {
        self.0.output("rm -f ready began-*");
        let line = Self::line(&format!(
            "exec slalom sandbox --nodes 2 -- bash -c './busy; {then}'"
        ));
        let child = self.0.command(&line).process_group(0).spawn().unwrap();
        self.0.await_success("test -e ready");
        child
    }

    fn write_site(&self) {
        self.0.output("mkdir -p site/conf.d");
        let hook = self.0.path("site/hook").display().to_string();
        self.0
            .write("site/hook", &format!("#!/bin/sh\ntouch {hook}.ran\n"));
        let hooks = [
            "Prolog",
            "EpilogSlurmctld",
            "SrunProlog",
            "TaskProlog",
            "MailProg",
            "HealthCheckProgram",
        ];
        let paths = [
            "StateSaveLocation",
            "SlurmdSpoolDir",
            "SlurmctldLogFile",
            "SlurmdPidFile",
        ];
        let mut text = "ClusterName=Marsh\r\nSlurmctldHost=head(127.0.0.2)\r\nSlurmUser=slurm\r\nJobSubmitPlugins=lua\r\n\
                        AccountingStorageEnforce=limits\r\nTomorrowsKey=1\r\nenforcepartlimits=ALL\tTopologyPlugin=topology/tree\r\n\
                        DefMemPerCPU=100\r\nInclude /not/here/conf.d/*.conf\r\n"
            .to_owned();
        text.extend(hooks.map(|key| format!("{key}={hook}\r\n")));
        text.extend(paths.map(|key| format!("{key}={hook}.{key}\r\n")));
        self.0.write("site/slurm.conf", &text);
        let nodes = "NodeName=c[1-2] NodeAddr=127.0.0.[3-4] CPUs=64 RealMemory=500000 Weight=5 Feature=old\n\
                     NodeName=c3 CPUs=64 RealMemory=500000 Weight=1 RestrictedCoresPerGPU=2\n\
                     NodeName=g1 CPUs=8 RealMemory=9000 Gres=gpu:a100:2\n\
                     NodeName=broken State=DOWN Reason=\"fan #2\"\n\
                     PartitionName=short Nodes=c[1-3],broken Default=YES MaxTime=30 AllowGroups=staff\n\
                     PartitionName=gpu Nodes=g1 AllowAccounts=vision QOS=gpu\n";
        self.0.write("site/conf.d/nodes.conf", nodes);
        self.0.write(
            "site/gres.conf",
            "AutoDetect=nvml\nNodeName=g1 Name=gpu Type=a100 File=/dev/nvidia[2-3]\n",
        );
        self.0
            .write("site/topology.conf", "SwitchName=leaf Nodes=c[1-3],g1\n");
        self.0.write(
            "site/slalom.conf",
            "StoreUrl=postgresql:///slalom?host=/not/here\nSchedulingPolicy=fcfs\n",
        );
        self.0.write("site/cgroup.conf", "ConstrainCores=yes\n");
        self.0.write(
            "site/job_submit.lua",
            "function slurm_job_submit() return slurm.ERROR end\n",
        );
    }
}

#[test]
fn tasks_run_on_made_up_nodes_with_the_cpus_and_gpus_asked_for() {
    let laptop = Laptop::new();
    let printed = laptop
        .output("slalom sandbox --nodes 4 -- srun -N4 printenv SLURMD_NODENAME | sort | xargs");
    assert_eq!(printed, "n1 n2 n3 n4");
    let script = "sinfo -h -o '%D %c %G'; srun --gpus=2 -c96 printenv CUDA_VISIBLE_DEVICES";
    assert_eq!(
        laptop.output(&format!(
            "slalom sandbox --cpus 96 --gpus 3 bash -c \"{script}\""
        )),
        "1 96 gpu:3\n0,1"
    );
}

#[test]
fn the_status_is_the_commands() {
    let laptop = Laptop::new();
    let cases = [
        ("sh -c 'exit 7'", 7),
        ("sh -c 'kill -USR1 $$'", 138),
        ("no-such-program", 127),
        ("./tmp", 126),
    ];
    for (command, status) in cases {
        assert_eq!(
            laptop.run(&format!("slalom sandbox -- {command}")).status,
            status,
            "{command}"
        );
    }
    assert_eq!(
        laptop
            .run("trap '' CHLD; exec slalom sandbox -- sh -c 'exit 7'")
            .status,
        7
    );
    assert_eq!(
        laptop.output("echo typed | slalom sandbox -- srun cat"),
        "typed"
    );
}

#[test]
fn what_cannot_be_had_is_refused_with_the_reason() {
    let laptop = Laptop::new();
    laptop
        .0
        .write("huge.conf", "ClusterName=huge\nNodeName=c[1-50000]\n");
    laptop.0.write(
        "wrong.conf",
        "ClusterName=wrong\n\n# A comment\nNodeName=c1 CPUs=many\n",
    );
    laptop.0.write("empty.conf", "ClusterName=empty\n");
    for (line, words) in [
        ("slalom sandbox", "takes a command"),
        ("slalom sandbox --nodes 0 true", "from 1 to 4096"),
        ("slalom sandbox --gpus many true", "from 0 to 64"),
        (
            "slalom sandbox --conf huge.conf true",
            "50000 nodes, and a sandbox at most 4096",
        ),
        ("slalom sandbox --conf wrong.conf true", "wrong.conf line 4"),
        ("slalom sandbox --conf empty.conf true", "no NodeName line"),
        ("slalom sandbox --conf absent.conf true", "cannot be read"),
        (
            "slalom sandbox --conf empty.conf --nodes 2 true",
            "cannot be used with",
        ),
        (
            "ulimit -n 500; slalom sandbox --nodes 100 true",
            "open files",
        ),
        ("TMPDIR=absent slalom sandbox true", "no folder can be made"),
    ] {
        let ran = laptop.run(line);
        assert!(
            ran.status == 125 && ran.stderr.contains(words),
            "{line}: {ran:?}"
        );
    }
}

#[test]
fn commands_reach_the_sandbox_whatever_becomes_of_the_environment() {
    let laptop = Laptop::new();
    let script = "env -i PATH=$PATH sinfo -h -o %N; SLURM_CONF=absent.conf sinfo -h -o %N; \
                  sbatch -Q -W -N2 --export=NONE -o out --wrap \"srun --export=ALL printenv SLURMD_NODENAME\"; sort out";
    let printed = laptop.output(&format!(
        "slalom sandbox --nodes 2 -- bash -c '{script}' | xargs"
    ));
    assert_eq!(printed, "n[1-2] n[1-2] n1 n2");
}

#[test]
fn sandboxes_run_side_by_side_and_in_each_others_jobs() {
    let laptop = Laptop::new();
    let meet = "sbatch --parsable -H --wrap true; touch $0; until [[ -e 1 && -e 2 && -e 3 ]]; do sleep 0.01; done";
    let line = format!(
        "{{ for n in 1 2 3; do slalom sandbox -- bash -c '{meet}' $n & done; wait; }} | xargs"
    );
    assert_eq!(laptop.output(&line), "1 1 1");
    let inner = "slalom sandbox --nodes 3 -- srun -N3 printenv SLURMD_NODENAME";
    assert_eq!(
        laptop.output(&format!(
            "slalom sandbox -- srun -c3 {inner} | sort | xargs"
        )),
        "n1 n2 n3"
    );
    let abandon = "slalom sandbox --nodes 2 -- bash -c './busy; sleep 600' & until [[ -e ready ]]; do sleep 0.01; done";
    laptop.output(&format!("slalom sandbox -- bash -c \"{abandon}\""));
}

#[test]
fn ranks_on_made_up_nodes_meet() {
    let laptop = Laptop::new();
    let rank = "#!/bin/bash\nask() { echo \"cmd=$*\" >&$PMI_FD; read -r -u $PMI_FD reply; }\n\
                ask init pmi_version=1 pmi_subversion=1; ask put key=$PMI_RANK value=$SLURMD_NODENAME; ask barrier_in\n\
                ask get key=$((5 - PMI_RANK)); echo ${reply##*=}; ask finalize\n";
    laptop.0.write("rank", rank);
    let printed =
        laptop.output("slalom sandbox --nodes 6 -- srun -l -N6 --mpi=pmi2 ./rank | sort | xargs");
    assert_eq!(printed, "0: n6 1: n5 2: n4 3: n3 4: n2 5: n1");
}

#[test]
fn running_jobs_and_daemons_end_with_the_command_and_no_other_job_starts() {
    let laptop = Laptop::new();
    assert_eq!(
        laptop.output("slalom sandbox --nodes 2 -- ./busy ''; echo began-*"),
        "began-1 began-2"
    );
}

#[test]
fn nothing_is_left_after_a_signal() {
    let laptop = Laptop::new();
    for (signal, status) in [("TERM", 143), ("HUP", 129), ("INT", 130)] {
        let mut sandbox = laptop.start_busy("exec sleep 600");
        laptop.0.output(&format!("kill -{signal} {}", sandbox.id()));
        assert_eq!(sandbox.wait().unwrap().code(), Some(status));
        assert_eq!(laptop.0.output(&laptop.leftovers()), "");
    }
}

#[test]
fn nothing_is_left_after_kill_9_of_the_sandbox_its_group_or_its_keeper() {
    let laptop = Laptop::new();
    for target in [
        "PID",
        "-PID",
        "$(grep -ls '^PPid:.PID$' /proc/[0-9]*/status | cut -d/ -f3)",
    ] {
        let mut sandbox = laptop.start_busy("sleep 600");
        laptop.0.output(&format!(
            "kill -9 -- {}",
            target.replace("PID", &sandbox.id().to_string())
        ));
        assert!(!sandbox.wait().unwrap().success());
        laptop
            .0
            .await_output(&format!("{}; true", laptop.leftovers()), "");
    }
}

#[test]
fn the_command_has_the_terminal_and_gets_a_ctrl_c_once() {
    let laptop = Laptop::new();
    if laptop.0.run("command -v script").status != 0 {
        return eprintln!("skipped: a terminal needs script");
    }
    let count = "#!/bin/bash\ntrap 'echo >> interrupts' INT\ntouch ready\n\
                 until [[ -e interrupts ]]; do sleep 0.01; done\nuntil read -r word; do :; done; srun true; exit $word\n";
    laptop.0.write("count", count);
    let mut terminal = laptop.0.command(&Laptop::line(
        "script -qec 'exec slalom sandbox ./count' /dev/null",
    ));
    let mut terminal = terminal
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut keys = terminal.stdin.take().unwrap();
    for (file, typed) in [("ready", "\x03"), ("interrupts", "9\n")] {
        laptop.0.await_success(&format!("test -e {file}"));
        keys.write_all(typed.as_bytes()).unwrap();
    }
    assert_eq!(terminal.wait().unwrap().code(), Some(9));
    assert_eq!(
        fs::read_to_string(laptop.0.path("interrupts")).unwrap(),
        "\n"
    );
    assert_eq!(laptop.0.output(&laptop.leftovers()), "");
}

#[test]
fn it_has_no_port_and_only_its_owner_reaches_its_socket() {
    let laptop = Laptop::new();
    let sockets = "for p in $(grep -ls '^Name:.slalom-cluster' /proc/[0-9]*/status | cut -d/ -f3); do \
                   grep -qsxzF TMPDIR=$TMPDIR /proc/$p/environ && readlink /proc/$p/fd/* | grep socket | tr -dc '0-9\\n'; done";
    laptop.0.write(
        "look",
        &format!("#!/bin/bash\n{sockets} > inodes\ncp /proc/net/unix .; stat -c %a $TMPDIR/*\n"),
    );
    assert_eq!(laptop.output("slalom sandbox --nodes 2 ./look"), "700");
    let (inodes, unix) = (laptop.0.read("inodes"), laptop.0.read("unix"));
    let is_local = |inode: &str| {
        unix.lines()
            .any(|line| line.contains(&format!(" {inode}")) && !line.contains('@'))
    };
    assert!(
        inodes.lines().count() > 4 && inodes.lines().all(is_local),
        "{inodes}\n{unix}"
    );

    let Some(nobody) = as_nobody(&laptop.0) else {
        return;
    };
    laptop.0.output("chmod 1777 tmp");
    assert_eq!(
        laptop.output(&format!(
            "{nobody} sandbox --nodes 4 -- srun -N4 id -u | xargs"
        )),
        ["65534"; 4].join(" ")
    );
    let ran = laptop.run(&format!("slalom sandbox -- {nobody} srun touch intruded"));
    assert!(
        ran.status != 0
            && ran.stderr.contains("Permission denied")
            && !laptop.0.path("intruded").exists()
    );
}

#[test]
fn a_sites_nodes_partitions_and_policy_are_imitated() {
    let laptop = Laptop::new();
    laptop.write_site();
    let script = "#!/bin/bash\nsrun printenv SLURM_CLUSTER_NAME SLURMD_NODENAME\n\
                  srun -C old -c64 --mem=400G printenv SLURMD_NODENAME\n\
                  srun -p gpu -A other --gres=gpu:a100:2 printenv CUDA_VISIBLE_DEVICES\n\
                  sbatch -t 31 --wrap true 2> /dev/null || echo too long\nsinfo -hR -o %E\n\
                  scontrol show topology | cut -d' ' -f1; scontrol show config | grep -o sched/builtin\n";
    laptop.0.write("try", script);
    let printed = laptop.output("slalom sandbox --conf site/slurm.conf -- ./try");
    assert_eq!(
        printed,
        "marsh\nc3\nc1\n2,3\ntoo long\nfan #2\nSwitchName=leaf\nsched/builtin"
    );
}

#[test]
fn nothing_of_the_sites_is_run_or_written_and_all_that_is_left_out_is_named() {
    let laptop = Laptop::new();
    laptop.write_site();
    let script = "sbatch -W --mail-type=ALL --wrap \"srun true\" && scontrol reconfigure && srun true && cat $SLURM_CONF";
    let ran = laptop.run(&format!(
        "slalom sandbox --conf site/slurm.conf -- bash -c '{script}'"
    ));
    assert!(
        ran.status == 0 && !ran.stdout.contains("site/hook") && !ran.stdout.contains("127.0.0.2"),
        "{ran:?}"
    );
    assert_eq!(laptop.0.output("echo site/hook*"), "site/hook");
    let named = "Prolog EpilogSlurmctld MailProg StateSaveLocation SlurmctldHost NodeAddr AllowGroups AllowAccounts \
                 AccountingStorageEnforce TomorrowsKey AutoDetect StoreUrl cgroup.conf job_submit.lua nodes.conf:2";
    assert!(
        ran.stderr
            .lines()
            .all(|line| line.starts_with("slalom: hint: ")),
        "{ran:?}"
    );
    named
        .split(' ')
        .for_each(|name| assert!(ran.stderr.contains(name), "{name}: {ran:?}"));
}

#[test]
fn every_sample_site_comes_up_with_all_its_nodes() {
    let laptop = Laptop::new();
    for site in fs::read_dir(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../config/tests/sites"
    ))
    .unwrap()
    {
        let site = site.unwrap().path();
        let Ok(totals) = fs::read_to_string(site.join("expected.txt")) else {
            continue;
        };
        let line = format!(
            "slalom sandbox --conf '{}/slurm.conf' -- slalom status",
            site.display()
        );
        let nodes = totals.split(['=', ' ']).nth(1).unwrap();
        assert!(
            laptop
                .output(&line)
                .contains(&format!("{nodes}: {nodes} connected")),
            "{line}"
        );
    }
}

#[test]
fn a_script_with_no_first_line_runs_and_doctor_looks_for_no_port_or_join_file() {
    let laptop = Laptop::new();
    laptop.0.write(
        "plain",
        "slalom doctor | grep -E \"^ok +($1)\" | cut -c10-13\n",
    );
    assert_eq!(
        laptop.output("slalom sandbox -- ./plain 'join|ports'"),
        "join\nport"
    );
}
