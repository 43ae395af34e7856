use sardonyx_graph::Node;

/// The category of an operator or value, which decides its card's colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// An input or an output.
    Port,
    /// A value captured from an enclosing graph, or an undefined one.
    Outer,
    Layer,
    Activation,
    Normalization,
    Reduction,
    Movement,
    Control,
    /// Arithmetic on shapes.
    Sizes,
    Other,
}

/// Substrings of operator names, so that quantized and fused variants match too. The first match wins.
const NAMES: &[(Family, &str)] = &[
    (Family::Layer, "Conv MatMul Gemm Attention Einsum LSTM GRU RNN Classifier Regressor TreeEnsemble"),
    (Family::Normalization, "Norm LRN"),
    (Family::Reduction, "Pool Reduce ArgM TopK"),
    (Family::Activation, "Relu Gelu Elu Selu Celu Sigmoid Tanh Soft Swish Mish Clip Erf"),
    (Family::Movement, "Reshape Transpose queeze Flatten Concat Split Slice Gather Scatter Expand Tile Pad"),
];

impl Family {
    pub fn of(node: &Node) -> Self {
        if node.subgraphs().next().is_some() {
            return Self::Control;
        }
        let named = NAMES.iter().find(|(_, parts)| parts.split(' ').any(|part| node.op_type.contains(part)));
        named.map_or(Self::Other, |(family, _)| *family)
    }

    /// The background and text colours of a card's title.
    pub fn colours(self) -> (&'static str, &'static str) {
        match self {
            Self::Port => ("#ffe9a8", "#3d2f00"),
            Self::Outer => ("#fff8e1", "#5c4a10"),
            Self::Layer => ("#2f5d9e", "#ffffff"),
            Self::Activation => ("#a8432f", "#ffffff"),
            Self::Normalization => ("#1f7a74", "#ffffff"),
            Self::Reduction => ("#3f7a33", "#ffffff"),
            Self::Movement => ("#7a6248", "#ffffff"),
            Self::Control => ("#6b479c", "#ffffff"),
            Self::Sizes => ("#e6e8eb", "#555c66"),
            Self::Other => ("#454c56", "#ffffff"),
        }
    }
}
