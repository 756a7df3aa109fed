//! The generated page is the one that the binary would generate.

use crate::harness::Cluster;

#[test]
fn the_compatibility_page_is_up_to_date() {
    let generated = Cluster::without_daemons().output("slalom compatibility");
    let committed = include_str!("../../../../docs/compatibility.md").trim_end();
    assert!(generated == committed, "run `cargo run -- compatibility > docs/compatibility.md`");
}
