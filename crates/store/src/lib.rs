//! The SQL schema, its migrations and history queries. Internal to Slalom: no stable interface.
