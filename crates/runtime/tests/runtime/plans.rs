use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use sardonyx_graph::{Attribute, AttributeValue, Initializer, Weight, WeightSource};
use sardonyx_runtime::{Cancellation, Engine, Options};
use sardonyx_tensor::{DType, ErrorKind, Tensor, Value};

use crate::sketch::{engine, kernels, model, noise, run};

#[test]
fn one_name_may_stand_for_two_sizes() {
    let engine = engine("input a n; input b n; size = Shape b; y = Expand a size");
    let (one, three) = (Tensor::vector(vec![7f32]), noise(&[3], 0));
    assert_eq!(run(&engine, &[three.clone(), three.clone()]), three);
    assert_eq!(engine.fallback_count(), 0);
    assert_eq!(run(&engine, &[one, three]), Tensor::vector(vec![7f32; 3]));
    assert_eq!(engine.fallback_count(), 1);
}

#[test]
fn a_false_assumption_takes_the_fallback_plan() {
    // The table has eight rows, and the specialised plan assumes that no input is longer.
    let text = "input x t; weight table 8,2; ints zero 0; len = Shape x; rows = Slice table zero len
        size = Shape rows; y = Cast size to=1";
    let engine = engine(text);
    for (len, rows) in [(3, 3f32), (20, 8.0), (5, 5.0)] {
        assert_eq!(run(&engine, &[noise(&[len], 0)]), Tensor::vector(vec![rows, 2.0]));
    }
    assert_eq!(engine.fallback_count(), 1);
}

#[test]
fn assumptions_that_can_never_hold_leave_the_fallback_plan() {
    // The default has three elements, and only an override of two can be added to x.
    let engine = engine("input x 2; input w n; weight w 3; y = Add x w");
    let ones = || Value::from(Tensor::vector(vec![1f32; 2]));
    let outputs = engine.run(vec![ones()], vec![(0, ones())], None, &Cancellation::default(), None).unwrap();
    assert_eq!((outputs, engine.fallback_count()), (vec![Tensor::vector(vec![2f32; 2]).into()], 1));
}

#[test]
fn sizes_that_depend_on_data_are_found_in_each_run() {
    let text = "input x n,t; p = Greater x 0; at = NonZero p; rows = Transpose at; kept = GatherND x rows
        size = Shape kept; ones = Expand 1 size; y = Add kept ones";
    kernels(text, &[&[("n", 4), ("t", 9)], &[("n", 9), ("t", 4)], &[("n", 0), ("t", 4)]]);
    let engine = engine(text);
    for (x, y) in [([1f32, -1.0], vec![2f32]), ([3.0, 4.0], vec![4.0, 5.0])] {
        assert_eq!(run(&engine, &[Tensor::new(&[1, 2], x.to_vec()).unwrap()]), Tensor::vector(y));
    }
}

#[test]
fn a_default_can_be_overridden_for_one_run() {
    let engine = engine("input x 1,2; input w 2,2; weight w 2,2; y = MatMul x w");
    let (x, identity) = (noise(&[1, 2], 9), Tensor::new(&[2, 2], vec![1f32, 0.0, 0.0, 1.0]).unwrap());
    let default = run(&engine, std::slice::from_ref(&x));
    let overridden = engine
        .run(vec![(&x).into()], vec![(0, identity.into())], None, &Cancellation::default(), None)
        .unwrap();
    assert_eq!(overridden, [Value::from(&x)]);
    assert_ne!(default, x);
    assert_eq!(run(&engine, &[x]), default);
    assert_eq!(engine.fallback_count(), 1);
}

#[test]
fn outputs_share_nothing_and_outlive_later_runs() {
    let outputs = Some(["x", "w", "y", "y"].map(String::from).to_vec());
    let engine =
        Engine::new(&model("input x n; weight w 1; y = Add x w"), &Options { outputs, ..Options::default() })
            .unwrap();
    let go = |input: &Tensor| {
        engine.run(vec![input.into()], Vec::new(), None, &Cancellation::default(), None).unwrap()
    };
    let input = noise(&[1 << 16], 0);
    let first = go(&input);
    assert!(first.iter().all(|output| !output.as_tensor().unwrap().is_shared()));
    (1..4).for_each(|seed| _ = go(&noise(&[1 << 16], seed)));
    assert_eq!(first, go(&input));
}

#[test]
fn concurrent_runs_give_the_same_bits_as_one_thread() {
    let text = "input x n,300; weight w 300,300; a = MatMul x w; b = Softmax a; y = MatMul b w";
    let (shared, serial) =
        (engine(text), Engine::new(&model(text), &Options { threads: 1, ..Options::default() }).unwrap());
    let caller = |seed: usize| {
        for rows in 0..30 {
            let inputs = [noise(&[rows * seed, 300], seed)];
            assert_eq!(run(&shared, &inputs), run(&serial, &inputs));
        }
    };
    std::thread::scope(|scope| (1..5).for_each(|seed| _ = scope.spawn(move || caller(seed))));
}

#[test]
fn a_run_that_fails_or_is_stopped_leaves_the_engine_whole() {
    let engine = engine("input a n; input b m; c = Exp a; y = Add c b");
    let go = |len: usize, control: Cancellation| {
        engine.run(vec![noise(&[2], 0).into(), noise(&[len], 1).into()], Vec::new(), None, &control, None)
    };
    let before = go(2, Cancellation::default()).unwrap();
    let misfit = go(3, Cancellation::default()).unwrap_err();
    assert!(misfit.message().contains("[2] and [3] do not broadcast"), "{misfit}");
    assert_eq!(engine.fallback_count(), 0, "a user's error is computed once");
    for control in [
        Cancellation::new(Some(Instant::now()), None, None),
        Cancellation::new(None, Some(Arc::new(true.into())), None),
    ] {
        assert_eq!(go(2, control).unwrap_err().kind(), ErrorKind::Interrupted);
    }
    assert_eq!(go(2, Cancellation::default()).unwrap(), before);
}

#[test]
fn a_weight_that_both_branches_use_is_read_once() {
    #[derive(Debug, Default)]
    struct Counted(AtomicUsize);
    impl WeightSource for Counted {
        fn dtype(&self) -> DType {
            DType::F32
        }
        fn shape(&self) -> &[usize] {
            &[2, 2]
        }
        fn read(&self) -> sardonyx_tensor::Result<Tensor> {
            self.0.fetch_add(1, Ordering::Relaxed);
            Ok(noise(&[2, 2], 0))
        }
    }
    let (mut outer, source) =
        (model("input x 1,2; input flag 1; c = Cast flag to=9; y = If c"), Arc::new(Counted::default()));
    outer.graph.initializers.push(Initializer::new("w", Weight::Deferred(source.clone())));
    for (name, text) in
        [("then_branch", "a = MatMul x w; b = Add a w"), ("else_branch", "d = MatMul x w; e = Sub d w")]
    {
        outer.graph.nodes[1]
            .attributes
            .push(Attribute::new(name, AttributeValue::Graph(model(text).graph.into())));
    }
    Engine::new(&outer, &Options::default()).unwrap();
    assert_eq!(source.0.load(Ordering::Relaxed), 2, "once to be packed, and once to be added");
}

#[test]
fn arithmetic_on_sizes_wraps_as_any_other_does() {
    for (factors, expected) in [
        ("a = Mul s huge", 3i64.wrapping_mul(6_364_136_223_846_793_005)),
        ("b = Mul s big; c = Mul b b; a = Mul c s", 27i64.wrapping_mul(1 << 60)),
    ] {
        let text =
            format!("input x n; ints huge 6364136223846793005; ints big 1073741824; s = Shape x; {factors}");
        assert_eq!(run(&engine(&text), &[noise(&[3], 0)]), Tensor::vector(vec![expected]));
    }
}
