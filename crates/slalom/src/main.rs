//! The one binary. It acts as whichever command it is called by.

fn main() -> std::process::ExitCode {
    slalom_cli::run(std::env::args_os())
}
