//! A throw-away cluster that runs as the calling user, and is stopped when it is dropped.
//!
//! ```text
//! let cluster = Cluster::start();
//! let job = cluster.submit("--wrap 'exit 3'");
//! cluster.await_state(&job, "FAILED");
//! assert_eq!(cluster.field(&job, "ExitCode"), "3:0");
//! ```

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(60);
const NODES: [&str; 2] = ["n1", "n2"];

/// Two made-up nodes of 4 CPUs and 8000 MB, the second with two GPUs.
const CONFIGURATION: &str = "\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
SlurmdPort=0
SlurmUser={user}
SlurmdUser={user}
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool/%n
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
KillWait=2
MailProg={root}/mail
GresTypes=gpu
NodeName=DEFAULT NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
NodeName=n1
NodeName=n2 Gres=gpu:2
PartitionName=main Nodes=n[1-2] Default=YES MaxTime=INFINITE State=UP
";

pub struct Cluster {
    root: TempDir,
    /// Of a cluster with a slurm.conf. A personal one starts its own.
    daemons: Vec<Daemon>,
}

struct Daemon {
    /// The line of bash that started it.
    line: String,
    process: Child,
}

#[derive(Debug)]
pub struct Ran {
    /// As a shell reports it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Cluster {
    /// From [`CONFIGURATION`], with both nodes idle.
    pub fn start() -> Self {
        Self::with_settings("")
    }

    /// `settings` are more lines for slurm.conf.
    pub fn with_settings(settings: &str) -> Self {
        let mut cluster = Self::without_daemons();
        let root = cluster.root.path().to_owned();
        let values = [
            ("{host}", cluster.output("uname -n | cut -d. -f1")),
            ("{user}", cluster.output("id -un")),
            ("{port}", free_port().to_string()),
            ("{root}", root.display().to_string()),
        ];
        let fill = |text: String, (name, value): &(&str, String)| text.replace(name, value);
        fs::write(
            root.join("slurm.conf"),
            values
                .iter()
                .fold(format!("{CONFIGURATION}{settings}\n"), fill),
        )
        .unwrap();
        fs::write(
            root.join("gres.conf"),
            "NodeName=n2 Name=gpu File=/dev/null\nNodeName=n2 Name=gpu File=/dev/zero\n",
        )
        .unwrap();
        cluster.write(
            "../mail",
            &format!(
                "#!/bin/sh\necho \"$*\" >> {}\n",
                cluster.path("mailbox").display()
            ),
        );
        cluster.start_daemon("slurmctld -D");
        cluster.await_success("sinfo");
        for node in NODES {
            cluster.start_agent(node);
        }
        cluster.await_output("sinfo -h -o %T", "idle");
        cluster
    }

    /// With no configuration, so that the first command starts the daemons. On a host with a
    /// slurm.conf of its own, commands would reach that cluster instead, so there the test is
    /// skipped.
    pub fn personal() -> Option<Self> {
        let taken = ["/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"]
            .iter()
            .any(|file| Path::new(file).exists());
        if taken {
            eprintln!("skipped: this host has a slurm.conf, so it has no personal mode");
        }
        (!taken).then(Self::without_daemons)
    }

    /// Only the commands and a folder, for those that need no cluster.
    pub fn without_daemons() -> Self {
        let root = tempfile::Builder::new()
            .prefix("slalom-")
            .tempdir()
            .unwrap();
        ["bin", "work", "home"]
            .iter()
            .for_each(|folder| fs::create_dir(root.path().join(folder)).unwrap());
        let linked = Command::new(env!("CARGO_BIN_EXE_slalom"))
            .arg("link")
            .arg(root.path().join("bin"))
            .output();
        assert!(
            linked.as_ref().is_ok_and(|linked| linked.status.success()),
            "{linked:?}"
        );
        Self {
            root,
            daemons: Vec::new(),
        }
    }

    /// With `kill -9`. They count from the controller, which is 0, in the order in which they were
    /// started.
    pub fn kill_daemon(&mut self, index: usize) {
        let process = &mut self.daemons[index].process;
        process.kill().unwrap();
        process.wait().unwrap();
    }

    /// Kills the controller that was started last, with `kill -9`.
    pub fn kill_controller(&mut self) {
        self.kill_latest("slurmctld -D");
    }

    /// Kills the agent that was started last for this node, with `kill -9`.
    pub fn kill_agent(&mut self, node: &str) {
        self.kill_latest(&format!("slurmd -D -N {node}"));
    }

    fn kill_latest(&mut self, command: &str) {
        let index = self
            .daemons
            .iter()
            .rposition(|daemon| daemon.line.contains(command));
        self.kill_daemon(index.unwrap_or_else(|| panic!("`{command}` was never started")));
    }

    pub fn start_agent(&mut self, node: &str) {
        self.start_daemon(&format!("slurmd -D -N {node}"));
    }

    /// Ends the test's daemons without asking them to cancel jobs, which they no longer could.
    pub fn abandon(mut self) {
        (0..self.daemons.len()).for_each(|index| self.kill_daemon(index));
        self.daemons.clear();
    }

    pub fn daemon_pid(&self, index: usize) -> u32 {
        self.daemons[index].process.id()
    }

    pub fn start_daemon(&mut self, line: &str) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.root.path().join("daemons.log"))
            .unwrap();
        let mut command = self.command(&format!("exec {line}"));
        command.stdout(log.try_clone().unwrap()).stderr(log);
        self.daemons.push(Daemon {
            line: line.to_owned(),
            process: command.spawn().unwrap(),
        });
    }

    /// A line of bash, to be run in the working folder with nothing of the caller's environment.
    pub fn command(&self, line: &str) -> Command {
        let root = self.root.path();
        let mut command = Command::new("bash");
        command
            .args(["-c", line])
            .current_dir(root.join("work"))
            .stdin(Stdio::null())
            .env_clear();
        command.env(
            "PATH",
            format!("{}/bin:/usr/local/bin:/usr/bin:/bin", root.display()),
        );
        command
            .env("HOME", root.join("home"))
            .env("XDG_STATE_HOME", root.join("home/state"))
            .env("TZ", "UTC");
        if root.join("slurm.conf").exists() {
            command.env("SLURM_CONF", root.join("slurm.conf"));
        }
        command
    }

    /// A line that does not end in time has status 124.
    pub fn run(&self, line: &str) -> Ran {
        let mut command = self.command(&format!(
            "timeout --kill-after=5 {} bash -c \"$0\"",
            TIMEOUT.as_secs()
        ));
        let output = command.arg(line).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// What a line that must succeed prints, without the line end.
    #[track_caller]
    pub fn output(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, 0, "{line}: {ran:?}");
        ran.stdout.trim_end().to_owned()
    }

    /// Gives the job's id.
    #[track_caller]
    pub fn submit(&self, arguments: &str) -> String {
        self.output(&format!("sbatch --parsable {arguments}"))
    }

    /// One value from `scontrol show job`.
    #[track_caller]
    pub fn field(&self, job: &str, key: &str) -> String {
        let shown = self.output(&format!("scontrol -o show job {job}"));
        let value = shown
            .split_whitespace()
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        value
            .unwrap_or_else(|| panic!("no {key} in {shown}"))
            .to_owned()
    }

    /// Within the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    /// The file can be run.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        self.output(&format!("cat {name}"))
    }

    #[track_caller]
    pub fn await_success(&self, line: &str) {
        self.await_until(line, |ran| ran.status == 0);
    }

    #[track_caller]
    pub fn await_output(&self, line: &str, expected: &str) {
        self.await_until(line, |ran| ran.status == 0 && ran.stdout.trim() == expected);
    }

    /// For an array, until all its tasks are in that state.
    #[track_caller]
    pub fn await_state(&self, job: &str, state: &str) {
        self.await_output(&format!("squeue -h -t all -j {job} -o %T | sort -u"), state);
    }

    #[track_caller]
    fn await_until(&self, line: &str, is_met: impl Fn(&Ran) -> bool) {
        let began = Instant::now();
        loop {
            let ran = self.run(line);
            if is_met(&ran) {
                return;
            }
            assert!(began.elapsed() < TIMEOUT, "gave up on {line}: {ran:?}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let is_personal = self.root.path().join("home/state").exists();
        if is_personal || !self.daemons.is_empty() {
            // Jobs outlive daemons, so they go first.
            let cancel = "while [[ $(squeue -h -a) ]]; do scancel -u $(id -un); scancel $(squeue -h -a -o %F); sleep 0.05; done";
            self.run(&format!("timeout 15 bash -c '{cancel}'"));
        }
        if is_personal {
            self.run("slalom stop");
        }
        for Daemon {
            process: daemon, ..
        } in self.daemons.iter_mut().rev()
        {
            let _ = daemon.kill();
            let _ = daemon.wait();
        }
        if std::thread::panicking() {
            eprintln!(
                "{}",
                fs::read_to_string(self.root.path().join("daemons.log")).unwrap_or_default()
            );
        }
    }
}

/// The start of a line that runs a command as nobody. It needs root, and opens the cluster's folder
/// to all.
pub fn as_nobody(cluster: &Cluster) -> Option<&'static str> {
    if cluster.run("[ $(id -u) = 0 ] && command -v setpriv").status != 0 {
        eprintln!("skipped: acting as another user needs root and setpriv");
        return None;
    }
    // The checkout may be closed to others.
    cluster.output("cp -L ../bin/slalom ../slalom && chmod 755 .. ../slalom && chmod 777 .");
    Some("setpriv --reuid=65534 --regid=65534 --clear-groups ../slalom")
}

/// Below the range from which the kernel picks, so that no client's socket takes it before the
/// controller does.
pub fn free_port() -> u16 {
    use std::hash::{BuildHasher, RandomState};
    let mut ports =
        (0..1000).map(|attempt| 10_000 + (RandomState::new().hash_one(attempt) % 20_000) as u16);
    ports
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a free port")
}
