//! Cron expressions, and the wall-clock times that they name.
//!
//! croner reads and searches them. What is here respells the forms that Karmada accepts and croner does not.

use std::{cmp::Ordering, str::FromStr};

use croner::{
    CivilDate, CivilDateTime, CivilTime, Cron, CronDateTime, CronError, Resolution, Weekday, parser::CronParser,
};
use jiff::{SignedDuration, civil::DateTime};

const SHORTHANDS: [(&str, &str); 6] = [
    ("@always", "* * * * *"),
    ("@5minutes", "*/5 * * * *"),
    ("@10minutes", "*/10 * * * *"),
    ("@15minutes", "*/15 * * * *"),
    ("@30minutes", "*/30 * * * *"),
    ("@everysecond", "* * * * * *"),
];

/// Five fields, with optionally seconds before them and a year after them, or a shorthand such as `@daily`.
#[derive(Clone, Debug)]
pub struct Expression(Cron);

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shorthand = SHORTHANDS.iter().find(|(short, _)| short.eq_ignore_ascii_case(text.trim()));
        let text = shorthand.map_or(text, |(_, long)| long);
        // `*/1` leaves a day field unrestricted, which decides whether one of the two is enough.
        let mut fields = Vec::from_iter(text.split_whitespace().map(|field| if field == "*/1" { "*" } else { field }));
        // To croner, the first of six fields is always the seconds.
        if matches!(fields[..], [_, _, _, _, _, last] if last.split(['-', ',', '/']).any(|number| number.len() == 4)) {
            fields.insert(0, "0");
        }
        // It takes `?` in the day fields alone, and a step without an end, as in `50/5`, only when asked.
        let parsed = CronParser::builder().sloppy_ranges(true).build().parse(&fields.join(" ").replace('?', "*"));
        parsed.map(Self).map_err(|error| format!("must be a cron expression such as \"0 3 * * *\": {error}"))
    }
}

impl Expression {
    /// The first time that it names, from `start` on.
    pub fn first_from(&self, start: DateTime) -> Option<DateTime> {
        self.0.find_next_occurrence(&Wall(start), true).ok().map(|Wall(time)| time)
    }

    pub fn is_for_every_hour(&self) -> bool {
        (0..24).all(|hour| self.0.pattern.hour_match(hour).unwrap_or(false))
    }
}

/// A time in no zone. croner's own adapter is for a later jiff than the one that kube uses.
#[derive(Clone)]
struct Wall(DateTime);

impl CronDateTime for Wall {
    fn to_civil(&self) -> CivilDateTime {
        let Self(time) = self;
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u32);
        let date = CivilDate::from_parts_unchecked(time.year().into(), month, day);
        CivilDateTime::new(date, CivilTime::from_parts_unchecked(hour, minute, second))
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset() as u32)
    }

    fn resolve_civil(&self, time: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as i8);
        let time = DateTime::new(time.year() as i16, month, day, hour, minute, second, 0);
        time.map(|time| Resolution::Single(Self(time))).map_err(|_| CronError::InvalidDate)
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}
