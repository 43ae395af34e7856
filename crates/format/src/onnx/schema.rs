//! The field numbers of `onnx.proto` and `onnx-data.proto`, one module for each message.

macro_rules! messages {
    ($($message:ident { $($field:ident = $number:literal),* $(,)? })*) => {$(
        pub mod $message {
            $(pub const $field: u64 = $number;)*
        }
    )*};
}

messages! {
    model {
        IR_VERSION = 1, PRODUCER_NAME = 2, PRODUCER_VERSION = 3, DOMAIN = 4, MODEL_VERSION = 5, GRAPH = 7,
        OPSET_IMPORT = 8, FUNCTIONS = 25,
    }
    opset { DOMAIN = 1, VERSION = 2 }
    entry { KEY = 1, VALUE = 2 }
    function {
        NAME = 1, INPUT = 4, OUTPUT = 5, ATTRIBUTE = 6, NODE = 7, OPSET_IMPORT = 9, DOMAIN = 10,
        ATTRIBUTE_PROTO = 11, VALUE_INFO = 12, OVERLOAD = 13,
    }
    graph {
        NODE = 1, NAME = 2, INITIALIZER = 5, INPUT = 11, OUTPUT = 12, VALUE_INFO = 13, SPARSE_INITIALIZER = 15,
    }
    node { INPUT = 1, OUTPUT = 2, NAME = 3, OP_TYPE = 4, ATTRIBUTE = 5, DOMAIN = 7, OVERLOAD = 8 }
    attribute {
        NAME = 1, F = 2, I = 3, S = 4, T = 5, G = 6, FLOATS = 7, INTS = 8, STRINGS = 9, TENSORS = 10,
        GRAPHS = 11, TP = 14, TYPE_PROTOS = 15, TYPE = 20, REF_ATTR_NAME = 21, SPARSE_TENSOR = 22,
        SPARSE_TENSORS = 23,
    }
    value_info { NAME = 1, TYPE = 2 }
    tensor {
        DIMS = 1, DATA_TYPE = 2, FLOAT_DATA = 4, INT32_DATA = 5, STRING_DATA = 6, INT64_DATA = 7, NAME = 8,
        RAW_DATA = 9, DOUBLE_DATA = 10, UINT64_DATA = 11, EXTERNAL_DATA = 13, DATA_LOCATION = 14,
    }
    sparse_tensor { VALUES = 1, INDICES = 2, DIMS = 3 }
    ty { TENSOR = 1, SEQUENCE = 4, MAP = 5, DENOTATION = 6, OPAQUE = 7, SPARSE_TENSOR = 8, OPTIONAL = 9 }
    tensor_type { ELEM_TYPE = 1, SHAPE = 2 }
    container_type { ELEM_TYPE = 1 }
    map_type { KEY_TYPE = 1, VALUE_TYPE = 2 }
    opaque_type { DOMAIN = 1, NAME = 2 }
    shape { DIM = 1 }
    dimension { VALUE = 1, PARAM = 2, DENOTATION = 3 }
    // SequenceProto and OptionalProto, which are alike. ELEM_TYPE is the number of the field in use, less 2.
    container { NAME = 1, ELEM_TYPE = 2, TENSOR = 3, SPARSE_TENSOR = 4, SEQUENCE = 5, MAP = 6, OPTIONAL = 7 }
    map { NAME = 1, KEY_TYPE = 2, KEYS = 3, STRING_KEYS = 4, VALUES = 5 }
}

/// The field that holds an attribute's value, for each `AttributeType` from 1 on.
pub const ATTRIBUTE_FIELDS: [u64; 14] = {
    use attribute::*;
    [F, I, S, T, G, FLOATS, INTS, STRINGS, TENSORS, GRAPHS, SPARSE_TENSOR, SPARSE_TENSORS, TP, TYPE_PROTOS]
};

/// Where a message keeps its doc string and its metadata.
#[derive(Clone, Copy)]
pub struct AnnotationFields {
    pub doc: u64,
    pub metadata: Option<u64>,
}

impl AnnotationFields {
    pub const MODEL: Self = Self { doc: 6, metadata: Some(14) };
    pub const FUNCTION: Self = Self { doc: 8, metadata: Some(14) };
    pub const GRAPH: Self = Self { doc: 10, metadata: Some(16) };
    pub const NODE: Self = Self { doc: 6, metadata: Some(9) };
    pub const ATTRIBUTE: Self = Self { doc: 13, metadata: None };
    pub const VALUE_INFO: Self = Self { doc: 3, metadata: Some(4) };
    pub const TENSOR: Self = Self { doc: 12, metadata: Some(16) };
}
