use super::*;
use crate::Threads;
use crate::testing::noise;

const WIDTH: usize = 5;
const TARGETS: usize = 3;
const LEAVES: usize = 50;

/// Few enough that features often equal thresholds. Some are no float32.
const VALUES: [f64; 12] = [
    f64::NAN,
    f64::NEG_INFINITY,
    -1e300,
    -1.0,
    -1e-300,
    -0.0,
    0.0,
    0.1,
    0.1f32 as f64,
    0.7,
    1e300,
    f64::INFINITY,
];

fn leaf_of(branches: &[Branch], mut link: Link, row: &[f64]) -> usize {
    loop {
        let branch = match link {
            Link::Leaf(leaf) => return leaf as usize,
            Link::Branch(index) => branches[index as usize],
        };
        let x = row[branch.feature as usize];
        let holds = match branch.test {
            _ if x.is_nan() => branch.if_missing,
            Test::AtMost => x <= branch.threshold,
            Test::Less => x < branch.threshold,
            Test::AtLeast => x >= branch.threshold,
            Test::Greater => x > branch.threshold,
            Test::Equal => x == branch.threshold,
            Test::NotEqual => x != branch.threshold,
        };
        link = if holds { branch.yes } else { branch.no };
    }
}

fn check<F: Feature>(aggregate: Aggregate, combine: fn(f64, f64) -> f64) {
    use Test::*;
    let mut numbers = noise(20_000, 3).into_iter();
    let mut below = |limit: usize| ((numbers.next().unwrap() + 1.0) / 2.0 * limit as f32) as usize % limit;
    let mut branches = Vec::new();
    for index in 0..400 {
        // Links lead a little way back, which gives deep trees that share branches.
        let [yes, no] = [(); 2].map(|()| match below(12) {
            back @ 1.. if back <= index => Link::Branch((index - back) as u32),
            _ => Link::Leaf(below(LEAVES) as u32),
        });
        let test = [AtMost, Less, AtLeast, Greater, Equal, NotEqual][below(6)];
        let (feature, threshold) = (1 + below(WIDTH - 1) as u32, VALUES[below(VALUES.len())]);
        branches.push(Branch { feature, test, threshold, if_missing: below(2) == 0, yes, no });
    }
    let roots: Vec<_> = (0..400).step_by(21).map(Link::Branch).chain([Link::Leaf(7)]).collect();
    let votes = Votes {
        starts: (0..=LEAVES as u32).map(|leaf| leaf * 3 / 4).collect(),
        targets: (0..LEAVES).map(|_| below(TARGETS) as u32).collect(),
        weights: noise(LEAVES, 4).into_iter().map(f64::from).collect(),
    };
    let rows: Vec<F> = (0..1203 * WIDTH).map(|_| F::from_f64(VALUES[below(VALUES.len())])).collect();

    let mut expected = Vec::new();
    for row in rows.chunks(WIDTH) {
        let row: Vec<f64> = row.iter().map(|x| x.to_f64()).collect();
        let leaves = roots.iter().map(|&root| leaf_of(&branches, root, &row));
        let cast = leaves.flat_map(|leaf| votes.starts[leaf] as usize..votes.starts[leaf + 1] as usize);
        expected.extend((0..TARGETS as u32).map(|target| {
            let for_target = cast.clone().filter(|&vote| votes.targets[vote] == target);
            for_target.map(|vote| votes.weights[vote]).reduce(combine).unwrap_or(0.0)
        }));
    }
    let forest = Forest::<F>::new(branches, &roots, votes).unwrap();
    for threads in [Threads::ONE, Threads::up_to(0)] {
        let mut scores = vec![7.0; expected.len()];
        forest.score(threads, aggregate, (&rows, WIDTH), (&mut scores, TARGETS)).unwrap();
        assert!(scores == expected, "{aggregate:?} of {} on {threads:?}", F::DTYPE);
    }
}

#[test]
fn matches_a_plain_walk_exactly() {
    check::<f32>(Aggregate::Sum, |a, b| a + b);
    check::<f64>(Aggregate::Sum, |a, b| a + b);
    check::<f32>(Aggregate::Min, f64::min);
    check::<f64>(Aggregate::Max, f64::max);
}

#[test]
fn refuses_a_cycle() {
    let to = |yes| Branch {
        feature: 0,
        test: Test::Less,
        threshold: 0.0,
        if_missing: false,
        yes,
        no: Link::Leaf(0),
    };
    let votes = Votes { starts: vec![0, 0], targets: Vec::new(), weights: Vec::new() };
    let error = Forest::<f32>::new(vec![to(Link::Branch(1)), to(Link::Branch(0))], &[Link::Branch(0)], votes);
    assert_eq!(error.unwrap_err().message(), "one of its trees has a cycle");
}
