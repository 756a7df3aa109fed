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
    /// Every option is one letter, so a value may follow it without a blank: `-lnodes=2`.
    joins_values: bool,
    /// Takes an option's name and value.
    translate: fn(&str, &str) -> Translation,
}

const DIALECTS: [Dialect; 2] = [
    Dialect {
        marker: "#PBS",
        flags: &["-h", "-V", "-I", "-X", "-z", "-f", "-n"],
        lists: &["-l"],
        joins_values: true,
        translate: pbs,
    },
    Dialect {
        marker: "#BSUB",
        flags: &["-x", "-B", "-N", "-H", "-r", "-rn", "-K", "-I"],
        lists: &[],
        joins_values: false,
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
        while let Some(mut name) = words.next() {
            if self.flags.contains(&name.as_str()) {
                pairs.push((name, String::new()));
                continue;
            }
            let value = if self.joins_values && name.len() > 2 && name.is_char_boundary(2) {
                name.split_off(2)
            } else {
                words.next().unwrap_or_default()
            };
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
        ("-a", _) => valued("begin", &pbs_start_time(value)?),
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

/// `hhmm` or `CCYYMMDDhhmm`, or else a time as sbatch takes it.
fn pbs_start_time(text: &str) -> Option<String> {
    if !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(text.to_owned());
    }
    let (date, clock) = text.split_at(text.len().checked_sub("hhmm".len())?);
    let clock = format!("{}:{}", &clock[..2], &clock[2..]);
    match date.len() {
        0 => Some(clock),
        8 => Some(format!(
            "{}-{}-{}T{clock}",
            &date[..4],
            &date[4..6],
            &date[6..]
        )),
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
        "cput" | "pcput" if value.contains(':') => valued("time", value),
        "mppnodes" => valued("nodelist", value),
        "proc" => valued("constraint", value),
        "nodes" => pbs_nodes(value),
        "select" => pbs_select(value),
        _ => None,
    }
}

/// Torque's `2:ppn=8+n7:ppn=4`. Each part between `+` is a count or a name, and then what each of
/// those nodes has.
fn pbs_nodes(list: &str) -> Translation {
    let mut options = Vec::new();
    let mut names = Vec::new();
    // For each part, its nodes and the tasks on each of them.
    let mut parts: Vec<(u32, Option<u32>)> = Vec::new();
    for part in list.split('+') {
        for (position, item) in part.split(':').enumerate() {
            if let Some(tasks) = item.strip_prefix("ppn=") {
                parts.last_mut()?.1 = Some(tasks.parse().ok()?);
            } else if item.contains('=') {
                options.extend(pbs_resource(item)?);
            } else if position > 0 {
                options.extend(valued("constraint", item)?);
            } else if let Ok(count) = item.parse() {
                parts.push((count, None));
            } else {
                names.push(item);
                parts.push((1, None));
            }
        }
    }
    if !names.is_empty() {
        options.extend(valued("nodelist", &names.join(","))?);
    }
    if parts.len() > names.len() {
        let nodes: u64 = parts.iter().map(|(nodes, _)| u64::from(*nodes)).sum();
        options.extend(valued("nodes", &nodes.to_string())?);
    }
    // A part that does not say has as many tasks on a node as the first that does.
    if let Some(usual) = parts.iter().find_map(|(_, tasks)| *tasks) {
        let mut total = 0_u32;
        for (nodes, tasks) in parts {
            total = total.checked_add(nodes.checked_mul(tasks.unwrap_or(usual))?)?;
        }
        options.extend(valued("ntasks", &total.to_string())?);
    }
    Some(options)
}

/// PBS Pro's `2:ncpus=8:mpiprocs=4`, in which a node's tasks share its CPUs.
fn pbs_select(chunk: &str) -> Translation {
    let mut items = chunk.split(':');
    let node_count: u32 = items.next()?.parse().ok()?;
    let mut options = valued("nodes", &node_count.to_string())?;
    let count_of = |key: &str| {
        let mut items = chunk.split(':');
        items.find_map(|item| item.strip_prefix(key)?.parse::<u32>().ok())
    };
    if let (Some(cpus), Some(tasks)) = (count_of("ncpus="), count_of("mpiprocs="))
        && cpus > tasks
        && cpus.is_multiple_of(tasks)
    {
        options.extend(valued("cpus-per-task", &(cpus / tasks).to_string())?);
    }
    for item in items {
        options.extend(pbs_resource(item)?);
    }
    Some(options)
}

fn lsf(name: &str, value: &str) -> Translation {
    let file = || value.replace("%J", "%j").replace("%I", "%a");
    match name {
        "-cwd" | "-c" => valued("chdir", value),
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
    fn the_parts_of_a_list_of_nodes_add_up() {
        for (list, expected) in [
            ("1+1+1", "nodes=3 "),
            ("n2+n4", "nodelist=n2,n4 "),
            ("n1+2", "nodelist=n1 nodes=3 "),
            ("2+ppn=2", "nodes=2 ntasks=4 "),
            ("1:ppn=2+2:ppn=3", "nodes=3 ntasks=8 "),
            ("2:ib:gpus=1", "constraint=ib gpus-per-node=1 nodes=2 "),
        ] {
            assert_eq!(translate(&format!("#PBS -lnodes={list}")).0, expected);
        }
    }

    #[test]
    fn known_options_are_translated_and_others_named() {
        let (options, hints) =
            translate("#PBS -V -l nodes=2:ppn=3,arch=x,walltime=90 -m be\n#BSUB -W 1:30 -J a[1-3]");
        let expected = "nodes=2 ntasks=6 time=0:90 mail-type=BEGIN,END \
                        time=1:30:00 job-name=a array=[1-3] ";
        assert_eq!(options, expected);
        assert_eq!(
            hints,
            ["line 1: #PBS -l arch=x is ignored: sbatch has nothing like it"]
        );
    }
}
