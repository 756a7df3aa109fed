//! What the checks know about this host: its configuration, its hardware, and what the controller
//! says of it.

use std::cell::OnceCell;

use slalom_client::Client;
use slalom_config::{Config, Site, short_host_name};
use slalom_console::Failure;
use slalom_model::{GpuStatus, Hardware, Link, Node, NodeSpec, Refusal, Shared};
use slalom_os::clock::now;
use slalom_protocol::calls;

use crate::personal;

pub struct Host {
    /// The short host name.
    pub name: String,
    pub config: Config,
    pub is_controller: bool,
    /// `None` on a host that runs no jobs.
    pub node: Option<NodeSpec>,
    /// The controller's answer, or why there was none.
    pub controller: Result<ControllerAnswer, String>,
    detected_hardware: OnceCell<Hardware>,
}

/// What the controller says when it is asked in the way that any command asks.
pub struct ControllerAnswer {
    pub nodes: Vec<Shared<Node>>,
    /// PrivateData hides the state of every node from this user.
    pub hides_node_states: bool,
    /// The least by which this host's clock is ahead of the controller's, or behind it if negative.
    /// `None` from an older controller, which does not tell its time.
    pub clock_skew_ms: Option<i64>,
}

impl Host {
    /// `node_name` is the node to check, if not the one that is configured on this host.
    pub fn inspect(node_name: Option<&str>) -> Result<Self, Failure> {
        let name = short_host_name();
        let config = match Site::find(None)? {
            Site::Cluster(slurm_conf) => Config::load(&slurm_conf)?,
            Site::Personal(state_folder) => personal::config(&state_folder, Hardware::default()),
        };
        let node = match node_name {
            Some(node_name) => config.node(node_name),
            None => config.node_on_host(&name),
        };
        if let (Some(node_name), None) = (node_name, node) {
            return Err(Failure::error(format_args!("there is no node {node_name}")));
        }
        let name_as_controller = slalom_controller::own_name(&config);
        let is_controller = config
            .controllers
            .iter()
            .any(|controller| controller.name == name_as_controller);
        let controller = ask_controller(&config)
            .map_err(|refusal| refusal.hint.unwrap_or_else(|| refusal.fault.to_string()));
        Ok(Self {
            name,
            is_controller,
            node: node.cloned(),
            controller,
            detected_hardware: OnceCell::new(),
            config,
        })
    }

    /// This host's node as the controller knows it, if its agent is connected.
    pub fn connected_node(&self) -> Option<&Node> {
        let name = &self.node.as_ref()?.name;
        let nodes = &self.controller.as_ref().ok()?.nodes;
        nodes
            .iter()
            .map(|node| &**node)
            .find(|node| node.spec.name == *name && node.link == Link::Up)
    }

    /// What the node's agent would report if it started now.
    pub fn detected_hardware(&self) -> &Hardware {
        self.detected_hardware.get_or_init(|| match &self.node {
            Some(node) => slalom_node::inspect_node(&self.config, node),
            None => Hardware::default(),
        })
    }

    /// What is wrong with the GPUs now. If nothing is, then what the agent last found wrong, since
    /// that is what counts for jobs.
    pub fn gpu_status(&self) -> GpuStatus {
        let detected = self.detected_hardware().gpu_status.clone();
        let mut status = detected.unwrap_or_default();
        if let Some(reported) = self.connected_node().and_then(Node::gpu_status) {
            status.fault = status.fault.or(reported.fault.clone());
            status.unfit = status.unfit.or(reported.unfit.clone());
        }
        status
    }

    /// The report's first line, which says what part this host has in which cluster.
    pub fn describe(&self) -> String {
        let name = &self.name;
        let Site::Cluster(slurm_conf) = &self.config.site else {
            return format!("{name} has no slurm.conf, so you have a personal cluster.");
        };
        let role = match &self.node {
            Some(node) if self.is_controller => format!("a controller and node {}", node.name),
            Some(node) => format!("node {}", node.name),
            None if self.is_controller => "a controller".to_owned(),
            None => "a login host".to_owned(),
        };
        let cluster = &self.config.cluster_name;
        let slurm_conf = slurm_conf.display();
        format!("{name} is {role} of cluster {cluster}, by {slurm_conf}.")
    }
}

fn ask_controller(config: &Config) -> Result<ControllerAnswer, Refusal> {
    let client = Client::new(config.contact());
    let sent_at = now();
    let pong = client.call_once(calls::ping())?;
    let answered_at = now();
    let cluster = client.call_once(calls::cluster())?;
    // The controller read its clock at some moment between the two, so only the distance from that
    // interval is surely skew.
    let clock_skew_ms = pong.now.map(|controller_time| {
        let nearest_local_ms = controller_time.0.max(sent_at.0).min(answered_at.0);
        nearest_local_ms - controller_time.0
    });
    Ok(ControllerAnswer {
        hides_node_states: cluster.hides_node_states && cluster.own_nodes.is_empty(),
        nodes: cluster.nodes,
        clock_skew_ms,
    })
}
