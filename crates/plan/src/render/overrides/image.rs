//! Container image references, `[registry/]repository[:tag][@digest]`, and edits to their parts.

use std::fmt;

use flotilla_api::overrides::{ImageComponent, ImageOverrider, OverriderOperator};

/// An absent part is empty.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Reference<'a> {
    registry: &'a str,
    repository: &'a str,
    tag: &'a str,
    digest: &'a str,
}

impl<'a> Reference<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let (registry, rest) = match name.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
            _ => ("", name),
        };
        let (repository, tag) = rest.split_once(':').map_or((rest, None), |(name, tag)| (name, Some(tag)));
        let valid = (registry.is_empty() || made_of(registry, "._-:[]"))
            && repository.split('/').all(|segment| made_of(segment, "._-"))
            && tag.is_none_or(is_tag)
            && digest.is_none_or(is_digest);
        valid.then_some(Self { registry, repository, tag: tag.unwrap_or_default(), digest: digest.unwrap_or_default() })
    }
}

impl fmt::Display for Reference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = [("", self.registry, "/"), ("", self.repository, ""), (":", self.tag, ""), ("@", self.digest, "")];
        let mut present = parts.into_iter().filter(|(_, part, _)| !part.is_empty());
        present.try_for_each(|(before, part, after)| write!(f, "{before}{part}{after}"))
    }
}

fn made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_tag(text: &str) -> bool {
    made_of(text, "._-") && !text.starts_with(['.', '-']) && text.len() <= 128
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, sum)| {
        made_of(algorithm, "._-+") && sum.len() >= 32 && sum.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

pub fn edit(text: &str, overrider: &ImageOverrider) -> Result<String, String> {
    let old = Reference::parse(text).ok_or("the image is not of the form [registry/]repository[:tag][@digest]")?;
    let present = match overrider.component {
        ImageComponent::Registry => old.registry,
        ImageComponent::Repository => old.repository,
        ImageComponent::Tag if old.tag.is_empty() => old.digest,
        ImageComponent::Tag => old.tag,
    };
    let part = match overrider.operator {
        OverriderOperator::Add => format!("{present}{}", overrider.value),
        OverriderOperator::Replace => overrider.value.clone(),
        OverriderOperator::Remove => String::new(),
    };
    let new = match overrider.component {
        ImageComponent::Registry => Reference { registry: &part, ..old },
        ImageComponent::Repository => Reference { repository: &part, ..old },
        ImageComponent::Tag if is_digest(&part) => Reference { tag: "", digest: &part, ..old },
        // A digest that stayed would overrule the new tag.
        ImageComponent::Tag => Reference { tag: &part, digest: "", ..old },
    };
    let edited = new.to_string();
    let no_tag_given = overrider.component == ImageComponent::Tag
        && overrider.operator == OverriderOperator::Replace
        && part.is_empty();
    if no_tag_given || Reference::parse(&edited).is_none() {
        let (verb, component) = (super::pointer::verb(overrider.operator), overrider.component);
        return Err(format!("to {verb} the {component:?} {:?} would leave no valid image", overrider.value));
    }
    Ok(edited)
}

#[cfg(test)]
mod tests {
    use ImageComponent::{Registry, Repository, Tag};
    use OverriderOperator::{Add, Remove, Replace};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn edits_one_part() {
        let sum = format!("sha256:{}", "ab".repeat(32));
        let cases = [
            ("web:v1", Registry, Add, "mirror.example", Some("mirror.example/web:v1")),
            ("a.example/web", Registry, Add, ":5000", Some("a.example:5000/web")),
            ("team/web:v1", Registry, Replace, "b.example/hub", Some("b.example/hub/team/web:v1")),
            ("localhost/web", Registry, Remove, "", Some("web")),
            ("[::1]:5000/web:v1", Registry, Remove, "", Some("web:v1")),
            ("a.example/web:v1@SUM", Registry, Replace, "b.example", Some("b.example/web:v1@SUM")),
            ("a.example/team/web:v1", Repository, Add, "-fips", Some("a.example/team/web-fips:v1")),
            ("web.app:v1", Repository, Replace, "api", Some("api:v1")),
            ("host:5000/web", Tag, Replace, "v2", Some("host:5000/web:v2")),
            ("web:v1", Tag, Add, "-arm", Some("web:v1-arm")),
            ("web:v1", Tag, Replace, "SUM", Some("web@SUM")),
            ("web:v1@SUM", Tag, Replace, "v2", Some("web:v2")),
            ("web:v1@SUM", Tag, Remove, "", Some("web")),
            ("web:v1", Tag, Replace, "not a tag", None),
            ("web:v1", Tag, Replace, "", None),
            ("web@SUM", Tag, Add, "-arm", None),
            ("a.example/web:v1", Repository, Remove, "", None),
            ("web:v1", Registry, Replace, "https://b.example", None),
            ("web:", Registry, Remove, "", None),
        ];
        for (image, component, operator, value, expected) in cases {
            let overrider = ImageOverrider { predicate: None, component, operator, value: value.replace("SUM", &sum) };
            let edited = edit(&image.replace("SUM", &sum), &overrider).ok();
            assert_eq!(edited, expected.map(|text| text.replace("SUM", &sum)), "{image} {overrider:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn parts_survive_printing(
            registry in r"(|localhost|[a-z]{1,5}\.[a-z]{2}(:[0-9]{1,4})?|[a-z]{1,5}:[0-9]{1,4})",
            repository in "[a-z0-9]{1,6}(/[a-z0-9][a-z0-9._-]{0,5}){0,2}",
            tag in "([A-Za-z0-9_][A-Za-z0-9._-]{0,8})?",
            digest in "(sha256:[0-9a-f]{64})?",
        ) {
            let reference = Reference { registry: &registry, repository: &repository, tag: &tag, digest: &digest };
            let text = reference.to_string();
            prop_assert_eq!(Reference::parse(&text), Some(reference));
        }

        #[test]
        fn whatever_parses_prints_the_same(text in "[ab1./:@é -]{0,9}") {
            prop_assert!(Reference::parse(&text).is_none_or(|reference| reference.to_string() == text));
        }
    }
}
