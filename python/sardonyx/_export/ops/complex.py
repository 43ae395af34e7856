"""Complex arithmetic, decomposed into real and imaginary parts."""

from ..graph import Tensor, refusal
from . import functions
from .complex_parts import joined, parts
from .elementwise import apply as apply_real
from .elementwise import equal, is_all, where
from .shapes import broadcast, full


def make_complex(real: Tensor, imaginary: Tensor) -> Tensor:
    return joined(*broadcast(real, imaginary))


def real(x: Tensor) -> Tensor:
    return parts(x)[0] if x.kind == "c" else x


def imag(x: Tensor) -> Tensor:
    return parts(x)[1] if x.kind == "c" else full(x.shape, 0, x.dtype)


def conjugate(x: Tensor) -> Tensor:
    return make_complex(real(x), -imag(x)) if x.kind == "c" else x


def apply(op: str, *inputs: Tensor) -> Tensor:
    if op == "Where":
        pairs = zip(parts(inputs[1]), parts(inputs[2]), strict=True)
        return make_complex(*(where(inputs[0], *pair) for pair in pairs))
    (a, b), (c, d) = parts(inputs[0]), parts(inputs[-1])
    match op:
        case "Add" | "Sub":
            return make_complex(apply_real(op, a, c), apply_real(op, b, d))
        case "Neg":
            return make_complex(-a, -b)
        case "Mul" | "Div" if is_all(d, 0):
            return make_complex(apply_real(op, a, c), apply_real(op, b, c))
        case "Mul":
            return make_complex(a * c, a * d) if is_all(b, 0) else make_complex(a * c - b * d, a * d + b * c)
        case "Div":
            size = functions.hypot(c, d)
            c, d = c / size, d / size
            return make_complex((a * c + b * d) / size, (b * c - a * d) / size)
        case "Equal":
            return equal(a, c) & equal(b, d)
        case "IsNaN" | "IsInf":
            return apply_real(op, a) | apply_real(op, b)
        case "Abs":
            return functions.hypot(a, b)
        case "Exp":
            return make_complex(functions.exp(a) * functions.cos(b), functions.exp(a) * functions.sin(b))
        case "Log":
            return make_complex(functions.log(functions.hypot(a, b)), functions.atan2(b, a))
        case "Sqrt":
            root, half = functions.sqrt(functions.hypot(a, b)), functions.atan2(b, a) / 2
            return make_complex(root * functions.cos(half), root * functions.sin(half))
        case "Sin":
            return make_complex(functions.sin(a) * functions.cosh(b), functions.cos(a) * functions.sinh(b))
        case "Cos":
            return make_complex(functions.cos(a) * functions.cosh(b), -functions.sin(a) * functions.sinh(b))
        case "Pow":
            x, y = inputs
            return where(equal(y, 0), 1, where(equal(x, 0), 0, functions.exp(y * functions.log(x))))
    raise refusal(f"{op} does not take complex numbers", "work on .real and .imag, or on abs()")
