//! Every measure does its work at a tiny size. Whether it meets its target is not looked at.

use std::path::Path;
use std::process::Command;

const SCALE: &str = env!("CARGO_BIN_EXE_slalom-scale");

#[test]
fn every_measure_does_its_work_at_a_tiny_size() {
    let slalom = Path::new(SCALE).with_file_name("slalom");
    if !slalom.exists() {
        return eprintln!(
            "skipped: {} is built only with the whole workspace",
            slalom.display()
        );
    }
    let bin = tempfile::tempdir().unwrap();
    assert!(
        Command::new(slalom)
            .arg("link")
            .arg(bin.path())
            .output()
            .unwrap()
            .status
            .success()
    );
    let sizes = ["--nodes", "20", "--jobs", "500", "--limit", "60"];
    let ran = Command::new(SCALE)
        .arg("--bin")
        .arg(bin.path())
        .args(sizes)
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&ran.stdout);
    assert!(
        ran.status.success(),
        "{printed}{}",
        String::from_utf8_lossy(&ran.stderr)
    );
    assert_eq!(printed.matches(" target ").count(), 16, "{printed}");
}
