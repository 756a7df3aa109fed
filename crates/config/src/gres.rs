//! A node's generic resources: `Gres=` says what it has, and gres.conf which devices those are.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use slalom_model::{GPU, GresRequest, GresShare, IndexSet, SyntaxError, hostlist};

use crate::keys::{GRES, GresLine};
use crate::report::{Findings, Line, Status};
use crate::value;

/// The most devices of one kind that a node may have.
pub const MAX_DEVICES: u64 = 1024;

/// Their counts are shares of the GPUs, which are themselves the devices.
const GPU_SHARES: [&str; 2] = ["mps", "shard"];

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
        match all.iter_mut().find(|old| (&old.request.name, &old.request.kind) == (&request.name, &request.kind)) {
            Some(old) => old.request.count = old.request.count.saturating_add(request.count),
            None => all.push(Declared { request, is_consumed: !item.contains(":no_consume") }),
        }
    }
    all.retain(|gres| gres.request.count > 0);
    if all.iter().any(|gres| gres.request.name == GPU && gres.request.count > MAX_DEVICES) {
        return Err(SyntaxError::not(text, format_args!("possible: a node has at most {MAX_DEVICES} GPUs of a type")));
    }
    Ok(all)
}

/// The lines of gres.conf that name device files.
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
            let Some(name) = &said.name else {
                if files > 0 || said.kind.is_some() || said.count.is_some() {
                    findings.add(line, Status::Wrong, "Name", "the line does not say which resource it is about");
                }
                continue;
            };
            if files == 0 || GPU_SHARES.contains(&name.as_str()) {
                continue;
            }
            if files > MAX_DEVICES {
                findings.add(line, Status::Wrong, "File", format_args!("a line names at most {MAX_DEVICES} files"));
                continue;
            }
            if let Some(count) = said.count.filter(|count| *count != files) {
                findings.add(
                    line,
                    Status::Doubtful,
                    "Count",
                    format_args!("it is {count}, but there are {files} files"),
                );
            }
            let nodes = if said.nodes.is_empty() { vec![String::new()] } else { std::mem::take(&mut said.nodes) };
            for node in nodes {
                devices.places.entry(node).or_default().push(devices.lines.len());
            }
            devices.lines.push(said);
        }
        devices
    }

    /// The type and index of each of a node's devices of one name.
    fn of(&self, node: &str, name: &str) -> Vec<(Option<&str>, u32)> {
        let places: BTreeSet<usize> =
            [node, ""].iter().filter_map(|node| self.places.get(*node)).flatten().copied().collect();
        let lines =
            places.into_iter().map(|place| &self.lines[place]).filter(|line| line.name.as_deref() == Some(name));
        let files: Vec<_> = lines.flat_map(|line| line.files.iter().map(|file| (line.kind.as_deref(), file))).collect();
        // CUDA numbers cards as their files are numbered, which matters when some cards are left out.
        let numbers: Option<Vec<u16>> =
            files.iter().map(|(_, file)| file.strip_prefix("/dev/nvidia")?.parse().ok()).collect();
        let index = |place: usize| numbers.as_ref().map_or(place as u32, |numbers| numbers[place].into());
        files.iter().enumerate().map(|(place, (kind, _))| (*kind, index(place))).collect()
    }

    /// What a node has. Each type gets the devices that gres.conf gives that type, then any others that are left.
    pub fn shares(&self, node: &str, declared: &[Declared]) -> Vec<GresShare> {
        let share = |Declared { request, .. }: &Declared| GresShare {
            name: request.name.clone(),
            kind: request.kind.clone(),
            count: request.count,
            devices: IndexSet::default(),
        };
        let mut shares: Vec<GresShare> = declared.iter().map(share).collect();
        for name in declared.iter().map(|gres| &gres.request.name).collect::<BTreeSet<_>>() {
            let listed = self.of(node, name);
            let wanted =
                shares.iter().filter(|share| share.name == *name).fold(0, |sum, share| share.count.saturating_add(sum));
            if name != GPU && wanted > listed.len() as u64 {
                continue;
            }
            let mut taken = IndexSet::default();
            let mut give = |candidates: &dyn Fn(&GresShare) -> IndexSet| {
                for share in shares.iter_mut().filter(|share| share.name == *name) {
                    let more = candidates(share).difference(&taken).first_n(share.count as u32 - share.devices.len());
                    taken = taken.union(&more);
                    share.devices = share.devices.union(&more);
                }
            };
            give(&|share| {
                listed.iter().filter(|(kind, _)| *kind == share.kind.as_deref()).map(|(_, index)| *index).collect()
            });
            give(&|_| listed.iter().map(|(_, index)| *index).collect());
            give(&|_| IndexSet::below(u32::MAX));
        }
        shares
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
    for Declared { request, is_consumed } in declared {
        let subject = format!("Gres={}", request.name);
        if GPU_SHARES.contains(&request.name.as_str()) {
            findings.add(line, Status::Unsupported, &subject, "it is counted, but gives a job no share of a GPU");
        } else if !is_consumed {
            findings.add(line, Status::Unsupported, &subject, "no_consume has no effect: jobs use it up");
        }
    }
    let gpus: u64 = declared.iter().filter(|gres| gres.request.name == GPU).map(|gres| gres.request.count).sum();
    let short = hostlist::fold(nodes.iter().filter(|node| (1..gpus).contains(&(devices.of(node, GPU).len() as u64))));
    if !short.is_empty() {
        findings.add(
            line,
            Status::Doubtful,
            "Gres",
            format_args!("gres.conf lists fewer than {gpus} GPUs for {short}"),
        );
    }
}
