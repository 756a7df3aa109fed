//! `#PBS` and `#BSUB` lines, from scripts written for PBS, Torque and LSF, as sbatch's own options.

use slalom_options::{Given, Origin};

use super::{directives, script};

/// Long names and values; `None` for what has no counterpart.
type Translation = Option<Vec<(&'static str, Option<String>)>>;

struct Dialect {
    marker: &'static str,
    /// The options that take no value.
    flags: &'static [&'static str],
    translate: fn(&str, &str) -> Translation,
}

const DIALECTS: [Dialect; 2] = [
    Dialect {
        marker: "#PBS",
        flags: &["-h", "-V", "-I", "-X", "-z", "-f", "-n"],
        translate: pbs,
    },
    Dialect {
        marker: "#BSUB",
        flags: &["-x", "-B", "-N", "-H", "-r", "-rn", "-K", "-I"],
        translate: lsf,
    },
];

/// Whatever cannot be translated gets a hint.
pub fn translate(text: &[u8], hints: &mut Vec<String>) -> Vec<Given> {
    let mut options = Vec::new();
    for (number, line) in script::header_lines(text) {
        for dialect in &DIALECTS {
            let rest = line.strip_prefix(dialect.marker.as_bytes());
            let Some(rest) = rest.filter(|rest| rest.trim_ascii_start().starts_with(b"-")) else {
                continue;
            };
            let mut ignore = |what: &str| {
                hints.push(format!(
                    "line {number}: {} {what} is ignored: sbatch has nothing like it",
                    dialect.marker
                ));
            };
            let Ok(words) = directives::words(rest) else {
                ignore("with an open quote");
                continue;
            };
            let mut words = words.iter().map(|word| word.to_string_lossy().into_owned());
            while let Some(name) = words.next() {
                let value = if dialect.flags.contains(&&*name) {
                    None
                } else {
                    words.next()
                }
                .unwrap_or_default();
                // PBS lists many resources in one option, and one unknown resource should not lose the rest.
                let is_list = dialect.marker == "#PBS" && name == "-l";
                for part in value.split(|character| is_list && character == ',') {
                    let Some(translated) = (dialect.translate)(&name, part) else {
                        ignore(format!("{name} {part}").trim_end());
                        continue;
                    };
                    let origin = Origin::Line(number);
                    let given = |(long, value): (_, Option<String>)| Given {
                        long,
                        value: value.map(Into::into),
                        origin,
                    };
                    options.extend(translated.into_iter().map(given));
                }
            }
        }
    }
    options
}

fn valued(long: &'static str, value: &str) -> Translation {
    Some(vec![(long, Some(value.to_owned()))])
}

fn flag(long: &'static str) -> Translation {
    Some(vec![(long, None)])
}

fn pbs(name: &str, value: &str) -> Translation {
    match (name, value) {
        ("-A", _) => valued("account", value),
        ("-d" | "-w", _) => valued("chdir", value),
        ("-e", _) => valued("error", value),
        ("-J" | "-t", _) => valued("array", value),
        ("-M", _) => valued("mail-user", value),
        ("-N", _) => valued("job-name", value),
        ("-o", _) => valued("output", value),
        ("-q", _) => valued("partition", value),
        ("-v", _) => valued("export", &format!("ALL,{value}")),
        ("-p", _) => valued(
            "nice",
            &value.parse::<i32>().ok()?.checked_neg()?.to_string(),
        ),
        ("-W", _) => valued("dependency", value.strip_prefix("depend=")?),
        ("-h", _) => flag("hold"),
        ("-r", "y") => flag("requeue"),
        ("-r", "n") => flag("no-requeue"),
        // Passing on every variable and joining the two streams is what happens anyway.
        ("-V", _) | ("-j", "oe" | "eo") => Some(Vec::new()),
        ("-m", _) => {
            let events = [('a', "FAIL"), ('b', "BEGIN"), ('e', "END"), ('n', "NONE")];
            let event = |letter| {
                events
                    .iter()
                    .find(|(known, _)| *known == letter)
                    .map(|(_, event)| *event)
            };
            valued(
                "mail-type",
                &value
                    .chars()
                    .map(event)
                    .collect::<Option<Vec<_>>>()?
                    .join(","),
            )
        }
        ("-l", _) => pbs_resource(value),
        _ => None,
    }
}

fn pbs_resource(resource: &str) -> Translation {
    let (name, value) = resource.split_once('=')?;
    match name {
        "walltime" if value.contains(':') => valued("time", value),
        "walltime" => valued("time", &format!("0:{value}")),
        "mem" => valued("mem", value),
        "pmem" => valued("mem-per-cpu", value),
        "file" => valued("tmp", value),
        "ncpus" => valued("mincpus", value),
        "procs" | "mppwidth" => valued("ntasks", value),
        "ppn" | "mpiprocs" | "mppnppn" => valued("ntasks-per-node", value),
        "ompthreads" | "mppdepth" => valued("cpus-per-task", value),
        "gpus" | "ngpus" | "naccelerators" => valued("gpus-per-node", value),
        "nice" => valued("nice", value),
        "nodes" | "select" => {
            let mut parts = value.split(':');
            let mut options = valued("nodes", &parts.next()?.parse::<u32>().ok()?.to_string())?;
            for part in parts {
                options.extend(pbs_resource(part)?);
            }
            Some(options)
        }
        _ => None,
    }
}

fn lsf(name: &str, value: &str) -> Translation {
    let file = || value.replace("%J", "%j").replace("%I", "%a");
    match name {
        "-cwd" => valued("chdir", value),
        "-e" | "-eo" => valued("error", &file()),
        "-o" | "-oo" => valued("output", &file()),
        "-i" => valued("input", &file()),
        "-m" => valued("nodelist", value),
        "-M" => valued("mem-per-cpu", value),
        "-n" => valued("ntasks", value.rsplit(',').next()?),
        "-P" => valued("account", value),
        "-q" => valued("partition", value),
        "-u" => valued("mail-user", value),
        "-B" => valued("mail-type", "BEGIN"),
        "-N" => valued("mail-type", "END"),
        "-R" => valued(
            "ntasks-per-node",
            value.strip_prefix("span[ptile=")?.strip_suffix(']')?,
        ),
        // LSF writes hours and minutes.
        "-W" if value.contains(':') => valued("time", &format!("{value}:00")),
        "-W" => valued("time", value),
        "-J" => match value.split_once('[') {
            Some((name, indices)) => Some(
                [
                    valued("job-name", name)?,
                    valued("array", &format!("[{indices}"))?,
                ]
                .concat(),
            ),
            None => valued("job-name", value),
        },
        "-x" => flag("exclusive"),
        "-H" => flag("hold"),
        "-r" => flag("requeue"),
        "-rn" => flag("no-requeue"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    fn translate(header: &str) -> (String, Vec<String>) {
        let mut hints = Vec::new();
        let options = super::translate(header.as_bytes(), &mut hints);
        (
            options
                .iter()
                .map(|given| format!("{}={} ", given.long, given.text()))
                .collect(),
            hints,
        )
    }

    #[test]
    fn known_options_are_translated_and_others_named() {
        let (options, hints) =
            translate("#PBS -V -l nodes=2:ppn=3,arch=x,walltime=90 -m be\n#BSUB -W 1:30 -J a[1-3]");
        let expected = "nodes=2 ntasks-per-node=3 time=0:90 mail-type=BEGIN,END time=1:30:00 job-name=a array=[1-3] ";
        assert_eq!(options, expected);
        assert_eq!(
            hints,
            ["line 1: #PBS -l arch=x is ignored: sbatch has nothing like it"]
        );
    }
}
