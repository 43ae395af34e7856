//! The encoding of `TreeEnsemble`: branches and leaves are two lists, and each leaf has one vote.

use sardonyx_kernels::forest::{Branch, Link, Test, Votes};

use super::{Description, TESTS, check_len, column, doubles, index_under, routes_of_missing};
use crate::prelude::*;

/// The code of `BRANCH_MEMBER`, which follows those of [`TESTS`] and tests whether a feature is in a set.
const MEMBERSHIP: usize = TESTS.len();

pub fn read(node: &mut NodeReader, targets: usize) -> Result<Description> {
    // The hit rates are only a performance hint.
    node.attribute("nodes_hitrates");
    let votes = read_votes(node, targets)?;
    let thresholds = doubles(&node.required("nodes_splits", NodeReader::tensor)?)?;
    let (count, modes) =
        (thresholds.len(), node.required("nodes_modes", NodeReader::tensor)?.cast(DType::I64)?);
    check_len("nodes_modes", modes.len(), count)?;
    let members = node.tensor("membership_values")?.as_ref().map_or(Ok(Vec::new()), doubles)?;
    let mut sets = members.split_inclusive(|member| member.is_nan());
    let (features, if_missing) = (column(node, "nodes_featureids", count)?, routes_of_missing(node, count)?);
    let mut links = |side: &str| -> Result<Vec<Link>> {
        let name = format!("nodes_{side}nodeids");
        let (indexes, are_leaves) =
            (column(node, &name, count)?, column(node, &format!("nodes_{side}leafs"), count)?);
        let link = |(&index, &is_leaf)| match is_leaf {
            0 => index_under(count, &name, index).map(Link::Branch),
            _ => index_under(votes.weights.len(), &name, index).map(Link::Leaf),
        };
        indexes.iter().zip(are_leaves).map(link).collect()
    };
    let (yes, no) = (links("true")?, links("false")?);

    let (mut branches, mut added) = (Vec::with_capacity(count), Vec::new());
    for (place, &mode) in modes.as_slice::<i64>()?.iter().enumerate() {
        let mode = index_under(MEMBERSHIP + 1, "nodes_modes", mode)? as usize;
        let mut branch = Branch {
            feature: index_under(usize::MAX, "nodes_featureids", features[place])?,
            test: TESTS.get(mode).map_or(Test::Equal, |(_, test)| *test),
            threshold: thresholds[place],
            if_missing: if_missing(place),
            yes: yes[place],
            no: no[place],
        };
        if mode == MEMBERSHIP {
            let set = sets
                .next()
                .ok_or_else(|| err!(Invalid, "its attribute \"membership_values\" has too few sets"))?;
            // A membership test becomes a chain of equality tests. A test against the set's closing NaN never holds.
            branch.threshold = set[0];
            for &threshold in set[1..].iter().filter(|member| !member.is_nan()) {
                added.push(Branch { threshold, if_missing: false, ..branch });
                branch.no = Link::Branch((count + added.len() - 1) as u32);
            }
        }
        branches.push(branch);
    }
    branches.append(&mut added);
    let roots = node.required("tree_roots", NodeReader::ints)?.iter();
    let roots =
        roots.map(|&root| index_under(count, "tree_roots", root).map(Link::Branch)).collect::<Result<_>>()?;
    Ok(Description { branches, roots, votes, has_double_thresholds: false })
}

fn read_votes(node: &mut NodeReader, target_count: usize) -> Result<Votes> {
    let weights = doubles(&node.required("leaf_weights", NodeReader::tensor)?)?;
    let targets = column(node, "leaf_targetids", weights.len())?.iter();
    let targets =
        targets.map(|&target| index_under(target_count, "leaf_targetids", target)).collect::<Result<_>>()?;
    Ok(Votes { starts: (0..=weights.len() as u32).collect(), targets, weights })
}
