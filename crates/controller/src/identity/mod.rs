//! Who a caller is.

pub(crate) mod authority;
pub(crate) mod callers;
pub(crate) mod members;
pub(crate) mod tokens;
pub(crate) mod user_directory;
