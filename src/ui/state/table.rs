//! The order of the agent view's rows.

use std::cmp::Ordering;

use crate::feed::History;
use crate::model::{AgentFrame, GapKind, Reading};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Name,
    Now,
    Peak,
    Mean,
    Max,
    Coverage,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sort {
    /// `None` is the catalogue's own order.
    pub column: Option<Column>,
    pub reversed: bool,
}

impl Sort {
    pub fn next(self) -> Self {
        use Column::*;
        let cycle =
            [None, Some(Name), Some(Now), Some(Peak), Some(Mean), Some(Max), Some(Coverage), None];
        Self {
            column: cycle.into_iter().skip_while(|&c| c != self.column).nth(1).flatten(),
            reversed: false,
        }
    }

    /// Asking for the same column again reverses it.
    pub fn by(self, column: Column) -> Self {
        Self { column: Some(column), reversed: self.column == Some(column) && !self.reversed }
    }

    /// Names begin ascending, and numbers descending.
    pub fn is_ascending(self) -> bool {
        (self.column == Some(Column::Name)) != self.reversed
    }

    /// Rows with nothing to sort by go last, whichever way round the rest are.
    pub fn rows<'a>(
        self,
        agent: &'a AgentFrame,
        history: &History,
        span: usize,
    ) -> Vec<&'a Reading> {
        let summary = |r: &Reading| history.series(agent.id(), &r.metric.name)?.summary(span);
        let figure = |reading: &Reading| match self.column {
            None | Some(Column::Name) => (!is_unsupported(reading)).then_some(0.0),
            Some(Column::Now) => reading.measured(),
            Some(Column::Peak) => reading.share_of_limit(),
            Some(Column::Mean) => summary(reading).map(|summary| summary.mean),
            Some(Column::Max) => summary(reading).map(|summary| summary.max),
            Some(Column::Coverage) => reading.coverage,
        };
        let mut rows: Vec<_> =
            agent.readings.iter().enumerate().map(|(nth, r)| (figure(r), nth, r)).collect();
        rows.sort_by(|&(a, a_nth, a_reading), &(b, b_nth, b_reading)| {
            let name = |reading: &Reading| reading.metric.name.to_lowercase();
            let order = match self.column {
                None => (a_reading.metric.is_sensor(), a_nth)
                    .cmp(&(b_reading.metric.is_sensor(), b_nth)),
                Some(Column::Name) => name(a_reading).cmp(&name(b_reading)),
                Some(_) => b.zip(a).map_or(Ordering::Equal, |(b, a)| b.total_cmp(&a)),
            };
            a.is_none().cmp(&b.is_none()).then(if self.reversed { order.reverse() } else { order })
        });
        rows.into_iter().map(|(.., reading)| reading).collect()
    }
}

pub fn is_unsupported(reading: &Reading) -> bool {
    reading.value.as_ref().is_err_and(|gap| gap.kind == GapKind::Unsupported)
}
