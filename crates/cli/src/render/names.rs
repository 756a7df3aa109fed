//! Users and groups as people name them in filters: by name, or by number.

use nix::unistd::{Group, User};

/// A number need not be known on this host: the user may have left, and their jobs remain.
pub fn user_id(name: &str) -> Option<u32> {
    User::from_name(name).ok().flatten().map(|user| user.uid.as_raw()).or_else(|| name.parse().ok())
}

pub fn group_id(name: &str) -> Option<u32> {
    Group::from_name(name).ok().flatten().map(|group| group.gid.as_raw()).or_else(|| name.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_are_both_understood() {
        assert_eq!(["root", "61002", "no such\0one"].map(user_id), [Some(0), Some(61002), None]);
        assert_eq!(["root", "7", "-1"].map(group_id), [Some(0), Some(7), None]);
    }
}
