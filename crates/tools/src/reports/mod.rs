//! The reports that the command prints with `--json`, and that bindings read. Each field's name is its JSON key.
//!
//! The reports of diff and verify are public API, and are in those modules.

mod check;
mod inspect;
mod ops;
mod profile;

pub use check::CheckReport;
pub use inspect::{InspectReport, PortReport, TensorReport};
pub use ops::{NeededOperators, SupportedOperators};
pub use profile::{Cost, ProfileReport};
pub use sardonyx_data::to_json;
pub use sardonyx_graph::domain_name;

pub use crate::ranking::{Class, Labels, Ranking};
pub use crate::verify::as_real;
