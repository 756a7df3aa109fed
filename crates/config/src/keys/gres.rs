//! The keys of a line of gres.conf.

use slalom_model::{GresRequest, IndexSet, SyntaxError, hostlist};

use crate::keys::table::{Key, Table, field, setter, word};

#[derive(Default)]
pub(crate) struct GresLine {
    /// Empty means every node.
    pub nodes: Vec<String>,
    pub name: Option<String>,
    pub kind: Option<String>,
    /// The files of each device.
    pub files: Vec<Vec<String>>,
    pub count: Option<u64>,
    pub cores: IndexSet,
    pub detects: Option<bool>,
    pub variables: Option<Vec<String>>,
}

type Row = Key<GresLine>;

const LINKS: &str = "GPUs are chosen without regard to the links between them";
const VENDORS: &str = "only NVIDIA's and AMD's GPUs are found; list these with File=";

pub(crate) const GRES: Table<GresLine> = Table {
    place: "gres.conf",
    has_defaults: false,
    sections: &[KEYS],
};

const KEYS: &[Row] = &[
    field!("NodeName", nodes, hostlist::expand),
    field!("Name", name),
    field!("Type", kind),
    setter!("File", files, one_each),
    setter!("Files", files, one_each),
    setter!("MultipleFiles", files, |text| Ok(vec![hostlist::expand(
        text
    )?])),
    setter!("Count", count, count),
    Row::choice("AutoDetect", DETECTORS),
    setter!("CPUs", cores, cores),
    setter!("Cores", cores, cores),
    Row::unsupported("Link", LINKS),
    Row::unsupported("Links", LINKS),
    Row::choice("Flags", FLAGS),
];

const DETECTORS: &[Row] = &[
    word!("off", detects = Some(false)),
    word!("nvml", detects = Some(true)),
    word!("nvidia", detects = Some(true)),
    word!("rsmi", detects = Some(true)),
    word!("full", detects = Some(true)),
    Row::unsupported("oneapi", VENDORS),
    Row::unsupported("nrt", VENDORS),
];

const FLAGS: &[Row] = &[
    Row::honoured("nvidia_gpu_env", |line, _| {
        name_in(line, "CUDA_VISIBLE_DEVICES")
    }),
    Row::honoured("amd_gpu_env", |line, _| {
        name_in(line, "ROCR_VISIBLE_DEVICES")
    }),
    Row::honoured("intel_gpu_env", |line, _| name_in(line, "ZE_AFFINITY_MASK")),
    Row::honoured("opencl_env", |line, _| name_in(line, "GPU_DEVICE_ORDINAL")),
    word!("no_gpu_env", variables = Some(Vec::new())),
    Row::not_needed("CountOnly", "no resource needs a plugin"),
    Row::not_needed(
        "all_sharing",
        "any number of a node's GPUs can be shared at once",
    ),
    Row::unsupported(
        "one_sharing",
        "any number of a node's GPUs can be shared at once",
    ),
    Row::unsupported(
        "explicit",
        "a job that takes a whole node gets all its devices",
    ),
];

fn name_in(line: &mut GresLine, variable: &str) -> Result<(), SyntaxError> {
    line.variables
        .get_or_insert_default()
        .push(variable.to_owned());
    Ok(())
}

fn one_each(text: &str) -> Result<Vec<Vec<String>>, SyntaxError> {
    Ok(hostlist::expand(text)?
        .into_iter()
        .map(|file| vec![file])
        .collect())
}

fn cores(text: &str) -> Result<IndexSet, SyntaxError> {
    text.trim_matches(['[', ']']).parse()
}

fn count(text: &str) -> Result<Option<u64>, SyntaxError> {
    let request = format!("name:type:{text}").parse::<GresRequest>();
    request
        .map(|request| Some(request.count))
        .map_err(|_| SyntaxError::not(text, "a count such as 4 or 10G"))
}
