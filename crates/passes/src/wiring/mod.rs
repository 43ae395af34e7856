//! Structural graph utilities that do not depend on what operators compute.

mod dead_code;
mod functions;
mod names;
mod order;
mod rename;

pub use dead_code::{elide_identities, eliminate_dead_code};
pub use functions::{
    as_function_body, as_graph, called_functions, densify_weights, drop_uncalled, inline_functions,
};
pub use names::{Names, uniquify_node_names, uniquify_value_names, why_unavailable};
pub use order::topological_sort;
pub use rename::{Renaming, rename, rename_everywhere, rename_in_node, splice};
