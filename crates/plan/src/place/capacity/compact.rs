//! Labels and amounts in forms that never change, and so take a fraction of a map's memory.

use std::borrow::Cow;

use flotilla_object::{Quantity, ResourceList};

use super::PODS;

const USUAL_RESOURCES: [&str; 6] = ["cpu", "memory", "ephemeral-storage", PODS, "hugepages-1Gi", "hugepages-2Mi"];

/// In order of name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Amounts(Box<[(Cow<'static, str>, Quantity)]>);

impl Amounts {
    pub fn new(list: ResourceList) -> Self {
        let mut amounts = Vec::with_capacity(list.len());
        for (name, amount) in list {
            let shared = USUAL_RESOURCES.into_iter().find(|usual| *usual == name);
            amounts.push((shared.map_or(Cow::Owned(name), Cow::Borrowed), amount));
        }
        Self(amounts.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, amount)| (name.as_ref(), *amount))
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Labels {
    text: Box<str>,
    /// For each label, in order of key: where in the text its key starts, where its value starts, and where that ends.
    cuts: Box<[[u32; 3]]>,
}

impl Labels {
    pub fn new<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut labels = Vec::from_iter(labels);
        labels.sort_unstable();
        let mut text = String::with_capacity(labels.iter().map(|(key, value)| key.len() + value.len()).sum());
        let mut append = |part| {
            text.push_str(part);
            u32::try_from(text.len()).unwrap_or(u32::MAX)
        };
        let cuts = labels.iter().map(|(key, value)| ["", key, value].map(&mut append)).collect();
        Self { text: text.into(), cuts }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let part = |from: u32, to: u32| self.text.get(from as usize..to as usize);
        let found = self.cuts.binary_search_by(|&[start, middle, _]| part(start, middle).cmp(&Some(key))).ok()?;
        let [_, middle, end] = *self.cuts.get(found)?;
        part(middle, end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_found_by_its_whole_key() {
        let labels = Labels::new([("zone", "é"), ("a", ""), ("ab", "c")].into_iter());
        let found = ["a", "ab", "abc", "zone", "é", ""].map(|key| labels.get(key));
        assert_eq!(found, [Some(""), Some("c"), None, Some("é"), None, None]);
        assert_eq!(Labels::default().get(""), None);
    }
}
