//! Every scheduling decision, as a pure state machine. Internal to Slalom: no stable interface.
