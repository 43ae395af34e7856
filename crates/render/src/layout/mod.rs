//! A layered layout, from the top down, in nearly linear time and with no recursion.
//!
//! Boxes go into [`layers`], and an edge gets a slot of its own in each layer that it crosses, so that no
//! line passes through a box. The slots of each layer are put in an `order` with few crossings, and then
//! given `columns` that keep the most important lines straight.

mod columns;
mod layers;
mod order;
#[cfg(test)]
mod tests;

pub use layers::layers;

/// The room between layers, in which lines bend, and how much of it is added for a line that goes far aside.
const LEAST_GAP: f64 = 20.0;
const GAP_PER_SHIFT: f64 = 0.08;
const MOST_GAP: f64 = 120.0;

/// How far a box reaches from the middle of its top, where its lines meet it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub left: f64,
    pub right: f64,
    pub height: f64,
}

/// It must lead to a later layer.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// How much it matters that it is straight.
    pub weight: f64,
}

pub struct Layout {
    pub width: f64,
    pub height: f64,
    /// The middle of each box.
    pub xs: Vec<f64>,
    /// The top and the bottom of each layer.
    pub bands: Vec<(f64, f64)>,
    /// Where each edge crosses the layers between its ends.
    pub routes: Vec<Vec<f64>>,
}

/// The boxes, and after them the places where edges cross layers. Every step joins neighbouring layers.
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
        top = bottom + (LEAST_GAP + GAP_PER_SHIFT * shift).min(MOST_GAP).round();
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

    /// Returns the slots that it adds.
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
