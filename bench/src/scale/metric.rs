//! One measured value of a scenario, with its target.

use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Serialize)]
pub struct ScaleMetric {
    pub name: &'static str,
    pub value: f64,
    pub bound: Option<Bound>,
}

impl ScaleMetric {
    pub fn new(name: &'static str, value: f64) -> Self {
        Self {
            name,
            value,
            bound: None,
        }
    }

    pub fn from_bytes_as_mib(name: &'static str, bytes: u64) -> Self {
        Self::new(name, bytes as f64 / f64::from(1 << 20))
    }

    pub fn at_most(self, max: f64) -> Self {
        Self {
            bound: Some(Bound::AtMost(max)),
            ..self
        }
    }

    pub fn at_least(self, min: f64) -> Self {
        Self {
            bound: Some(Bound::AtLeast(min)),
            ..self
        }
    }

    pub fn is_met(&self) -> Option<bool> {
        self.bound.map(|bound| match bound {
            Bound::AtMost(max) => self.value <= max,
            Bound::AtLeast(min) => self.value >= min,
        })
    }
}
