//! The encoding of a job's or a step's nodes. Each node is sent the whole list, so a list that grew with the nodes
//! would make a launch cost their square. Nodes that have the same share, and are numbered in order, are one entry.

use minicbor::decode::{self, Decoder};
use minicbor::encode::{self, Encoder};
use minicbor::{Decode, Encode};

use crate::{NodeShare, StepNode};

/// More than any cluster has. A damaged count cannot ask for all the memory there is.
const NODES_LIMIT: usize = 1 << 20;

pub trait OnNode: Clone {
    fn name(&self) -> &str;
    /// How far its ranks are beyond those of the one before, if nothing else but the name differs.
    fn shift_from(&self, previous: &Self) -> Option<u32>;
    fn moved(&self, name: String, shift: u32) -> Option<Self>;
}

#[derive(Encode, Decode)]
enum Entry<T> {
    #[n(0)]
    Whole(#[n(0)] T),
    /// Each is like the node before it, and has the next name. The first may be named instead.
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

impl OnNode for NodeShare {
    fn name(&self) -> &str {
        &self.node
    }

    fn shift_from(&self, previous: &Self) -> Option<u32> {
        let Self {
            node: _,
            cpus,
            memory,
            gres,
            tasks,
            switches,
        } = previous;
        let is_alike = (cpus, memory, gres, tasks, switches)
            == (
                &self.cpus,
                &self.memory,
                &self.gres,
                &self.tasks,
                &self.switches,
            );
        is_alike.then_some(0)
    }

    fn moved(&self, node: String, _: u32) -> Option<Self> {
        let Self {
            node: _,
            cpus,
            memory,
            gres,
            tasks,
            switches,
        } = self;
        let (cpus, gres, switches) = (cpus.clone(), gres.clone(), switches.clone());
        Some(Self {
            node,
            cpus,
            memory: *memory,
            gres,
            tasks: *tasks,
            switches,
        })
    }
}

impl OnNode for StepNode {
    fn name(&self) -> &str {
        &self.share.node
    }

    fn shift_from(&self, previous: &Self) -> Option<u32> {
        self.share
            .shift_from(&previous.share)
            .filter(|_| self.end == previous.end)?;
        let first = |node: &Self| node.ranks.iter().next().unwrap_or(0);
        let shift = first(self).checked_sub(first(previous))?;
        (previous.ranks.shifted(shift)? == self.ranks).then_some(shift)
    }

    fn moved(&self, name: String, shift: u32) -> Option<Self> {
        Some(Self {
            share: self.share.moved(name, 0)?,
            ranks: self.ranks.shifted(shift)?,
            end: self.end.clone(),
        })
    }
}

/// `n08` is followed by `n09`, and `n9` by `n10`.
fn next_name(name: &str) -> Option<String> {
    let prefix = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let digits = &name[prefix.len()..];
    Some(format!(
        "{prefix}{:01$}",
        digits.parse::<u64>().ok()?.checked_add(1)?,
        digits.len()
    ))
}

pub fn encode<C, T: OnNode + Encode<C>, W: encode::Write>(
    nodes: &[T],
    out: &mut Encoder<W>,
    context: &mut C,
) -> Result<(), encode::Error<W::Error>> {
    let mut entries: Vec<Entry<&T>> = nodes.first().map(Entry::Whole).into_iter().collect();
    for (previous, node) in nodes.iter().zip(nodes.iter().skip(1)) {
        let Some(shift) = node.shift_from(previous) else {
            entries.push(Entry::Whole(node));
            continue;
        };
        let is_next = next_name(previous.name()).is_some_and(|next| next == node.name());
        match entries.last_mut() {
            Some(Entry::Alike {
                count,
                shift: so_far,
                ..
            }) if is_next && shift == *so_far => *count += 1,
            _ => entries.push(Entry::Alike {
                count: 1,
                shift,
                first_name: (!is_next).then(|| node.name().to_owned()),
            }),
        }
    }
    entries.encode(out, context)
}

pub fn decode<'b, C, T: OnNode + Decode<'b, C>>(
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
                    let previous = nodes.last().filter(|_| nodes.len() < NODES_LIMIT);
                    let next = previous.and_then(|previous| {
                        previous.moved(
                            first_name.take().or_else(|| next_name(previous.name()))?,
                            shift,
                        )
                    });
                    nodes.push(next.ok_or_else(|| {
                        decode::Error::message("a run of nodes cannot be continued")
                    })?);
                }
            }
        }
    }
    Ok(nodes)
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
            drawn in prop::collection::vec((0..3_usize, 8..12_u32, 1..3_u32, 0..4_u32, 0..3_u32), 0..30),
        ) {
            let nodes = drawn.into_iter().map(|(style, number, cpus, first, ranks)| {
                let name = [format!("n{number}"), format!("n{number:02}"), "login".to_owned()][style].clone();
                node(name, cpus, (first..first + ranks).into())
            });
            let nodes = Nodes(nodes.collect());
            prop_assert_eq!(minicbor::decode::<Nodes>(&minicbor::to_vec(&nodes).unwrap()).unwrap(), nodes);
        }
    }
}
