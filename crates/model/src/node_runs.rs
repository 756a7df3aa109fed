//! A run-length encoding for the nodes of a job or a step.
//!
//! Each node is sent the whole list, so if the list grew with the nodes, a launch would cost the
//! square of their number. Instead, nodes that have equal shares and consecutive names are one
//! entry. Fields use this with `#[cbor(with = "crate::node_runs")]`.

use minicbor::decode::{self, Decoder};
use minicbor::encode::{self, Encoder};
use minicbor::{Decode, Encode};

use crate::{NodeShare, StepNode};

/// More than any cluster has. It keeps a damaged count from using up all memory.
const NODES_LIMIT: usize = 1 << 20;

/// What a job or a step has on one node.
pub trait RunItem: Clone {
    fn name(&self) -> &str;
    /// How far its ranks are beyond those of `previous`. `None` if anything differs besides the
    /// ranks and the name.
    fn rank_shift_from(&self, previous: &Self) -> Option<u32>;
    /// The same on the node called `name`, with its ranks `shift` higher.
    fn copy_to(&self, name: String, shift: u32) -> Option<Self>;
}

#[derive(Encode, Decode)]
enum Entry<T> {
    /// One node in full.
    #[n(0)]
    Whole(#[n(0)] T),
    /// `count` nodes. Each is like the one before it, but has the next name, and ranks that are
    /// `shift` higher. The first has `first_name` instead, if that is given.
    #[n(1)]
    Alike {
        #[n(0)]
        count: u32,
        #[n(1)]
        shift: u32,
        #[n(2)]
        first_name: Option<String>,
    },
}

impl RunItem for NodeShare {
    fn name(&self) -> &str {
        &self.node
    }

    fn rank_shift_from(&self, previous: &Self) -> Option<u32> {
        // Every field is named, so that a new one cannot be forgotten here.
        let Self {
            node: _,
            cpus,
            memory,
            gres,
            tasks,
            switches,
            idle_threads,
            task_cpus,
        } = previous;
        let is_alike = *cpus == self.cpus
            && *memory == self.memory
            && *gres == self.gres
            && *tasks == self.tasks
            && *switches == self.switches
            && *idle_threads == self.idle_threads
            && *task_cpus == self.task_cpus;
        is_alike.then_some(0)
    }

    fn copy_to(&self, node: String, _: u32) -> Option<Self> {
        Some(Self {
            node,
            cpus: self.cpus.clone(),
            memory: self.memory,
            gres: self.gres.clone(),
            tasks: self.tasks,
            switches: self.switches.clone(),
            idle_threads: self.idle_threads,
            task_cpus: self.task_cpus.clone(),
        })
    }
}

impl RunItem for StepNode {
    fn name(&self) -> &str {
        &self.share.node
    }

    fn rank_shift_from(&self, previous: &Self) -> Option<u32> {
        if self.share.rank_shift_from(&previous.share).is_none() || self.end != previous.end {
            return None;
        }
        let first_rank = |node: &Self| node.ranks.iter().next().unwrap_or(0);
        let shift = first_rank(self).checked_sub(first_rank(previous))?;
        (previous.ranks.shifted(shift)? == self.ranks).then_some(shift)
    }

    fn copy_to(&self, name: String, shift: u32) -> Option<Self> {
        Some(Self {
            share: self.share.copy_to(name, 0)?,
            ranks: self.ranks.shifted(shift)?,
            end: self.end.clone(),
        })
    }
}

/// `n08` is followed by `n09`, and `n9` by `n10`.
fn next_name(name: &str) -> Option<String> {
    let prefix = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let digits = &name[prefix.len()..];
    let next = digits.parse::<u64>().ok()?.checked_add(1)?;
    let width = digits.len();
    Some(format!("{prefix}{next:0width$}"))
}

pub fn encode<C, T: RunItem + Encode<C>, W: encode::Write>(
    nodes: &[T],
    out: &mut Encoder<W>,
    context: &mut C,
) -> Result<(), encode::Error<W::Error>> {
    let mut entries: Vec<Entry<&T>> = nodes.first().map(Entry::Whole).into_iter().collect();
    for (previous, node) in nodes.iter().zip(nodes.iter().skip(1)) {
        let Some(shift) = node.rank_shift_from(previous) else {
            entries.push(Entry::Whole(node));
            continue;
        };
        let is_next = next_name(previous.name()).is_some_and(|next| next == node.name());
        match entries.last_mut() {
            Some(Entry::Alike {
                count,
                shift: run_shift,
                ..
            }) if is_next && shift == *run_shift => *count += 1,
            _ => entries.push(Entry::Alike {
                count: 1,
                shift,
                first_name: (!is_next).then(|| node.name().to_owned()),
            }),
        }
    }
    entries.encode(out, context)
}

pub fn decode<'b, C, T: RunItem + Decode<'b, C>>(
    input: &mut Decoder<'b>,
    context: &mut C,
) -> Result<Vec<T>, decode::Error> {
    let mut nodes: Vec<T> = Vec::with_capacity(1);
    for entry in input.array_iter_with(context)? {
        match entry? {
            Entry::Whole(node) => nodes.push(node),
            Entry::Alike {
                count,
                shift,
                mut first_name,
            } => {
                for _ in 0..count {
                    let Some(next) = continue_run(&nodes, first_name.take(), shift) else {
                        return Err(decode::Error::message("a run of nodes cannot be continued"));
                    };
                    nodes.push(next);
                }
            }
        }
    }
    Ok(nodes)
}

/// The node that follows the last of `nodes`. `None` means that the encoding is damaged.
fn continue_run<T: RunItem>(nodes: &[T], name: Option<String>, shift: u32) -> Option<T> {
    if nodes.len() >= NODES_LIMIT {
        return None;
    }
    let previous = nodes.last()?;
    let name = name.or_else(|| next_name(previous.name()))?;
    previous.copy_to(name, shift)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::IndexSet;

    #[derive(Debug, PartialEq, Encode, Decode)]
    struct Nodes(#[cbor(n(0), with = "super")] Vec<StepNode>);

    fn node(name: String, cpus: u32, ranks: IndexSet) -> StepNode {
        StepNode {
            share: NodeShare {
                node: name,
                cpus: IndexSet::below(cpus),
                ..NodeShare::default()
            },
            ranks,
            end: None,
        }
    }

    #[test]
    fn ten_thousand_like_nodes_take_a_few_bytes() {
        let nodes = Nodes(
            (0..10_000)
                .map(|at| node(format!("n{at:03}"), 4, (at * 4..at * 4 + 4).into()))
                .collect(),
        );
        let bytes = minicbor::to_vec(&nodes).unwrap();
        assert!(bytes.len() < 50, "{} bytes", bytes.len());
        assert_eq!(minicbor::decode::<Nodes>(&bytes).unwrap(), nodes);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_list_comes_back_as_it_was(
            drawn in prop::collection::vec(
                (0..3_usize, 8..12_u32, 1..3_u32, 0..4_u32, 0..3_u32),
                0..30,
            ),
        ) {
            let nodes = drawn.into_iter().map(|(style, number, cpus, first, ranks)| {
                let names = [format!("n{number}"), format!("n{number:02}"), "login".to_owned()];
                node(names[style].clone(), cpus, (first..first + ranks).into())
            });
            let nodes = Nodes(nodes.collect());
            let bytes = minicbor::to_vec(&nodes).unwrap();
            prop_assert_eq!(minicbor::decode::<Nodes>(&bytes).unwrap(), nodes);
        }
    }
}
