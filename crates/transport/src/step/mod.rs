//! The connections of a running step: from its supervisors to srun or sattach, and between
//! supervisors. What is said on them is in [`slalom_protocol::step`]. Start reading at `tls.rs`.

mod inbox;
mod socket;
mod tls;

pub use self::inbox::Inbox;
pub use self::socket::StepSocket;
pub use self::tls::Acceptor;
