//! One scrape of `/metrics`.

pub struct Metrics(pub(super) String);

impl Metrics {
    /// The series with this name and no labels.
    #[track_caller]
    pub fn value(&self, name: &str) -> f64 {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        value.unwrap_or_else(|| panic!("no {name} in {self}"))
    }

    /// The sum of the series with this name that have all these labels, or 0 if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let value = |line: &str| {
            let (found, value) = line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once('}')?;
            let has = |(key, value): &(&str, &str)| found.split(',').any(|pair| pair == format!("{key}=\"{value}\""));
            labels.iter().all(has).then(|| value.trim().parse::<f64>().unwrap())
        };
        self.0.lines().filter_map(value).sum()
    }
}

impl std::fmt::Display for Metrics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
