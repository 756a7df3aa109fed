//! The fair-share factor of every association, by Fair Tree or by the classic formula.
//!
//! Fair Tree orders siblings by their shares divided by their usage, and ranks users in the order
//! in which a walk down the tree meets them. So every user of a better served account comes after
//! every user of a worse served one.

use std::collections::BTreeMap;

use slalom_config::PrioritySettings;
use slalom_model::accounting::{Association, BILLING, Directory, FairShare, Payer, Shares};

use super::usage::{Decay, UsageCounters};

/// By association id.
pub(super) type FairShares = BTreeMap<u32, FairShare>;

/// The position of the account root in the tree.
const ROOT: usize = 0;

/// One association. The tree is a list of these, in which each comes after its parent.
struct Branch<'a> {
    association: &'a Association,
    /// Billed seconds.
    usage: f64,
    /// The branch that it competes under: the nearest account above it that has shares of its own.
    parent: Option<usize>,
    /// Those that compete under it.
    children: Vec<usize>,
    result: FairShare,
}

impl Branch<'_> {
    /// `None` for `Fairshare=parent`.
    fn shares(&self) -> Option<f64> {
        match self.association.shares {
            Shares::Own(shares) => Some(shares.into()),
            Shares::Parent => None,
        }
    }

    fn is_user(&self) -> bool {
        self.association.key.is_user()
    }

    /// The higher goes first among siblings. A user with `Fairshare=parent` goes before all.
    fn level(&self) -> f64 {
        self.result.level.unwrap_or(f64::INFINITY)
    }
}

pub(super) fn fair_shares(
    directory: &Directory,
    usage: &UsageCounters,
    settings: &PrioritySettings,
    decay: Decay,
) -> FairShares {
    let mut tree = build_tree(directory, usage, decay);
    divide_shares_among_siblings(&mut tree);
    tree[ROOT].result.usage = 1.0;
    if settings.is_fair_tree {
        fair_tree(&mut tree);
    } else {
        classic(&mut tree, settings.dampening.into());
    }
    tree.into_iter()
        .map(|branch| (branch.association.id, branch.result))
        .collect()
}

/// From 0 to 1.
fn fraction(part: f64, whole: f64) -> f64 {
    if whole > 0.0 {
        (part / whole).min(1.0)
    } else {
        0.0
    }
}

fn build_tree<'a>(
    directory: &'a Directory,
    counters: &UsageCounters,
    decay: Decay,
) -> Vec<Branch<'a>> {
    let mut tree: Vec<Branch> = Vec::new();
    // For each depth on the way down to an association, the branch that its children compete under.
    let mut path: Vec<usize> = Vec::new();
    for (depth, association) in directory.tree() {
        path.truncate(depth);
        let position = tree.len();
        let parent = path.last().copied();
        let usage = counters.seconds(Payer::Association(association.id), BILLING, decay);
        let cluster_usage = tree.get(ROOT).map_or(usage, |root| root.usage);
        tree.push(Branch {
            association,
            usage,
            parent,
            children: Vec::new(),
            result: FairShare {
                usage_overall: fraction(usage, cluster_usage),
                ..FairShare::default()
            },
        });
        // An account with `Fairshare=parent` does not compete. Its children do, in its place.
        let is_skipped = association.shares == Shares::Parent && !association.key.is_user();
        match parent {
            Some(parent) if is_skipped => path.push(parent),
            Some(parent) => {
                tree[parent].children.push(position);
                path.push(position);
            }
            None => path.push(position),
        }
    }
    tree
}

fn divide_shares_among_siblings(tree: &mut [Branch]) {
    for parent in 0..tree.len() {
        let siblings = tree[parent].children.clone();
        let total = siblings
            .iter()
            .filter_map(|&sibling| tree[sibling].shares())
            .sum();
        for sibling in siblings {
            tree[sibling].result.shares = fraction(tree[sibling].shares().unwrap_or(0.0), total);
        }
    }
}

fn fair_tree(tree: &mut [Branch]) {
    for position in 0..tree.len() {
        let Some(parent) = tree[position].parent else {
            continue;
        };
        let usage = fraction(tree[position].usage, tree[parent].usage);
        let parent_shares = tree[parent].result.shares;
        let has_own_shares = tree[position].shares().is_some();
        let result = &mut tree[position].result;
        result.usage = usage;
        if !has_own_shares {
            result.shares = parent_shares;
        } else if result.shares == 0.0 {
            result.level = Some(0.0);
        } else {
            result.level = Some(result.shares / usage);
        }
    }
    let users = tree.iter().filter(|branch| branch.is_user()).count();
    let mut ranker = UserRanker {
        users,
        ranked: 0,
        rank: users,
    };
    let top_level = tree[ROOT].children.clone();
    ranker.rank_below(tree, top_level, false);
}

/// Gives users their Fair Tree factors, from 1 downwards. Users who tie get the same.
struct UserRanker {
    users: usize,
    /// How many have a factor so far.
    ranked: usize,
    /// That of the latest of them.
    rank: usize,
}

impl UserRanker {
    /// Ranks all the users among and below these siblings.
    ///
    /// If `next_ties`, the first user that it finds ties with the one ranked before. It returns
    /// whether that still holds for the next user, which it does only if it found none.
    fn rank_below(
        &mut self,
        tree: &mut [Branch],
        mut siblings: Vec<usize>,
        mut next_ties: bool,
    ) -> bool {
        siblings.sort_by(|&one, &other| tree[other].level().total_cmp(&tree[one].level()));
        let by_level: Vec<&[usize]> = siblings
            .chunk_by(|&one, &other| tree[one].level() == tree[other].level())
            .collect();
        for equals in by_level {
            let ranked_before = self.ranked;
            // Accounts that tie are taken as one, whose best user ties with the users beside them.
            let mut merged_children = Vec::new();
            for &position in equals {
                if tree[position].is_user() {
                    tree[position].result.factor = Some(self.next_factor(next_ties));
                    next_ties = true;
                } else {
                    merged_children.extend(&tree[position].children);
                }
            }
            next_ties = self.rank_below(tree, merged_children, next_ties);
            if self.ranked > ranked_before {
                next_ties = false;
            }
        }
        next_ties
    }

    fn next_factor(&mut self, ties_with_previous: bool) -> f64 {
        if !ties_with_previous {
            self.rank = self.users - self.ranked;
        }
        self.ranked += 1;
        self.rank as f64 / self.users as f64
    }
}

/// An association answers for its own usage and, in proportion to its shares, for its siblings'.
fn classic(tree: &mut [Branch], dampening: f64) {
    tree[ROOT].result.shares = 1.0;
    for position in 0..tree.len() {
        let mut result = tree[position].result;
        if let Some(parent) = tree[position].parent {
            let above = tree[parent].result;
            if tree[position].shares().is_none() {
                result.usage = above.usage;
                result.shares = above.shares;
            } else if parent == ROOT {
                result.usage = result.usage_overall;
            } else {
                let siblings_usage = above.usage - result.usage_overall;
                result.usage = result.usage_overall + siblings_usage * result.shares;
                result.shares *= above.shares;
            }
        }
        result.factor = Some(if result.shares > 0.0 {
            (-result.usage / result.shares / dampening).exp2()
        } else {
            0.0
        });
        tree[position].result = result;
    }
}
