"""Decodes the bytecode of CPython 3.10 to 3.15 into one small set of stack operations."""

from __future__ import annotations

import dis
import opcode
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any, NamedTuple

_VERSION = sys.version_info[:2]

# The stack entry beside a callable that has no `self`, which also stands for a variable that has no value.
NULL: Any = type("Null", (), {"__repr__": lambda _: "NULL"})()

# The variable that holds the exception being handled.
HANDLED = ".handled"


class Handler(NamedTuple):
    target: int
    depth: int
    # Whether an entry for the raising position goes below the exception.
    has_position: bool


@dataclass(frozen=True)
class Op:
    """`kind` names a method of the machine.

    An `apply` calls the function `arg` of `operations` on `count` entries.
    """

    kind: str
    arg: Any = None
    count: int = 0
    target: int | None = None
    line: int = 0
    handler: Handler | None = None


def _apply(name: str, count: int, *fixed: Any) -> list[Op]:
    return [Op("apply", (name, *fixed), count)]


def _do(name: str, count: int, *fixed: Any) -> list[Op]:
    return [*_apply(name, count, *fixed), *_POP]


def _copy(depth: int) -> list[Op]:
    return [Op("copy", depth)]


def _swaps(*depths: int) -> list[Op]:
    return [Op("swap", depth) for depth in depths]


_POP, _NULL, _NONE = [Op("pop")], [Op("const", NULL)], [Op("const", None)]
_IGNORED = "CACHE COPY_FREE_VARS EXTENDED_ARG GEN_START KW_NAMES NOP NOT_TAKEN POP_BLOCK PRECALL RESUME"
_UNARY = {"NEGATIVE": "neg", "POSITIVE": "pos", "INVERT": "invert"}
_NAMED_OPERATORS = {
    **{"ADD": "+", "SUBTRACT": "-", "MULTIPLY": "*", "TRUE_DIVIDE": "/", "FLOOR_DIVIDE": "//", "MODULO": "%"},
    **{
        "POWER": "**",
        "MATRIX_MULTIPLY": "@",
        "LSHIFT": "<<",
        "RSHIFT": ">>",
        "AND": "&",
        "OR": "|",
        "XOR": "^",
    },
}
_GROWING = {"LIST_APPEND": "append", "LIST_EXTEND": "extend", "SET_ADD": "add", "SET_UPDATE": "update"}
_GROWING |= {"DICT_UPDATE": "update", "DICT_MERGE": "update", "MAP_ADD": "__setitem__"}
_FUNCTION_PARTS = {8: "closure", 4: "annotations", 2: "kwdefaults", 1: "defaults"}
_ITERATOR = _apply("iterate", 1) + _NULL * (_VERSION >= (3, 15))

_FIXED: dict[str, list[Op]] = {
    **{name: [] for name in [*_IGNORED.split(), "SETUP_FINALLY", "TO_BOOL"]},
    **{f"UNARY_{name}": _apply("unary", 1, method) for name, method in _UNARY.items()},
    **{f"BINARY_{name}": _apply("binary", 2, sign) for name, sign in _NAMED_OPERATORS.items()},
    **{f"INPLACE_{name}": _apply("binary", 2, f"{sign}=") for name, sign in _NAMED_OPERATORS.items()},
    "UNARY_NOT": _apply("negate", 1),
    "POP_TOP": _POP,
    "PUSH_NULL": _NULL,
    "DUP_TOP": _copy(1),
    "DUP_TOP_TWO": _copy(2) * 2,
    "ROT_TWO": _swaps(2),
    "ROT_THREE": _swaps(3, 2),
    "ROT_FOUR": _swaps(4, 3, 2),
    "BINARY_SUBSCR": _apply("get_item", 2),
    "STORE_SUBSCR": _do("set_item", 3),
    "DELETE_SUBSCR": _do("delete_item", 2),
    "BINARY_SLICE": _apply("build_slice", 2) + _apply("get_item", 2),
    "STORE_SLICE": _apply("build_slice", 2) + _do("set_item", 3),
    "GET_ITER": _ITERATOR,
    "GET_YIELD_FROM_ITER": _ITERATOR,
    "END_FOR": _POP * (1 + (_VERSION == (3, 12))),
    "POP_ITER": _POP * (1 + (_VERSION >= (3, 15))),
    "END_SEND": (_swaps(2) + _POP) * (1 + (_VERSION >= (3, 15))),
    "LIST_TO_TUPLE": _apply("as_tuple", 1),
    "RETURN_VALUE": [Op("finish")],
    "RETURN_GENERATOR": _NONE,
    "YIELD_VALUE": [Op("emit")],
    "RERAISE": [Op("throw")],
    "LOAD_ASSERTION_ERROR": [Op("const", AssertionError)],
    "LOAD_BUILD_CLASS": [Op("load_global", "__build_class__")],
    "PUSH_EXC_INFO": [Op("take", HANDLED), *_swaps(2), *_copy(1), Op("store", HANDLED)],
    "POP_EXCEPT": [Op("store", HANDLED), *_POP * (2 * (_VERSION == (3, 10)))],
    "CHECK_EXC_MATCH": _copy(2) + _apply("matches", 2),
    "BEFORE_WITH": _copy(1) + _apply("exit_of", 1) + _swaps(2) + _apply("enter", 1),
    "WITH_EXCEPT_START": _copy(7 if _VERSION == (3, 10) else 5 if _VERSION >= (3, 14) else 4)
    + _copy(2)
    + _apply("leave", 2),
    "FORMAT_SIMPLE": _apply("formatted", 1, 0),
    "FORMAT_WITH_SPEC": _apply("formatted", 2, 0),
    "GET_LEN": _copy(1) + _apply("length", 1),
    "MATCH_SEQUENCE": _copy(1) + _apply("is_sequence", 1),
    "MATCH_MAPPING": _copy(1) + _apply("is_mapping", 1),
}
_FIXED["SETUP_WITH"] = _FIXED["BEFORE_WITH"]


def _translated(given: dis.Instruction, names: Sequence[str]) -> list[Op]:
    """`names` are those of the keywords that a preceding KW_NAMES gave. Targets are still offsets."""
    name, value, number = given.opname, given.argval, given.arg or 0
    if name in _FIXED:
        return _FIXED[name]
    if name in _GROWING:
        count = 1 + (name == "MAP_ADD")
        return _copy(number + count) + _do("grow", count + 1, _GROWING[name])
    if "JUMP" in name:
        return _jump(name, value)
    if "_FAST" in name and name != "LOAD_FAST_AND_CLEAR":
        kinds = [word.lower() for word in name.split("_") if word in ("LOAD", "STORE", "DELETE")]
        return list(map(Op, kinds, value if isinstance(value, tuple) else [value]))
    match name:
        case "LOAD_CONST" | "LOAD_SMALL_INT":
            return [Op("const", value)]
        case "LOAD_COMMON_CONSTANT":
            return [Op("const", vars(opcode)["_common_constants"][number])]
        case "RETURN_CONST":
            return [Op("const", value), Op("finish")]
        case "LOAD_FAST_AND_CLEAR":
            return [Op("take", value)]
        case "LOAD_CLOSURE":
            return [Op("load", value)]
        case "MAKE_CELL":
            return [Op("take", value), *_apply("make_cell", 1), Op("store", value)]
        case "LOAD_DEREF":
            return [Op("load", value), *_apply("get_cell", 1, value)]
        case "STORE_DEREF" | "DELETE_DEREF":
            return [*_NULL * (name[0] == "D"), Op("load", value), *_do("set_cell", 2)]
        case "LOAD_GLOBAL":
            ops = [Op("load_global", value), *_NULL * (_VERSION >= (3, 11) and number & 1)]
            return ops if _VERSION >= (3, 13) else ops[::-1]
        case "STORE_GLOBAL" | "DELETE_GLOBAL":
            return [*_NULL * (name[0] == "D"), *_do("set_global", 1, value)]
        case "LOAD_ATTR" | "LOAD_METHOD":
            is_method = name == "LOAD_METHOD" or (_VERSION >= (3, 12) and number & 1)
            return _apply("get_attribute", 1, value) + _NULL * is_method
        case "LOAD_SUPER_ATTR":
            return _apply("get_inherited", 3, value) + _NULL * (number & 1)
        case "LOAD_SPECIAL":
            return _apply("exit_of" if "exit" in given.argrepr else "enter_of", 1) + _NULL
        case "STORE_ATTR" | "DELETE_ATTR":
            return (_NULL + _swaps(2)) * (name[0] == "D") + _do("set_attribute", 2, value)
        case "COPY" | "SWAP":
            return [Op(name.lower(), number)]
        case "ROT_N":
            return _swaps(*range(number, 1, -1))
        case "BINARY_OP":
            return _apply("get_item", 2) if given.argrepr == "[]" else _apply("binary", 2, given.argrepr)
        case "COMPARE_OP":
            return _apply("binary", 2, value)
        case "IS_OP" | "CONTAINS_OP":
            return _apply("identical" if name == "IS_OP" else "contains", 2) + _apply("negate", 1) * number
        case "BUILD_TUPLE" | "BUILD_LIST" | "BUILD_SET" | "BUILD_SLICE" | "BUILD_STRING" | "BUILD_MAP":
            return _apply(name.lower(), number * (1 + (name == "BUILD_MAP")))
        case "BUILD_CONST_KEY_MAP":
            return _apply("build_keyed_map", number + 1)
        case "UNPACK_SEQUENCE" | "UNPACK_EX":
            counts = (number, None) if name == "UNPACK_SEQUENCE" else (number & 255, number >> 8)
            return [*_apply("unpack", 1, *counts), Op("spread")]
        case "FORMAT_VALUE":
            return _apply("formatted", 1 + bool(number & 4), number & 3)
        case "CONVERT_VALUE":
            return _apply("formatted", 1, number)
        case "FOR_ITER":
            return [Op("test", target=value), Op("advance")]
        case "SEND":
            return [*_POP, Op("test", "send", target=value), Op("advance")]
        case "RAISE_VARARGS":
            return [Op("take", HANDLED)] * (number == 0) + _POP * (number == 2) + [Op("throw")]
        case "IMPORT_NAME":
            return _apply("import_module", 2, value)
        case "IMPORT_FROM":
            return _copy(1) + _apply("get_attribute", 1, value)
        case "CALL" | "CALL_METHOD" | "CALL_FUNCTION":
            return _apply("call_plain", number + 1 + (name != "CALL_FUNCTION"), names)
        case "CALL_KW" | "CALL_FUNCTION_KW":
            return _apply("call_named", number + 2 + (name == "CALL_KW"))
        case "CALL_FUNCTION_EX":
            return _apply("call_unpacked", 2 + (_VERSION >= (3, 11)) + (_VERSION >= (3, 14) or number & 1))
        case "MAKE_FUNCTION":
            parts = [part for flag, part in reversed(_FUNCTION_PARTS.items()) if number & flag]
            return _POP * (_VERSION == (3, 10)) + _apply("make_function", 1 + len(parts), parts)
        case "SET_FUNCTION_ATTRIBUTE":
            return _apply("with_part", 2, _FUNCTION_PARTS.get(number, "annotations"))
        case "CALL_INTRINSIC_1" if given.argrepr.endswith(("LIST_TO_TUPLE", "UNARY_POSITIVE")):
            return _FIXED[given.argrepr.removeprefix("INTRINSIC_")]
        case "CALL_INTRINSIC_1" if given.argrepr.endswith("STOPITERATION_ERROR"):
            return []
        case "MATCH_CLASS" if _VERSION >= (3, 11):
            return _apply("match_class", 3, number)
        case "MATCH_KEYS" if _VERSION >= (3, 11):
            return _copy(2) * 2 + _apply("match_keys", 2)
    return [Op("unknown", name)]


def _jump(name: str, target: int) -> list[Op]:
    if "_IF_" not in name:
        return [Op("jump", target=target)]
    if name.endswith("EXC_MATCH"):
        return [*_swaps(2), *_apply("matches", 2), Op("branch", False, target=target)]
    if name.endswith("NONE"):
        return [*_NONE, *_apply("identical", 2), Op("branch", "NOT" not in name, target=target)]
    keeps = name.endswith("OR_POP")
    return [*_copy(1) * keeps, Op("branch", "TRUE" in name, target=target), *_POP * keeps]


def _handlers(code: CodeType, instructions: Sequence[dis.Instruction]) -> dict[int, Handler | None]:
    """The handler of each offset, whose target is an offset too."""
    if _VERSION >= (3, 11):
        entries = vars(dis.Bytecode(code))["exception_entries"]
        return {at: Handler(e.target, e.depth, e.lasti) for e in entries for at in range(e.start, e.end, 2)}
    # Python 3.10 keeps a stack of blocks, which is the same on every path to an instruction.
    found: dict[int, Handler | None] = {}
    pending: list[tuple[int, int, tuple[Handler, ...]]] = [(0, 0, ())]
    while pending:
        offset, depth, blocks = pending.pop()
        if offset in found:
            continue
        found[offset], given = blocks[-1] if blocks else None, instructions[offset // 2]
        effects = [dis.stack_effect(given.opcode, given.arg, jump=jump) for jump in (False, True)]
        if given.opcode in dis.hasjrel + dis.hasjabs:
            pending.append((given.argval, depth + effects[1], blocks))
        if given.opname in ("SETUP_FINALLY", "SETUP_WITH"):
            blocks = (*blocks, Handler(given.argval, depth, False))
        if not given.opname.startswith(("JUMP_FORWARD", "JUMP_ABSOLUTE", "RETURN", "RAISE", "RERAISE")):
            effect = 0 if given.opname == "GEN_START" else effects[0]
            pending.append(
                (offset + 2, depth + effect, blocks[:-1] if given.opname == "POP_BLOCK" else blocks)
            )
    return found


def _with_offsets(code: CodeType) -> Iterator[tuple[int, list[Op]]]:
    instructions, lines = list(dis.get_instructions(code)), dict(dis.findlinestarts(code))
    handlers, line, names = _handlers(code, instructions), code.co_firstlineno, ()
    entries = {handler.target for handler in handlers.values() if handler}
    for given in instructions:
        ops, line = _translated(given, names), lines.get(given.offset) or line
        if given.opname in ("KW_NAMES", "CALL"):
            names = code.co_consts[given.arg or 0] if given.opname == "KW_NAMES" else ()
        if _VERSION == (3, 10) and given.offset == 0:
            cells = (
                [Op("take", name), *_apply("make_cell", 1), Op("store", name)] for name in code.co_cellvars
            )
            ops = [op for each in cells for op in each] + ops
        if _VERSION == (3, 10) and given.offset in entries:
            # Its handlers take two triples: the exception that was being handled, and the new one.
            new = [*_NONE, Op("load", HANDLED), *_copy(1)]
            ops = [*_FIXED["PUSH_EXC_INFO"], *_POP, *_NONE * 2, *_swaps(3), *new, *ops]
        yield given.offset, [replace(op, line=line, handler=handlers.get(given.offset)) for op in ops]


def decode(code: CodeType) -> list[Op]:
    """A function's operations. A `for` loop tests its iterator before its first turn and after each."""
    ops: list[Op] = []
    places: dict[int, int] = {}
    for offset, some in _with_offsets(code):
        places[offset] = len(ops)
        ops += some
    for at, op in enumerate(ops):
        handler = op.handler and op.handler._replace(target=places[op.handler.target])
        ops[at] = replace(op, target=None if op.target is None else places[op.target], handler=handler)
    latches: dict[int, int] = {}
    for at, op in enumerate(list(ops)):
        if op.target is not None and op.target < at and (test := ops[op.target]).kind == "test":
            if op.target not in latches:
                latches[op.target] = len(ops)
                ops += [test, replace(test, kind="jump", target=op.target + 1)]
            ops[at] = replace(op, target=latches[op.target])
    return ops
