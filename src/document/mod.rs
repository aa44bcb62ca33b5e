//! YAML and JSON that people write, read strictly and with a position for everything that is wrong.

mod findings;
mod reader;
mod tree;

pub(crate) use findings::{Diagnostic, Finding, Findings, Severity, closest, misspelt};
pub(crate) use reader::{Error, Reader, fields_of};
pub(crate) use tree::{MAX_BYTES, Node, Position, Value, parse};
