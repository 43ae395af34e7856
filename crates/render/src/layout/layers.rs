/// Layer assignment, the first phase of the Sugiyama layout. Every edge that closes no cycle leads to a later layer.
///
/// Each of the `count` boxes is placed as low as its consumers allow, so that a side chain is next to the node that
/// needs it. A box with no consumers is placed right below its producers.
pub fn layers(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let mut users = vec![Vec::new(); count];
    edges.iter().for_each(|&(from, to)| users[from].push(to));
    let order = topological_order(&users);
    let mut ranks = vec![0; count];
    order.iter().enumerate().for_each(|(rank, &index)| ranks[index] = rank);
    users.iter_mut().enumerate().for_each(|(from, users)| users.retain(|&to| ranks[to] > ranks[from]));

    let push_down = |layers: &mut [usize]| {
        for &from in &order {
            users[from].iter().for_each(|&to| layers[to] = layers[to].max(layers[from] + 1));
        }
    };
    let mut layers = vec![0; count];
    push_down(&mut layers);
    // A sink must not hold up a box that has other consumers. The sink moves down with that box instead.
    for &from in order.iter().rev() {
        let inner = users[from].iter().filter(|&&to| !users[to].is_empty());
        let highest = inner.map(|&to| layers[to]).min().or(users[from].iter().map(|&to| layers[to]).min());
        layers[from] = highest.map_or(layers[from], |layer| layer - 1);
    }
    push_down(&mut layers);
    layers
}

/// Topological sort (Kahn's algorithm). A cycle is broken at the first remaining box.
pub fn topological_order(users: &[Vec<usize>]) -> Vec<usize> {
    let mut waits = vec![0usize; users.len()];
    users.iter().flatten().for_each(|&to| waits[to] += 1);
    let mut order: Vec<usize> = (0..users.len()).filter(|&index| waits[index] == 0).collect();
    let mut candidates = 0..users.len();
    for next in 0..users.len() {
        if next == order.len() {
            order.extend(candidates.find(|&index| waits[index] > 0).inspect(|&index| waits[index] = 0));
        }
        for &to in &users[order[next]] {
            if waits[to] == 1 {
                order.push(to);
            }
            waits[to] = waits[to].saturating_sub(1);
        }
    }
    order
}
