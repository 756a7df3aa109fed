//! The fuzz targets on their seeds, which keeps `fuzz/` compiling and its findings mended.

#[path = "../../../fuzz/src/mod.rs"]
mod targets;

use targets::*;

#[test]
fn every_target_passes_its_seeds() {
    let mut failed = Vec::new();
    for Target { name, run, seeds } in [
        CONFIGURATION,
        FILES,
        FRAMES,
        LANGUAGES,
        OPTIONS,
        PMI,
        REQUESTS,
        TRACES,
    ] {
        let seeds = seeds();
        assert!(!seeds.is_empty(), "{name} has no seeds");
        let panics = seeds
            .iter()
            .filter(|seed| std::panic::catch_unwind(|| run(seed)).is_err());
        failed.extend(panics.map(|seed| format!("{name}: {}", seed.escape_ascii())));
    }
    assert!(failed.is_empty(), "{}", failed.join("\n"));
}
