//! The edits to a user that do more than set a field: a new name, and their wckeys.

use slalom_model::accounting::{Account, Association, DEFAULTED_WCKEY_MARK, ListChange, User};

use super::apply::check_name;
use super::draft::Draft;

/// How many wckeys one user may have. They are stored in the user's row.
const WCKEY_LIMIT: usize = 10_000;

/// The associations keep their ids, and so their usage and their live jobs.
pub(super) fn rename(draft: &mut Draft, old_name: &str, new_name: &str) -> Result<(), String> {
    check_name(new_name)?;
    let before = draft.new_directory().clone();
    if before.users.contains_key(new_name) {
        return Err(format!("there is user {new_name} already"));
    }
    for key in before.associations_of_user(old_name) {
        let mut association = Association::clone(&before.associations[key]);
        new_name.clone_into(&mut association.key.user);
        draft.remove_association(key);
        draft.put_association(association);
    }
    for name in before.accounts_coordinated_by(old_name) {
        let mut account = Account::clone(&before.accounts[name]);
        account.coordinators.remove(old_name);
        account.coordinators.insert(new_name.to_owned());
        draft.put_account(account);
    }
    draft.remove_user(old_name);
    draft.put_user(User {
        name: new_name.to_owned(),
        ..User::clone(&before.users[old_name])
    });
    Ok(())
}

pub(super) fn change_wckeys(
    draft: &mut Draft,
    name: &str,
    change: ListChange,
    wckeys: &[String],
) -> Result<(), String> {
    let too_many = || Err(format!("a user has at most {WCKEY_LIMIT} wckeys"));
    if wckeys.len() > WCKEY_LIMIT {
        return too_many();
    }
    let mut user = User::clone(&draft.new_directory().users[name]);
    if change == ListChange::Set {
        user.wckeys.retain(|wckey, _| wckeys.contains(wckey));
    }
    for wckey in wckeys {
        if change == ListChange::Remove {
            user.wckeys.remove(wckey);
        } else if !user.wckeys.contains_key(wckey) {
            check_wckey(wckey)?;
            let id = draft.next_id(|ids| &mut ids.wckey);
            user.wckeys.insert(wckey.clone(), id);
        }
    }
    if user.wckeys.len() > WCKEY_LIMIT {
        return too_many();
    }
    user.default_wckey
        .take_if(|default| !user.wckeys.contains_key(default));
    if user.default_wckey.is_none() && change != ListChange::Remove {
        user.default_wckey = wckeys.first().cloned();
    }
    draft.put_user(user);
    Ok(())
}

fn check_wckey(wckey: &str) -> Result<(), String> {
    if wckey.starts_with(DEFAULTED_WCKEY_MARK) {
        return Err(format!(
            "a wckey cannot begin with {DEFAULTED_WCKEY_MARK}, which marks the jobs that name none"
        ));
    }
    check_name(wckey)
}
