//! An image's name and tag.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

const LONGEST_NAME: usize = 255;
const LONGEST_TAG: usize = 128;

/// Held in full, as a container runtime looks it up: `flotilla` is `docker.io/library/flotilla:latest`.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    name: String,
    tag: String,
}

impl Reference {
    pub fn tag(&self) -> &str {
        &self.tag
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.tag)
    }
}

impl FromStr for Reference {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains('@') {
            return Err("a digest follows from an image's contents, and cannot be chosen; give NAME:TAG");
        }
        let (name, tag) = text.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((text, "latest"));
        let (registry, path) = match name.split_once('/') {
            Some(("index.docker.io", path)) => ("docker.io", path),
            Some((first, path)) if first.contains(['.', ':']) || first == "localhost" => (first, path),
            _ => ("docker.io", name),
        };
        let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
        let name = format!("{registry}/{library}{path}");
        let in_tag = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        if !is_registry(registry) {
            Err("the registry must be HOST or HOST:PORT, with no scheme")
        } else if !path.split('/').all(is_component) || name.len() > LONGEST_NAME {
            Err("the name must be lower-case letters and digits, joined by '.', '_', '-' or '/', and 255 at most")
        } else if !(1..=LONGEST_TAG).contains(&tag.len()) || !tag.chars().all(in_tag) || tag.starts_with(['.', '-']) {
            Err("the tag must be 1 to 128 letters, digits, '_', '.' or '-', and not start with '.' or '-'")
        } else {
            Ok(Self { name, tag: tag.into() })
        }
    }
}

fn is_registry(text: &str) -> bool {
    let is_port = |port: &str| port.parse::<u16>().is_ok() && !port.starts_with('+');
    let host = text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    host.split('.').all(is_label) || bracketed.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
}

fn is_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_joint = |joint: &str| matches!(joint, "." | "_" | "__") || joint.chars().all(|c| c == '-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_joint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_completed_as_a_runtime_completes_it() {
        for (text, full) in [
            ("flotilla", "docker.io/library/flotilla:latest"),
            ("team/flotilla:v1", "docker.io/team/flotilla:v1"),
            ("index.docker.io/flotilla:v1", "docker.io/library/flotilla:v1"),
            ("localhost/flotilla:_A.b-1", "localhost/flotilla:_A.b-1"),
            ("registry.example:5000/a--b/c__d", "registry.example:5000/a--b/c__d:latest"),
            ("[::1]:5000/a:1", "[::1]:5000/a:1"),
        ] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn a_name_that_no_runtime_takes_is_refused() {
        let long = "a".repeat(256);
        for (texts, part) in [
            (vec!["", "Flotilla", "a b", "a//b", "a/", "a..b", "-a", ":v1", "é", &long], "the name"),
            (vec!["a:", "a:.1", "a:1+2", "a:\"", &format!("a:{long}")], "the tag"),
            (vec!["https://registry.example/a", "host:port/a", "a..b/c"], "the registry"),
            (vec!["a@sha256:00"], "a digest"),
        ] {
            for text in texts {
                assert!(text.parse::<Reference>().unwrap_err().starts_with(part), "{text}");
            }
        }
    }
}
