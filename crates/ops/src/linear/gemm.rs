use super::MatMul;
use crate::elementwise::LEGACY_BROADCAST;
use crate::movement::Transpose;
use crate::movement::transpose::permutation;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Gemm>("Gemm")
    .quantization(Quantization::Weighted(weights))
    .adapters(&[LEGACY_BROADCAST, down(11, with_bias), down(29, of_matrices)])
    .simplifications(&[absorb_transposes])
    .with_properties(Properties::REDUCES)];

/// `alpha * A * B + beta * C`, where A and B may first be transposed.
pub struct Gemm {
    alpha: f32,
    beta: f32,
    transposes: [bool; 2],
    /// From opset 29, A may have any rank but zero.
    takes_stacks: bool,
}

impl Read for Gemm {
    fn read(node: &mut NodeReader) -> Result<Self> {
        // C is always broadcast, whatever the legacy attribute `broadcast` says.
        node.int("broadcast")?;
        Ok(Self {
            alpha: node.float("alpha")?.unwrap_or(1.0),
            beta: node.float("beta")?.unwrap_or(1.0),
            transposes: [node.flag("transA", false)?, node.flag("transB", false)?],
            takes_stacks: node.version() >= 29,
        })
    }
}

impl Gemm {
    fn factor(&self, to: &mut Program, value: ValueId, side: usize) -> Result<ValueId> {
        let mut wide = to.widen(value)?;
        if side == 1 || !self.takes_stacks {
            wide = to.add(Require::Shape(["A", "B"][side], vec![None; 2]), [wide])?;
        }
        if self.transposes[side] { to.add(Transpose::LastTwo, [wide]) } else { Ok(wide) }
    }
}

impl Lower for Gemm {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let dtype = to.dtype(inputs.get(0)?);
        let factors = [self.factor(to, inputs.get(0)?, 0)?, self.factor(to, inputs.get(1)?, 1)?];
        let product = to.add(MatMul, factors)?;
        let has_fractions = dtype.is_integer()
            && [self.alpha, self.beta].iter().any(|scale| scale.fract() != 0.0 || *scale < 0.0);
        let working = if has_fractions { DType::F64 } else { to.dtype(product) };
        let scaled = |to: &mut Program, term: ValueId, scale: f32| {
            to.cast(term, working).and_then(|term| to.scale(term, scale))
        };
        let mut sum = scaled(to, product, self.alpha)?;
        if let Some(c) = inputs.optional(2).filter(|_| self.beta != 0.0) {
            sum = to.add(Require::Broadcasts("C"), [sum, c])?;
            let term = scaled(to, c, self.beta)?;
            sum = to.plus(sum, term)?;
        }
        Ok(smallvec![to.cast(sum, dtype)?])
    }
}

/// Before opset 11, C is required. Adding -0 changes nothing, not even the sign of another zero.
fn with_bias(cx: &mut Rewrite) -> Result<()> {
    if cx.node.input(2).is_some() {
        return Ok(());
    }
    cx.remove("beta");
    cx.set_input(2, -0.0)
}

fn of_matrices(cx: &mut Rewrite) -> Result<()> {
    if cx.rank(&cx.input(0))? == 2 { Ok(()) } else { cx.lacks("A of a rank other than 2") }
}

fn absorb_transposes(found: &mut Match) -> Result<Option<String>> {
    let mut node = found.node.clone();
    for (side, flag) in [(0, "transA"), (1, "transB")] {
        if let Some(first) = found
            .source(side, "Transpose")
            .filter(|first| permutation(found.to, first).is_ok_and(|order| order[..] == [1, 0]))
        {
            node.set_attribute(flag, !NodeReader::in_graph(found.to, found.node)?.flag(flag, false)?);
            node.inputs[side] = first.input(0).unwrap_or_default().into();
        }
    }
    if node.inputs == found.node.inputs { Ok(None) } else { found.add(node) }
}

fn weights(node: &Node, ranks: &[Option<usize>]) -> Vec<WeightUse> {
    let is_set = |name| node.attribute(name).and_then(AttributeValue::as_int).is_some_and(|flag| flag != 0);
    let is_one = |name| node.attribute(name).is_none_or(|factor| factor.as_float() == Some(1.0));
    let is_plain = !is_set("transA") && is_one("alpha") && is_one("beta");
    let kind = if is_plain { WeightKind::Matrix { adds_bias: true } } else { WeightKind::Stored };
    match *ranks {
        [None, Some(2), ..] => WeightUse::one(1, usize::from(!is_set("transB")), kind),
        [Some(2), None, ..] => WeightUse::one(0, is_set("transA").into(), WeightKind::Stored),
        _ => Vec::new(),
    }
}
