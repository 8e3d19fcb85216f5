//! Live and reserved bytes over a replay, as SVG.

use gridlane::MemoryUsage;
use plotters::prelude::*;

use super::unit_for;
use crate::output::Failure;

/// The picture has at most this many steps, however long the trace.
const COLUMNS: usize = 1000;
const SIZE: (u32, u32) = (1100, 520);

const LIVE: RGBColor = RGBColor(0, 114, 178);
const RESERVED: RGBColor = RGBColor(230, 159, 0);
const SPILLED: RGBColor = RGBColor(0, 158, 115);
const RELOCATION: RGBColor = RGBColor(204, 0, 51);

/// The most of each figure over a run of events.
#[derive(Clone, Copy, Default)]
struct Column {
    live: u64,
    reserved: u64,
    spilled: u64,
    relocated: bool,
}

pub struct Timeline {
    events: usize,
    events_a_column: usize,
    columns: Vec<Column>,
    relocations: u64,
}

impl Timeline {
    pub fn new(events: usize) -> Self {
        let events_a_column = events.div_ceil(COLUMNS).max(1);
        Self {
            events,
            events_a_column,
            columns: Vec::new(),
            relocations: 0,
        }
    }

    /// Notes the figures after an event. Events come in order, from 0.
    pub fn record(&mut self, event: usize, usage: &MemoryUsage) {
        let index = event / self.events_a_column;
        self.columns.resize(index + 1, Column::default());
        let column = &mut self.columns[index];
        column.live = column.live.max(usage.live_bytes);
        column.reserved = column.reserved.max(usage.reserved_bytes);
        column.spilled = column.spilled.max(usage.spilled_bytes);
        column.relocated |= usage.relocations > self.relocations;
        self.relocations = usage.relocations;
    }

    pub fn draw(&self, name: &str, budget: Option<u64>) -> Result<String, Failure> {
        let most = self
            .columns
            .iter()
            .map(|c| c.live.max(c.reserved))
            .max()
            .unwrap_or(0);
        // A budget far above the data would flatten it.
        let budget = budget.filter(|budget| budget / 2 <= most);
        let most = most.max(budget.unwrap_or(0)).max(10);
        let (unit_name, unit) = unit_for(most);
        let height = |bytes: u64| bytes as f64 / unit as f64;
        let at = |column: usize| (column * self.events_a_column).min(self.events);
        let steps = |figure: fn(&Column) -> u64| {
            let columns = self.columns.iter().enumerate();
            columns.flat_map(move |(i, c)| [i, i + 1].map(|edge| (at(edge), height(figure(c)))))
        };
        let line = |colour: RGBColor| {
            move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(3))
        };
        // The library escapes markup, but XML has no way to write these.
        let title = name.replace(
            |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'),
            "?",
        );

        let mut svg = String::new();
        {
            let root = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
            root.fill(&WHITE)?;
            let mut chart = ChartBuilder::on(&root)
                .caption(title, ("sans-serif", 22))
                .margin(16)
                .margin_right(32)
                .x_label_area_size(44)
                .y_label_area_size(70)
                .build_cartesian_2d(0..self.events.max(1), 0.0..height(most) * 1.08)?;
            (chart
                .configure_mesh()
                .max_light_lines(1)
                .light_line_style(TRANSPARENT)
                .label_style(("sans-serif", 15)))
            .y_label_formatter(&|bytes| format!("{bytes:.0}"))
            .x_desc("event")
            .y_desc(unit_name)
            .draw()?;
            let live = AreaSeries::new(steps(|c| c.live), 0.0, LIVE.mix(0.25)).border_style(LIVE);
            chart.draw_series(live)?.label("live").legend(line(LIVE));
            let reserved = LineSeries::new(steps(|c| c.reserved), RESERVED.stroke_width(2));
            chart
                .draw_series(reserved)?
                .label("reserved")
                .legend(line(RESERVED));
            if self.columns.iter().any(|column| column.spilled > 0) {
                let spilled = LineSeries::new(steps(|c| c.spilled), SPILLED.stroke_width(2));
                chart
                    .draw_series(spilled)?
                    .label("spilled")
                    .legend(line(SPILLED));
            }
            if let Some(budget) = budget {
                let level = [0, self.events].map(|x| (x, height(budget)));
                chart
                    .draw_series(LineSeries::new(level, BLACK))?
                    .label("budget")
                    .legend(line(BLACK));
            }
            let marked = self
                .columns
                .iter()
                .enumerate()
                .filter(|(_, column)| column.relocated);
            let marks = marked
                .map(|(i, c)| Circle::new((at(i), height(c.reserved)), 4, RELOCATION.filled()));
            (chart.draw_series(marks)?)
                .label(format!("relocations ({})", self.relocations))
                .legend(|(x, y)| Circle::new((x + 9, y), 4, RELOCATION.filled()));
            (chart
                .configure_series_labels()
                .position(SeriesLabelPosition::LowerRight))
            .label_font(("sans-serif", 15))
            .background_style(WHITE.mix(0.9))
            .border_style(BLACK)
            .draw()?;
            root.present()?;
        }
        Ok(svg)
    }
}
