//! How a [`crate::Client`] has a controller started. Only a personal cluster has one of these.

use slalom_config::Contact;
use slalom_protocol::Request;

/// Looks after a controller that commands start themselves. An error is a sentence for the user,
/// and ends the request.
pub trait Starter: Send + Sync {
    /// Before a request's first try.
    fn before_request(&self, contact: &Contact, request: &Request);
    /// When nobody answers.
    fn start(&self, contact: &Contact) -> Result<(), String>;
    /// Again and again during a stream of replies, and once that has begun also in place of
    /// [`Self::start`].
    fn while_waiting(&self, contact: &Contact, is_connected: bool) -> Result<(), String>;
    /// When the controller is there, and has said nothing for some seconds.
    fn after_silence(&self, contact: &Contact);
}
