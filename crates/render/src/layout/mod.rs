//! Sugiyama (layered) graph layout, from the top down, in nearly linear time and with no recursion.
//!
//! Boxes are assigned to [`layers`], and an edge gets a dummy node in each layer that it crosses, so that it passes
//! through no box. A slot is a box or a dummy node. `order` sorts each layer's slots to reduce crossings, and `columns`
//! assigns x positions that keep the heaviest edges straight.

mod columns;
mod layers;
mod order;
#[cfg(test)]
mod tests;

pub use layers::layers;

/// The gap between layers, where edges bend. It grows with the horizontal distance that an edge covers there.
const MIN_GAP: f64 = 20.0;
const GAP_PER_SHIFT: f64 = 0.08;
const MAX_GAP: f64 = 120.0;

/// The size of a box, measured from the middle of its top, where its edges attach.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub left: f64,
    pub right: f64,
    pub height: f64,
}

/// An edge between two boxes. It must lead to a later layer.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// The priority of keeping this edge straight.
    pub weight: f64,
}

pub struct Layout {
    pub width: f64,
    pub height: f64,
    /// The x position of each box's centre.
    pub xs: Vec<f64>,
    /// The top and the bottom of each layer.
    pub bands: Vec<(f64, f64)>,
    /// For each edge, its x position in each layer between its ends.
    pub routes: Vec<Vec<f64>>,
}

/// The boxes, followed by the dummy nodes. Every `Step` is an edge segment between adjacent layers.
struct Slots {
    box_count: usize,
    extents: Vec<Extent>,
    layers: Vec<usize>,
    above: Vec<Vec<Step>>,
    below: Vec<Vec<Step>>,
}

#[derive(Clone, Copy)]
struct Step {
    slot: usize,
    weight: f64,
}

pub fn arrange(boxes: &[Extent], layers: &[usize], edges: &[Edge]) -> Layout {
    let none = vec![Vec::new(); boxes.len()];
    let (extents, layers) = (boxes.to_vec(), layers.to_vec());
    let mut slots = Slots { box_count: boxes.len(), extents, layers, above: none.clone(), below: none };
    let crossed: Vec<_> = edges.iter().map(|edge| slots.add_edge(edge)).collect();
    let rows = order::rows(&slots);
    let xs = columns::centres(&slots, &rows);

    let (mut bands, mut top) = (Vec::new(), 0.0);
    for row in &rows {
        let bottom = top + greatest(row.iter().map(|&slot| slots.extents[slot].height));
        let steps = row.iter().flat_map(|&slot| slots.below[slot].iter().map(move |step| (slot, step.slot)));
        let shift = greatest(steps.map(|(from, to)| (xs[from] - xs[to]).abs()));
        bands.push((top, bottom));
        top = bottom + (MIN_GAP + GAP_PER_SHIFT * shift).min(MAX_GAP).round();
    }
    Layout {
        width: greatest(xs.iter().zip(&slots.extents).map(|(x, extent)| x + extent.right)),
        height: bands.last().map_or(0.0, |band| band.1),
        routes: crossed.into_iter().map(|slots| xs[slots].to_vec()).collect(),
        xs: xs[..boxes.len()].to_vec(),
        bands,
    }
}

pub fn greatest(lengths: impl IntoIterator<Item = f64>) -> f64 {
    lengths.into_iter().fold(0.0, f64::max)
}

impl Slots {
    fn len(&self) -> usize {
        self.layers.len()
    }

    fn is_box(&self, slot: usize) -> bool {
        slot < self.box_count
    }

    /// Splits an edge into segments, and returns the dummy nodes that were added.
    fn add_edge(&mut self, edge: &Edge) -> std::ops::Range<usize> {
        let first = self.len();
        for layer in self.layers[edge.from] + 1..self.layers[edge.to] {
            self.layers.push(layer);
            self.extents.push(Extent::default());
            self.above.push(Vec::new());
            self.below.push(Vec::new());
        }
        let mut upper = edge.from;
        for lower in (first..self.len()).chain([edge.to]) {
            self.below[upper].push(Step { slot: lower, weight: edge.weight });
            self.above[lower].push(Step { slot: upper, weight: edge.weight });
            upper = lower;
        }
        first..self.len()
    }
}
