//! An entry of `evictionWindows`.

use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::plan;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Window {
    /// The days on which it opens; every day by default.
    #[serde(default)]
    days: Vec<Day>,
    /// Such as "22:00".
    start: Clock,
    /// On the next day, unless it is after the start.
    end: Clock,
    /// An IANA name, such as Europe/Berlin or UTC.
    time_zone: Zone,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
struct Clock(#[schemars(with = "String")] Time);

impl TryFrom<String> for Clock {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let time = if text == "24:00" { Ok(Time::midnight()) } else { Time::strptime("%H:%M", &text) };
        time.map(Self).map_err(|_| format!("`{text}` is no time of day; write it like \"22:00\""))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
struct Zone(#[schemars(with = "String")] TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let zone = TimeZone::get(&name).ok().filter(|zone| !zone.is_unknown());
        zone.map(Self)
            .ok_or_else(|| format!("unknown time zone `{name}`; write an IANA name, such as Europe/Berlin or UTC"))
    }
}

impl From<Window> for plan::Window {
    fn from(window: Window) -> Self {
        let days = window.days.iter().map(|&day| Weekday::Monday.wrapping_add(day as i64)).collect();
        Self { days, start: window.start.0, end: window.end.0, zone: window.time_zone.0 }
    }
}
