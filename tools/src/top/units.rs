//! Numbers short enough for a column.

pub fn format_count(value: f64) -> String {
    match value.abs() {
        ..9_999.5 => format!("{value:.0}"),
        ..999_950.0 => format!("{:.1}k", value / 1e3),
        ..999_995_000.0 => format!("{:.2}M", value / 1e6),
        _ => format!("{:.2}G", value / 1e9),
    }
}

pub fn format_bytes(value: f64) -> String {
    indicatif::BinaryBytes(value as u64).to_string()
}

/// The upper bound of a histogram's bucket.
pub fn format_bound(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("≤{:.0} µs", seconds * 1e6),
        ..1.0 => format!("≤{} ms", (seconds * 1e4).round() / 10.0),
        ..f64::INFINITY => format!("≤{seconds} s"),
        _ => "longer".into(),
    }
}

pub fn format_age(seconds: f64) -> String {
    match seconds {
        0.0 => "-".into(),
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7_200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.0} h", seconds / 3_600.0),
        _ => format!("{:.0} d", seconds / 86_400.0),
    }
}
