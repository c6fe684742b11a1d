//! The part of the benchmark that knows nothing of revenge. `benches/jetstream` compiles it too,
//! so that both systems get the same items and are timed by the same code.

pub(crate) mod load;
pub(crate) mod text;
pub(crate) mod usage;

/// Results in the order that they are shown. Each name ends with its unit.
pub(crate) type Figures = Vec<(String, f64)>;

pub(crate) fn figure(name: impl Into<String>, value: f64) -> (String, f64) {
    (name.into(), (value * 1000.0).round() / 1000.0)
}

pub(crate) fn to_json(figures: &Figures) -> serde_json::Value {
    figures.iter().cloned().collect()
}
