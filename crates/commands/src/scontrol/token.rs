//! `scontrol token`: a token for slurmrestd, printed as a line for a shell.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_protocol::calls;

use super::assignment::Assignment;
use super::options::Options;

/// What `lifespan=unlimited` means in Slurm: 68 years.
const UNLIMITED_SECONDS: u32 = i32::MAX as u32 - 1;

pub fn print(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let mut user = None;
    let mut lifespan_seconds = None;
    for word in words {
        let assignment = Assignment::of(word);
        if assignment.is("username", 4) {
            user = Some(assignment.value.to_owned());
        } else if assignment.is("lifespan", 4) {
            lifespan_seconds = Some(parse_lifespan(assignment.value)?);
        } else {
            return Err(Failure::fatal(format_args!("Invalid option: {word}"))
                .hint("token takes username=NAME and lifespan=SECONDS"));
        }
    }
    let token = connect::client()?
        .call(calls::token(user, lifespan_seconds))
        .map_err(|refusal| Failure::refused("Error fetching token", &refusal))?;
    output::line(format_args!("SLURM_JWT={token}"));
    Ok(0)
}

fn parse_lifespan(text: &str) -> Result<u32, Failure> {
    if text.eq_ignore_ascii_case("infinite") || text.eq_ignore_ascii_case("unlimited") {
        return Ok(UNLIMITED_SECONDS);
    }
    if let Ok(seconds @ 1..) = text.parse() {
        return Ok(seconds);
    }
    Err(
        Failure::error(format_args!("Invalid lifespan value: {text}"))
            .hint("it is a number of seconds above zero, or unlimited"),
    )
}
