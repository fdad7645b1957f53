//! Bar and line charts as SVG.

use super::table::format_number;

const WIDTH: f64 = 860.0;
const TOP: f64 = 76.0;
/// From Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [&str; 6] = [
    "#0072b2", "#56b4e9", "#d55e00", "#e69f00", "#999999", "#009e73",
];

pub struct Series {
    pub name: &'static str,
    /// An index into the palette, so that a server has one colour in every chart.
    pub colour: usize,
    /// One for each label of the chart.
    pub values: Vec<Option<f64>>,
}

/// A group of bars for each label, each group scaled to its own longest bar.
pub fn render_bar_chart(title: &str, labels: &[&str], series: &[Series]) -> String {
    const LEFT: f64 = 400.0;
    const BAR: f64 = 13.0;
    let mut svg = Svg::new(title, series);
    let mut y = TOP;
    for (index, label) in labels.iter().enumerate() {
        let bars = Vec::from_iter(
            series
                .iter()
                .filter_map(|series| Some((series, series.values[index]?))),
        );
        let longest = bars
            .iter()
            .map(|bar| bar.1)
            .fold(f64::MIN_POSITIVE, f64::max);
        svg.draw_text(
            LEFT - 10.0,
            y + BAR * bars.len() as f64 / 2.0 + 4.0,
            "end",
            label,
        );
        for (series, value) in bars {
            let length = (WIDTH - LEFT - 90.0) * value / longest;
            svg.draw_bar(LEFT, y, length, series);
            svg.draw_text(
                LEFT + length + 5.0,
                y + 10.0,
                "start",
                &format_number(value),
            );
            y += BAR;
        }
        y += BAR;
    }
    svg.finish(y)
}

/// A line for each series across the labels, on a logarithmic scale.
pub fn render_line_chart(title: &str, labels: &[&str], series: &[Series]) -> String {
    const LEFT: f64 = 90.0;
    const HEIGHT: f64 = 320.0;
    let mut svg = Svg::new(title, series);
    let decades = || {
        series
            .iter()
            .flat_map(|series| &series.values)
            .flatten()
            .map(|value| value.max(1.0).log10())
    };
    let low = decades().reduce(f64::min).unwrap_or_default().floor();
    let high = decades().fold(low + 1.0, f64::max).ceil();
    let x = |index: usize| LEFT + (WIDTH - LEFT - 50.0) * index as f64 / (labels.len() - 1) as f64;
    let y = |value: f64| TOP + HEIGHT * (high - value.max(1.0).log10()) / (high - low);
    for value in (low as i32..=high as i32).map(|decade| 10_f64.powi(decade)) {
        svg.draw_line(
            [(LEFT, y(value)), (x(labels.len() - 1), y(value))],
            "#dddddd",
        );
        svg.draw_text(LEFT - 8.0, y(value) + 4.0, "end", &format_number(value));
    }
    for (index, label) in labels.iter().enumerate() {
        svg.draw_text(x(index), TOP + HEIGHT + 20.0, "middle", label);
    }
    for series in series {
        let points = series
            .values
            .iter()
            .enumerate()
            .filter_map(|(index, value)| Some((x(index), y((*value)?))));
        svg.draw_line(points, COLOURS[series.colour]);
    }
    svg.finish(TOP + HEIGHT + 36.0)
}

struct Svg(String);

impl Svg {
    fn new(title: &str, legend: &[Series]) -> Self {
        let mut svg = Self(r#"<g font-size="15" font-weight="bold">"#.into());
        svg.draw_text(16.0, 26.0, "start", title);
        svg.0 += "</g>\n";
        let mut x = 16.0;
        for series in legend {
            svg.draw_bar(x, 42.0, 11.0, series);
            svg.draw_text(x + 16.0, 52.0, "start", series.name);
            x += 32.0 + 6.4 * series.name.len() as f64;
        }
        svg
    }

    fn draw_text(&mut self, x: f64, y: f64, anchor: &str, text: &str) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        self.0 +=
            &format!("<text x=\"{x:.0}\" y=\"{y:.0}\" text-anchor=\"{anchor}\">{text}</text>\n");
    }

    fn draw_bar(&mut self, x: f64, y: f64, width: f64, series: &Series) {
        let fill = COLOURS[series.colour];
        self.0 += &format!(
            "<rect x=\"{x:.0}\" y=\"{y:.0}\" width=\"{width:.1}\" height=\"11\" fill=\"{fill}\"/>\n"
        );
    }

    fn draw_line(&mut self, points: impl IntoIterator<Item = (f64, f64)>, colour: &str) {
        let points = String::from_iter(points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1} ")));
        self.0 += &format!(
            "<polyline points=\"{points}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\"/>\n"
        );
    }

    fn finish(self, height: f64) -> String {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
             viewBox=\"0 0 {WIDTH} {height}\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#222222\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
            self.0
        )
    }
}
