//! Where the configuration puts the store.

use std::path::Path;

use slalom_config::{Config, network_file_system};
use slalom_store::{Database, Location};

pub fn store_location(config: &Config) -> Location {
    let settings = &config.store.database;
    let database = settings.url.clone().map(|url| Database {
        url,
        password_file: settings.password_file.clone(),
        authority_file: settings.authority_file.clone(),
    });
    Location {
        database,
        ..store_location_in(&config.state_dir)
    }
}

/// A SQLite store in that folder.
pub fn store_location_in(folder: &Path) -> Location {
    let mut location = Location::from(folder);
    location.network_file_system = network_file_system(&location.file());
    location
}
