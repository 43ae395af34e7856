//! Gathers from a large table of external data, which is read a page at a time as runs need its rows.
//!
//! A language model's embedding can be larger than all its quantised layers together, and a text uses few of its rows.

use once_cell::race::OnceBox;
use sardonyx_graph::{RowSource, Weight};

use super::resolve_tuples;
use crate::prelude::*;

/// A smaller table is read whole, so that the session no longer needs its file.
const MIN_BYTES: usize = 64 << 20;
const PAGE_BYTES: usize = 16 << 10;

/// A Gather along axis 0 of a table that it holds. Its input is the indices.
#[derive(Debug, PartialEq)]
pub struct PagedTable(Shared<Pages>);

struct Pages {
    table: Weight,
    page_rows: usize,
    /// Runs that race for a page both read it, and neither waits.
    pages: Vec<OnceBox<Tensor>>,
}

fn source(table: &Weight) -> Option<&dyn RowSource> {
    if let Weight::Deferred(source) = table { source.by_rows() } else { None }
}

impl PagedTable {
    pub fn of(table: &Weight) -> Option<Self> {
        let rows = source(table).filter(|_| table.byte_count() >= MIN_BYTES).map(|_| table.shape()[0])?;
        let page_rows = (PAGE_BYTES / (table.byte_count() / rows)).max(1);
        let pages = std::iter::repeat_with(OnceBox::new).take(rows.div_ceil(page_rows)).collect();
        Some(Self(Shared::new(Pages { table: table.clone(), page_rows, pages })))
    }
}

impl Op for PagedTable {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.0.table.dtype());
        cx.set_shape(
            0,
            cx.shape(0)?.iter().cloned().chain(dims_of(&self.0.table.shape()[1..])).collect::<Dims>(),
        )
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (Pages { table, page_rows, pages }, indices, mut output) =
            (&*self.0, cx.input(0)?, cx.allocate(0)?);
        let (source, count) = (source(table).ok_or_else(undetermined)?, table.shape()[0]);
        let (places, row_bytes) =
            (resolve_tuples(indices, indices.len(), &[count])?, table.byte_count() / count);
        cx.cpu.threads.for_rows(output.bytes_mut()?, row_bytes, row_bytes.div_ceil(4), |rows, output| {
            for (&place, row) in places[rows].iter().zip(output.chunks_exact_mut(row_bytes)) {
                let first = place - place % page_rows;
                let read = || source.read_rows(first..count.min(first + page_rows)).map(Box::new);
                let page = pages[place / page_rows].get_or_try_init(read)?;
                row.copy_from_slice(&page.bytes()[(place - first) * row_bytes..][..row_bytes]);
            }
            Ok(())
        })?;
        cx.set(0, output)
    }

    fn name(&self) -> Cow<'static, str> {
        "GatherPaged".into()
    }
}
