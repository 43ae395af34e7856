"""Write the table of operator signatures from the definitions in the onnx and onnxruntime packages.

python scripts/make_schema_table.py > crates/ir/src/schema/table.rs
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import re
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

# The two packages have classes of their own for these, with nearly the same fields.
Schema = Formal = Any

MICROSOFT = """
Attention BiasGelu CDist ConvTransposeWithDynamicPads CropAndResize DequantizeLinear DynamicQuantizeLSTM
DynamicQuantizeMatMul EmbedLayerNormalization ExpandDims FastGelu FusedConv FusedGemm FusedMatMul
GatherBlockQuantized GatherND Gelu GridSample GroupQueryAttention Inverse MatMulBnb4 MatMulIntegerToFloat
MatMulNBits MultiHeadAttention MurmurHash3 NhwcMaxPool Pad QAttention QEmbedLayerNormalization QGemm
QLinearAdd QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul
QLinearReduceMean QLinearSigmoid QLinearSoftmax QLinearWhere QuantizeLinear QuickGelu Range RotaryEmbedding
SkipLayerNormalization SkipSimplifiedLayerNormalization Tokenizer TransposeMatMul Trilu Unique
"""
# In the default domain: what ONNX Runtime's tools write there, and experiments that the standard dropped.
UNOFFICIAL = """
Affine Crop DynamicSlice ImageScaler LayerNormalization MeanVarianceNormalization ParametricSoftplus Scale
ScaledTanh SimplifiedLayerNormalization ThresholdedRelu
"""
FROM_ONNXRUNTIME = {("com.microsoft", name) for name in MICROSOFT.split()} | {
    ("", name) for name in UNOFFICIAL.split()
}

CODES = {name.lower(): code for name, code in onnx.TensorProto.DataType.items()}
NESTINGS = ["tensor(T)", "seq(tensor(T))", "optional(tensor(T))", "optional(seq(tensor(T)))"]
ARITIES = {"Single": "one", "Optional": "opt", "Variadic": "many"}


def type_bit(name: str) -> int:
    """As `Parameter::types` numbers them."""
    for place, pattern in enumerate(NESTINGS):
        if match := re.fullmatch(re.escape(pattern).replace("T", r"(\w+)"), name):
            return 1 << (32 * place + CODES[match[1]])
    return 1


def type_set(types: list[str]) -> int:
    return sum({type_bit(name) for name in types})


def attribute(schema: Schema, name: str) -> str:
    formal = schema.attributes[name]
    is_standard = isinstance(schema, onnx.defs.OpSchema)
    default = formal.default_value if is_standard else onnx.AttributeProto.FromString(formal._default_value)
    defaults = {
        default.INT: f"Int({default.i})",
        default.FLOAT: f"Float({np.float32(default.f)!s})",
        default.STRING: f'Text("{default.s.decode()}")',
    }
    presence = "Needed" if formal.required else defaults.get(default.type, "Free")
    return f'attr("{name}", {int(formal.type)}, {presence})'


def parameters(schema: Schema, formals: list[Formal]) -> str:
    groups = [constraint.type_param_str for constraint in schema.type_constraints]

    def show(formal: Formal) -> str:
        is_standard = isinstance(schema, onnx.defs.OpSchema)
        name = formal.type_str if is_standard else formal.typeStr
        tied = name in groups and (formal.is_homogeneous if is_standard else formal.isHomogeneous)
        group = groups.index(name) + 1 if tied else 0
        return f'{ARITIES[formal.option.name]}("{formal.name}", {group}, {type_set(formal.types):#x})'

    return ", ".join(map(show, formals))


def takes_any_attribute(schema: Schema) -> bool:
    """The package does not say, but its checker shows it."""
    inputs, outputs = ["x"] * max(schema.min_input, 1), ["y"] * schema.min_output
    node = onnx.helper.make_node(schema.name, inputs, outputs, domain=schema.domain, unheard_of=1)
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {schema.domain: schema.since_version}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError:
        return False
    return True


def row(schema: Schema) -> str:
    attributes = ", ".join(attribute(schema, name) for name in sorted(schema.attributes))
    inputs, outputs = parameters(schema, schema.inputs), parameters(schema, schema.outputs)
    identity = f'"{schema.domain}", "{schema.name}", {schema.since_version}'
    call = f"op({identity}, &[{inputs}], &[{outputs}], &[{attributes}])"
    if not isinstance(schema, onnx.defs.OpSchema):
        return f"    unofficial({call}),"
    if takes_any_attribute(schema):
        return f"    open({call}),"
    return f"    removed({call})," if schema.deprecated else f"    {call},"


def table() -> str:
    schemas = onnx.defs.get_all_schemas_with_history()
    extras = [schema for schema in get_all_operator_schema() if schema.since_version == 1]
    schemas += [schema for schema in extras if (schema.domain, schema.name) in FROM_ONNXRUNTIME]
    schemas.sort(key=lambda schema: (schema.domain, schema.name, schema.since_version))
    lines = [
        "// @generated by scripts/make_schema_table.py",
        f"// from onnx {onnx.__version__} and onnxruntime {onnxruntime.__version__}.",
        "",
        "use super::Presence::{Float, Free, Int, Needed, Text};",
        "use super::parts::{attr, many, one, opt};",
        "use super::{Schema, op, open, removed, unofficial};",
        "",
        "#[rustfmt::skip]",
        "pub static SCHEMAS: &[Schema] = &[",
        *map(row, schemas),
        "];",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
