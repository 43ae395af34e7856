"""A case for each rule, in the form that `differences.drawn_case` takes."""

import re

import pytest


def lines(text):
    return [line.strip() for line in text.strip().replace("\\\n", " ").splitlines()]


SMOOTH = "Asinh Atan Cos Cosh Erf Exp Gelu Mish Sigmoid Sin Sinh Softplus Softsign Tanh"
CORNERED = "Abs Elu HardSigmoid HardSwish Identity LeakyRelu Neg Relu Selu Shrink ThresholdedRelu"
FUNCTIONS = [f"x:n,m | {name}(x)" for name in f"{SMOOTH} {CORNERED}".split()]
FUNCTIONS += [f"u:n,m | {name}(u)" for name in ["Acos", "Asin", "Atanh", "Log", "Reciprocal", "Sqrt", "Tan"]]

KINDS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
REDUCTIONS = [
    f"p:n,m,k | a = Reduce{kind} <keepdims = 0> (p, [-1, 0])  b = Reduce{kind}(p, [1])  c = Reduce{kind} <keepdims = 0> (p) \
        d = ReduceSum(a)  y = Sum(b, c, d)"
    for kind in KINDS
]

OTHERS = lines("""
    p:n | a = Add(p, #1.0)  y = Acosh(a)
    x:n,m | a = Mul(x, #3.0)  y = HardSwish(a)
    x:n,m | Gelu <approximate = "tanh"> (x)
    x:n,m,k s:m,1 | PRelu(x, s)
    x:n,m u: p: | a = Neg(u)  y = Clip(x, a, p)
    x:n,1,k z:m,1 | a = Add(x, z)  b = Sub(z, a)  y = Mul(b, a)
    x:n,m p:m | Div(x, p)
    p:n,m x:m | Pow(p, x)
    x:n,m | Pow(x, #3)
    x:n,m p:m | Mod <fmod = 1> (x, p)
    x:n,m z:m v:n,1 | a = Max(x, z, v)  b = Min(x, z)  y = Mean(a, b, v)
    x:n,m z:m | a = Less(x, z)  y = Where(a, x, z)
    x:n,1 z:k,n,m | s = Shape(z)  a = Expand(x, s)  b = CastLike(a, z)  c = Cast <to = 11> (b)  d = Floor(z)  y = Sum(c, d, z)
    x:n,m | Dropout(x)
    x:n,m z:m,k | MatMul(x, z)
    x:2,n,m z:m,k | MatMul(x, z)
    x:3,1,n,m z:2,m,k | MatMul(x, z)
    x:m z:2,m,k | MatMul(x, z)
    x:2,n,m z:m | MatMul(x, z)
    x:m z:m | MatMul(x, z)
    x:m,n z:k,m b:k | Gemm <transA = 1, transB = 1, alpha = 0.5, beta = 2.0> (x, z, b)
    x:n,m,k z:k,n | Einsum <equation = "abc,ca->ba"> (x, z)
    x:n,m,k | a = Softmax <axis = 1> (x)  b = LogSoftmax(x)  y = Add(a, b)
    x:n,m | a = CumSum(x, #1)  b = CumSum <exclusive = 1, reverse = 1> (x, #0)  y = Add(a, b)
    x:n,m,6 | a = Transpose <perm = [2, 0, 1]> (x)  b = Reshape(a, [2, 3, -1])  c = Flatten(b)  d = Unsqueeze(c, [1])  e = Squeeze(d, [1])  y = Transpose(e)
    x:n,m z:n,k | a = Concat <axis = -1> (x, z, x)  b, y, c = Split <axis = 1, num_outputs = 3> (a)
    x:h,w | Slice(x, [-5, 1], [-1, 99])
    x:h,w | Slice(x, [-2], [-99], [1], [-2])
    x:h,w v: | Pad(x, [1, -2, 0, 3], v)
    x:h,w | a = Pad <mode = "reflect"> (x, [2, 1, 0, 3])  y = Pad <mode = "edge"> (a, [1, 0, 2, 2])
    x:n,m | a = Tile(x, [2, 3])  y = Trilu(a, #1)
    x:n,8,2,3 | a = DepthToSpace <blocksize = 2> (x)  y = SpaceToDepth <blocksize = 2> (a)
    x:n,k,m | Gather <axis = 1> (x, [[0, -1], [2, 0]])
    x:n,k | Gather <axis = -1> (x, #-2)
    x:2,k | GatherElements <axis = 1> (x, [[0, 0, 2], [-1, 1, 1]])
    x:k,m,n | GatherND(x, [[0, 1], [2, 0], [0, 1]])
    x:n,k | y, i = TopK(x, [2])
    x:k,m z:2,m | a = ScatterND(x, [[2], [0]], z)  y = ScatterND <reduction = "add"> (a, [[1], [1]], z)
    x:2,k z:2,2 | ScatterElements <axis = 1> (x, [[0, 2], [1, 0]], z)
    x:k,2,m | ReverseSequence(x, [3, 2])
    x:n,3,h,w f:4,3,3,2 b:4 | Conv <pads = [1, 0, 2, 1]> (x, f, b)
    x:n,4,h,w f:6,2,3,2 | Conv <group = 2, strides = [2, 3], dilations = [1, 2], pads = [0, 1, 0, 0]> (x, f)
    x:n,3,h f:3,1,4 | Conv <group = 3, strides = [3], auto_pad = "SAME_LOWER"> (x, f)
    x:1,2,k,w,h f:2,2,1,2,1 | Conv <strides = [2, 2, 3], auto_pad = "SAME_UPPER"> (x, f)
    x:n,4,k,m f:4,3,3,2 b:6 | ConvTranspose <group = 2, strides = [2, 3], pads = [1, 0, 0, 1], output_padding = [1, 2]> (x, f, b)
    x:n,2,k f:2,3,3 | ConvTranspose <strides = [2], dilations = [2], auto_pad = "SAME_UPPER"> (x, f)
    x:n,2,4 f:2,3,3 | ConvTranspose <strides = [2], output_shape = [8]> (x, f)
    x:n,m,h,w | MaxPool <kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 1], ceil_mode = 1> (x)
    x:n,m,h,w | AveragePool <kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 1, 1]> (x)
    x:n,m,h | AveragePool <kernel_shape = [4], strides = [3], pads = [2, 1], count_include_pad = 1, ceil_mode = 1> (x)
    x:n,m,h | AveragePool <kernel_shape = [3], strides = [2], auto_pad = "SAME_UPPER"> (x)
    x:n,m,h,w | a = GlobalAveragePool(x)  b = GlobalMaxPool(x)  y = Add(a, b)
    x:n,3,k s:3 b:3 c:3 p:3 | BatchNormalization(x, s, b, c, p)
    x:n,3,k s:3 b:3 | c = Cast <to = 11> ({0, 0, 0})  y, d, e = BatchNormalization <training_mode = 1> (x, s, b, c, c)
    x:n,3,k s:3 b:3 | InstanceNormalization(x, s, b)
    x:n,4,k s:4 b:4 | GroupNormalization <num_groups = 2, stash_type = 11> (x, s, b)
    x:n,m,5 s:5 b:5 | LayerNormalization <stash_type = 11> (x, s, b)
    x:n,h,2,m | LRN <size = 4, alpha = 0.5> (x)
    x:n,m,k | GlobalLpPool(x)
    x:n,k | a = LpNormalization(x)  y = MeanVarianceNormalization <axes = [1]> (a)
    x:n,2,k,m | Resize(x, , {1, 1, 2, 1.5})
    x:n,2,k,w | Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , {1, 1, 1.7, 0.6})
    x:n,2,h,k | Resize <mode = "cubic", antialias = 1, axes = [2, 3]> (x, , , [4, 9])
    x:n,2,h,k | Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 3.0, axes = [3, 2]> (x, {0.2, -0.1, 0.9, 0.7}, , [4, 5])
    x:3,k p:k | SoftmaxCrossEntropyLoss <ignore_index = 1> (x, [0, 1, 2], p)
    x:2,k,2 | NegativeLogLikelihoodLoss <reduction = "none"> (x, [[0, 2], [1, 1]])
    x:k,n,3 a:2,4,3 r:2,4,4 b:2,8 s:2,n,4 | RNN <hidden_size = 4, direction = "bidirectional"> (x, a, r, b, , s)
    x:k,n,3 a:1,6,3 r:1,6,2 b:1,12 | GRU <hidden_size = 2, direction = "reverse"> (x, a, r, b)
    x:n,k,3 a:1,6,3 r:1,6,2 b:1,12 s:n,1,2 | all, y = GRU <hidden_size = 2, linear_before_reset = 1, layout = 1> (x, a, r, b, , s)
    x:k,3,3 a:2,8,3 r:2,8,2 b:2,16 s:2,3,2 t:2,3,2 e:2,6 | l = Cast <to = 6> ([3, 1, 0])  all, last, cell = LSTM <hidden_size = 2, direction = "bidirectional"> (x, a, r, b, l, s, t, e)  y = Sum(all, last, cell)
    x:k,n,3 a:1,8,3 r:1,8,2 | LSTM <hidden_size = 2, clip = 1.5, input_forget = 1, activations = ["Sigmoid", "Softsign", "Relu"]> (x, a, r)
    x:n,m z:m | s = ReduceSum <keepdims = 0> (x)  t = Greater(s, #0.0)  i = If(t) <then_branch = a () => (o) { o = Mul(x, z) }, else_branch = b () => (o) { o = Sin(x) }>  y = Add(i, z)
    s:m x:m,k z:m | last, rows = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], body = b (state, row) => (next, out) { a = Mul(state, row)  c = Add(a, z)  next = Tanh(c)  out = Mul(next, state) }>  y = Mul(rows, last)
    q:n,4,m,3 a:n,2,k,3 v:n,2,k,5 | Attention <is_causal = 1, softcap = 3.0> (q, a, v)
    q:n,m,6 a:n,k,6 v:n,k,4 b:m,k | Attention <q_num_heads = 2, kv_num_heads = 2> (q, a, v, b)
    x:n,m,5 s:5 | RMSNormalization <stash_type = 11> (x, s)
    x:n,m z:m,k | a = MatMul(x, z)  b = Tanh(a)  y = Softmax(b)
    x:n,2,h,w f:3,2,3,3 | a = Conv <strides = [2, 2]> (x, f)  b = Gelu(a)  y = AveragePool <kernel_shape = [2, 2]> (b)
    x:k,m | a = Gather(x, [0, 2, 0])  b = Exp(a)  y = Slice(b, [1], [3])
    x:k,2,3 a:1,2,3 r:1,2,2 | RNN <hidden_size = 2> (x, a, r)
""")

EVERY_RULE = FUNCTIONS + REDUCTIONS + OTHERS
WITH_A_BATCH = [case for case in EVERY_RULE if re.match(r"\w:(k,)?n\b", case)]


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.split(" | ")[1][:60])
