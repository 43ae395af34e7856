use crate::movement::Transpose;
use crate::prelude::*;
use crate::window::Pool;

pub(crate) const OPERATORS: &[Operator] = &[composite("NhwcMaxPool", nhwc_max_pool).in_domain(MICROSOFT)];

/// MaxPool on 8-bit NHWC data.
fn nhwc_max_pool(node: &mut NodeReader) -> Result<Lowering> {
    let pool = Pool::read(node)?;
    lowering(move |to, inputs| {
        let image = to.add(Transpose::ChannelsFirst, [inputs.get(0)?])?;
        let pooled = to.add(pool, [image])?;
        to.add(Transpose::ChannelsLast, [pooled])
    })
}
