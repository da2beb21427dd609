//! Reading only those fields of a node or a pod that bear on room, which are a few hundredths of it.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The fields to keep of a map, or of each map in a list.
#[derive(Clone, Copy)]
pub struct Excerpt(&'static [(&'static str, Excerpt)]);

const WHOLE: Excerpt = Excerpt(&[]);

impl Excerpt {
    /// All that [`NodeFacts::of`](super::NodeFacts::of) looks at.
    pub const NODE: Self = Self(&[
        ("metadata", Self(&[("name", WHOLE), ("labels", WHOLE)])),
        ("spec", Self(&[("taints", WHOLE), ("unschedulable", WHOLE)])),
        ("status", Self(&[("allocatable", WHOLE), ("conditions", Self(&[("type", WHOLE), ("status", WHOLE)]))])),
    ]);

    /// All that [`PodFacts::of`](super::PodFacts::of) and [`StuckPod::of`](super::StuckPod::of) look at.
    pub const POD: Self = {
        const METADATA: Excerpt = Excerpt(&[
            ("name", WHOLE),
            ("namespace", WHOLE),
            ("deletionTimestamp", WHOLE),
            ("labels", Excerpt(&[("pod-template-hash", WHOLE)])),
            ("ownerReferences", Excerpt(&[("kind", WHOLE), ("name", WHOLE)])),
        ]);
        const CONTAINER: Excerpt = Excerpt(&[("resources", WHOLE), ("restartPolicy", WHOLE)]);
        const SPEC: Excerpt = Excerpt(&[
            ("nodeName", WHOLE),
            ("containers", CONTAINER),
            ("initContainers", CONTAINER),
            ("resources", WHOLE),
            ("overhead", WHOLE),
        ]);
        const CONDITION: Excerpt =
            Excerpt(&[("type", WHOLE), ("status", WHOLE), ("reason", WHOLE), ("lastTransitionTime", WHOLE)]);
        Self(&[
            ("metadata", METADATA),
            ("spec", SPEC),
            ("status", Self(&[("phase", WHOLE), ("conditions", CONDITION)])),
        ])
    };

    pub fn read(self, json: &str) -> serde_json::Result<Value> {
        self.deserialize(&mut serde_json::Deserializer::from_str(json))
    }
}

impl<'de> DeserializeSeed<'de> for Excerpt {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Value, D::Error> {
        if self.0.is_empty() { Value::deserialize(source) } else { source.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for Excerpt {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map or a list of maps")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(wanted) = entries.next_key_seed(Field(self))? {
            match wanted {
                Some((name, within)) => drop(kept.insert(name.into(), entries.next_value_seed(within)?)),
                None => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        Ok(kept.into())
    }
}

/// Looks a key up in an excerpt, without copying it.
struct Field(Excerpt);

impl<'de> DeserializeSeed<'de> for Field {
    type Value = Option<(&'static str, Excerpt)>;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        source.deserialize_str(self)
    }
}

impl Visitor<'_> for Field {
    type Value = Option<(&'static str, Excerpt)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.0.iter().find(|(name, _)| *name == key).copied())
    }
}
