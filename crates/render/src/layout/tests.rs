use super::*;

const BOX: Extent = Extent { left: 30.0, right: 50.0, height: 20.0 };

fn laid_out(count: usize, pairs: &[(usize, usize)]) -> (Vec<usize>, Vec<Edge>, Layout) {
    let layers = layers(count, pairs);
    let forward = pairs.iter().filter(|&&(from, to)| layers[from] < layers[to]);
    let edges: Vec<_> = forward.map(|&(from, to)| Edge { from, to, weight: 1.0 }).collect();
    let layout = arrange(&vec![BOX; count], &layers, &edges);
    (layers, edges, layout)
}

#[test]
fn nothing_overlaps_in_random_graphs_with_or_without_cycles() {
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, has_cycles) = (random.usize(1..40), seed % 2 == 1);
        let pairs = (0..random.usize(..2 * count)).map(|_| (random.usize(..count), random.usize(..count)));
        let pairs: Vec<_> = pairs.filter(|(from, to)| has_cycles || from < to).collect();
        let (layers, edges, layout) = laid_out(count, &pairs);
        assert!(has_cycles || edges.len() == pairs.len(), "seed {seed}");

        let boxes = layers.iter().zip(&layout.xs).map(|(&layer, x)| (layer, x - BOX.left, x + BOX.right));
        let mut spans: Vec<_> = boxes.collect();
        for (edge, route) in edges.iter().zip(&layout.routes) {
            assert_eq!(layers[edge.from] + route.len() + 1, layers[edge.to]);
            spans.extend((layers[edge.from] + 1..).zip(route).map(|(layer, &x)| (layer, x, x)));
        }
        spans.sort_by(|a, b| a.partial_cmp(b).unwrap());
        assert!(spans.iter().all(|span| span.1 >= 0.0 && span.2 <= layout.width), "seed {seed}");
        assert!(spans.windows(2).all(|two| two[0].0 < two[1].0 || two[0].2 < two[1].1), "seed {seed}");
    }
}

#[test]
fn a_very_long_chain_with_shortcuts_is_straight() {
    const COUNT: usize = 100_000;
    let shortcuts = (4..COUNT).step_by(4).map(|to| (to - 4, to));
    let pairs: Vec<_> = (1..COUNT).map(|to| (to - 1, to)).chain(shortcuts).collect();
    let (_, _, layout) = laid_out(COUNT, &pairs);
    assert!(layout.xs.iter().all(|&x| x == layout.xs[0]));
    assert!(layout.width < 120.0);
}

#[test]
fn a_side_chain_lies_next_to_its_user() {
    assert_eq!(layers(6, &[(0, 1), (1, 2), (2, 3), (3, 5), (4, 3)]), [0, 1, 2, 3, 2, 4]);
}
