//! The commands' parsers, for the targets in `fuzz/`. None reaches a cluster, and none may panic.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use slalom_options::request::{Command, Invocation, Request, components};
use slalom_options::{Origin, Table};
use slalom_render::layout::{Format, Layout};
use slalom_render::order::Order;
use slalom_render::time::Clock;

use crate::{
    sacct, sacctmgr, salloc, sattach, sbatch, sbcast, scancel, scontrol, scrontab, sinfo, sprio,
    squeue, sreport, srun, sshare, sstat, strigger, swait,
};

/// `text` is a command's name and then its arguments, one to a line.
pub fn command_line(text: &[u8]) {
    let mut lines = text.split(|byte| *byte == b'\n');
    let name = lines.next().unwrap_or_default();
    let words = lines.map(|word| OsString::from_vec(word.into())).collect();
    match name {
        b"sbatch" => build_request(&sbatch::table(), Command::Sbatch, words),
        b"salloc" => build_request(&salloc::table(), Command::Salloc, words),
        b"srun" => build_request(&srun::table(), Command::Srun, words),
        b"sacct" => parse(&sacct::table(), words),
        b"sacctmgr" => parse(&sacctmgr::table(), words),
        b"sattach" => parse(&sattach::table(), words),
        b"sbcast" => parse(&sbcast::table(), words),
        b"scancel" => parse(&scancel::table(), words),
        b"scontrol" => parse(&scontrol::table(), words),
        b"sinfo" => parse(&sinfo::table(), words),
        b"sprio" => parse(&sprio::table(), words),
        b"squeue" => parse(&squeue::table(), words),
        b"sreport" => parse(&sreport::table(), words),
        b"sshare" => parse(&sshare::table(), words),
        b"sstat" => parse(&sstat::table(), words),
        b"strigger" => parse(&strigger::table(), words),
        b"swait" => parse(&swait::table(), words),
        _ => {}
    }
}

fn parse<T: Default>(table: &Table<T>, words: Vec<OsString>) {
    apply_each(table, words);
}

fn build_request<T>(table: &Table<T>, command: Command, words: Vec<OsString>)
where
    T: Default + AsMut<Request>,
{
    let _ = components::lex(table, words.clone());
    let mut options = apply_each(table, words);
    let _ = options.as_mut().resolve(command, &Invocation::ThisProcess);
}

/// Applies every option, even after one that fails, except those that print.
fn apply_each<T: Default>(table: &Table<T>, words: Vec<OsString>) -> T {
    let mut target = T::default();
    let (options, _) = table.lex(words, Origin::CommandLine).unwrap_or_default();
    for given in options {
        if !matches!(given.long, "help" | "usage" | "version") {
            let _ = table.apply(&mut target, &[given]);
        }
    }
    target
}

pub fn batch_script(text: &[u8]) {
    let _ = sbatch::read_options(text.into());
}

/// Reads `text` as the value of `-o`, `-O`, `-S`, `--format` and SLURM_TIME_FORMAT.
pub fn format(text: &str) {
    for by_name in [false, true] {
        let mut format = Format::letters(text);
        format.by_name = by_name;
        if let Ok(layout) = Layout::read(&format, &squeue::JOB_FIELDS) {
            layout.header(&mut std::io::sink());
        }
    }
    let _ = Order::read(text, &squeue::JOB_FIELDS);
    let _ = slalom_render::columns::choose(&sacct::fields::all(), text);
    let moment = slalom_model::Timestamp::from_seconds(1 << 30);
    Clock::fixed(moment, text).show(moment);
}

pub fn multi_prog(text: &[u8]) {
    if let Ok(programs) = srun::programs::parse(text) {
        let task_count = srun::programs::task_count(&programs).unwrap_or(8);
        srun::programs::ranks_without_program(&programs, task_count);
        slalom_protocol::step::words_for(&programs, 1);
    }
}

pub fn crontab(text: &str) {
    let _ = scrontab::entries::read(text, Path::new("/home/user"));
}

pub fn accounts_dump(text: &str) {
    let _ = sacctmgr::load::read_into_empty(text);
}
