use crate::testing::*;

/// One tree, listed with its root last: is feature 1 at most 0.5? Its leaves are the nodes 10 and 20.
fn stump(op_type: &str, prefix: &str, targets: [i64; 2], weights: [f32; 2]) -> Case {
    node(op_type, 3)
        .with("nodes_treeids", vec![4, 4, 4])
        .with("nodes_nodeids", vec![20, 10, 5])
        .with("nodes_modes", vec!["LEAF", "LEAF", "BRANCH_LEQ"])
        .with("nodes_featureids", vec![0, 0, 1])
        .with("nodes_values", vec![0.0, 0.0, 0.5])
        .with("nodes_truenodeids", vec![0, 0, 10])
        .with("nodes_falsenodeids", vec![0, 0, 20])
        .with(&format!("{prefix}_treeids"), vec![4, 4])
        .with(&format!("{prefix}_nodeids"), vec![10, 20])
        .with(&format!("{prefix}_ids"), targets.to_vec())
        .with(&format!("{prefix}_weights"), weights.to_vec())
}

fn classifier(classes: [i64; 2], weights: [f32; 2]) -> Case {
    stump("TreeEnsembleClassifier", "class", classes, weights)
        .with("classlabels_int64s", vec![7, 9])
        .outputs(2)
}

fn rows() -> [Tensor; 1] {
    [tensor(&[2, 2], [9f32, 0.5, 0., f32::NAN])]
}

#[test]
fn two_classes_may_have_one_score_or_two() {
    let cases = [
        (classifier([1, 0], [0.25, 2.]), [9i64, 7], [0f32, 0.25, 2., 0.]),
        (classifier([0, 0], [0.5, 0.75]), [7, 9], [0.5, 0.5, 0.25, 0.75]),
        (classifier([1, 1], [-1., 0.25]), [7, 9], [1., -1., -0.25, 0.25]),
        (
            classifier([0, 0], [0., 2.]).with("post_transform", "LOGISTIC").with("base_values", vec![-1.0]),
            [7, 9],
            [0.731059, 0.268941, 0.268941, 0.731059],
        ),
    ];
    for (case, labels, scores) in cases {
        let outputs = case.run(rows()).unwrap();
        assert_eq!(outputs[0], vector(labels).into());
        assert_close(outputs[1].as_tensor().unwrap(), &tensor(&[2, 2], scores));
    }
}

#[test]
fn labels_may_be_strings() {
    let case = stump("TreeEnsembleClassifier", "class", [2, 1], [1., 1.])
        .with("classlabels_strings", vec!["a", "b", "c"]);
    assert_eq!(case.outputs(2).output(rows()).as_strings().unwrap(), ["c", "b"]);
}

#[test]
fn a_regressor_routes_nan_and_keeps_double_thresholds() {
    let case = stump("TreeEnsembleRegressor", "target", [0, 0], [1., 2.]).with("base_values", vec![10.0]);
    assert_eq!(case.output(rows()), tensor(&[2, 1], [11f32, 12.]));
    assert_eq!(case.output([vector([0i64, 1])]), tensor(&[1, 1], [12f32]));
    let case = case
        .with("nodes_missing_value_tracks_true", vec![0, 0, 1])
        .with("nodes_values", Vec::<f32>::new())
        .with("nodes_values_as_tensor", vector([0., 0., 0.5 - 1e-12]));
    assert_eq!(case.output(rows()), tensor(&[2, 1], [12f32, 11.]));
}

#[test]
fn the_newer_encoding_tests_membership() {
    let case = node("TreeEnsemble", 5)
        .with("tree_roots", vec![0, 0])
        .with("aggregate_function", 0)
        .with("nodes_modes", vector([6u8]))
        .with("nodes_splits", vector([0f64]))
        .with("membership_values", vector([1., 3., 5., f64::NAN]))
        .with("nodes_featureids", vec![0])
        .with("nodes_truenodeids", vec![1])
        .with("nodes_trueleafs", vec![1])
        .with("nodes_falsenodeids", vec![0])
        .with("nodes_falseleafs", vec![1])
        .with("leaf_targetids", vec![0, 0])
        .with("leaf_weights", vector([0., 4.]));
    let input = || [tensor(&[5, 1], [1., 2., 3., 5., f64::NAN])];
    assert_eq!(case.output(input()), tensor(&[5, 1], [4., 0., 4., 4., 0.]));
    case.with("nodes_trueleafs", vec![0]).fails(input(), "holds 1, which is out of range");
}

#[test]
fn refuses_broken_trees() {
    let cases = [
        ("nodes_truenodeids", vec![0, 0, 11], "its tree 4 has no node 11"),
        ("nodes_nodeids", vec![20, 20, 5], "two nodes with the number 20"),
        ("nodes_featureids", vec![0, 0, 2], "test feature 2, but its input has only 2"),
        ("nodes_featureids", vec![0, 0, -1], "holds -1"),
        ("nodes_treeids", vec![4], "has 1 elements, not 3"),
        ("class_ids", vec![0, 2], "holds 2"),
    ];
    for (name, values, message) in cases {
        classifier([0, 1], [1., 1.]).with(name, values).fails(rows(), message);
    }
}
