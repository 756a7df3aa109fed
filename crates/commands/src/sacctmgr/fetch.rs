//! How much of the directory a command fetches.
//!
//! An edit that names its accounts or users fetches only those, so it costs the same however many
//! associations there are. `None` stands for the whole directory.

use slalom_model::accounting::{DirectoryFilter, ROOT, Setting};
use slalom_options::words::{Word, items};
use slalom_protocol::About;

use super::add::Named;
use super::entity::Entity;
use super::keys::is_inherited;
use super::modify::conditions_and_changes;
use super::selection::Selection;
use super::setting_reader::SettingReader;

/// The least that can be fetched: the account root, and every QOS and resource.
pub(super) fn least() -> Option<DirectoryFilter> {
    Some(DirectoryFilter::default())
}

pub(super) fn for_add(entity: Entity, words: &[Word]) -> Option<DirectoryFilter> {
    let named = Named::parse(entity, words);
    // Any setting may name an account, as Parent and DefaultAccount do. Other words match nothing.
    let values = named.rest.iter().filter_map(|word| word.value);
    let mut accounts: Vec<String> = values.flat_map(items).map(str::to_lowercase).collect();
    accounts.extend(named.accounts);
    let mut users = Vec::new();
    match entity {
        Entity::Account => accounts.extend(named.names),
        Entity::User | Entity::Coordinator => users = named.names,
        _ => return least(),
    }
    Some(DirectoryFilter {
        accounts,
        users,
        ..DirectoryFilter::default()
    })
}

pub(super) fn for_modify(entity: Entity, words: &[Word]) -> Option<DirectoryFilter> {
    let (conditions, changes) = conditions_and_changes(words);
    let mut filter = for_conditions(entity, &conditions)?;
    let about = About::default();
    let mut reader = SettingReader::new(&about);
    for word in &changes {
        // A limit on a resource that only the cluster knows is not read here, and may be inherited.
        let settings = reader.read(entity, word).ok();
        let may_be_inherited = settings
            .as_ref()
            .is_none_or(|read| read.iter().any(is_inherited));
        // The reply lists the associations that inherit a change.
        if may_be_inherited && matches!(entity, Entity::Account | Entity::Cluster) {
            filter.with_subaccounts = true;
            filter.with_members = true;
            if entity == Entity::Cluster {
                filter.accounts.push(ROOT.to_owned());
            }
        }
        if let Some([Setting::DefaultAccount(account)]) = settings.as_deref()
            && !filter.accounts.is_empty()
        {
            filter.accounts.push(account.clone());
        }
    }
    Some(filter)
}

pub(super) fn for_delete(entity: Entity, words: &[Word]) -> Option<DirectoryFilter> {
    match entity {
        Entity::Coordinator => for_add(entity, words),
        // An account goes with all that is below it.
        Entity::Account => Some(DirectoryFilter {
            with_subaccounts: true,
            with_members: true,
            ..for_conditions(entity, words)?
        }),
        _ => for_conditions(entity, words),
    }
}

fn for_conditions(entity: Entity, conditions: &[Word]) -> Option<DirectoryFilter> {
    // The command reports a wrong word itself, once it knows that the controller answers.
    let Ok(selection) = Selection::read(entity, conditions) else {
        return least();
    };
    match entity {
        Entity::Account | Entity::User | Entity::Association => selection.directory_filter(),
        _ => least(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `accounts lab; users ada; members`.
    fn fetched(command: &str) -> String {
        let typed: Vec<&str> = command.split(' ').collect();
        let entity = Entity::named(typed[1], typed[0]).unwrap();
        let words: Vec<Word> = typed[2..].iter().map(|word| Word::of(word)).collect();
        let filter = match typed[0] {
            "add" => for_add(entity, &words),
            "modify" => for_modify(entity, &words),
            _ => for_delete(entity, &words),
        };
        let Some(filter) = filter else {
            return "everything".to_owned();
        };
        let mut parts = Vec::new();
        for (title, names) in [("accounts", &filter.accounts), ("users", &filter.users)] {
            if !names.is_empty() {
                parts.push(format!("{title} {}", names.join(",")));
            }
        }
        if filter.with_subaccounts {
            parts.push("subaccounts".to_owned());
        }
        if filter.with_members {
            parts.push("members".to_owned());
        }
        parts.join("; ")
    }

    #[test]
    fn an_edit_fetches_what_it_names_and_everything_if_names_do_not_bound_it() {
        for (command, expected) in [
            ("add account Lab Parent=science", "accounts science,lab"),
            ("add user ada Account=lab", "accounts lab; users ada"),
            ("add user ada DefaultAccount=lab", "accounts lab; users ada"),
            ("add qos high", ""),
            ("modify qos high set Priority=1", ""),
            ("modify account lab set GrpJobs=1", "accounts lab"),
            (
                "modify account lab set MaxJobs=1",
                "accounts lab; subaccounts; members",
            ),
            (
                "modify account lab WithSubAccounts set Shares=2",
                "accounts lab; subaccounts",
            ),
            ("modify user ada set MaxJobs=1", "users ada"),
            (
                "modify user set MaxJobs=1 where Account=lab",
                "accounts lab; members",
            ),
            ("delete user ada Account=lab", "accounts lab; users ada"),
            ("delete account lab", "accounts lab; subaccounts; members"),
            ("delete coordinator Names=ada", "users ada"),
            (
                "modify user where Partition=gpu set MaxJobs=1",
                "everything",
            ),
            ("modify association where User= set MaxJobs=1", "everything"),
            (
                "modify user ada where Coordinators=lab set MaxJobs=1",
                "everything",
            ),
            ("delete account where Organization=arts", "everything"),
        ] {
            assert_eq!(fetched(command), expected, "{command}");
        }
    }
}
