//! The commands' parsers, for the targets in `fuzz/`. None of these reaches a cluster, and none may panic.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use slalom_options::request::{Command, Invocation, Request, components};
use slalom_options::{Origin, Table};
use slalom_render::layout::{Format, Layout};
use slalom_render::order::Order;
use slalom_render::time::Clock;

use crate::{sacct, sacctmgr, salloc, sbatch, scrontab, squeue, srun};

/// Every option that is accepted is applied, even after one that is not.
fn apply<T: Default>(table: &Table<T>, words: Vec<OsString>) -> T {
    let mut target = T::default();
    let (options, _) = table.lex(words, Origin::CommandLine).unwrap_or_default();
    let is_quiet = |given: &_| {
        !matches!(
            given,
            slalom_options::Given {
                long: "help" | "usage" | "version",
                ..
            }
        )
    };
    options
        .into_iter()
        .filter(is_quiet)
        .for_each(|given| drop(table.apply(&mut target, &[given])));
    target
}

fn ask<T: Default + AsMut<Request>>(table: &Table<T>, command: Command, words: Vec<OsString>) {
    let _ = components::lex(table, words.clone());
    let _ = apply(table, words)
        .as_mut()
        .settle(command, &Invocation::ThisProcess);
}

/// A command's name and then its arguments, one to a line.
pub fn command_line(text: &[u8]) {
    let mut words = text.split(|byte| *byte == b'\n');
    let (name, words) = (
        words.next(),
        words.map(|word| OsString::from_vec(word.into())).collect(),
    );
    macro_rules! commands {
        ($($plain:ident)*) => {
            match name.unwrap_or_default() {
                b"sbatch" => ask(&sbatch::table(), Command::Sbatch, words),
                b"salloc" => ask(&salloc::table(), Command::Salloc, words),
                b"srun" => ask(&srun::table(), Command::Srun, words),
                $(name if name == stringify!($plain).as_bytes() => drop(apply(&crate::$plain::table(), words)),)*
                _ => {}
            }
        };
    }
    commands!(sacct sacctmgr sattach sbcast scancel scontrol sinfo sprio squeue sreport sshare sstat strigger swait);
}

pub fn batch_script(text: &[u8]) {
    let _ = sbatch::read_options(text.into());
}

/// As `-o`, `-O`, `-S`, `--format` and SLURM_TIME_FORMAT.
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
        srun::programs::ranks_without_program(
            &programs,
            srun::programs::task_count(&programs).unwrap_or(8),
        );
        slalom_protocol::step::words_for(&programs, 1);
    }
}

pub fn crontab(text: &str) {
    let _ = scrontab::entries::read(text, Path::new("/home/user"));
}

pub fn accounts_dump(text: &str) {
    let _ = sacctmgr::load::read_into_empty(text);
}
