//! SVG output: measures the cards, runs the layout and writes the elements. All text is monospaced, so that it can be
//! measured without font metrics.

use itertools::Itertools;
use sardonyx_graph::Model;

use crate::layout::{self, Edge, Extent, Layout, greatest};
use crate::scene::{self, Card, Family, Link, Panel, Row};

/// The widths of a character in a title and elsewhere, for the sizes in `drawing.css`.
const TITLE_CHARACTER: f64 = 7.3;
const CHARACTER: f64 = 6.1;
const TITLE_HEIGHT: f64 = 22.0;
const ROW_HEIGHT: f64 = 13.0;
const PADDING: f64 = 8.0;
/// The margin around the contents of a panel.
const MARGIN: f64 = 16.0;

/// A standalone picture. Each card and line has its details in a tooltip.
pub fn to_svg(model: &Model) -> String {
    let panels = scene::panels(model);
    let shelf = PanelRow::new(&panels);
    let (width, height) = (shelf.width + 2.0 * PADDING, shelf.height + 2.0 * PADDING);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" class="sardonyx" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<style>{}</style>
<marker id="sardonyx-tip" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="7" markerHeight="7" markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z" fill="dimgray"/></marker>
<g class="scene">
"#,
        include_str!("drawing.css")
    );
    shelf.write(PADDING, PADDING, &mut svg);
    svg + "</g>\n</svg>\n"
}

/// Escapes text for XML and HTML, including attribute values.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Panels side by side.
struct PanelRow<'a> {
    panels: Vec<PlacedPanel<'a>>,
    width: f64,
    height: f64,
}

struct PlacedPanel<'a> {
    panel: &'a Panel,
    cards: Vec<SizedCard<'a>>,
    layout: Layout,
    width: f64,
}

struct SizedCard<'a> {
    card: &'a Card,
    bodies: PanelRow<'a>,
    width: f64,
    height: f64,
}

impl<'a> PanelRow<'a> {
    fn new(panels: &'a [Panel]) -> Self {
        let panels: Vec<_> = panels.iter().map(PlacedPanel::new).collect();
        let width = (panels.iter().map(|panel| panel.width + PADDING).sum::<f64>() - PADDING).max(0.0);
        Self { width, height: greatest(panels.iter().map(PlacedPanel::height)), panels }
    }

    fn write(&self, mut left: f64, top: f64, svg: &mut String) {
        for panel in &self.panels {
            panel.write(left, top, svg);
            left += panel.width + PADDING;
        }
    }
}

impl<'a> PlacedPanel<'a> {
    fn new(panel: &'a Panel) -> Self {
        let cards: Vec<_> = panel.cards.iter().map(SizedCard::new).collect();
        let edge = |link: &Link| Edge {
            from: link.from,
            to: link.to,
            weight: if link.is_minor { 1.0 } else { 8.0 },
        };
        let edges: Vec<_> = panel.links.iter().map(edge).collect();
        let extents: Vec<_> = cards.iter().map(SizedCard::extent).collect();
        let layout = layout::arrange(&extents, &panel.layers, &edges);
        let width = layout.width.max(measure(&panel.title, TITLE_CHARACTER)) + 2.0 * MARGIN;
        Self { panel, cards, layout, width }
    }

    fn height(&self) -> f64 {
        TITLE_HEIGHT + self.layout.height + 2.0 * MARGIN
    }

    fn write(&self, left: f64, top: f64, svg: &mut String) {
        let (width, height, title) = (self.width, self.height(), escaped(&self.panel.title));
        *svg += &format!(
            r#"<g class="panel" transform="translate({left} {top})"><rect width="{width}" height="{height}" rx="6"/><text x="{MARGIN}" y="20">{title}</text>
<g transform="translate({MARGIN} {})">
"#,
            TITLE_HEIGHT + MARGIN
        );
        for (link, route) in self.panel.links.iter().zip(&self.layout.routes) {
            let (from, to) = (self.panel.cards[link.from].id, self.panel.cards[link.to].id);
            let (class, details) =
                (if link.is_minor { "link minor" } else { "link" }, escaped(&link.details));
            let path = self.path(link, route);
            *svg += &format!(
                r#"<path class="{class}" data-ends="{from} {to}" d="{path}"><title>{details}</title></path>"#
            );
            svg.push('\n');
        }
        for ((card, x), &layer) in self.cards.iter().zip(&self.layout.xs).zip(&self.panel.layers) {
            card.write(x - card.width / 2.0, self.layout.bands[layer].0, svg);
        }
        *svg += "</g></g>\n";
    }

    /// The SVG path of a link: vertical within each layer, and curved between layers.
    fn path(&self, link: &Link, route: &[f64]) -> String {
        let (bands, mut x) = (&self.layout.bands[self.panel.layers[link.from]..], self.layout.xs[link.from]);
        let mut path = format!("M{x} {}", bands[0].0 + self.cards[link.from].height);
        // An edge meets a card on the side that it comes from, so that arrowheads stay apart.
        let (middle, reach) = (self.layout.xs[link.to], self.cards[link.to].width / 2.0 - PADDING);
        let approach = route.last().unwrap_or(&x) - middle;
        let end = middle + (reach * approach / (approach.abs() + 60.0)).round();
        for (index, &next) in route.iter().chain([&end]).enumerate() {
            let tip = if index == route.len() { 5.0 } else { 0.0 };
            let (from, to) = (bands[index].1, bands[index + 1].0 - tip);
            if next != x {
                let halfway = (from + to) / 2.0;
                path += &format!("V{from}C{x} {halfway} {next} {halfway} {next} {to}");
                x = next;
            }
        }
        path + &format!("V{}", bands[route.len() + 1].0)
    }
}

impl<'a> SizedCard<'a> {
    fn new(card: &'a Card) -> Self {
        let bodies = PanelRow::new(&card.bodies);
        let rows = card.rows.iter().map(|row| measure(&format!("{} {}", row.key, row.text), CHARACTER));
        let width = greatest(rows.chain([measure(&card.title, TITLE_CHARACTER), bodies.width, 24.0]));
        let below = if card.bodies.is_empty() { 0.0 } else { bodies.height + 2.0 * PADDING };
        Self { card, width: 2.0 * (width / 2.0 + PADDING).ceil(), height: head_height(card) + below, bodies }
    }

    /// The card's extent, including the captions that hang below it, to the right of its edges.
    fn extent(&self) -> Extent {
        let (half, captions) = (self.width / 2.0, &self.card.captions);
        let widest = greatest(captions.iter().map(|caption| measure(caption, CHARACTER) + 5.0));
        Extent {
            left: half,
            right: half.max(widest),
            height: self.height + ROW_HEIGHT * captions.len() as f64,
        }
    }

    fn write(&self, left: f64, top: f64, svg: &mut String) {
        let Self { card, width, height, .. } = *self;
        let (id, sources, (fill, ink)) = (card.id, card.sources.iter().join(" "), card.family.colours());
        let (details, title, middle) = (escaped(&card.details), escaped(&card.title), width / 2.0);
        let class = if card.family == Family::Sizes { "card minor" } else { "card" };
        *svg += &format!(
            r#"<g class="{class}" data-id="{id}" data-sources="{sources}" transform="translate({left} {top})"><title>{details}</title>
<rect class="frame" width="{width}" height="{height}" rx="4"/><rect width="{width}" height="{TITLE_HEIGHT}" rx="4" fill="{fill}"/><text class="title" x="{middle}" y="15" fill="{ink}">{title}</text>
"#
        );
        for (index, Row { key, text, is_distant }) in card.rows.iter().enumerate() {
            let (y, key, text) =
                (TITLE_HEIGHT + ROW_HEIGHT * (index + 1) as f64, escaped(key), escaped(text));
            let class = if *is_distant { r#" class="distant""# } else { "" };
            *svg += &format!(r#"<text x="{PADDING}" y="{y}"{class}><tspan>{key}</tspan> {text}</text>"#);
        }
        for (index, caption) in card.captions.iter().enumerate() {
            let (x, y) = (middle + 5.0, height + ROW_HEIGHT * (index + 1) as f64 - 2.0);
            *svg += &format!(r#"<text class="caption" x="{x}" y="{y}">{}</text>"#, escaped(caption));
        }
        self.bodies.write(PADDING, head_height(card) + PADDING, svg);
        *svg += "</g>\n";
    }
}

/// The height of a card's title and rows.
fn head_height(card: &Card) -> f64 {
    TITLE_HEIGHT + if card.rows.is_empty() { 0.0 } else { ROW_HEIGHT * card.rows.len() as f64 + 6.0 }
}

/// The width of `text`. East Asian characters and pictographs count double.
fn measure(text: &str, character: f64) -> f64 {
    let places: usize = text.chars().map(|each| if each >= '\u{2e80}' { 2 } else { 1 }).sum();
    (places as f64 * character).ceil()
}
