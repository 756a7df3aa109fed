//! Starts a user's own cluster in the background.

use slalom_config::Contact;

pub fn start(_: &Contact) -> Result<(), String> {
    Err("being written".into())
}
