//! The node agent: it keeps in touch with the controller, and hands steps to supervisors.

mod conf_server;
mod controller_link;
mod gpu_scanner;
mod gpus;
mod orphans;
mod probes;
mod relay;
mod sandbox;
mod settings;
mod site_programs;
mod step_monitor;
pub mod step_table;
mod steps;
mod user_lookup;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use nix::sys::utsname::uname;
use slalom_config::{AgentSettings, Config, Site, short_host_name};
use slalom_model::{Bytes, Hardware, NodeReport, Order, Timestamp, Trouble};
use slalom_protocol::{FromAgent, ToAgent, Work};
use slalom_transport::{Uplink, quota};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

pub use self::conf_server::ConfServer;
use self::controller_link::ControllerLink;
use self::gpu_scanner::GpuScanner;
use self::probes::SharedStatus;
pub use self::relay::{run_relay, run_standby_relay};
pub use self::sandbox::run_all_agents;
use self::settings::node_settings;
use self::steps::Steps;
use crate::command_links::CommandLinks;
use crate::gpus::GpuRules;
use crate::hardware::HostHardware;
use crate::kernel::fork_server::ForkClient;
use crate::spool::Spool;
use crate::{ForkServer, hardware};

/// How often a node that cannot start jobs looks whether it can again.
const UNFIT_INTERVAL: Duration = Duration::from_secs(2);
/// An agent that was just killed may hold the spool for a moment more.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct AgentOptions {
    /// Where the configuration came from, if not from a file of this host's own.
    pub conf_server: Option<ConfServer>,
    /// Tell the controller that the host has just booted.
    pub claim_reboot: bool,
    /// The names that this program answers to, which jobs are to find on their PATH.
    pub commands: Vec<&'static str>,
}

/// Returns when the controller says to shut down. Jobs go on, also if the future is dropped.
pub async fn run_agent(
    config: Config,
    node: String,
    forks: ForkServer,
    options: AgentOptions,
) -> anyhow::Result<()> {
    quota::allow_all_descriptors();
    run_on(
        config,
        node,
        Arc::new(forks.attach()?),
        HostHardware::detect(),
        options,
    )
    .await
}

async fn run_on(
    config: Config,
    node: String,
    forks: Arc<ForkClient>,
    mut found: HostHardware,
    options: AgentOptions,
) -> anyhow::Result<()> {
    let settings = config.agent.for_node(&node, &short_host_name());
    let spool = Spool::at(&std::path::absolute(&settings.spool_dir)?);
    // A sandbox's node has had no agent before, and gets a spool only with its first step. Most never have one.
    let is_sandboxed = config.site.sandbox().is_some();
    let _claim = if is_sandboxed {
        None
    } else {
        Some(claim(&spool, &config).await?)
    };
    let uplink = match &options.conf_server {
        Some(server) => server.uplink(),
        None => Arc::new(Uplink::new(config.contact(), &node, spool.folder())),
    };
    let (mut background, status) = (JoinSet::new(), SharedStatus::default());
    let _probe = (!is_sandboxed).then(|| status.register());
    if config.site.private_folder().is_none() {
        slalom_daemon::pool::configure(settings.pool);
        background.spawn(probes::serve(&config, &node, uplink.clone()));
        background.spawn(relay::serve(config.contact(), uplink.clone()));
    }
    let incarnation = spool.incarnation(&hardware::boot_id());
    found.hardware.tmp_disk = hardware::disk_size(&settings.tmp_dir);
    let gpu_scanner = GpuScanner::start(
        (!is_sandboxed).then(|| found.topology.clone()),
        spool.folder(),
    )
    .await;
    let gpu_rules = GpuRules::of(&config);
    let (machine, hardware) = found.machine(config.node(&node), gpu_scanner.latest(), &gpu_rules);
    gpus::log_status(&hardware);
    let node_settings = node_settings(
        &config,
        &settings,
        &node,
        &spool,
        &incarnation.token,
        machine,
    )?;
    let enforced = node_settings.enforcement.describe(&config);
    let steps = Steps::recover(spool.clone(), forks, node_settings.clone()).await?;
    if incarnation.is_new && !is_sandboxed {
        let (running, _) = steps.report();
        orphans::kill_unrecorded(node_settings, &running).await;
    }
    // Before the node is offered any job.
    site_programs::check(&config, &node).await;
    let started_at = crate::now();
    let agent = Agent {
        hardware,
        gpu_scanner,
        gpu_rules,
        found,
        command_links: CommandLinks::new(spool.folder(), options.commands)?,
        enforced,
        booted_at: if options.claim_reboot {
            started_at
        } else {
            slalom_os::clock::booted_at()
        },
        controller: ControllerLink::new(uplink, node.clone(), status.clone()),
        status,
        conf_server: options.conf_server,
        fetches: JoinSet::new(),
        health_check: None,
        alive_at: Instant::now(),
        config,
        settings,
        node,
        spool,
        incarnation: incarnation.token,
        started_at,
        steps,
    };
    agent.run().await
}

/// Also clears away the cgroups that an earlier agent's steps have left.
async fn claim(spool: &Spool, config: &Config) -> anyhow::Result<std::fs::File> {
    spool.check_private(&config.slurm_user)?;
    let (began, folder) = (Instant::now(), spool.folder().display());
    loop {
        match spool.claim() {
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock && began.elapsed() < CLAIM_TIMEOUT =>
            {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                bail!("another slurmd uses {folder}; agents on one host need %n in SlurmdSpoolDir")
            }
            Err(error) => {
                return Err(error).with_context(|| format!("cannot use the spool {folder}"));
            }
            Ok(lock) => {
                crate::cgroup::remove_leftovers(spool);
                return Ok(lock);
            }
        }
    }
}

struct Agent {
    config: Config,
    settings: AgentSettings,
    conf_server: Option<ConfServer>,
    fetches: JoinSet<bool>,
    health_check: Option<tokio::task::JoinHandle<()>>,
    node: String,
    spool: Spool,
    command_links: CommandLinks,
    incarnation: String,
    /// As it is reported to the controller.
    hardware: Hardware,
    found: HostHardware,
    gpu_scanner: GpuScanner,
    gpu_rules: GpuRules,
    enforced: String,
    booted_at: Timestamp,
    started_at: Timestamp,
    steps: Steps,
    controller: ControllerLink,
    status: SharedStatus,
    alive_at: Instant,
}

impl Agent {
    async fn run(mut self) -> anyhow::Result<()> {
        let mut hangups = signal(SignalKind::hangup())?;
        let forks = self.steps.forks();
        let forks_gone = forks.gone();
        tokio::pin!(forks_gone);
        self.rescan_gpus_if_faulty();
        loop {
            // Sending comes last, so that all that is ready goes in one write.
            tokio::select! {
                biased;
                message = self.steps.next() => self.tell(&message),
                () = sleep_until(self.alive_at) => self.say_alive(),
                () = self.gpu_scanner.next() => self.apply_gpu_scan()?,
                _ = hangups.recv() => self.reconfigure(None)?,
                Some(fetched) = self.fetches.join_next() => if let Ok(true) = fetched {
                    self.reconfigure(None)?;
                },
                () = &mut forks_gone => return Err(anyhow!("the fork server has died; running jobs go on")),
                event = self.controller.next() => match event {
                    controller_link::Event::Connected => self.controller.introduce(self.report()?),
                    controller_link::Event::Message(ToAgent::Shutdown) => return Ok(()),
                    controller_link::Event::Message(ToAgent::Reconfigure { files }) => self.reconfigure(Some(&files))?,
                    controller_link::Event::Message(message) => self.obey(message),
                },
            }
        }
    }

    fn report(&self) -> io::Result<NodeReport> {
        let (system, (running, ended)) = (uname()?, self.steps.report());
        let words = [system.sysname(), system.release(), system.version()]
            .map(|word| word.to_string_lossy());
        Ok(NodeReport {
            hardware: self.hardware.clone(),
            incarnation: self.incarnation.clone(),
            running,
            ended,
            booted_at: self.booted_at,
            started_at: self.started_at,
            system: words.join(" "),
            architecture: system.machine().to_string_lossy().into_owned(),
        })
    }

    fn tell(&mut self, message: &FromAgent) {
        if let FromAgent::StepEnded { step, end } = message {
            if let Some(Trouble::Lost(_)) = end.trouble {
                crate::binding::CpuFrequencies::new("/".as_ref(), self.spool.folder())
                    .restore(*step);
            }
            let job = step.attempt.job;
            match &end.trouble {
                Some(Trouble::NodeUnfit(cause)) => {
                    tracing::error!(%job, "cannot start step {step}: {cause}");
                    self.alive_at = self.alive_at.min(Instant::now() + UNFIT_INTERVAL);
                }
                Some(Trouble::OutOfMemory(cause) | Trouble::StepOutOfMemory(cause)) => {
                    tracing::info!(%job, "{cause}")
                }
                Some(Trouble::LaunchFailed(cause) | Trouble::Lost(cause)) => {
                    tracing::warn!(%job, "step {step}: {}", cause.escape_debug());
                }
                Some(Trouble::HookFailed(cause)) => {
                    tracing::error!(%job, "{step} failed: {cause}{}", self.spool.hook_output(*step));
                }
                None => tracing::debug!(%job, "step {step} ended with {}", end.exit),
            }
        }
        self.controller.send(message);
    }

    fn obey(&mut self, message: ToAgent) {
        let answer = match message {
            ToAgent::Launch(launch) => {
                if self.config.site.sandbox().is_some() {
                    // If this fails, so does the launch.
                    let _ = self.spool.make_folders();
                }
                if matches!(&launch.work, Work::Script { context, .. } if context.on_login_environment)
                    && let Err(error) = self.command_links.make()
                {
                    tracing::warn!(
                        "cannot link the commands in {}: {error}",
                        self.spool.folder().display()
                    );
                }
                let awaits_survey = self.request_gpu_scan_for(&launch);
                self.steps.launch(launch, awaits_survey)
            }
            ToAgent::LogLevel(level) => return slalom_daemon::log::set(level),
            ToAgent::Order(Order::Reboot) => return self.reboot(),
            ToAgent::Order(Order::CheckHealth) => return self.check_health(),
            ToAgent::Order(Order::SurveyGpus) => return self.gpu_scanner.request(),
            ToAgent::Order(order) => self.steps.order(order),
            ToAgent::Measure { ticket, step } => self.steps.measure(ticket, step),
            ToAgent::Welcome { .. } => {
                // The configuration may have changed while the two were apart.
                if let Some(server) = self.conf_server.clone() {
                    self.fetches.spawn(async move { server.refresh().await });
                }
                return self.say_alive();
            }
            ToAgent::Alive | ToAgent::Shutdown | ToAgent::Reconfigure { .. } => None,
        };
        answer.iter().for_each(|answer| self.tell(answer));
    }

    fn say_alive(&mut self) {
        let checked = if self.config.site.sandbox().is_some() {
            Ok(())
        } else {
            self.spool.check_writable()
        };
        let failure = checked.err().map(|error| error.to_string());
        let can_launch = failure.is_none();
        self.status.lock().spool_failure = failure;
        let (load_hundredths, free_memory) = (hardware::load_hundredths(), hardware::free_memory());
        let enforced = Some(self.enforced.clone());
        self.controller.probe(&FromAgent::Alive {
            load_hundredths,
            free_memory,
            can_launch,
            enforced,
        });
        let usual = match self.config.policy.node_timeout_seconds {
            0 => Duration::from_secs(60),
            seconds => (Duration::from_secs(seconds.into()) / 4).min(Duration::from_secs(30)),
        };
        self.alive_at = Instant::now()
            + if can_launch {
                usual
            } else {
                usual.min(UNFIT_INTERVAL)
            };
    }

    /// The spool stays where it is, since it holds the running jobs. It fails only for a limit that cannot be enforced.
    fn reconfigure(&mut self, files: Option<&[(String, Bytes)]>) -> anyhow::Result<()> {
        self.gpu_scanner.request();
        // Each of a sandbox's many agents would read, and keep, all the nodes.
        let (Site::Cluster(path), None) = (&self.config.site, self.config.site.sandbox()) else {
            return Ok(());
        };
        if let (Some(server), Some(files)) = (&self.conf_server, files)
            && let Err(error) = server.save(files)
        {
            tracing::error!("the configuration stays as it was: {error:#}");
            return Ok(());
        }
        match Config::load(path) {
            Ok(config) => {
                self.settings = config.agent.for_node(&self.node, &short_host_name());
                slalom_daemon::pool::configure(self.settings.pool);
                slalom_daemon::log::configure(self.settings.files.log_level);
                self.gpu_rules = GpuRules::of(&config);
                self.config = config;
                self.renew_settings()?;
                tracing::info!("read the configuration again");
            }
            Err(error) => tracing::error!(
                "the configuration stays as it was: {error}: {}",
                error.hint()
            ),
        }
        Ok(())
    }

    /// After a change to the configuration or the GPUs: tells supervisors, and the controller if it needs to know.
    fn renew_settings(&mut self) -> anyhow::Result<()> {
        let (machine, hardware) = self.machine();
        let Self {
            config,
            settings,
            node,
            spool,
            incarnation,
            ..
        } = &*self;
        let node_settings = node_settings(config, settings, node, spool, incarnation, machine)?;
        self.enforced = node_settings.enforcement.describe(config);
        self.alive_at = Instant::now();
        self.steps.reconfigure(node_settings);
        if hardware != self.hardware {
            gpus::log_status(&hardware);
            self.controller
                .send(&FromAgent::Surveyed(Box::new(hardware.clone())));
            self.hardware = hardware;
        }
        Ok(())
    }

    fn check_health(&mut self) {
        if self
            .health_check
            .as_ref()
            .is_none_or(|check| check.is_finished())
        {
            self.health_check = Some(tokio::spawn(site_programs::check(&self.config, &self.node)));
        }
    }

    fn reboot(&self) {
        let Some(line) = &self.settings.reboot_program else {
            return tracing::error!("told to reboot, but there is no RebootProgram");
        };
        tracing::info!("rebooting with {line}");
        tokio::spawn(site_programs::reboot(line.clone(), self.node.clone()));
    }
}
