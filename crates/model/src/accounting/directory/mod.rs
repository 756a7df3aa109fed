//! The directory: all of a cluster's accounts, users, associations, QOS and resources.
//!
//! This file keeps the tables and their indexes. `tree.rs` answers what follows from an
//! association's position in the tree, and `filter.rs` cuts out the part that one command needs.

mod filter;
mod tree;

use std::ops::Deref;

use imbl::{OrdMap, OrdSet};
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

pub use self::filter::DirectoryFilter;
use super::{
    Account, AdminLevel, Association, AssociationKey, DEFAULT_QOS, DecayedUsage, Payer, Qos,
    QosList, ROOT, Resource, User,
};
use crate::Shared;

/// A copy shares its structure with the original, so making one, or changing one row of it, costs
/// about the same however many rows there are.
///
/// It dereferences to its [`Tables`] for reading. Changes go through its methods, which keep the
/// indexes in step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directory {
    tables: Tables,
    /// Each account's parent, and the account.
    subaccounts: OrdSet<(String, String)>,
    associations_by_id: OrdMap<u32, AssociationKey>,
    /// Each user's name in lower case, and one of their associations.
    associations_by_user: OrdSet<(String, AssociationKey)>,
    /// A QOS, and an association that names it in its QOS list or as its DefaultQOS.
    associations_by_qos: OrdSet<(String, AssociationKey)>,
    /// A user, and an account that lists them as a coordinator.
    accounts_by_coordinator: OrdSet<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Tables {
    #[cbor(n(0), with = "as_map")]
    pub accounts: OrdMap<String, Shared<Account>>,
    #[cbor(n(1), with = "as_map")]
    pub users: OrdMap<String, Shared<User>>,
    #[cbor(n(2), with = "as_map")]
    pub associations: OrdMap<AssociationKey, Shared<Association>>,
    #[cbor(n(3), with = "as_map")]
    pub qos: OrdMap<String, Shared<Qos>>,
    #[n(4)]
    pub last_ids: LastIds,
    /// By `NAME@SERVER`.
    #[cbor(n(5), with = "as_map", default)]
    pub resources: OrdMap<String, Shared<Resource>>,
}

/// The highest ids that have been given out. An id is never used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct LastIds {
    #[n(0)]
    pub association: u32,
    #[n(1)]
    pub qos: u32,
    #[cbor(n(2), default)]
    pub wckey: u32,
    #[cbor(n(3), default)]
    pub resource: u32,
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
    /// Stored with the directory's rows, but no part of the directory.
    #[n(5)]
    Used(#[n(0)] Payer, #[n(1)] DecayedUsage),
    #[n(6)]
    Resource(#[n(0)] Shared<Resource>),
}

impl Entry {
    /// The key that the row is stored under.
    pub fn key(&self) -> String {
        match self {
            Self::Account(account) => format!("account {}", account.name),
            Self::User(user) => format!("user {}", user.name),
            Self::Association(association) => format!("association {}", association.id),
            Self::Qos(qos) => format!("qos {}", qos.id),
            Self::Resource(resource) => format!("resource {}", resource.id),
            Self::LastIds(_) => "last ids".to_owned(),
            Self::Used(Payer::Association(id), _) => format!("used by association {id}"),
            Self::Used(Payer::Qos(id), _) => format!("used by qos {id}"),
        }
    }
}

/// What a new cluster has: the account root, the user root, and the QOS normal.
impl Default for Directory {
    fn default() -> Self {
        let account = Account {
            name: ROOT.to_owned(),
            description: "default root account".to_owned(),
            organization: ROOT.to_owned(),
            ..Account::default()
        };
        let user = User {
            name: ROOT.to_owned(),
            default_account: ROOT.to_owned(),
            level: AdminLevel::Administrator,
            ..User::default()
        };
        let account_association = Association {
            id: 1,
            key: AssociationKey::of_account(ROOT),
            qos: QosList {
                is_own: true,
                added: [DEFAULT_QOS.to_owned()].into(),
                ..QosList::default()
            },
            ..Association::default()
        };
        let user_association = Association {
            id: 2,
            key: AssociationKey::of_user(ROOT, ROOT, ""),
            parent: Some(ROOT.to_owned()),
            ..Association::default()
        };
        let qos = Qos::new(1, DEFAULT_QOS, "Normal QOS default");
        Self::of([
            Entry::Account(account.into()),
            Entry::User(user.into()),
            Entry::Association(account_association.into()),
            Entry::Association(user_association.into()),
            Entry::Qos(qos.into()),
            Entry::LastIds(Self::FIRST_IDS),
        ])
    }
}

impl Deref for Directory {
    type Target = Tables;

    fn deref(&self) -> &Tables {
        &self.tables
    }
}

impl Directory {
    /// The last ids of a directory to which nothing has been added.
    pub const FIRST_IDS: LastIds = LastIds {
        association: 2,
        qos: 1,
        wckey: 0,
        resource: 0,
    };

    pub fn of(entries: impl IntoIterator<Item = Entry>) -> Self {
        let mut directory = Self::indexed(Tables::default());
        for entry in entries {
            directory.put(entry);
        }
        directory
    }

    fn indexed(tables: Tables) -> Self {
        let mut directory = Self {
            tables: tables.clone(),
            subaccounts: OrdSet::new(),
            associations_by_id: OrdMap::new(),
            associations_by_user: OrdSet::new(),
            associations_by_qos: OrdSet::new(),
            accounts_by_coordinator: OrdSet::new(),
        };
        for account in tables.accounts.values() {
            directory.index_account(account, IndexChange::Insert);
        }
        for association in tables.associations.values() {
            directory.index_association(association, IndexChange::Insert);
        }
        directory
    }

    /// Every row, as [`Self::of`] takes them.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let accounts = self.accounts.values().cloned().map(Entry::Account);
        let users = self.users.values().cloned().map(Entry::User);
        let associations = self.associations.values().cloned().map(Entry::Association);
        let qos = self.qos.values().cloned().map(Entry::Qos);
        let resources = self.resources.values().cloned().map(Entry::Resource);
        accounts
            .chain(users)
            .chain(associations)
            .chain(qos)
            .chain(resources)
            .chain([Entry::LastIds(self.last_ids)])
    }

    /// Adds a row, or replaces the one of its name.
    pub fn put(&mut self, entry: Entry) {
        match entry {
            Entry::Account(account) => {
                self.remove_account(&account.name);
                self.index_account(&account, IndexChange::Insert);
                self.tables.accounts.insert(account.name.clone(), account);
            }
            Entry::User(user) => {
                self.tables.users.insert(user.name.clone(), user);
            }
            Entry::Association(association) => {
                let key = association.key.clone();
                self.remove_association(&key);
                self.index_association(&association, IndexChange::Insert);
                self.tables.associations.insert(key, association);
            }
            Entry::Qos(qos) => {
                self.tables.qos.insert(qos.name.clone(), qos);
            }
            Entry::Resource(resource) => {
                self.tables.resources.insert(resource.full_name(), resource);
            }
            Entry::LastIds(ids) => self.tables.last_ids = ids,
            Entry::Used(..) => {}
        }
    }

    /// Removes only the account's own row, not its associations.
    pub fn remove_account(&mut self, name: &str) {
        if let Some(account) = self.tables.accounts.remove(name) {
            self.index_account(&account, IndexChange::Remove);
        }
    }

    /// Removes only the user's own row, not their associations.
    pub fn remove_user(&mut self, name: &str) {
        self.tables.users.remove(name);
    }

    pub fn remove_association(&mut self, key: &AssociationKey) {
        if let Some(association) = self.tables.associations.remove(key) {
            self.index_association(&association, IndexChange::Remove);
        }
    }

    pub fn remove_qos(&mut self, name: &str) {
        self.tables.qos.remove(name);
    }

    pub fn remove_resource(&mut self, full_name: &str) {
        self.tables.resources.remove(full_name);
    }

    fn index_account(&mut self, account: &Account, change: IndexChange) {
        for user in &account.coordinators {
            change.apply(&mut self.accounts_by_coordinator, user, &account.name);
        }
    }

    fn index_association(&mut self, association: &Association, change: IndexChange) {
        let key = &association.key;
        match change {
            IndexChange::Insert => self.associations_by_id.insert(association.id, key.clone()),
            IndexChange::Remove => self.associations_by_id.remove(&association.id),
        };
        if key.is_user() {
            let user = key.user.to_ascii_lowercase();
            change.apply(&mut self.associations_by_user, &user, key);
        } else if let Some(parent) = &association.parent {
            change.apply(&mut self.subaccounts, parent, &key.account);
        }
        let listed = association.qos.added.iter().chain(&association.qos.removed);
        for qos in listed.chain(&association.default_qos) {
            change.apply(&mut self.associations_by_qos, qos, key);
        }
    }

    /// An association keeps its id when its user is renamed.
    pub fn association_with_id(&self, id: u32) -> Option<&Association> {
        self.association(self.associations_by_id.get(&id)?)
    }

    /// The names of the accounts directly below this one.
    pub fn subaccounts(&self, account: &str) -> impl Iterator<Item = &String> + use<'_> {
        look_up(&self.subaccounts, account.to_owned())
    }

    /// The keys of the user's associations, in order.
    pub fn associations_of_user(&self, user: &str) -> impl Iterator<Item = &AssociationKey> {
        self.associations_of_user_in_any_case(user)
            .filter(move |key| key.user == user)
    }

    fn associations_of_user_in_any_case(
        &self,
        user: &str,
    ) -> impl Iterator<Item = &AssociationKey> + use<'_> {
        look_up(&self.associations_by_user, user.to_ascii_lowercase())
    }

    /// The keys of the associations that name the QOS in their own list or as their DefaultQOS.
    pub fn associations_naming_qos(&self, qos: &str) -> impl Iterator<Item = &AssociationKey> {
        look_up(&self.associations_by_qos, qos.to_owned())
    }

    /// The accounts that list the user as a coordinator, without the accounts below them.
    pub fn accounts_coordinated_by(&self, user: &str) -> impl Iterator<Item = &String> {
        look_up(&self.accounts_by_coordinator, user.to_owned())
    }
}

#[derive(Clone, Copy)]
enum IndexChange {
    Insert,
    Remove,
}

impl IndexChange {
    fn apply<V: Ord + Clone>(self, index: &mut OrdSet<(String, V)>, name: &str, value: &V) {
        let pair = (name.to_owned(), value.clone());
        match self {
            Self::Insert => index.insert(pair),
            Self::Remove => index.remove(&pair),
        };
    }
}

/// The values that an index pairs with a name. `V::default()` must be the least value.
fn look_up<V: Ord + Clone + Default>(
    index: &OrdSet<(String, V)>,
    name: String,
) -> impl Iterator<Item = &V> {
    index
        .range((name.clone(), V::default())..)
        .take_while(move |(found, _)| *found == name)
        .map(|(_, value)| value)
}

/// Only the tables are sent.
impl<C> Encode<C> for Directory {
    fn encode<W: encode::Write>(
        &self,
        out: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        self.tables.encode(out, context)
    }
}

impl<'b, C> Decode<'b, C> for Directory {
    fn decode(input: &mut Decoder<'b>, context: &mut C) -> Result<Self, decode::Error> {
        Tables::decode(input, context).map(Self::indexed)
    }
}

/// Encodes an [`OrdMap`] as a CBOR map, exactly like a `BTreeMap`.
mod as_map {
    use imbl::OrdMap;
    use minicbor::{Decode, Decoder, Encode, Encoder};

    pub fn encode<C, K: Encode<C> + Ord, V: Encode<C>, W: minicbor::encode::Write>(
        map: &OrdMap<K, V>,
        out: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        out.map(map.len() as u64)?;
        for (key, value) in map {
            key.encode(out, context)?;
            value.encode(out, context)?;
        }
        Ok(())
    }

    pub fn decode<'b, C, K: Decode<'b, C> + Ord + Clone, V: Decode<'b, C> + Clone>(
        input: &mut Decoder<'b>,
        context: &mut C,
    ) -> Result<OrdMap<K, V>, minicbor::decode::Error> {
        input.map_iter_with::<C, K, V>(context)?.collect()
    }
}
