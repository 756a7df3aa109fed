//! Indenting a listing of associations.

use std::collections::HashMap;

use slalom_model::accounting::Association;

/// How far to indent each association, given in the order of the tree. One whose parent is not
/// listed starts at the margin.
pub fn depths<'a>(associations: impl IntoIterator<Item = &'a Association>) -> Vec<usize> {
    let mut account_depths: HashMap<&str, usize> = HashMap::new();
    let mut depths = Vec::new();
    for association in associations {
        let parent = association.parent.as_deref();
        let parent_depth = parent.and_then(|parent| account_depths.get(parent));
        let depth = parent_depth.map_or(0, |depth| depth + 1);
        if !association.key.is_user() {
            account_depths.insert(&association.key.account, depth);
        }
        depths.push(depth);
    }
    depths
}
