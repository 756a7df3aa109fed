//! `scontrol token`: a token for slurmrestd, printed as a line for a shell.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_protocol::calls;

use super::assignment::Assignment;
use super::options::Options;

/// Slurm's, which is 68 years.
const UNLIMITED_SECONDS: u32 = i32::MAX as u32 - 1;

pub fn print(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let (mut user, mut lifespan_seconds) = (None, None);
    for word in words {
        match Assignment::of(word) {
            named if named.is("username", 4) => user = Some(named.value.to_owned()),
            named if named.is("lifespan", 4) => lifespan_seconds = Some(seconds(named.value)?),
            _ => {
                return Err(Failure::fatal(format_args!("Invalid option: {word}"))
                    .hint("token takes username=NAME and lifespan=SECONDS"));
            }
        }
    }
    let token = connect::client()?
        .call(calls::token(user, lifespan_seconds))
        .map_err(|refusal| Failure::refused("Error fetching token", &refusal))?;
    output::line(format_args!("SLURM_JWT={token}"));
    Ok(0)
}

fn seconds(text: &str) -> Result<u32, Failure> {
    let is_unlimited = ["infinite", "unlimited"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    let seconds = if is_unlimited {
        Some(UNLIMITED_SECONDS)
    } else {
        text.parse().ok().filter(|count| *count > 0)
    };
    let invalid = || Failure::error(format_args!("Invalid lifespan value: {text}"));
    seconds.ok_or_else(|| invalid().hint("it is a number of seconds above zero, or unlimited"))
}
