//! All of a cluster's accounts, users, associations and QOS, and what follows from their places in the tree.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};

use super::{
    Account, AdminLevel, Amounts, Association, AssociationKey, DEFAULT_QOS, Limit, Qos, QosList,
    ROOT, Used, UsedBy, User,
};
use crate::Shared;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Directory {
    #[n(0)]
    pub accounts: BTreeMap<String, Shared<Account>>,
    #[n(1)]
    pub users: BTreeMap<String, Shared<User>>,
    #[n(2)]
    pub associations: BTreeMap<AssociationKey, Shared<Association>>,
    #[n(3)]
    pub qos: BTreeMap<String, Shared<Qos>>,
    #[n(4)]
    pub last_ids: LastIds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct LastIds {
    #[n(0)]
    pub association: u32,
    #[n(1)]
    pub qos: u32,
}

/// One stored row.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Entry {
    #[n(0)]
    Account(#[n(0)] Shared<Account>),
    #[n(1)]
    User(#[n(0)] Shared<User>),
    #[n(2)]
    Association(#[n(0)] Shared<Association>),
    #[n(3)]
    Qos(#[n(0)] Shared<Qos>),
    #[n(4)]
    LastIds(#[n(0)] LastIds),
    #[n(5)]
    Used(#[n(0)] UsedBy, #[n(1)] Used),
}

impl Entry {
    /// What the row is stored under.
    pub fn key(&self) -> String {
        match self {
            Self::Account(account) => format!("account {}", account.name),
            Self::User(user) => format!("user {}", user.name),
            Self::Association(association) => format!("association {}", association.id),
            Self::Qos(qos) => format!("qos {}", qos.id),
            Self::LastIds(_) => "last ids".to_owned(),
            Self::Used(UsedBy::Association(id), _) => format!("used by association {id}"),
            Self::Used(UsedBy::Qos(id), _) => format!("used by qos {id}"),
        }
    }
}

/// What a new cluster has: the account and the user root, and the QOS normal.
impl Default for Directory {
    fn default() -> Self {
        let (root, normal) = (|| ROOT.to_owned(), || DEFAULT_QOS.to_owned());
        let description = "default root account".to_owned();
        let qos = QosList {
            is_own: true,
            added: [normal()].into(),
            ..QosList::default()
        };
        let top = Association {
            id: 1,
            key: AssociationKey::of_account(ROOT),
            qos,
            ..Association::default()
        };
        let key = AssociationKey::of_user(ROOT, ROOT, "");
        Self::of([
            Entry::Account(
                Account {
                    name: root(),
                    description,
                    organization: root(),
                    ..Account::default()
                }
                .into(),
            ),
            Entry::User(
                User {
                    name: root(),
                    default_account: root(),
                    level: AdminLevel::Administrator,
                }
                .into(),
            ),
            Entry::Association(top.into()),
            Entry::Association(
                Association {
                    id: 2,
                    key,
                    parent: Some(root()),
                    ..Association::default()
                }
                .into(),
            ),
            Entry::Qos(
                Qos {
                    id: 1,
                    name: normal(),
                    description: "Normal QOS default".into(),
                    ..Qos::default()
                }
                .into(),
            ),
            Entry::LastIds(Self::FIRST_IDS),
        ])
    }
}

impl Directory {
    /// Those of a directory to which nothing has been added.
    pub const FIRST_IDS: LastIds = LastIds {
        association: 2,
        qos: 1,
    };

    pub fn of(entries: impl IntoIterator<Item = Entry>) -> Self {
        let (accounts, users, associations, qos, last_ids) = Default::default();
        let mut directory = Self {
            accounts,
            users,
            associations,
            qos,
            last_ids,
        };
        for entry in entries {
            match entry {
                Entry::Account(account) => {
                    drop(directory.accounts.insert(account.name.clone(), account))
                }
                Entry::User(user) => drop(directory.users.insert(user.name.clone(), user)),
                Entry::Association(own) => {
                    drop(directory.associations.insert(own.key.clone(), own))
                }
                Entry::Qos(qos) => drop(directory.qos.insert(qos.name.clone(), qos)),
                Entry::LastIds(ids) => directory.last_ids = ids,
                Entry::Used(..) => {}
            }
        }
        directory
    }

    pub fn of_account(&self, account: &str) -> Option<&Association> {
        self.associations
            .get(&AssociationKey::of_account(account))
            .map(|own| &**own)
    }

    /// The account's own association, then those of its users.
    pub fn within(&self, account: &str) -> impl Iterator<Item = &Association> {
        let onwards = self
            .associations
            .range(AssociationKey::of_account(account)..)
            .map(|(_, own)| &**own);
        onwards.take_while(move |own| own.key.account == account)
    }

    /// The user's association for that partition, or else their one for every partition.
    pub fn find(&self, account: &str, user: &str, partition: &str) -> Option<&Association> {
        let mut key = AssociationKey::of_user(account, user, partition);
        let exact = self.associations.get(&key);
        key.partition.clear();
        exact
            .or_else(|| self.associations.get(&key))
            .map(|own| &**own)
            .filter(|own| own.key.is_user())
    }

    pub fn parent(&self, association: &Association) -> Option<&Association> {
        self.of_account(association.parent.as_ref()?)
    }

    /// The association itself, and each one above it.
    pub fn lineage<'a>(
        &'a self,
        association: &'a Association,
    ) -> impl Iterator<Item = &'a Association> {
        std::iter::successors(Some(association), |own| self.parent(own))
    }

    /// Whether the account is `top` or lies below it.
    pub fn is_under(&self, account: &str, top: &str) -> bool {
        self.of_account(account)
            .is_some_and(|own| self.lineage(own).any(|above| above.key.account == top))
    }

    /// Each association with its depth, below its parent: first an account's users, then the accounts in it.
    pub fn tree(&self) -> Vec<(usize, &Association)> {
        let mut children: BTreeMap<&str, Vec<&Association>> = BTreeMap::new();
        for own in self.associations.values().rev() {
            own.parent
                .iter()
                .for_each(|parent| children.entry(parent).or_default().push(own));
        }
        let (mut tree, mut left) = (
            Vec::new(),
            Vec::from_iter(self.of_account(ROOT).map(|root| (0, root))),
        );
        while let Some((depth, own)) = left.pop() {
            tree.push((depth, own));
            if let Some(below) = children
                .get_mut(own.key.account.as_str())
                .filter(|_| !own.key.is_user())
            {
                below.sort_by_key(|child| child.key.is_user());
                left.extend(below.iter().map(|child| (depth + 1, *child)));
            }
        }
        tree
    }

    /// The first value on the way up.
    pub fn inherited<'a, T>(
        &'a self,
        own: &'a Association,
        value: impl Fn(&'a Association) -> Option<T>,
    ) -> Option<T> {
        self.lineage(own).find_map(value)
    }

    /// The association's own value or, resource by resource, the one that it inherits.
    pub fn limit(&self, association: &Association, limit: Limit) -> Amounts {
        let mut value = Amounts::default();
        for own in self
            .lineage(association)
            .take(if limit.is_inherited() { usize::MAX } else { 1 })
        {
            for (resource, most) in own
                .limits
                .of(limit)
                .iter()
                .flat_map(|amounts| amounts.iter())
            {
                value.0.entry(resource.to_owned()).or_insert(most);
            }
        }
        value
    }

    pub fn allowed_qos<'a>(&'a self, association: &'a Association) -> BTreeSet<&'a str> {
        let (mut allowed, mut removed) = (BTreeSet::new(), BTreeSet::new());
        for own in self.lineage(association) {
            allowed.extend(
                own.qos
                    .added
                    .iter()
                    .map(String::as_str)
                    .filter(|name| !removed.contains(name)),
            );
            removed.extend(own.qos.removed.iter().map(String::as_str));
            if own.qos.is_own {
                break;
            }
        }
        allowed
    }

    pub fn default_qos<'a>(&'a self, association: &'a Association) -> Option<&'a str> {
        self.inherited(association, |own| own.default_qos.as_deref())
    }

    /// The account's own coordinators, and those of the accounts above it.
    pub fn coordinators<'a>(&'a self, account: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let above = self
            .of_account(account)
            .into_iter()
            .flat_map(|own| self.lineage(own));
        above
            .filter_map(|own| self.accounts.get(&own.key.account))
            .flat_map(|own| &own.coordinators)
            .map(String::as_str)
    }

    pub fn coordinates(&self, user: &str, account: &str) -> bool {
        self.coordinators(account).any(|own| own == user)
    }
}
