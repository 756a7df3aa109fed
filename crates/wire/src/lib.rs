//! Messages, framing, identity and TLS. Internal to Slalom: no stable interface.
