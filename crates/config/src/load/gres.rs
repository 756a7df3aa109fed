//! A node's generic resources: `Gres=` says what it has, and gres.conf which devices those are.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use slalom_model::{
    Device, GPU, GPU_PARTS, GresRequest, GresShare, Hardware, IndexSet, MAX_DEVICES, SyntaxError,
    hostlist,
};

use crate::keys::value;
use crate::keys::{GRES, GresLine};
use crate::report::{Findings, Line, Status};

/// The most shards, or units of MPS, of one type on a node.
const MAX_PARTS: u64 = 1 << 20;

/// One item of `Gres=`.
#[derive(Clone)]
pub(crate) struct Declared {
    request: GresRequest,
    is_consumed: bool,
}

pub(crate) fn declared(text: &str) -> Result<Vec<Declared>, SyntaxError> {
    let mut all: Vec<Declared> = Vec::new();
    for item in value::items(text).filter(|item| !value::is_any_of(item, &["none", value::NULL])) {
        let request: GresRequest = item.replace(":no_consume", "").parse()?;
        if item.contains(":no_consume") && (request.name == GPU || is_part(&request.name)) {
            return Err(SyntaxError::not(
                item,
                "possible: no_consume is not for GPUs, which jobs share as shards",
            ));
        }
        match all
            .iter_mut()
            .find(|old| (&old.request.name, &old.request.kind) == (&request.name, &request.kind))
        {
            Some(old) => old.request.count = old.request.count.saturating_add(request.count),
            None => all.push(Declared {
                request,
                is_consumed: !item.contains(":no_consume"),
            }),
        }
    }
    all.retain(|gres| gres.request.count > 0);
    if all
        .iter()
        .any(|gres| gres.request.name == GPU && gres.request.count > MAX_DEVICES)
    {
        return Err(SyntaxError::not(
            text,
            format_args!("possible: a node has at most {MAX_DEVICES} GPUs of a type"),
        ));
    }
    if all
        .iter()
        .any(|gres| is_part(&gres.request.name) && gres.request.count > MAX_PARTS)
    {
        return Err(SyntaxError::not(
            text,
            format_args!("possible: a node has at most {MAX_PARTS} parts of GPUs"),
        ));
    }
    Ok(all)
}

fn is_part(name: &str) -> bool {
    GPU_PARTS.contains(&name)
}

/// The lines of gres.conf.
#[derive(Default)]
pub(crate) struct Devices {
    lines: Vec<GresLine>,
    /// Places in `lines`, by node. Those for every node are under the empty name.
    places: HashMap<String, Vec<usize>>,
}

impl Devices {
    pub fn read(lines: &[Arc<Line>], findings: &mut Findings) -> Self {
        let mut devices = Self::default();
        for line in lines {
            let mut said = GresLine::default();
            GRES.apply(&mut said, [line], findings);
            let files = said.files.len() as u64;
            if said.name.is_none() && (files > 0 || said.kind.is_some() || said.count.is_some()) {
                findings.add(
                    line,
                    Status::Wrong,
                    "Name",
                    "the line does not say which resource it is about",
                );
                continue;
            }
            if files > MAX_DEVICES {
                findings.add(
                    line,
                    Status::Wrong,
                    "File",
                    format_args!("a line names at most {MAX_DEVICES} files"),
                );
                continue;
            }
            let counts_files = files > 0 && !said.name.as_deref().is_some_and(is_part);
            if let Some(count) = said.count.filter(|count| counts_files && *count != files) {
                let note = format_args!("it is {count}, but there are {files} files");
                findings.add(line, Status::Doubtful, "Count", note);
            }
            let nodes = if said.nodes.is_empty() {
                vec![String::new()]
            } else {
                std::mem::take(&mut said.nodes)
            };
            for node in nodes {
                devices
                    .places
                    .entry(node)
                    .or_default()
                    .push(devices.lines.len());
            }
            devices.lines.push(said);
        }
        devices
    }

    fn lines_of<'a>(
        &'a self,
        node: &str,
        name: &'a str,
    ) -> impl Iterator<Item = &'a GresLine> + use<'a> {
        let places: BTreeSet<usize> = [node, ""]
            .iter()
            .filter_map(|node| self.places.get(*node))
            .flatten()
            .copied()
            .collect();
        places
            .into_iter()
            .map(|place| &self.lines[place])
            .filter(move |line| line.name.as_deref() == Some(name))
    }

    /// A node's own AutoDetect comes before the one for all.
    pub fn are_detected(&self, node: &str) -> bool {
        let mut places = [node, ""]
            .into_iter()
            .filter_map(|node| self.places.get(node))
            .flatten();
        places
            .find_map(|place| self.lines[*place].detects)
            .unwrap_or(false)
    }

    /// Those of a node's devices of one name that have files.
    fn listed(&self, node: &str, name: &str) -> Vec<Device> {
        let device = |line: &GresLine, files: &Vec<String>| Device {
            name: name.to_owned(),
            kind: line.kind.clone(),
            files: files.clone(),
            cores: line.cores.clone(),
            variables: line.variables.clone(),
            ..Device::default()
        };
        let mut devices: Vec<_> = self
            .lines_of(node, name)
            .flat_map(|line| line.files.iter().map(move |files| device(line, files)))
            .collect();
        // A card's index is the number of its file. The agent finds out what CUDA numbers it.
        let number = |device: &Device| {
            device
                .files
                .first()?
                .strip_prefix("/dev/nvidia")?
                .parse::<u16>()
                .ok()
        };
        let numbers = devices.iter().map(number).collect::<Option<BTreeSet<_>>>();
        let are_numbered = numbers.is_some_and(|numbers| numbers.len() == devices.len());
        for (place, device) in (0..).zip(&mut devices) {
            device.index = number(device)
                .filter(|_| are_numbered)
                .map_or(place, u32::from);
        }
        devices
    }

    /// Gives a node what it has. Each type gets the devices that gres.conf gives that type, then any others that are left.
    pub fn equip(&self, node: &str, declared: &[Declared], mut hardware: Hardware) -> Hardware {
        let share = |Declared {
                         request,
                         is_consumed,
                     }: &Declared| GresShare {
            name: request.name.clone(),
            kind: request.kind.clone(),
            count: request.count,
            devices: IndexSet::default(),
            is_never_used_up: !is_consumed,
        };
        let (mut shares, cores): (Vec<GresShare>, _) = (
            declared.iter().map(share).collect(),
            IndexSet::below(hardware.cores()),
        );
        for name in declared
            .iter()
            .map(|gres| &gres.request.name)
            .collect::<BTreeSet<_>>()
        {
            let listed = self.listed(node, name);
            let wanted = shares
                .iter()
                .filter(|share| share.name == *name)
                .fold(0, |sum, share| share.count.saturating_add(sum));
            if is_part(name) || (name != GPU && wanted > listed.len() as u64) {
                continue;
            }
            let mut taken = IndexSet::default();
            let mut give = |candidates: &dyn Fn(&GresShare) -> IndexSet| {
                for share in shares.iter_mut().filter(|share| share.name == *name) {
                    let more = candidates(share)
                        .difference(&taken)
                        .first_n(share.count as u32 - share.devices.len());
                    taken = taken.union(&more);
                    share.devices = share.devices.union(&more);
                }
            };
            give(&|share| {
                listed
                    .iter()
                    .filter(|own| own.kind == share.kind)
                    .map(|own| own.index)
                    .collect()
            });
            give(&|_| listed.iter().map(|own| own.index).collect());
            give(&|_| IndexSet::below(u32::MAX));
            for index in taken.iter() {
                let owner = shares
                    .iter()
                    .find(|share| share.name == *name && share.devices.contains(index));
                let own = listed
                    .iter()
                    .find(|own| own.index == index)
                    .cloned()
                    .unwrap_or_default();
                let (kind, cores) = (
                    owner.and_then(|share| share.kind.clone()),
                    own.cores.intersection(&cores),
                );
                hardware.devices.push(Device {
                    name: name.clone(),
                    index,
                    kind,
                    cores,
                    ..own
                });
            }
        }
        let mut next = 0;
        for share in shares.iter_mut().filter(|share| is_part(&share.name)) {
            self.divide_gpus(node, share, &mut hardware.devices, &mut next);
        }
        Hardware {
            gres: shares,
            ..hardware
        }
    }

    /// Numbers the parts from `next`. A GPU has as many as lines with its file give it, or else an even share.
    fn divide_gpus(
        &self,
        node: &str,
        parts: &mut GresShare,
        devices: &mut [Device],
        next: &mut u32,
    ) {
        let suits =
            |gpu: &&mut Device| gpu.name == GPU && (parts.kind.is_none() || parts.kind == gpu.kind);
        let mut gpus: Vec<_> = devices.iter_mut().filter(suits).collect();
        let own = |gpu: &Device| {
            let lines = self
                .lines_of(node, &parts.name)
                .filter(|line| line.files.contains(&gpu.files));
            lines.fold(0_u64, |sum, line| {
                sum.saturating_add(line.count.unwrap_or(1) / line.files.len() as u64)
            })
        };
        let mut counts: Vec<u64> = gpus.iter().map(|gpu| own(gpu)).collect();
        if counts
            .iter()
            .fold(0_u64, |sum, count| sum.saturating_add(*count))
            != parts.count
        {
            let all = gpus.len() as u64;
            counts = (0..all)
                .map(|place| (parts.count + all - 1 - place) / all)
                .collect();
        }
        for (gpu, count) in gpus.iter_mut().zip(counts) {
            let numbers = IndexSet::from(*next..next.saturating_add(count as u32));
            *next = next.saturating_add(count as u32);
            (gpu.parts, parts.devices) = (gpu.parts.union(&numbers), parts.devices.union(&numbers));
        }
    }
}

/// Reports what is odd about the `Gres=` of these nodes.
pub(crate) fn review(
    declared: &[Declared],
    nodes: &[String],
    devices: &Devices,
    line: &Arc<Line>,
    findings: &mut Findings,
) {
    let all_gpus = declared
        .iter()
        .map(|gres| &gres.request)
        .filter(|gres| gres.name == GPU);
    for Declared { request, .. } in declared {
        let subject = format!("Gres={}", request.name);
        if is_part(&request.name)
            && !all_gpus
                .clone()
                .any(|gpu| request.kind.is_none() || request.kind == gpu.kind)
        {
            findings.add(
                line,
                Status::Doubtful,
                &subject,
                "the node has no such GPU to share, so it is only counted",
            );
        }
    }
    let gpus: u64 = all_gpus.map(|gres| gres.count).sum();
    let is_short = |node: &&String| {
        !devices.are_detected(node) && (1..gpus).contains(&(devices.listed(node, GPU).len() as u64))
    };
    let short = hostlist::fold(nodes.iter().filter(is_short));
    if !short.is_empty() {
        findings.add(
            line,
            Status::Doubtful,
            "Gres",
            format_args!("gres.conf lists fewer than {gpus} GPUs for {short}"),
        );
    }
}
