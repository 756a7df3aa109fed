//! Indenting a listing of associations.

use std::collections::HashMap;

use slalom_model::accounting::Association;

/// For associations in the order of the tree. One whose parent is not listed starts at the margin.
pub fn depths<'a>(associations: impl IntoIterator<Item = &'a Association>) -> Vec<usize> {
    let mut accounts: HashMap<&str, usize> = HashMap::new();
    let depth = |own: &'a Association| {
        let depth = own
            .parent
            .as_ref()
            .and_then(|parent| accounts.get(parent.as_str()))
            .map_or(0, |above| above + 1);
        if !own.key.is_user() {
            accounts.insert(&own.key.account, depth);
        }
        depth
    };
    associations.into_iter().map(depth).collect()
}
