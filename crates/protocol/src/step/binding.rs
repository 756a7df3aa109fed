//! The values of `--cpu-bind`, `--mem-bind` and `--gpu-bind`.

use std::str::FromStr;

use minicbor::{Decode, Encode};
use slalom_model::{BindUnit, IndexSet, SyntaxError};

use super::frequency::Frequency;

/// All that a step asks of binding, beyond its resources.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct Request {
    #[n(0)]
    pub cpus: CpuBind,
    #[n(1)]
    pub memory: Option<MemoryBind>,
    #[n(2)]
    pub gpus: GpuBind,
    #[n(3)]
    pub frequency: Option<Frequency>,
    /// There is a `--hint`, each of which binds to threads.
    #[n(4)]
    pub is_hinted: bool,
    /// The unit that srun's own `-B` or `--ntasks-per-socket` implies.
    #[n(5)]
    pub shape_unit: Option<BindUnit>,
}

/// A map, whose items each name one number, or a list of masks. A node's tasks take the items in
/// turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct List {
    #[n(0)]
    pub is_masks: bool,
    /// Each with the number of tasks that it is for.
    #[n(1)]
    items: Vec<(IndexSet, u32)>,
    #[n(2)]
    pub typed: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct CpuBind {
    #[n(0)]
    pub kind: Option<CpuKind>,
    #[n(1)]
    pub is_verbose: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum CpuKind {
    #[n(0)]
    Unit(#[n(0)] BindUnit),
    #[n(1)]
    Rank,
    #[n(2)]
    DomainRank,
    #[n(3)]
    Cpus(#[n(0)] List),
    #[n(4)]
    Domains(#[n(0)] List),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct MemoryBind {
    #[n(0)]
    pub kind: Option<MemoryKind>,
    #[n(1)]
    pub is_verbose: bool,
    #[n(2)]
    pub is_preference: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum MemoryKind {
    #[n(0)]
    None,
    #[n(1)]
    Local,
    #[n(2)]
    Rank,
    #[n(3)]
    Nodes(#[n(0)] List),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct GpuBind {
    /// `None` is as `--gpus-per-task` or `--ntasks-per-gpu` imply, or else all.
    #[n(0)]
    pub kind: Option<GpuKind>,
    #[n(1)]
    pub is_verbose: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum GpuKind {
    #[n(0)]
    All,
    #[n(1)]
    Closest,
    #[n(2)]
    GpusPerTask(#[n(0)] u32),
    #[n(3)]
    TasksPerGpu(#[n(0)] u32),
    /// The numbers count the step's GPUs on the node from 0.
    #[n(4)]
    Gpus(#[n(0)] List),
}

impl Request {
    pub fn binds_cpus(&self) -> bool {
        self.cpus
            .kind
            .as_ref()
            .is_some_and(|kind| *kind != CpuKind::Unit(BindUnit::None))
    }

    pub fn binds_memory(&self) -> bool {
        self.memory
            .iter()
            .flat_map(|memory| &memory.kind)
            .any(|kind| *kind != MemoryKind::None)
    }

    /// Whether it names CPUs, NUMA nodes or GPUs, which one node may have and another not.
    pub fn has_lists(&self) -> bool {
        matches!(self.cpus.kind, Some(CpuKind::Cpus(_) | CpuKind::Domains(_)))
            || matches!(
                self.memory,
                Some(MemoryBind {
                    kind: Some(MemoryKind::Nodes(_)),
                    ..
                })
            )
            || matches!(self.gpus.kind, Some(GpuKind::Gpus(_)))
    }
}

fn positive(text: &str) -> Option<u32> {
    text.parse().ok().filter(|count| *count > 0)
}

impl List {
    pub fn for_tasks(&self) -> impl Iterator<Item = &IndexSet> {
        self.items
            .iter()
            .flat_map(|(item, tasks)| std::iter::repeat_n(item, *tasks as usize))
            .cycle()
    }

    /// `map` or `mask`.
    pub fn word(&self) -> &'static str {
        if self.is_masks { "mask" } else { "map" }
    }

    fn item(&self, text: &str) -> Option<(IndexSet, u32)> {
        let (number, tasks) = text.split_once('*').unwrap_or((text, "1"));
        let lower = number.to_ascii_lowercase();
        let hexadecimal = lower.strip_prefix("0x").or(self.is_masks.then_some(&lower));
        let numbers = match hexadecimal {
            Some("") => return None,
            Some(digits) if self.is_masks => {
                let digits: Vec<u32> = digits
                    .chars()
                    .rev()
                    .map(|digit| digit.to_digit(16))
                    .collect::<Option<_>>()?;
                (0..digits.len() as u32 * 4)
                    .filter(|bit| digits[*bit as usize / 4] >> (bit % 4) & 1 == 1)
                    .collect()
            }
            Some(digits) => [u32::from(u16::from_str_radix(digits, 16).ok()?)]
                .into_iter()
                .collect(),
            None => [u32::from(lower.parse::<u16>().ok()?)]
                .into_iter()
                .collect(),
        };
        Some((numbers, positive(tasks)?))
    }

    fn push(&mut self, text: &str) -> Option<()> {
        self.items.push(self.item(text)?);
        self.typed += if self.typed.is_empty() { "" } else { "," };
        self.typed += text;
        Some(())
    }
}

/// A word in lower case, with what follows its colon.
struct Word<'a> {
    name: String,
    value: Option<&'a str>,
    list: List,
}

impl Word<'_> {
    fn unknown(&self, option: &str) -> SyntaxError {
        SyntaxError::new(format!(
            "unrecognized --{option} argument \"{}\"",
            self.name
        ))
    }
}

/// Splits an option's value into its words. Commas separate both words and a list's items, so what
/// follows a list and is a valid item belongs to it.
fn words<'a>(text: &'a str, option: &str) -> Result<Vec<Word<'a>>, SyntaxError> {
    let mut words: Vec<Word> = Vec::new();
    for item in text
        .split([',', ';'])
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        if words
            .last_mut()
            .is_some_and(|last| !last.list.items.is_empty() && last.list.push(item).is_some())
        {
            continue;
        }
        let (name, value) = item
            .split_once([':', '='])
            .map_or((item, None), |(name, value)| (name, Some(value)));
        let name = name.to_ascii_lowercase();
        let mut list = List {
            is_masks: name.starts_with("mask"),
            ..List::default()
        };
        if list.is_masks || name.starts_with("map") {
            let first = value.filter(|first| !first.is_empty());
            let first = first.ok_or_else(|| {
                SyntaxError::new(format!("missing list for \"--{option}={name}:<list>\""))
            })?;
            list.push(first)
                .ok_or_else(|| SyntaxError::new(format!("Failed to validate number: {first}")))?;
        }
        words.push(Word { name, value, list });
    }
    Ok(words)
}

impl FromStr for CpuBind {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut bind = Self::default();
        for word in words(text, "cpu-bind")? {
            bind.kind = Some(match (word.name.as_str(), word.value) {
                (name @ ("q" | "quiet" | "v" | "verbose"), None) => {
                    bind.is_verbose = Some(name.starts_with('v'));
                    continue;
                }
                ("no" | "none", None) => CpuKind::Unit(BindUnit::None),
                ("socket" | "sockets", None) => CpuKind::Unit(BindUnit::Sockets),
                ("ldom" | "ldoms", None) => CpuKind::Unit(BindUnit::Domains),
                ("core" | "cores", None) => CpuKind::Unit(BindUnit::Cores),
                ("thread" | "threads", None) => CpuKind::Unit(BindUnit::Threads),
                ("rank", None) => CpuKind::Rank,
                ("rank_ldom", None) => CpuKind::DomainRank,
                ("map_cpu" | "mapcpu" | "mask_cpu" | "maskcpu", _) => CpuKind::Cpus(word.list),
                ("map_ldom" | "mapldom" | "mask_ldom" | "maskldom", _) => {
                    CpuKind::Domains(word.list)
                }
                _ => return Err(word.unknown("cpu-bind")),
            });
        }
        Ok(bind)
    }
}

impl FromStr for MemoryBind {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut bind = Self::default();
        for word in words(text, "mem-bind")? {
            match (word.name.as_str(), word.value) {
                (name @ ("q" | "quiet" | "v" | "verbose"), None) => {
                    bind.is_verbose = name.starts_with('v')
                }
                ("p" | "prefer", None) => bind.is_preference = true,
                // They were for a kernel module of Xeon Phi nodes, and do nothing on any other.
                ("sort" | "nosort", None) => {}
                ("no" | "none", None) => bind.kind = Some(MemoryKind::None),
                ("local", None) => bind.kind = Some(MemoryKind::Local),
                ("rank", None) => bind.kind = Some(MemoryKind::Rank),
                ("map_mem" | "mapmem" | "mask_mem" | "maskmem", _) => {
                    bind.kind = Some(MemoryKind::Nodes(word.list))
                }
                _ => return Err(word.unknown("mem-bind")),
            }
        }
        Ok(bind)
    }
}

impl FromStr for GpuBind {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut bind = Self::default();
        for word in words(text, "gpu-bind")? {
            match (word.name.as_str(), word.value.map(positive)) {
                ("verbose", None) => bind.is_verbose = true,
                ("none", None) => bind.kind = Some(GpuKind::All),
                ("closest", None) => bind.kind = Some(GpuKind::Closest),
                ("per_task", Some(Some(count))) => bind.kind = Some(GpuKind::GpusPerTask(count)),
                ("single", Some(Some(count))) => bind.kind = Some(GpuKind::TasksPerGpu(count)),
                ("map" | "map_gpu" | "mask" | "mask_gpu", _) => {
                    bind.kind = Some(GpuKind::Gpus(word.list))
                }
                _ => return Err(word.unknown("gpu-bind")),
            }
        }
        Ok(bind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(text: &str) -> Vec<String> {
        let Some(CpuKind::Cpus(list)) = text.parse::<CpuBind>().unwrap().kind else {
            panic!("{text} has no list")
        };
        list.for_tasks().take(4).map(IndexSet::to_string).collect()
    }

    #[test]
    fn lists_repeat_and_wrap_and_masks_have_any_length() {
        assert_eq!(listed("map_cpu:1*2,0x10,verbose"), ["1", "1", "16", "1"]);
        assert_eq!(
            listed("V,MASK_CPU=5,F0,c*4000000000"),
            ["0,2", "4-7", "2-3", "2-3"]
        );
        assert_eq!(listed(&format!("mask_cpu:0x1{}", "0".repeat(64)))[0], "256");
    }

    #[test]
    fn malformed_values_are_refused() {
        for text in [
            "sideways",
            "map_cpu",
            "map_cpu:",
            "mask_cpu:xyz",
            "mask_cpu:0x",
            "map_cpu:1,x",
            "map_cpu:1*0",
            "cores:2",
            "3",
        ] {
            assert!(text.parse::<CpuBind>().is_err(), "{text}");
        }
        assert!("map_cpu:0".parse::<MemoryBind>().is_err());
        assert!(
            ["single", "single:0", "per_task:x", "map_gpu:"]
                .iter()
                .all(|text| text.parse::<GpuBind>().is_err())
        );
    }
}
