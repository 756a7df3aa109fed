//! The keys of a line of gres.conf. `load/gres.rs` turns the lines into each node's devices.

use slalom_model::{GresRequest, IndexSet, SyntaxError, hostlist};

use super::row::{Key, field, setter, word};
use super::table::Table;

type Row = Key<GresLine>;

/// What one line of gres.conf says.
#[derive(Default)]
pub(crate) struct GresLine {
    /// Empty means every node.
    pub nodes: Vec<String>,
    pub name: Option<String>,
    /// `Type`.
    pub kind: Option<String>,
    /// For each device, its files. Only `MultipleFiles` gives a device more than one.
    pub device_files: Vec<Vec<String>>,
    pub count: Option<u64>,
    /// The cores that are near the devices.
    pub cores: IndexSet,
    pub auto_detect: Option<bool>,
    /// The variables that tell a job its devices, if `Flags` chooses them.
    pub variables: Option<Vec<String>>,
    /// `Flags=env_uuid`.
    pub is_named_by_uuid: bool,
}

const LINKS: &str = "GPUs are chosen without regard to the links between them";
const VENDORS: &str = "only NVIDIA's and AMD's GPUs are found; list these with File=";

pub(crate) const GRES: Table<GresLine> = Table {
    location: "gres.conf",
    has_default_lines: false,
    sections: &[KEYS],
};

const KEYS: &[Row] = &[
    field!("NodeName", nodes, hostlist::expand),
    field!("Name", name),
    field!("Type", kind),
    setter!("File", device_files, one_device_for_each_file),
    setter!("Files", device_files, one_device_for_each_file),
    setter!("MultipleFiles", device_files, one_device_with_all_files),
    setter!("Count", count, parse_count),
    Row::choice("AutoDetect", DETECTORS),
    setter!("CPUs", cores, parse_cores),
    setter!("Cores", cores, parse_cores),
    Row::unsupported("Link", LINKS),
    Row::unsupported("Links", LINKS),
    Row::choice("Flags", FLAGS),
];

const DETECTORS: &[Row] = &[
    word!("off", auto_detect = Some(false)),
    word!("nvml", auto_detect = Some(true)),
    word!("nvidia", auto_detect = Some(true)),
    word!("rsmi", auto_detect = Some(true)),
    word!("full", auto_detect = Some(true)),
    Row::unsupported("oneapi", VENDORS),
    Row::unsupported("nrt", VENDORS),
];

#[rustfmt::skip]
const FLAGS: &[Row] = &[
    Row::honoured("nvidia_gpu_env", |line, _| add_variable(line, "CUDA_VISIBLE_DEVICES")),
    Row::honoured("amd_gpu_env", |line, _| add_variable(line, "ROCR_VISIBLE_DEVICES")),
    Row::honoured("intel_gpu_env", |line, _| add_variable(line, "ZE_AFFINITY_MASK")),
    Row::honoured("opencl_env", |line, _| add_variable(line, "GPU_DEVICE_ORDINAL")),
    word!("env_uuid", is_named_by_uuid = true),
    word!("no_gpu_env", variables = Some(Vec::new())),
    Row::not_needed("CountOnly", "no resource needs a plugin"),
    Row::not_needed("all_sharing", "any number of a node's GPUs can be shared at once"),
    Row::unsupported("one_sharing", "any number of a node's GPUs can be shared at once"),
    Row::unsupported("explicit", "a job that takes a whole node gets all its devices"),
];

fn add_variable(line: &mut GresLine, variable: &str) -> Result<(), SyntaxError> {
    let variables = line.variables.get_or_insert_default();
    variables.push(variable.to_owned());
    Ok(())
}

fn one_device_for_each_file(text: &str) -> Result<Vec<Vec<String>>, SyntaxError> {
    let files = hostlist::expand(text)?;
    Ok(files.into_iter().map(|file| vec![file]).collect())
}

fn one_device_with_all_files(text: &str) -> Result<Vec<Vec<String>>, SyntaxError> {
    Ok(vec![hostlist::expand(text)?])
}

fn parse_cores(text: &str) -> Result<IndexSet, SyntaxError> {
    text.trim_matches(['[', ']']).parse()
}

/// A count is written as in a request, so it is parsed as the end of one.
fn parse_count(text: &str) -> Result<Option<u64>, SyntaxError> {
    match format!("name:type:{text}").parse::<GresRequest>() {
        Ok(request) => Ok(Some(request.count)),
        Err(_) => Err(SyntaxError::not(text, "a count such as 4 or 10G")),
    }
}
