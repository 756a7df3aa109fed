//! Translates `#PBS` and `#BSUB` lines, from scripts for PBS, Torque and LSF, to sbatch's options.

use std::ffi::OsString;

use slalom_options::{Given, Origin};

use super::{directives, script};

/// The long names and values of sbatch's options, or `None` if sbatch has nothing like it.
type Translation = Option<Vec<(&'static str, Option<String>)>>;

struct Dialect {
    marker: &'static str,
    /// The options that take no value.
    flags: &'static [&'static str],
    /// The options whose value is a comma-separated list. Each item is translated by itself, so
    /// that an unknown one does not lose the rest.
    lists: &'static [&'static str],
    /// Takes an option's name and value.
    translate: fn(&str, &str) -> Translation,
}

const DIALECTS: [Dialect; 2] = [
    Dialect {
        marker: "#PBS",
        flags: &["-h", "-V", "-I", "-X", "-z", "-f", "-n"],
        lists: &["-l"],
        translate: pbs,
    },
    Dialect {
        marker: "#BSUB",
        flags: &["-x", "-B", "-N", "-H", "-r", "-rn", "-K", "-I"],
        lists: &[],
        translate: lsf,
    },
];

/// The options in a script's header. Whatever cannot be translated adds a hint.
pub fn translate(script_text: &[u8], hints: &mut Vec<String>) -> Vec<Given> {
    let mut options = Vec::new();
    for (number, line) in script::header_lines(script_text) {
        for dialect in &DIALECTS {
            if let Some(text) = line.strip_prefix(dialect.marker.as_bytes())
                && text.trim_ascii_start().starts_with(b"-")
            {
                options.extend(dialect.translate_line(number, text, hints));
            }
        }
    }
    options
}

impl Dialect {
    /// `text` is what follows the marker.
    fn translate_line(&self, number: usize, text: &[u8], hints: &mut Vec<String>) -> Vec<Given> {
        let marker = self.marker;
        let ignored = |what: &str| {
            format!("line {number}: {marker} {what} is ignored: sbatch has nothing like it")
        };
        let Ok(words) = directives::split_words(text) else {
            hints.push(ignored("with an open quote"));
            return Vec::new();
        };
        let mut options = Vec::new();
        for (name, value) in self.names_and_values(&words) {
            let Some(translated) = (self.translate)(&name, &value) else {
                hints.push(ignored(format!("{name} {value}").trim_end()));
                continue;
            };
            for (long, value) in translated {
                options.push(Given {
                    long,
                    value: value.map(Into::into),
                    origin: Origin::Line(number),
                });
            }
        }
        options
    }

    /// A flag gets an empty value, and a list gives one pair for each of its items.
    fn names_and_values(&self, words: &[OsString]) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        let mut words = words.iter().map(|word| word.to_string_lossy().into_owned());
        while let Some(name) = words.next() {
            if self.flags.contains(&name.as_str()) {
                pairs.push((name, String::new()));
                continue;
            }
            let value = words.next().unwrap_or_default();
            if self.lists.contains(&name.as_str()) {
                pairs.extend(value.split(',').map(|item| (name.clone(), item.to_owned())));
            } else {
                pairs.push((name, value));
            }
        }
        pairs
    }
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
        ("-p", _) => {
            let priority: i32 = value.parse().ok()?;
            valued("nice", &priority.checked_neg()?.to_string())
        }
        ("-W", _) => valued("dependency", value.strip_prefix("depend=")?),
        ("-h", _) => flag("hold"),
        ("-r", "y") => flag("requeue"),
        ("-r", "n") => flag("no-requeue"),
        // Passing on every variable and joining the two streams is what happens anyway.
        ("-V", _) | ("-j", "oe" | "eo") => Some(Vec::new()),
        ("-m", _) => pbs_mail_events(value),
        ("-l", _) => pbs_resource(value),
        _ => None,
    }
}

fn pbs_mail_events(letters: &str) -> Translation {
    let mut events = Vec::new();
    for letter in letters.chars() {
        events.push(match letter {
            'a' => "FAIL",
            'b' => "BEGIN",
            'e' => "END",
            'n' => "NONE",
            _ => return None,
        });
    }
    valued("mail-type", &events.join(","))
}

/// One item of `-l`, such as `walltime=1:00:00` or `nodes=2:ppn=8`.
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
            let node_count: u32 = parts.next()?.parse().ok()?;
            let mut options = valued("nodes", &node_count.to_string())?;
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
        "-J" => lsf_job_name(value),
        "-x" => flag("exclusive"),
        "-H" => flag("hold"),
        "-r" => flag("requeue"),
        "-rn" => flag("no-requeue"),
        _ => None,
    }
}

/// `name[1-10]` also makes the job an array.
fn lsf_job_name(value: &str) -> Translation {
    let Some(bracket) = value.find('[') else {
        return valued("job-name", value);
    };
    let (name, indices) = value.split_at(bracket);
    Some([valued("job-name", name)?, valued("array", indices)?].concat())
}

#[cfg(test)]
mod tests {
    fn translate(header: &str) -> (String, Vec<String>) {
        let mut hints = Vec::new();
        let options = super::translate(header.as_bytes(), &mut hints);
        let pairs = options
            .iter()
            .map(|given| format!("{}={} ", given.long, given.text()));
        (pairs.collect(), hints)
    }

    #[test]
    fn known_options_are_translated_and_others_named() {
        let (options, hints) =
            translate("#PBS -V -l nodes=2:ppn=3,arch=x,walltime=90 -m be\n#BSUB -W 1:30 -J a[1-3]");
        let expected = "nodes=2 ntasks-per-node=3 time=0:90 mail-type=BEGIN,END \
                        time=1:30:00 job-name=a array=[1-3] ";
        assert_eq!(options, expected);
        assert_eq!(
            hints,
            ["line 1: #PBS -l arch=x is ignored: sbatch has nothing like it"]
        );
    }
}
