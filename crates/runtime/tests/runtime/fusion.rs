use crate::sketch::kernels;

fn check(text: &str, expected: &[&str]) {
    let sizes: [&[_]; 4] =
        [&[("n", 2), ("t", 9)], &[("n", 1), ("t", 1)], &[("n", 3), ("t", 40)], &[("n", 0), ("t", 5)]];
    assert_eq!(kernels(text, &sizes), expected, "{text}");
}

#[test]
fn a_residual_block_stays_channels_last() {
    let text = "input x n,8,t,7; weight w 8,8,3,3; weight d 8,1,3,3; weight b 8; weight m 8; v = Exp m
        a = Conv x w b pads=1,1,1,1; a2 = BatchNormalization a b b m v; a3 = Relu a2
        c = Conv a3 d pads=1,1,1,1 group=8; c2 = Add c x; c3 = HardSwish c2
        g = GlobalAveragePool c3; y = Mul c3 g";
    check(text, &["Transpose", "Conv", "ConvDepthwise", "ReduceMean", "Mul", "Transpose"]);
}

#[test]
fn a_last_transpose_is_absorbed_before_a_resize() {
    let text =
        "input x n,8,t,7; weight w 4,8,1,1; ints size 9,30; a = Conv x w; y = Resize a _ _ size axes=2,3";
    assert_eq!(kernels(text, &[&[("n", 2), ("t", 3)]]), ["Conv", "Resize"]);
}

#[test]
fn a_layer_takes_in_only_what_it_can_do_in_order() {
    let layer = "input x n,t,8; weight w 8,8; weight b 8; a = MatMul x w";
    for (rest, expected) in [
        ("c = Add b a; d = Mul c b; e = Add d x; y = Tanh e", &["Dense"][..]),
        ("c = Add a x; y = Mul c b", &["Dense", "Mul"]),
        ("c = Relu a; y = Add c b", &["Dense", "Add"]),
        ("y = Sub b a", &["Dense", "Sub"]),
        ("c = Add a 0.25; y = Mul c inf", &["Dense", "Mul"]),
        ("c = Add a 12582912; y = Sub c 12582912", &["Dense", "Sub"]),
        ("c = Mul a 1e25; y = Mul c 1e25", &["Dense", "Mul"]),
        ("weight wide 2,1,1,8; y = Add a wide", &["Dense", "Add"]),
        ("c = Exp a; y = Add c a", &["Dense", "Pointwise"]),
    ] {
        check(&format!("{layer}; {rest}"), expected);
    }
}

#[test]
fn activations_are_recognised_in_any_bracketing() {
    let erf = "z = Div x 1.4142135; e = Erf z; g = Add e 1";
    let tanh = "c = Pow x 3; k = Mul c 0.044715; s = Add x k; z = Mul s 0.7978846; e = Tanh z; g = Add 1 e";
    for (rest, expected) in [
        (format!("{erf}; h = Mul x g; y = Mul h 0.5"), "Gelu"),
        (format!("{erf}; h = Mul 0.5 x; y = Mul g h"), "Gelu"),
        (format!("{erf}; h = Mul x g; y = Mul h 0.6"), "Pointwise"),
        (format!("{tanh}; h = Mul g 0.5; y = Mul x h"), "GeluTanh"),
        ("z = Div x 1.5; e = Erf z; g = Add e 1; h = Mul x g; y = Mul h 0.5".into(), "Pointwise"),
        ("g = Sigmoid x; y = Mul x g".into(), "Silu"),
    ] {
        check(&format!("input x n,t; {rest}"), &[expected]);
    }
}

#[test]
fn norms_and_selections_become_one_formula() {
    for rest in [
        "y = LayerNormalization x w w",
        "s = Pow x 2; m = ReduceMean s last; e = Add m 0.001; r = Sqrt e; d = Div x r; y = Mul w d",
        "s = Mul x w; m = ReduceSum s last; y = Exp m",
        "p = Greater x 0; q = Less x w; b = And p q; e = Exp x; y = Where b e w",
    ] {
        check(&format!("input x n,t,20; weight w 20; ints last -1; {rest}"), &["Pointwise"]);
    }
}

#[test]
fn attention_absorbs_its_transposes_scales_and_mask() {
    let heads = "input q n,t,4,8; input k n,t,4,8; input v n,t,4,5; input mask n,1,1,t
        q1 = Transpose q perm=0,2,1,3; v1 = Transpose v perm=0,2,1,3";
    let classic =
        "k1 = Transpose k perm=0,2,3,1; s = MatMul q1 k1; s1 = Div s 2.83; s2 = Add s1 mask; p = Softmax s2";
    let exported = "k0 = Transpose k perm=0,2,1,3; size = Shape k0; tail = Shape k0 start=2; ints any -1
        flat = Concat any tail axis=0; k1 = Reshape k0 flat; k2 = Transpose k1 perm=0,2,1
        ints order 0,1,3,2; turned = Gather size order; k3 = Reshape k2 turned allowzero=1
        q2 = Mul q1 0.6; k4 = Mul k3 0.6; s = MatMul q2 k4; s1 = Add s -inf; p0 = Softmax s1; bad = IsNaN p0; p = Where bad 0 p0";
    for middle in [classic, exported] {
        check(&format!("{heads}; {middle}; o = MatMul p v1; y = Transpose o perm=0,2,1,3"), &["Attention"]);
    }
}

#[test]
fn attention_reads_shared_heads_without_repeating_them() {
    let repeat = |x: &str| {
        format!("{x}1 = Unsqueeze {x} two; {x}2 = Expand {x}1 thrice; {x}3 = Reshape {x}2 merged allowzero=1")
    };
    let text = format!(
        "input q n,6,2,8; input k n,2,t,8; input v n,2,t,8; ints two 2; ints thrice 1,1,3,1,1; ints six 6
        batch = Shape k end=1; tail = Shape k start=2; merged = Concat batch six tail axis=0; {}; {}
        k4 = Transpose k3 perm=0,1,3,2; s = MatMul q k4; p = Softmax s; y = MatMul p v3",
        repeat("k"),
        repeat("v")
    );
    check(&text, &["Attention"]);
}

#[test]
fn attention_whose_probabilities_are_used_again_is_left_alone() {
    let text = "input q n,t,8; input k n,8,t; input v n,t,t; s = MatMul q k; p = Softmax s; o = MatMul p v; y = Add o p";
    check(text, &["MatMul", "Softmax", "MatMul", "Add"]);
}

#[test]
fn half_floats_fuse_as_full_ones_do() {
    // The values are small whole numbers, which no rounding changes.
    let text = "input x n,t,8; weight r 8,8; f = Ceil x; h = Cast f to=10; c = Ceil r; w = Cast c to=10
        a = MatMul h w; b = Relu a; t = Transpose b perm=1,0,2; u = Mul t t; v = Add u t; y = Cast v to=1";
    check(text, &["Ceil", "Cast", "Cast", "Dense", "Transpose", "Pointwise", "Cast", "Cast"]);
}

#[test]
fn a_half_float_is_the_same_to_all_its_users() {
    let text = "input x n,t,3; ints all 0,1,2; h = Cast x to=10; t = Tanh h";
    for rest in ["g = Gather t all axis=2; e = Equal t g; y = Cast e to=1", "f = Cast t to=1; y = Mul f 1e6"]
    {
        kernels(&format!("{text}; {rest}"), &[&[("n", 2), ("t", 9)]]);
    }
}
