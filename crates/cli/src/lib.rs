//! The commands: options in, request out, reply rendered. Internal to Slalom: no stable interface.
