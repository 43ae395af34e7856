//! Topological sort.

use crate::prelude::*;

/// Sorts nodes in topological order, and otherwise keeps their order. On a cycle, fails and leaves them unchanged.
pub fn topological_sort(nodes: &mut Vec<Node>) -> Result<()> {
    let (order, cycle) = UseDef::new(nodes).sorted(0..nodes.len());
    if let Some(position) = cycle {
        bail!(Invalid, "{} depends on its own output", nodes[position]);
    }
    if !order.is_sorted() {
        let mut unplaced: Vec<_> = nodes.drain(..).map(Some).collect();
        nodes.extend(order.into_iter().filter_map(|position| unplaced[position].take()));
    }
    Ok(())
}
