//! Cron expressions, and the wall-clock times that they name.

use std::{ops::RangeInclusive, str::FromStr};

use jiff::civil::{Date, DateTime, Time};

const SHORTHANDS: [(&str, &str); 12] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
    ("@always", "* * * * *"),
    ("@5minutes", "*/5 * * * *"),
    ("@10minutes", "*/10 * * * *"),
    ("@15minutes", "*/15 * * * *"),
    ("@30minutes", "*/30 * * * *"),
    ("@everysecond", "* * * * * *"),
];
/// Any date that exists falls on every weekday within this many years.
const YEARS_SEARCHED: usize = 50;

struct Field {
    name: &'static str,
    range: RangeInclusive<i16>,
    words: &'static str,
}

const SECOND: Field = Field { name: "second", range: 0..=59, words: "" };
const MINUTE: Field = Field { name: "minute", range: 0..=59, words: "" };
const HOUR: Field = Field { name: "hour", range: 0..=23, words: "" };
const DAY: Field = Field { name: "day of the month", range: 1..=31, words: "" };
const MONTH: Field = Field { name: "month", range: 1..=12, words: "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC" };
const WEEKDAY: Field = Field { name: "day of the week", range: 0..=7, words: "SUN MON TUE WED THU FRI SAT" };
const YEAR: Field = Field { name: "year", range: 1970..=9999, words: "" };

/// One entry of a field's list.
#[derive(Clone, Copy, Debug)]
enum Item {
    Span {
        from: i16,
        to: i16,
        step: u32,
    },
    /// `L`
    LastDay,
    /// `15W`
    WorkdayNearest(i16),
    /// `5L`, the last Friday.
    Last(i16),
    /// `1#2`, the second Monday.
    Nth(i16, i16),
}

#[derive(Clone, Debug)]
struct Items(Vec<Item>);

/// Five fields, with optionally seconds before them and a year after them, or a shorthand such as `@daily`.
#[derive(Clone, Debug)]
pub struct Expression {
    seconds: Items,
    minutes: Items,
    hours: Items,
    days: Items,
    months: Items,
    weekdays: Items,
    years: Items,
    /// Both day fields are restricted, and then it is enough that one of them matches.
    either_day: bool,
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shorthand = SHORTHANDS.iter().find(|(short, _)| short.eq_ignore_ascii_case(text.trim()));
        let text = shorthand.map_or(text, |(_, long)| long).to_ascii_uppercase();
        let is_year = |part: &str| part.split(['-', ',', '/']).any(|number| number.len() == 4);
        let [second, minute, hour, day, month, weekday, year] = match Vec::from_iter(text.split_whitespace())[..] {
            [a, b, c, d, e] => ["0", a, b, c, d, e, "*"],
            [a, b, c, d, e, year] if is_year(year) => ["0", a, b, c, d, e, year],
            [a, b, c, d, e, f] => [a, b, c, d, e, f, "*"],
            [a, b, c, d, e, f, g] => [a, b, c, d, e, f, g],
            _ => return Err("must be a cron expression of five fields, such as \"0 3 * * *\"".into()),
        };
        Ok(Self {
            seconds: SECOND.read(second)?,
            minutes: MINUTE.read(minute)?,
            hours: HOUR.read(hour)?,
            days: DAY.read(day)?,
            months: MONTH.read(month)?,
            weekdays: WEEKDAY.read(weekday)?,
            years: YEAR.read(year)?,
            either_day: [day, weekday].iter().all(|part| !matches!(*part, "*" | "?" | "*/1")),
        })
    }
}

impl Expression {
    /// The first time that it names, from `start` on.
    pub fn first_from(&self, start: DateTime) -> Option<DateTime> {
        let years = (start.year()..=*YEAR.range.end()).filter(|year| self.years.has(*year)).take(YEARS_SEARCHED);
        let months = years.flat_map(|year| self.months.among(1..=12).map(move |month| (year, month)));
        let dates = months.flat_map(|(year, month)| (1..=31).filter_map(move |day| Date::new(year, month, day).ok()));
        dates.filter(|date| *date >= start.date() && self.is_on(*date)).find_map(|date| {
            let earliest = if date == start.date() { start.time() } else { Time::midnight() };
            Some(date.to_datetime(self.first_time_from(earliest)?))
        })
    }

    pub fn is_for_every_hour(&self) -> bool {
        self.hours.among(0..=23).count() == 24
    }

    fn first_time_from(&self, start: Time) -> Option<Time> {
        let hours = self.hours.among(start.hour()..=23);
        let minutes = hours.flat_map(|hour| self.minutes.among(0..=59).map(move |minute| (hour, minute)));
        let minutes = minutes.filter(|minute| *minute >= (start.hour(), start.minute()));
        let seconds = |(hour, minute)| self.seconds.among(0..=59).map(move |second| Time::new(hour, minute, second, 0));
        minutes.flat_map(seconds).flatten().find(|time| *time >= start)
    }

    fn is_on(&self, date: Date) -> bool {
        let (day, last) = (i16::from(date.day()), i16::from(date.days_in_month()));
        let weekday = i16::from(date.weekday().to_sunday_zero_offset());
        let is_special = |item: &Item| match *item {
            Item::Span { .. } => false,
            Item::LastDay => day == last,
            Item::Last(wanted) => wanted % 7 == weekday && day + 7 > last,
            Item::Nth(wanted, week) => wanted % 7 == weekday && (day + 6) / 7 == week,
            // It never leaves its month, so a Saturday the 1st gives Monday the 3rd.
            Item::WorkdayNearest(wanted) => match (weekday, wanted - day) {
                _ if wanted > last => false,
                (1..=5, 0) | (5, 1) | (1, -1) => true,
                (5, 2) => wanted == last,
                (1, -2) => wanted == 1,
                _ => false,
            },
        };
        let by_day = self.days.has(day) || self.days.0.iter().any(is_special);
        let by_weekday = self.weekdays.has(weekday)
            || (weekday == 0 && self.weekdays.has(7))
            || self.weekdays.0.iter().any(is_special);
        if self.either_day { by_day || by_weekday } else { by_day && by_weekday }
    }
}

impl Items {
    fn has(&self, value: i16) -> bool {
        self.0.iter().any(|item| {
            matches!(*item, Item::Span { from, to, step }
                if (from..=to).contains(&value) && u32::from(value.abs_diff(from)).is_multiple_of(step))
        })
    }

    fn among(&self, values: RangeInclusive<i8>) -> impl Iterator<Item = i8> {
        values.filter(|value| self.has((*value).into()))
    }
}

impl Field {
    fn read(&self, part: &str) -> Result<Items, String> {
        let items: Option<_> = part.split(',').map(|item| self.span(item).or_else(|| self.special(item))).collect();
        items.map(Items).ok_or_else(|| format!("{part:?} is not a valid {} in a cron expression", self.name))
    }

    fn span(&self, item: &str) -> Option<Item> {
        let (span, step) = item.split_once('/').map_or((item, None), |(span, step)| (span, Some(step)));
        // Sunday may be written 7, but a week that is left open ends on Saturday.
        let end = if self.name == WEEKDAY.name { 6 } else { *self.range.end() };
        let (from, to) = match span.split_once('-') {
            Some((from, to)) => (self.value(from)?, self.value(to)?),
            None if matches!(span, "*" | "?") => (*self.range.start(), end),
            None if step.is_some() => self.value(span).map(|from| (from, end.max(from)))?,
            None => (self.value(span)?, self.value(span)?),
        };
        let step = step.unwrap_or("1").parse().ok()?;
        (from <= to && step > 0).then_some(Item::Span { from, to, step })
    }

    fn special(&self, item: &str) -> Option<Item> {
        let marked = |mark| item.strip_suffix(mark).and_then(|value| self.value(value));
        let nth = |(day, week): (&str, &str)| {
            Some(Item::Nth(self.value(day)?, week.parse().ok().filter(|week| (1..=5).contains(week))?))
        };
        if self.name == DAY.name {
            marked('W').map(Item::WorkdayNearest).or((item == "L").then_some(Item::LastDay))
        } else if self.name == WEEKDAY.name {
            marked('L').map(Item::Last).or_else(|| item.split_once('#').and_then(nth))
        } else {
            None
        }
    }

    fn value(&self, text: &str) -> Option<i16> {
        let mut words = self.words.split_whitespace().zip(self.range.clone());
        let named = words.find_map(|(word, value)| (word == text).then_some(value));
        named.or(text.parse().ok()).filter(|value| self.range.contains(value))
    }
}
