//! The keys of a line of gres.conf.

use slalom_model::{GresRequest, SyntaxError, hostlist};

use crate::table::{Key, Table, field, setter};
use crate::value::Form;

#[derive(Default)]
pub(crate) struct GresLine {
    /// Empty means every node.
    pub nodes: Vec<String>,
    pub name: Option<String>,
    pub kind: Option<String>,
    pub files: Vec<String>,
    pub count: Option<u64>,
}

type Row = Key<GresLine>;

const AFFINITY: &str = "GPUs are chosen without regard to CPUs or links";

pub(crate) const GRES: Table<GresLine> = Table { place: "gres.conf", has_defaults: false, sections: &[KEYS] };

const KEYS: &[Row] = &[
    field!("NodeName", nodes, hostlist::expand),
    field!("Name", name),
    field!("Type", kind),
    field!("File", files, hostlist::expand),
    field!("Files", files, hostlist::expand),
    // All of its files make up one device.
    field!("MultipleFiles", files, |text| Ok(hostlist::expand(text)?.into_iter().take(1).collect())),
    setter!("Count", count, count),
    Row::not_needed("AutoDetect", "a node has the devices that its Gres= names")
        .form(Form::Words(&["off", "nvml", "nvidia", "rsmi", "oneapi", "nrt", "full"])),
    Row::unsupported("Cores", AFFINITY),
    Row::unsupported("CPUs", AFFINITY),
    Row::unsupported("Link", AFFINITY),
    Row::unsupported("Links", AFFINITY),
    Row::unsupported("Flags", "devices have no such options"),
];

fn count(text: &str) -> Result<Option<u64>, SyntaxError> {
    let request = format!("name:type:{text}").parse::<GresRequest>();
    request.map(|request| Some(request.count)).map_err(|_| SyntaxError::not(text, "a count such as 4 or 10G"))
}
