//! The changes to a cluster's taints that a command line asks for.

use flotilla_object::{Taint, syntax};

#[derive(Debug, Default)]
pub struct Edit {
    add: Vec<Taint>,
    /// An empty effect stands for every effect.
    remove: Vec<Taint>,
}

impl Edit {
    /// Each word is `KEY[=VALUE]:EFFECT`, or `KEY[:EFFECT]-` for a removal.
    pub fn parse(words: &[String]) -> Result<Self, String> {
        let mut edit = Self::default();
        for word in words {
            let (text, is_removal) = word.strip_suffix('-').map_or((word.as_str(), false), |text| (text, true));
            let taint = read(text, is_removal).map_err(|problem| format!("invalid taint {word:?}: {problem}"))?;
            let is_same = |other: &Taint| covers(other, &taint) || covers(&taint, other);
            if edit.add.iter().any(is_same) || (!is_removal && edit.remove.iter().any(is_same)) {
                return Err(format!("the taint {} is given twice; say once what is to become of it", taint.key));
            }
            if is_removal { &mut edit.remove } else { &mut edit.add }.push(taint);
        }
        Ok(edit)
    }

    /// A taint that is there already with the same value stays as it is, and so keeps its time.
    pub fn apply(&self, before: &[Taint], overwrite: bool) -> Result<Vec<Taint>, String> {
        if let Some(absent) = self.remove.iter().find(|it| !before.iter().any(|held| covers(it, held))) {
            return Err(format!("it has no taint {}", absent.to_string().trim_end_matches(':')));
        }
        let mut after = before.to_vec();
        after.retain(|held| !self.remove.iter().any(|it| covers(it, held)));
        for taint in &self.add {
            match after.iter_mut().find(|held| covers(taint, held)) {
                None => after.push(taint.clone()),
                Some(held) if !overwrite => {
                    return Err(format!("it has the taint {held}; replace it with --overwrite"));
                }
                Some(held) if held.value != taint.value => *held = taint.clone(),
                Some(_) => {}
            }
        }
        Ok(after)
    }

    /// The word that kubectl has for it.
    pub fn outcome(&self, overwrite: bool) -> &'static str {
        match (self.add.is_empty(), self.remove.is_empty() && !overwrite) {
            (true, _) => "untainted",
            (false, true) => "tainted",
            (false, false) => "modified",
        }
    }
}

fn covers(pattern: &Taint, taint: &Taint) -> bool {
    pattern.key == taint.key && (pattern.effect.is_empty() || pattern.effect == taint.effect)
}

fn read(text: &str, is_removal: bool) -> Result<Taint, String> {
    let (pair, effect) = text.split_once(':').unwrap_or((text, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    syntax::label_key(key)?;
    syntax::label_value(value)?;
    if !(matches!(effect, Taint::NO_SCHEDULE | Taint::NO_EXECUTE) || (is_removal && text == key)) {
        return Err("its effect must be :NoSchedule or :NoExecute".into());
    }
    Ok(Taint { key: key.into(), value: value.into(), effect: effect.into(), time_added: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(line: &str, overwrite: bool) -> Result<String, String> {
        let before = ["a=1:NoSchedule", "a:NoExecute"].map(|text| read(text, false).unwrap());
        let edit = Edit::parse(&line.split(' ').map(Into::into).collect::<Vec<_>>())?;
        Ok(edit.apply(&before, overwrite)?.iter().map(Taint::to_string).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn taints_are_added_replaced_and_removed() {
        for (line, overwrite, expected) in [
            ("b:NoSchedule", false, "a=1:NoSchedule a:NoExecute b:NoSchedule"),
            ("a=2:NoSchedule", true, "a=2:NoSchedule a:NoExecute"),
            ("a:NoExecute-", false, "a=1:NoSchedule"),
            ("a- x.io/b=c:NoExecute", false, "x.io/b=c:NoExecute"),
        ] {
            assert_eq!(edited(line, overwrite).unwrap(), expected);
        }
    }

    #[test]
    fn what_is_unclear_is_refused() {
        for (line, reason) in [
            ("a=2:NoSchedule", "--overwrite"),
            ("b-", "no taint b"),
            ("b=c", "effect"),
            ("b:PreferNoSchedule", "effect"),
            ("b=c=d:NoSchedule", "must be"),
            (":NoSchedule", "must be"),
            ("a- a:NoSchedule", "twice"),
            ("b=1:NoSchedule b=2:NoSchedule", "twice"),
        ] {
            assert!(edited(line, false).unwrap_err().contains(reason), "{line}");
        }
    }
}
