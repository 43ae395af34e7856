//! Builds the scene: one panel of cards and links for each graph.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use sardonyx_graph::{GraphView, Model, Node};

use super::card::shape;
use super::{Card, Family, Link, Panel};
use crate::layout;
use crate::scope::{Constant, Scope, bodies};
use crate::words;

/// Builds the panel of the main graph, followed by one for each function.
pub fn panels(model: &Model) -> Vec<Panel> {
    let mut builder =
        Builder { functions: model.functions.iter().map(words::function).collect(), next_id: 0 };
    let title = format!("graph {}", words::name(&model.graph.name));
    let mut panels = vec![builder.panel(title, &Scope::new(GraphView::Graph(&model.graph), None), None)];
    for function in &model.functions {
        let title = format!("function {}", words::function(function));
        panels.push(builder.panel(title, &Scope::new(GraphView::Function(function), None), None));
    }
    panels
}

struct Builder {
    functions: HashSet<String>,
    next_id: usize,
}

/// A panel under construction.
struct Draft<'a> {
    scope: &'a Scope<'a>,
    cards: Vec<Card>,
    /// The index of the card that produces each value.
    producers: HashMap<&'a str, usize>,
    outer: Option<&'a Draft<'a>>,
}

/// A use of a value, from its producer's card to its consumer's.
struct Use<'a> {
    value: &'a str,
    from: usize,
    to: usize,
    /// The consumer's input index. `None` for an outer value that a subgraph captures.
    position: Option<usize>,
}

impl Builder {
    fn id(&mut self) -> usize {
        self.next_id += 1;
        self.next_id
    }

    fn panel<'a>(&mut self, title: String, scope: &'a Scope<'a>, outer: Option<&'a Draft<'a>>) -> Panel {
        let mut draft = Draft { scope, cards: Vec::new(), producers: HashMap::new(), outer };
        for &input in &scope.inputs {
            draft.add(Card::of_value(self.id(), Family::Port, "input", input, scope), [input]);
        }
        let first_node = draft.cards.len();
        let nodes = shown_nodes(scope);
        for &node in &nodes {
            let card = Card::of_node(self.id(), self.family(node, &draft), node, scope);
            draft.add(card, node.outputs.iter().map(String::as_str));
        }
        let mut uses = Vec::new();
        for (to, node) in (first_node..).zip(nodes) {
            let inputs = node.inputs.iter().enumerate().map(|(position, input)| (Some(position), &**input));
            let mut seen = HashSet::new();
            for (position, value) in inputs.chain(node.captures().into_iter().map(|value| (None, value))) {
                if !value.is_empty() && scope.constant(value).is_none() && seen.insert(value) {
                    uses.push(Use { value, from: self.producer(value, &mut draft), to, position });
                }
            }
            let inside = |(title, graph)| {
                self.panel(title, &Scope::new(GraphView::Graph(graph), Some(scope)), Some(&draft))
            };
            draft.cards[to].bodies = bodies(node).into_iter().map(inside).collect();
        }
        for &value in &scope.outputs {
            let to = draft.add(Card::of_value(self.id(), Family::Port, "output", value, scope), []);
            if scope.constant(value).is_none() {
                uses.push(Use { value, from: self.producer(value, &mut draft), to, position: Some(0) });
            }
        }
        draft.finish(title, &uses)
    }

    /// The card that produces a value. A captured or undefined value gets a new placeholder card.
    fn producer<'a>(&mut self, value: &'a str, draft: &mut Draft<'a>) -> usize {
        if let Some(&position) = draft.producers.get(value) {
            return position;
        }
        let mut around = std::iter::successors(draft.outer, |outer| outer.outer);
        let source = around.find_map(|outer| outer.card_of(value)).map(|card| card.id);
        let role = if source.is_some() { "outer" } else { "undefined" };
        let mut card = Card::of_value(self.id(), Family::Outer, role, value, draft.scope);
        card.sources.extend(source);
        draft.add(card, [value])
    }

    fn family(&self, node: &Node, draft: &Draft) -> Family {
        let is_size = |input: &String| draft.card_of(input).is_some_and(|card| card.family == Family::Sizes);
        let is_fixed = |input: &String| input.is_empty() || draft.scope.constant(input).is_some();
        let is_short = |output: &String| {
            let shape = draft.scope.ty(output).and_then(|ty| ty.shape());
            shape.is_none_or(|axes| axes.len() < 2 && axes.iter().all(|axis| axis.fixed().is_some()))
        };
        match Family::of(node) {
            Family::Control => Family::Control,
            _ if self.functions.contains(&words::operator(node)) => Family::Control,
            _ if matches!(node.op_type.as_str(), "Shape" | "Size") => Family::Sizes,
            _ if node.inputs.iter().any(is_size)
                && node.inputs.iter().all(|input| is_size(input) || is_fixed(input))
                && node.outputs.iter().all(is_short) =>
            {
                Family::Sizes
            }
            family => family,
        }
    }
}

/// The nodes that get a card: all but the used `Constant` nodes, which are shown inline in their consumers.
fn shown_nodes<'a>(scope: &Scope<'a>) -> Vec<&'a Node> {
    let used: HashSet<&str> =
        scope.nodes.iter().flat_map(Node::used_names).chain(scope.outputs.clone()).collect();
    let is_used = |node: &Node| node.named_outputs().any(|output| used.contains(output));
    scope.nodes.iter().filter(|node| Constant::of_node(node).is_none() || !is_used(node)).collect()
}

impl<'a> Draft<'a> {
    fn add(&mut self, card: Card, gives: impl IntoIterator<Item = &'a str>) -> usize {
        let position = self.cards.len();
        self.producers
            .extend(gives.into_iter().filter(|value| !value.is_empty()).map(|value| (value, position)));
        self.cards.push(card);
        position
    }

    fn card_of(&self, value: &str) -> Option<&Card> {
        self.producers.get(value).map(|&position| &self.cards[position])
    }

    fn finish(self, title: String, uses: &[Use]) -> Panel {
        let Self { scope, mut cards, .. } = self;
        let edges: Vec<_> = uses.iter().map(|each| (each.from, each.to)).collect();
        let layers = layout::layers(cards.len(), &edges);
        let (mut links, mut distant) = (Vec::new(), BTreeMap::new());
        for (&Use { value, from, to, position }, is_drawn) in uses.iter().zip(drawn(uses, &layers, &cards)) {
            let source = cards[from].id;
            cards[to].sources.push(source);
            if is_drawn {
                let is_minor = [from, to].iter().any(|&end| cards[end].family == Family::Sizes);
                links.push(Link {
                    from,
                    to,
                    details: scope.typed(value),
                    shape: shape(value, scope),
                    is_minor,
                });
            } else {
                cards[to].take_from_afar(position, value);
                *distant.entry((from, value)).or_insert(0) += 1;
            }
        }
        distant.into_iter().for_each(|((from, value), count)| cards[from].give_afar(value, count));
        cards.iter_mut().for_each(Card::drop_excess_rows);
        Panel { title, cards, layers, links }
    }
}

/// Decides which uses are drawn as edges: a residual connection and the first uses of a mask, but not its later uses.
fn drawn<'a>(uses: &[Use<'a>], layers: &[usize], cards: &[Card]) -> Vec<bool> {
    /// Edge lengths are measured in layers.
    const NEAR: usize = 8;
    const LONGEST: usize = 96;
    const MAX_LONG_LINES_OF_A_VALUE: usize = 2;
    /// The budget for the mean edge length in a huge graph, which keeps the layout's work linear.
    const MEAN_LENGTH: usize = 4;

    // An edge that would lead upwards is part of a cycle, and gets length 0.
    let length = |each: &Use| layers[each.to].saturating_sub(layers[each.from]);
    // Uses by shape arithmetic are counted separately, so that they do not hide a value's residual connection.
    let bundle = |each: &Use<'a>| (each.value, cards[each.to].family == Family::Sizes);
    let long_lines = uses.iter().filter(|each| length(each) > NEAR).counts_by(bundle);
    let total_within = |limit| uses.iter().map(length).filter(|&length| length <= limit).sum::<usize>();
    let budget = MEAN_LENGTH * uses.len().max(10_000);
    let longest = (1..=LONGEST).rfind(|&limit| total_within(limit) <= budget).unwrap_or(1);
    let limit = |each| match long_lines.get(&bundle(each)) {
        Some(&count) if count > MAX_LONG_LINES_OF_A_VALUE => NEAR.min(longest),
        _ => longest,
    };
    uses.iter().map(|each| (1..=limit(each)).contains(&length(each))).collect()
}
