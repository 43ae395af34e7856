//! The encoding of TreeEnsembleClassifier and TreeEnsembleRegressor, which identify a node by tree id and node id.

use std::ops::Range;

use sardonyx_kernels::forest::{Branch, Link, Test, Votes};

use super::{Description, TESTS, check_len, column, index_under, reals, routes_of_missing};
use crate::prelude::*;

/// Reads the trees. The leaf weights' attributes start with `prefix`, and each weight goes to one of `targets` scores.
pub fn read(node: &mut NodeReader, prefix: &str, targets: usize) -> Result<Description> {
    // The hit rates are only a performance hint.
    node.attribute("nodes_hitrates");
    node.attribute("nodes_hitrates_as_tensor");
    let tests = read_tests(node)?;
    let count = tests.len();
    let (trees, numbers) = (column(node, "nodes_treeids", count)?, column(node, "nodes_nodeids", count)?);
    let directory = Directory::new(trees, numbers)?;
    let children = [column(node, "nodes_truenodeids", count)?, column(node, "nodes_falsenodeids", count)?];
    let (features, thresholds) = (column(node, "nodes_featureids", count)?, reals(node, "nodes_values")?);
    check_len("nodes_values", thresholds.len(), count)?;
    let if_missing = routes_of_missing(node, count)?;

    let (mut branch_count, mut leaf_count) = (0, 0);
    let link = |test: &Option<Test>| match test {
        Some(_) => Link::Branch(post_increment(&mut branch_count)),
        None => Link::Leaf(post_increment(&mut leaf_count)),
    };
    let links: Vec<Link> = tests.iter().map(link).collect();
    let (mut branches, mut is_child) = (Vec::with_capacity(branch_count as usize), vec![false; count]);
    for (place, test) in tests.into_iter().enumerate() {
        let Some(test) = test else { continue };
        let [yes, no] = children.map(|children| -> Result<Link> {
            let child = directory.find(trees[place], children[place])?;
            is_child[child] = true;
            Ok(links[child])
        });
        let feature = index_under(usize::MAX, "nodes_featureids", features[place])?;
        let (threshold, if_missing) = (thresholds[place], if_missing(place));
        branches.push(Branch { feature, test, threshold, if_missing, yes: yes?, no: no? });
    }
    let roots = directory.roots(&is_child)?.into_iter().map(|root| links[root]).collect();
    let leaf_of = |tree, number| match links[directory.find(tree, number)?] {
        Link::Leaf(leaf) => Ok(Some(leaf)),
        Link::Branch(_) => Ok(None),
    };
    let votes = read_votes(node, prefix, targets, leaf_count as usize, leaf_of)?;
    let has_double_thresholds = node.attribute("nodes_values_as_tensor").is_some();
    Ok(Description { branches, roots, votes, has_double_thresholds })
}

fn post_increment(counter: &mut u32) -> u32 {
    std::mem::replace(counter, *counter + 1)
}

/// The test of each node. A leaf has none.
fn read_tests(node: &mut NodeReader) -> Result<Vec<Option<Test>>> {
    let Some(AttributeValue::Strings(modes)) = node.attribute("nodes_modes") else {
        bail!(Invalid, "it lacks the list of strings \"nodes_modes\"")
    };
    let test = |mode: &Vec<u8>| match TESTS.iter().find(|(name, _)| name.as_bytes() == mode) {
        None if mode != b"LEAF" => {
            bail!(Invalid, "one of its nodes has the mode {:?}", String::from_utf8_lossy(mode))
        }
        found => Ok(found.map(|(_, test)| *test)),
    };
    modes.iter().map(test).collect()
}

/// Reads the leaf weights. Some converters give weights to branch nodes too, and those are ignored.
fn read_votes(
    node: &mut NodeReader,
    prefix: &str,
    target_count: usize,
    leaf_count: usize,
    leaf_of: impl Fn(i64, i64) -> Result<Option<u32>>,
) -> Result<Votes> {
    let weights = reals(node, &format!("{prefix}_weights"))?;
    let names = ["treeids", "nodeids", "ids"].map(|name| format!("{prefix}_{name}"));
    let [trees, numbers, targets] = names.each_ref().map(|name| column(node, name, weights.len()));
    let (trees, numbers, targets) = (trees?, numbers?, targets?);
    let (mut order, mut starts) = (Vec::with_capacity(weights.len()), vec![0; leaf_count + 1]);
    for vote in 0..weights.len() {
        // With one target, ONNX Runtime takes only a leaf's first vote, and skl2onnx writes others that must not count.
        let counts = |leaf: &u32| target_count > 1 || starts[*leaf as usize + 1] == 0;
        if let Some(leaf) = leaf_of(trees[vote], numbers[vote])?.filter(counts) {
            order.push((leaf, vote as u32));
            starts[leaf as usize + 1] += 1;
        }
    }
    order.sort_unstable();
    (0..leaf_count).for_each(|leaf| starts[leaf + 1] += starts[leaf]);
    let votes = order.iter().map(|&(_, vote)| vote as usize);
    Ok(Votes {
        starts,
        targets: votes
            .clone()
            .map(|vote| index_under(target_count, &names[2], targets[vote]))
            .collect::<Result<_>>()?,
        weights: votes.map(|vote| weights[vote]).collect(),
    })
}

/// Maps a tree id and a node id to the node's index in the attribute lists.
struct Directory<'a> {
    numbers: &'a [i64],
    /// Node indices, sorted by tree id and then by node id.
    places: Vec<u32>,
    /// Each tree's id, and its range in `places`.
    trees: Vec<(i64, Range<usize>)>,
}

impl<'a> Directory<'a> {
    fn new(tree_of: &[i64], numbers: &'a [i64]) -> Result<Self> {
        let identity = |place: &u32| (tree_of[*place as usize], numbers[*place as usize]);
        let mut places: Vec<u32> = (0..numbers.len() as u32).collect();
        places.sort_unstable_by_key(identity);
        if let Some(pair) = places.windows(2).find(|pair| identity(&pair[0]) == identity(&pair[1])) {
            let (tree, number) = identity(&pair[0]);
            bail!(Invalid, "its tree {tree} has two nodes with the number {number}");
        }
        let (mut trees, mut start) = (Vec::new(), 0);
        for tree in places.chunk_by(|a, b| identity(a).0 == identity(b).0) {
            trees.push((identity(&tree[0]).0, start..start + tree.len()));
            start += tree.len();
        }
        Ok(Self { numbers, places, trees })
    }

    fn find(&self, tree: i64, number: i64) -> Result<usize> {
        let places = search(&self.trees, tree, |(tree, _)| *tree).map(|(_, part)| &self.places[part.clone()]);
        let place = places.and_then(|places| search(places, number, |&place| self.numbers[place as usize]));
        place
            .map(|&place| place as usize)
            .ok_or_else(|| err!(Invalid, "its tree {tree} has no node {number}"))
    }

    /// Each tree's root: its first node that is no other node's child.
    fn roots(&self, is_child: &[bool]) -> Result<Vec<usize>> {
        let root = |(tree, part): &(i64, Range<usize>)| {
            let places = self.places[part.clone()].iter().map(|&place| place as usize);
            places
                .filter(|&place| !is_child[place])
                .min()
                .ok_or_else(|| err!(Invalid, "its tree {tree} has a cycle"))
        };
        self.trees.iter().map(root).collect()
    }
}

/// Finds an id in sorted items. Ids nearly always count from zero, so direct indexing is tried first.
fn search<T>(items: &[T], number: i64, number_of: impl Fn(&T) -> i64) -> Option<&T> {
    let guess = items.get(number as usize).filter(|item| number_of(item) == number);
    guess.or_else(|| items.get(items.binary_search_by_key(&number, &number_of).ok()?))
}
