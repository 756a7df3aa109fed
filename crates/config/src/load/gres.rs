//! Gives each node its generic resources (GRES).
//!
//! A NodeName line's `Gres=` says how many of each name and type a node has: `gpu:a100:2,shard:8`.
//! gres.conf says which devices those are: their files, and the cores near them. This file matches
//! the two. The scheduler then knows a device by its index alone.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use slalom_model::{Device, GPU, GPU_PARTS, GresShare, Hardware, IndexSet, MAX_DEVICES, hostlist};

use crate::keys::{DeclaredGres, GRES, GresLine};
use crate::report::{Findings, Line};

/// Stands for the node of a line without NodeName, which is about every node.
const EVERY_NODE: &str = "";

/// The lines of gres.conf.
#[derive(Default)]
pub(super) struct GresConf {
    lines: Vec<GresLine>,
    /// For each node, the positions in `lines` of those that name it.
    positions_by_node: HashMap<String, Vec<usize>>,
}

impl GresConf {
    pub fn parse(lines: &[Arc<Line>], findings: &mut Findings) -> Self {
        let mut gres_conf = Self::default();
        for line in lines {
            let mut parsed = GresLine::default();
            GRES.apply(&mut parsed, [line], findings);
            let devices = parsed.device_files.len() as u64;
            let describes_gres = devices > 0 || parsed.kind.is_some() || parsed.count.is_some();
            if describes_gres && parsed.name.is_none() {
                let note = "the line does not say which resource it is about";
                findings.wrong(line, "Name", note);
                continue;
            }
            if devices > MAX_DEVICES {
                let note = format_args!("a line names at most {MAX_DEVICES} files");
                findings.wrong(line, "File", note);
                continue;
            }
            // On a line about parts of GPUs, Count is of the parts and not of the files.
            if let Some(count) = parsed.count
                && devices > 0
                && count != devices
                && !parsed.name.as_deref().is_some_and(is_gpu_part)
            {
                let note = format_args!("it is {count}, but there are {devices} files");
                findings.doubtful(line, "Count", note);
            }
            gres_conf.add(parsed);
        }
        gres_conf
    }

    fn add(&mut self, mut line: GresLine) {
        let mut nodes = std::mem::take(&mut line.nodes);
        if nodes.is_empty() {
            nodes.push(EVERY_NODE.to_owned());
        }
        for node in nodes {
            let positions = self.positions_by_node.entry(node).or_default();
            positions.push(self.lines.len());
        }
        self.lines.push(line);
    }

    /// The positions of the lines that name this node, and then of those about every node.
    fn positions_for(&self, node: &str) -> impl Iterator<Item = usize> {
        let named = self.positions_by_node.get(node);
        let general = self.positions_by_node.get(EVERY_NODE);
        named.into_iter().chain(general).flatten().copied()
    }

    /// The lines about one GRES of one node, in the order of the file.
    fn lines_about(&self, node: &str, name: &str) -> impl Iterator<Item = &GresLine> {
        let positions: BTreeSet<usize> = self.positions_for(node).collect();
        positions
            .into_iter()
            .map(|position| &self.lines[position])
            .filter(move |line| line.name.as_deref() == Some(name))
    }

    /// Whether the node's agent finds its GPUs. The node's own AutoDetect wins over that for all.
    pub fn auto_detects(&self, node: &str) -> bool {
        self.positions_for(node)
            .find_map(|position| self.lines[position].auto_detect)
            .unwrap_or(false)
    }

    /// The devices of one name that gres.conf lists for a node, by their files.
    ///
    /// If each is a different `/dev/nvidiaN`, its index is N, and the agent finds out how CUDA
    /// numbers it. Otherwise they are numbered in the order of the file.
    fn listed_devices(&self, node: &str, name: &str) -> Vec<Device> {
        let mut devices = Vec::new();
        // For each type, the last line that has flags about variables. They hold for those below.
        let mut flags_by_type = HashMap::new();
        for line in self.lines_about(node, name) {
            if line.variables.is_some() || line.is_named_by_uuid {
                flags_by_type.insert(&line.kind, line);
            }
            let flags = flags_by_type.get(&line.kind).unwrap_or(&line);
            for files in &line.device_files {
                devices.push(Device {
                    name: name.to_owned(),
                    index: devices.len() as u32,
                    kind: line.kind.clone(),
                    files: files.clone(),
                    cores: line.cores.clone(),
                    variables: flags.variables.clone(),
                    is_named_by_uuid: flags.is_named_by_uuid,
                    ..Device::default()
                });
            }
        }
        let numbers: Vec<u16> = devices.iter().filter_map(nvidia_file_number).collect();
        if BTreeSet::from_iter(&numbers).len() == devices.len() {
            for (device, number) in devices.iter_mut().zip(numbers) {
                device.index = number.into();
            }
        }
        devices
    }

    /// Fills in a node's `gres` and `devices`, from what its NodeName line declares.
    pub fn add_to_hardware(&self, node: &str, declared: &[DeclaredGres], hardware: &mut Hardware) {
        let mut shares: Vec<GresShare> = declared.iter().map(share_without_devices).collect();
        let names: BTreeSet<&str> = declared.iter().map(|gres| gres.name.as_str()).collect();
        for name in names {
            if is_gpu_part(name) {
                continue;
            }
            let listed = self.listed_devices(node, name);
            let mut types: Vec<_> = shares
                .iter_mut()
                .filter(|share| share.name == name)
                .collect();
            let count = saturating_sum(types.iter().map(|share| share.count));
            // GPUs are always devices. Another GRES is only counted, unless each unit has a file.
            if name == GPU || count <= listed.len() as u64 {
                let indices = choose_devices(&mut types, &listed);
                for index in indices.iter() {
                    let mut device =
                        describe_device(name, index, &types, &listed, hardware.cores());
                    self.apply_flags_without_files(node, &mut device);
                    hardware.devices.push(device);
                }
            }
        }
        let mut next_part = 0;
        for parts in shares.iter_mut().filter(|share| is_gpu_part(&share.name)) {
            self.divide_gpus(node, parts, &mut hardware.devices, &mut next_part);
        }
        hardware.gres = shares;
    }

    /// Under AutoDetect a line need name no files. Its flags are then for all devices of its type.
    fn apply_flags_without_files(&self, node: &str, device: &mut Device) {
        let name = device.name.clone();
        for line in self.lines_about(node, &name) {
            if line.device_files.is_empty() && (line.kind.is_none() || line.kind == device.kind) {
                device.variables = device.variables.take().or(line.variables.clone());
                device.is_named_by_uuid |= line.is_named_by_uuid;
            }
        }
    }

    /// Spreads shards or units of MPS over the GPUs of their type, and numbers them from
    /// `next_part`.
    ///
    /// Each GPU gets as many as gres.conf gives its file. If those do not add up to the declared
    /// count, the parts are spread evenly instead.
    fn divide_gpus(
        &self,
        node: &str,
        parts: &mut GresShare,
        devices: &mut [Device],
        next_part: &mut u32,
    ) {
        let gpus: Vec<&mut Device> = devices
            .iter_mut()
            .filter(|device| device.name == GPU)
            .filter(|gpu| parts.kind.is_none() || parts.kind == gpu.kind)
            .collect();
        let mut counts: Vec<u64> = gpus
            .iter()
            .map(|gpu| self.listed_parts(node, &parts.name, gpu))
            .collect();
        if saturating_sum(counts.iter().copied()) != parts.count {
            counts = spread_evenly(parts.count, gpus.len() as u64);
        }
        for (gpu, count) in gpus.into_iter().zip(counts) {
            let first_part = *next_part;
            *next_part = first_part.saturating_add(count as u32);
            let numbers = IndexSet::from(first_part..*next_part);
            gpu.parts = gpu.parts.union(&numbers);
            parts.devices = parts.devices.union(&numbers);
        }
    }

    /// How many parts gres.conf gives one GPU. A line's Count is divided among its files.
    fn listed_parts(&self, node: &str, part_name: &str, gpu: &Device) -> u64 {
        let counts = self
            .lines_about(node, part_name)
            .filter(|line| line.device_files.contains(&gpu.files))
            .map(|line| line.count.unwrap_or(1) / line.device_files.len() as u64);
        saturating_sum(counts)
    }

    /// Warns if a NodeName line declares parts of GPUs that it lacks, or more GPUs than gres.conf
    /// lists.
    pub fn check_declared(
        &self,
        declared: &[DeclaredGres],
        nodes: &[String],
        line: &Arc<Line>,
        findings: &mut Findings,
    ) {
        let gpu_types: Vec<_> = declared.iter().filter(|gres| gres.name == GPU).collect();
        for parts in declared.iter().filter(|gres| gres.is_gpu_part()) {
            let is_divided = |gpus: &&DeclaredGres| parts.kind.is_none() || parts.kind == gpus.kind;
            if !gpu_types.iter().any(is_divided) {
                let note = "the node has no such GPU to share, so it is only counted";
                findings.doubtful(line, &format!("Gres={}", parts.name), note);
            }
        }

        let declared_gpus: u64 = gpu_types.iter().map(|gpus| gpus.count).sum();
        let has_too_few_listed = |node: &&String| {
            let listed = self.listed_devices(node, GPU).len() as u64;
            listed > 0 && listed < declared_gpus && !self.auto_detects(node)
        };
        let nodes = hostlist::fold(nodes.iter().filter(has_too_few_listed));
        if !nodes.is_empty() {
            let note = format_args!("gres.conf lists fewer than {declared_gpus} GPUs for {nodes}");
            findings.doubtful(line, "Gres", note);
        }
    }
}

fn is_gpu_part(name: &str) -> bool {
    GPU_PARTS.contains(&name)
}

/// The N of `/dev/nvidiaN`.
fn nvidia_file_number(device: &Device) -> Option<u16> {
    let number = device.files.first()?.strip_prefix("/dev/nvidia")?;
    number.parse().ok()
}

fn share_without_devices(declared: &DeclaredGres) -> GresShare {
    GresShare {
        name: declared.name.clone(),
        kind: declared.kind.clone(),
        count: declared.count,
        devices: IndexSet::default(),
        is_never_used_up: declared.is_never_used_up,
    }
}

/// Gives each type of one GRES as many device indices as its count, and returns them all.
///
/// A type first gets the devices that gres.conf lists with that type, then any other listed ones
/// that are left, and then the lowest unused indices.
fn choose_devices(types: &mut [&mut GresShare], listed: &[Device]) -> IndexSet {
    let mut taken = IndexSet::default();
    let mut fill = |share: &mut GresShare, candidates: &IndexSet| {
        let missing = share.count as u32 - share.devices.len();
        let chosen = candidates.difference(&taken).first_n(missing);
        taken = taken.union(&chosen);
        share.devices = share.devices.union(&chosen);
    };
    for share in types.iter_mut() {
        let same_type = listed.iter().filter(|device| device.kind == share.kind);
        let indices = same_type.map(|device| device.index).collect();
        fill(share, &indices);
    }
    let all_listed = listed.iter().map(|device| device.index).collect();
    let any_index = IndexSet::below(u32::MAX);
    for candidates in [all_listed, any_index] {
        for share in types.iter_mut() {
            fill(share, &candidates);
        }
    }
    taken
}

/// The device with this index: its type is from `Gres=`, and the rest from gres.conf, if listed.
fn describe_device(
    name: &str,
    index: u32,
    types: &[&mut GresShare],
    listed: &[Device],
    cores_of_node: u32,
) -> Device {
    let share = types.iter().find(|share| share.devices.contains(index));
    let listed = listed.iter().find(|device| device.index == index);
    let listed = listed.cloned().unwrap_or_default();
    Device {
        name: name.to_owned(),
        index,
        kind: share.and_then(|share| share.kind.clone()),
        cores: listed.cores.intersection(&IndexSet::below(cores_of_node)),
        ..listed
    }
}

/// Divides `total` into `ways` counts. The first ones get one more if there is a remainder.
fn spread_evenly(total: u64, ways: u64) -> Vec<u64> {
    (0..ways)
        .map(|way| total / ways + u64::from(way < total % ways))
        .collect()
}

fn saturating_sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}
