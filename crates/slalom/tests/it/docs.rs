//! The manual says what is so: its commands run, its links lead somewhere, and its generated page
//! is current.

mod guides;
mod links;
mod script;

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::Cluster;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The Markdown files directly in a folder, by their paths from the top of the checkout.
fn pages_in(folder: &str) -> Vec<PathBuf> {
    let names = fs::read_dir(Path::new(CHECKOUT).join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    names
        .map(|name| Path::new(folder).join(name))
        .filter(|path| path.extension() == Some("md".as_ref()))
        .collect()
}

fn manual() -> Vec<PathBuf> {
    [pages_in(""), pages_in("docs")].concat()
}

fn read(page: &Path) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(page))
        .unwrap_or_else(|error| panic!("{}: {error}", page.display()))
}

#[test]
fn the_compatibility_page_is_up_to_date() {
    let generated = Cluster::without_daemons().output("slalom compatibility");
    let committed = read("docs/compatibility.md".as_ref());
    assert!(
        generated == committed.trim_end(),
        "run `target/debug/slalom compatibility > docs/compatibility.md`"
    );
}
