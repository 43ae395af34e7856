//! Structural graph utilities that do not depend on what operators compute.

mod functions;
mod names;
mod order;
mod prune;
mod rename;

pub use functions::{as_function_body, as_graph, called_functions, drop_uncalled, inline_functions};
pub use names::{Names, separate_node_names, separate_scopes};
pub use order::sort_nodes;
pub use prune::{elide_identities, prune};
pub use rename::{Renaming, rename, rename_everywhere, rename_in_node, splice};
