//! Compiles a tree ensemble into a flat array of nodes, each of which tests a range of integer keys.

use std::collections::BTreeMap;

use sardonyx_tensor::{Result, bail, ensure};

use super::{Branch, Feature, Forest, Link, Node, Test, Tree, Votes};

/// A branch that asks whether a key lies in `low..=high`.
#[derive(Clone, Copy)]
struct Split {
    feature: u32,
    low: u64,
    high: u64,
    /// The child for keys inside the range, and the child for keys outside it.
    children: [Link; 2],
}

impl<F: Feature> Forest<F> {
    /// Trees may share branches and leaves. Every link must refer to an existing branch or leaf.
    pub fn new(branches: Vec<Branch>, roots: &[Link], votes: Votes) -> Result<Self> {
        let most_nodes = branches.len().saturating_mul(4).saturating_add(roots.len());
        ensure!(u32::try_from(most_nodes).is_ok(), "its trees have too many nodes");
        let splits = splits::<F>(branches);
        let mut columns: BTreeMap<u32, u32> = BTreeMap::new();
        splits.iter().for_each(|split| _ = columns.insert(split.feature, 0));
        columns.values_mut().zip(0..).for_each(|(column, index)| *column = index);

        // The children of split `n` are the nodes `2n` and `2n + 1`, and the roots come after them all.
        let links = splits.iter().flat_map(|split| split.children).chain(roots.iter().copied());
        let mut nodes = Vec::with_capacity(2 * splits.len() + roots.len());
        nodes.extend(links.zip(0..).map(|(link, place)| {
            let (low, span, column, children) = match link {
                Link::Leaf(leaf) => (leaf.into(), u64::MAX, 0, place),
                Link::Branch(index) => {
                    let Split { feature, low, high, .. } = splits[index as usize];
                    let (low, span) = high.checked_sub(low).map_or((u64::MAX, 0), |span| (low, span));
                    (low, span, columns[&feature], 2 * index)
                }
            };
            Node { low: F::truncate(low), span: F::truncate(span), column, children }
        }));
        let places = 2 * splits.len() as u32..;
        let trees = depths(&splits, roots)?
            .into_iter()
            .zip(places)
            .map(|(depth, root)| Tree { root, depth })
            .collect();
        let features = if columns.is_empty() { vec![0] } else { columns.into_keys().collect() };
        let leaves = votes.starts.windows(2).map(|ends| &votes.targets[ends[0] as usize..ends[1] as usize]);
        let votes_of_all = votes
            .starts
            .get(1)
            .copied()
            .filter(|&count| leaves.clone().all(|targets| targets.iter().copied().eq(0..count)));
        let votes_of_all = votes_of_all.map(|count| count as usize);
        Ok(Self { nodes, trees, features, votes, votes_of_all })
    }
}

/// Converts each branch to a range test with the same index. Any extra splits are appended.
fn splits<F: Feature>(branches: Vec<Branch>) -> Vec<Split> {
    let (count, mut added) = (branches.len(), Vec::new());
    let split = |Branch { feature, test, threshold, if_missing, yes, no }| {
        let nearest = F::from_f64(threshold);
        let (key, rounded): (u64, _) = (nearest.key().into(), nearest.to_f64());
        let (at_most, below) = (key - u64::from(rounded > threshold), key - u64::from(rounded >= threshold));
        // The range of keys over which the test has one outcome, and that outcome.
        let (low, high, outcome) = match test {
            _ if threshold.is_nan() => (1, 0, test != Test::NotEqual),
            Test::AtMost | Test::Greater => (1, at_most, test == Test::AtMost),
            Test::Less | Test::AtLeast => (1, below, test == Test::Less),
            Test::Equal | Test::NotEqual => (below + 1, at_most, test == Test::Equal),
        };
        let mut split = Split { feature, low, high, children: if outcome { [yes, no] } else { [no, yes] } };
        if if_missing == outcome && low == 1 {
            split.low = 0;
        } else if if_missing == outcome {
            // NaN and a single number do not form one range of keys, so the test takes two splits.
            added.push(Split { low: 0, high: 0, ..split });
            split.children[1] = Link::Branch((count + added.len() - 1) as u32);
        }
        split
    };
    let mut splits: Vec<Split> = branches.into_iter().map(split).collect();
    splits.append(&mut added);
    splits
}

/// The depth of each tree. A cycle is an error.
fn depths(splits: &[Split], roots: &[Link]) -> Result<Vec<u32>> {
    const UNSEEN: u32 = 0;
    const ON_PATH: u32 = u32::MAX;
    let (mut depths, mut path) = (vec![UNSEEN; splits.len()], Vec::new());
    let depth_of = |link: Link, depths: &[u32]| match link {
        Link::Leaf(_) => 0,
        Link::Branch(index) => depths[index as usize],
    };
    let branch = |link: Link| if let Link::Branch(index) = link { Some(index as usize) } else { None };
    for root in roots.iter().filter_map(|&root| branch(root)) {
        path.push(root);
        while let Some(&current) = path.last() {
            depths[current] = ON_PATH;
            let children = splits[current].children;
            match children
                .into_iter()
                .filter_map(branch)
                .find(|&child| matches!(depths[child], UNSEEN | ON_PATH))
            {
                Some(child) if depths[child] == ON_PATH => bail!(Invalid, "one of its trees has a cycle"),
                Some(child) => path.push(child),
                None => {
                    depths[current] = 1 + depth_of(children[0], &depths).max(depth_of(children[1], &depths));
                    path.pop();
                }
            }
        }
    }
    Ok(roots.iter().map(|&root| depth_of(root, &depths)).collect())
}
