//! Reads the accounts, users and QOS into edits, and what each has used.

use std::collections::BTreeMap;

use slalom_console::Failure;
use slalom_model::ImportedCluster;
use slalom_model::accounting::{
    AssociationKey, BILLING, DecayedUsage, Directory, Edit, ListChange, NO_RESOURCE, ResourceFlag,
    Setting, Subject, Verb,
};
use slalom_protocol::calls;

use super::Import;
use super::upload::NOT_IMPORTED;
use crate::migrate::folder::{ACCOUNT_DETAILS, ACCOUNTS, ASSOCIATIONS, LICENSES, Row, USAGE};
use crate::sacctmgr::load::{Loaded, edits_from_entries};

const SECONDS_PER_MINUTE: f64 = 60.0;

impl Import {
    /// What is new is added and what exists is changed, as by `sacctmgr load`.
    pub(super) fn read_accounts(&mut self, directory: &Directory) -> Result<Vec<Edit>, Failure> {
        let rows = self.folder.read_all(ACCOUNTS)?;
        let entries: Vec<_> = rows
            .iter()
            .map(|row| row.text("Entry").into_owned())
            .collect();
        let Loaded {
            mut edits,
            warnings,
        } = edits_from_entries(&entries, directory, &self.about)
            .map_err(|(position, cause)| rows[position].invalid(cause))?;
        self.left_out.extend(warnings);
        self.add_account_details(&mut edits)?;
        for row in self.folder.read_all(LICENSES)? {
            if row.text("Cluster") == self.export.cluster {
                edits.push(license(&row, directory)?);
            }
        }
        // The controller checks them again at the end. This spares the wait for a refusal.
        let trial = self.client.call(calls::edit_directory(edits.clone(), true));
        trial.map_err(|refusal| Failure::refused(NOT_IMPORTED, &refusal))?;
        Ok(edits)
    }

    /// A dump has no comments of accounts, nor any details of one with a flag.
    fn add_account_details(&self, edits: &mut [Edit]) -> Result<(), Failure> {
        let mut details: BTreeMap<String, Vec<Setting>> = BTreeMap::new();
        for row in self.folder.read_all(ACCOUNT_DETAILS)? {
            let settings = vec![
                Setting::Description(row.text("Description").into_owned()),
                Setting::Organization(row.text("Organization").into_owned()),
                Setting::UsersAreCoordinators(
                    row.text("Flags")
                        .split(',')
                        .any(|flag| flag == "UsersAreCoords"),
                ),
            ];
            details.insert(row.text("Account").into_owned(), settings);
        }
        for row in self.folder.read_all(ASSOCIATIONS)? {
            if self.is_of_cluster(&row)
                && row.bytes("User").is_empty()
                && let Some(settings) = details.get_mut(&*row.text("Account"))
            {
                settings.extend(row.given("Comment").map(Setting::Comment));
            }
        }
        for edit in edits {
            if let Subject::Account(name) = &edit.subject {
                edit.settings
                    .extend(details.remove(name).unwrap_or_default());
            }
        }
        Ok(())
    }

    pub(super) fn read_usage(&self, cluster: &mut ImportedCluster) -> Result<(), Failure> {
        for row in self.folder.read_all(USAGE)? {
            let mut usage = DecayedUsage {
                at: self.export.made_at,
                seconds: seconds_used(&row)?.into_iter().collect(),
            };
            usage.seconds.retain(|_, seconds| *seconds > 0.0);
            if usage.seconds.is_empty() {
                continue;
            }
            if let Some(qos) = row.given("QOS") {
                cluster.qos_usage.push((qos, usage));
            } else {
                let [account, user, partition] =
                    ["Account", "User", "Partition"].map(|column| row.text(column));
                let key = AssociationKey::of_user(&account, &user, &partition);
                cluster.association_usage.push((key, usage));
            }
        }
        Ok(())
    }
}

/// A license that a server outside the cluster hands out.
fn license(row: &Row, directory: &Directory) -> Result<Edit, Failure> {
    let name = format!("{}@{}", row.text("Name"), row.text("Server"));
    let flags = row.text("Flags");
    let flags = ResourceFlag::ALL
        .iter()
        .filter(|(_, name)| flags.contains(name));
    let verb = if directory.resources.contains_key(&name) {
        Verb::Change
    } else {
        Verb::Add
    };
    Ok(Edit {
        verb,
        subject: Subject::Resource(name),
        settings: vec![
            Setting::ResourceFlags(ListChange::Set, flags.map(|(flag, _)| *flag).collect()),
            Setting::ServerType(row.text("ServerType").into_owned()),
            Setting::Description(row.text("Description").into_owned()),
            Setting::Count(row.parse("Count")?),
            Setting::Allowed(Some(row.parse("Allowed")?)),
        ],
    })
}

/// Each resource with its seconds. Of two entries for one, the later counts.
fn seconds_used(row: &Row) -> Result<Vec<(String, f64)>, Failure> {
    let mut seconds = Vec::new();
    for item in row.text("GrpTRESMins").split_terminator(',') {
        let used = item
            .split_once('=')
            .and_then(|(resource, budget)| Some((resource.to_lowercase(), seconds_spent(budget)?)));
        seconds.push(used.ok_or_else(|| row.invalid_cell("GrpTRESMins"))?);
    }
    let wall = seconds_spent(&row.text("GrpWall")).ok_or_else(|| row.invalid_cell("GrpWall"))?;
    seconds.push((NO_RESOURCE.to_owned(), wall));
    // This is the billed time again, but in seconds rather than whole minutes.
    let billed = finite(&row.text("UsageRaw")).ok_or_else(|| row.invalid_cell("UsageRaw"))?;
    seconds.push((BILLING.to_owned(), billed));
    Ok(seconds)
}

/// From a budget in minutes with what is spent of it, as in `500(120)` or `N(0.25)`.
fn seconds_spent(budget: &str) -> Option<f64> {
    let (_limit, minutes) = budget.strip_suffix(')')?.split_once('(')?;
    Some(finite(minutes)? * SECONDS_PER_MINUTE)
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}
