//! Configurations as sites write them, and as they get them wrong.

mod includes;
mod mistakes;
mod nodes;
mod properties;
mod protections;
mod settings;
mod sites;

use std::path::Path;

use slalom_config::{Config, ConfigError};

/// The two lines that every slurm.conf needs.
const HEAD: &str = "ClusterName=test\nSlurmctldHost=head\n";

/// Loads [`HEAD`] and `text` as /etc/test/slurm.conf, with these files beside it.
fn load_with(text: &str, others: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let main = format!("{HEAD}{text}");
    let files = [("slurm.conf", main.as_str())]
        .into_iter()
        .chain(others.iter().copied());
    Config::from_files(
        Path::new("/etc/test"),
        &files
            .map(|(name, text)| (name.into(), text.into()))
            .collect::<Vec<_>>(),
    )
}

#[track_caller]
fn load(text: &str) -> Config {
    load_with(text, &[]).map_err(|error| error.hint()).unwrap()
}

fn write(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, bytes).unwrap();
}
