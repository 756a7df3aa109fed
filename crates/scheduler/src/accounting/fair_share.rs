//! Fair share: Fair Tree, and the classic formula.
//!
//! Fair Tree orders siblings by their shares over their usage, and ranks users in the order in which a walk down the
//! tree meets them. So every user of a better served account comes after every user of a worse served one.

use std::collections::BTreeMap;

use slalom_model::accounting::{Association, BILLING, FairShare, Shares, UsedBy};

use crate::Scheduler;

struct Branch<'a> {
    association: &'a Association,
    usage: f64,
    /// Those that compete under it: its children, and those of any child account that has no shares of its own.
    children: Vec<usize>,
    /// The branch that it competes under.
    above: Option<usize>,
    share: FairShare,
}

fn part(own: f64, all: f64) -> f64 {
    if all > 0.0 { (own / all).min(1.0) } else { 0.0 }
}

impl Branch<'_> {
    fn shares(&self) -> Option<f64> {
        match self.association.shares {
            Shares::Own(shares) => Some(shares.into()),
            Shares::Parent => None,
        }
    }

    /// A user who has their account's standing goes first in it.
    fn level(&self) -> f64 {
        self.share.level.unwrap_or(f64::INFINITY)
    }
}

/// Gives users their factors, from 1 downwards. Those who tie have the same.
struct Ranks {
    users: usize,
    given: usize,
    rank: usize,
}

impl Ranks {
    /// With `ties`, the first user that it comes to ties with the one before. Gives whether that is still to happen.
    fn walk(&mut self, tree: &mut [Branch], mut siblings: Vec<usize>, mut ties: bool) -> bool {
        siblings.sort_by(|one, other| tree[*other].level().total_cmp(&tree[*one].level()));
        let levels: Vec<Vec<usize>> = siblings
            .chunk_by(|one, other| tree[*one].level() == tree[*other].level())
            .map(<[_]>::to_vec)
            .collect();
        for equals in levels {
            let before = self.given;
            let (users, accounts): (Vec<_>, Vec<_>) = equals
                .into_iter()
                .partition(|at| tree[*at].association.key.is_user());
            for user in users {
                self.rank = if ties {
                    self.rank
                } else {
                    self.users - self.given
                };
                tree[user].share.factor = Some(self.rank as f64 / self.users as f64);
                (self.given, ties) = (self.given + 1, true);
            }
            // Accounts that tie are taken as one, whose best user ties with the users beside them.
            let merged: Vec<_> = accounts
                .into_iter()
                .flat_map(|at| tree[at].children.clone())
                .collect();
            ties = self.walk(tree, merged, ties) && self.given == before;
        }
        ties
    }
}

fn fair_tree(tree: &mut [Branch]) {
    for at in 0..tree.len() {
        let Some(above) = tree[at].above else {
            continue;
        };
        let (usage, inherited) = (
            part(tree[at].usage, tree[above].usage),
            tree[above].share.shares,
        );
        let (has_shares, share) = (tree[at].shares().is_some(), &mut tree[at].share);
        share.usage = usage;
        match has_shares {
            true => {
                share.level = Some(if share.shares == 0.0 {
                    0.0
                } else {
                    share.shares / usage
                })
            }
            false => share.shares = inherited,
        }
    }
    let users = tree
        .iter()
        .filter(|branch| branch.association.key.is_user())
        .count();
    let top = tree[0].children.clone();
    Ranks {
        users,
        given: 0,
        rank: users,
    }
    .walk(tree, top, false);
}

/// An association answers for its own usage and, in proportion to its shares, for its siblings'.
fn classic(tree: &mut [Branch], dampening: f64) {
    tree[0].share.shares = 1.0;
    for at in 0..tree.len() {
        let (own, above) = (
            tree[at].share,
            tree[at].above.map(|above| (above, tree[above].share)),
        );
        let (shares, usage) = match above {
            None => (own.shares, own.usage),
            Some((_, above)) if tree[at].shares().is_none() => (above.shares, above.usage),
            Some((0, _)) => (own.shares, own.usage_overall),
            Some((_, above)) => (
                own.shares * above.shares,
                own.usage_overall + (above.usage - own.usage_overall) * own.shares,
            ),
        };
        let factor = if shares > 0.0 {
            (-usage / shares / dampening).exp2()
        } else {
            0.0
        };
        tree[at].share = FairShare {
            shares,
            usage,
            factor: Some(factor),
            ..own
        };
    }
}

impl Scheduler {
    /// By association.
    pub(super) fn fair_shares(&self) -> BTreeMap<u32, FairShare> {
        let (decay, settings) = (self.decay(), &self.policy.priority);
        // For each depth on the way to a branch, the nearest account that has shares.
        let (mut tree, mut path) = (Vec::<Branch>::new(), Vec::<usize>::new());
        for (depth, association) in self.view.directory.tree() {
            path.truncate(depth);
            let usage =
                self.books
                    .ledger
                    .reading(UsedBy::Association(association.id), BILLING, decay);
            let (at, above) = (tree.len(), path.last().copied());
            let share = FairShare {
                usage_overall: part(usage, tree.first().map_or(usage, |root| root.usage)),
                ..FairShare::default()
            };
            tree.push(Branch {
                association,
                usage,
                children: Vec::new(),
                above,
                share,
            });
            let passes_on = above
                .filter(|_| association.shares == Shares::Parent && !association.key.is_user());
            above
                .filter(|_| passes_on.is_none())
                .into_iter()
                .for_each(|above| tree[above].children.push(at));
            path.push(passes_on.unwrap_or(at));
        }
        for at in 0..tree.len() {
            let children = tree[at].children.clone();
            let all = children
                .iter()
                .filter_map(|child| tree[*child].shares())
                .sum();
            children.into_iter().for_each(|child| {
                tree[child].share.shares = part(tree[child].shares().unwrap_or(0.0), all)
            });
        }
        tree[0].share.usage = 1.0;
        if settings.is_fair_tree {
            fair_tree(&mut tree)
        } else {
            classic(&mut tree, settings.dampening.into())
        }
        tree.into_iter()
            .map(|branch| (branch.association.id, branch.share))
            .collect()
    }
}
