use crate::prelude::*;

/// Puts each node after those that it depends on, and otherwise keeps their order.
///
/// If they form a cycle, this fails and leaves them as they were.
pub fn sort_nodes(nodes: &mut Vec<Node>) -> Result<()> {
    let order = order_of(nodes)?;
    if !order.is_sorted() {
        let mut unplaced: Vec<_> = nodes.drain(..).map(Some).collect();
        nodes.extend(order.into_iter().filter_map(|position| unplaced[position].take()));
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Waiting,
    Placed,
}

fn order_of(nodes: &[Node]) -> Result<Vec<usize>> {
    // Of two definitions of one name, the first counts.
    let outputs = nodes.iter().enumerate().rev();
    let producers: HashMap<&str, usize> =
        outputs.flat_map(|(position, node)| node.named_outputs().map(move |name| (name, position))).collect();
    let (mut states, mut order) = (vec![State::Unseen; nodes.len()], Vec::with_capacity(nodes.len()));
    let mut pending: Vec<_> = (0..nodes.len()).rev().map(|position| (position, false)).collect();
    while let Some((position, inputs_placed)) = pending.pop() {
        match states[position] {
            _ if inputs_placed => {
                states[position] = State::Placed;
                order.push(position);
            }
            State::Unseen => {
                states[position] = State::Waiting;
                pending.push((position, true));
                let sources = nodes[position].used_names().filter_map(|name| producers.get(name));
                pending.extend(sources.map(|&source| (source, false)));
            }
            State::Waiting => bail!(Invalid, "{} depends on its own output", nodes[position]),
            State::Placed => {}
        }
    }
    Ok(order)
}
