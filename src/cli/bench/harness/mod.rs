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

/// Adds a replay's rate to the figures of the load that it replayed, and its peak of memory.
pub(crate) fn add_replay(figures: &mut Figures, replay: Figures, usage: Figures) {
    const PEAK: &str = "replica_peak_memory_mb";
    let find = |among: Figures, wanted| among.into_iter().find(|(name, _)| name == wanted);
    figures.retain(|(name, _)| name != PEAK);
    figures.extend(find(usage, PEAK));
    let rate = find(replay, "delivered_per_second");
    figures.extend(rate.map(|(_, rate)| figure("replayed_per_second", rate)));
}

/// A count has no decimal point, so that it can be read as an integer.
pub(crate) fn to_json(figures: &Figures) -> serde_json::Value {
    let number = |value: f64| match value as u64 {
        whole if whole as f64 == value => serde_json::Value::from(whole),
        _ => value.into(),
    };
    let named = figures.iter().map(|(name, value)| (name, number(*value)));
    named.collect()
}
