//! Every command starts this binary, so it is linked to start quickly.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu") {
        // Relocating its tables would take longer than all else that `sbatch` does. The C library, the heap and the
        // stacks are still placed at random.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The unwinder, which would otherwise be one more shared library to load.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    // A C module that a site's Lua script requires is not linked to Lua, and expects to find Lua's
    // functions in the program that loads it.
    let folder = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
    println!("cargo::rustc-link-arg-bins=-Wl,--dynamic-list={folder}/lua.symbols");
    println!("cargo::rerun-if-changed=lua.symbols");
}
