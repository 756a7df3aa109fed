//! The network, as topology.conf describes it.

use minicbor::{Decode, Encode};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Switch {
    #[n(0)]
    pub name: String,
    /// Zero for a leaf, to which nodes are connected.
    #[n(1)]
    pub level: u32,
    #[n(2)]
    pub link_speed: u32,
    /// All the nodes below it, in natural order.
    #[n(3)]
    pub nodes: Vec<String>,
    /// The switches directly below it.
    #[n(4)]
    pub switches: Vec<String>,
}

/// `--switches`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct SwitchLimit {
    /// The most leaf switches that the job's nodes may be on.
    #[n(0)]
    pub count: u32,
    /// How long the job waits for such nodes. `None` is as long as the site allows.
    #[n(1)]
    pub wait_seconds: Option<u32>,
}

impl std::str::FromStr for SwitchLimit {
    type Err = crate::SyntaxError;

    /// `COUNT[@WAIT]`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (count, wait) = match text.split_once('@') {
            Some((count, wait)) => (count, Some(wait)),
            None => (text, None),
        };
        let count = count
            .parse()
            .map_err(|_| Self::Err::not(count, "a number of switches"))?;
        let wait = match wait {
            Some(wait) => crate::duration::parse_seconds(wait)?,
            None => None,
        };
        Ok(Self {
            count,
            wait_seconds: wait.map(|seconds| seconds.try_into().unwrap_or(u32::MAX)),
        })
    }
}
