//! Holds back a step's nodes until all have connected, if any of them might refuse its binding.
//!
//! Only a node knows whether a map or a mask of CPUs fits its share. A node that refuses never
//! connects. The others then start no task, because srun has not welcomed them.

use crate::step_io::Connection;

pub enum Gate {
    /// Each connection passes at once.
    Open,
    /// Connections are held until there is one from each node.
    Holding {
        node_count: usize,
        held: Vec<Connection>,
    },
    /// The step ended before all had connected, so none passes.
    Closed,
}

impl Gate {
    pub fn holding(node_count: usize) -> Self {
        Self::Holding {
            node_count,
            held: Vec::new(),
        }
    }

    /// Takes a new connection, and returns those that may be welcomed now.
    pub fn pass(&mut self, connection: Connection) -> Vec<Connection> {
        match self {
            Self::Open => vec![connection],
            Self::Closed => Vec::new(),
            Self::Holding { node_count, held } => {
                held.push(connection);
                if held.len() < *node_count {
                    return Vec::new();
                }
                let all = std::mem::take(held);
                *self = Self::Open;
                all
            }
        }
    }

    /// Hangs up on the nodes that are held, which makes each end its part of the step.
    pub fn close_if_holding(&mut self) {
        if let Self::Holding { .. } = self {
            *self = Self::Closed;
        }
    }
}
