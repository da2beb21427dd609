//! What the path of a Kubernetes request names.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':').remove(b'*');

/// Parts that the path lacks are empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourcePath {
    pub api_version: String,
    pub namespace: String,
    pub plural: String,
    pub name: String,
    pub subresource: String,
    /// It has the old form of a watch, with `watch` after the version.
    pub old_watch: bool,
}

impl ResourcePath {
    /// From the decoded steps of a path. `None` for discovery, `/version` and the like.
    pub fn parse(steps: &[&str]) -> Option<Self> {
        let steps = steps.strip_suffix(&[""]).unwrap_or(steps);
        let (api_version, rest) = match steps {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let old_watch = rest.first() == Some(&"watch");
        let (namespace, rest) = match &rest[usize::from(old_watch)..] {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status" | "finalize"]) => (*namespace, rest),
            rest => ("", rest),
        };
        let [plural, name, subresource] = [0, 1, 2].map(|at| rest.get(at).copied().unwrap_or_default().to_owned());
        let is_whole = !plural.is_empty() && !steps.contains(&"");
        is_whole.then(|| Self { api_version, namespace: namespace.into(), plural, name, subresource, old_watch })
    }

    /// The verb that RBAC asks for a read of this path, if it names Secrets. A name is got, whatever the query says.
    pub fn secret_verb(&self, watches: bool) -> Option<&'static str> {
        let verb = match (self.name.is_empty(), watches || self.old_watch) {
            (false, _) => "get",
            (true, true) => "watch",
            (true, false) => "list",
        };
        (self.plural == "secrets" && !self.api_version.contains('/')).then_some(verb)
    }

    /// The path of the object, or of the collection if there is no name. It never leads to a subresource.
    pub fn whole(&self) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let within = ["namespaces", &self.namespace].into_iter().filter(|_| !self.namespace.is_empty());
        let steps =
            [root].into_iter().chain(self.api_version.split('/')).chain(within).chain([&*self.plural, &self.name]);
        steps.filter(|step| !step.is_empty()).map(|step| format!("/{}", utf8_percent_encode(step, ESCAPED))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_core_groups_secrets_need_a_verb() {
        for (path, watches, verb) in [
            ("api/v1/secrets/", false, Some("list")),
            ("api/v1/namespaces/a/secrets", true, Some("watch")),
            ("api/v1/watch/secrets", false, Some("watch")),
            ("api/v1/namespaces/a/secrets/b", true, Some("get")),
            ("api/v1/secrets/b/status", false, Some("get")),
            ("api/v1/namespaces/secrets", false, None),
            ("apis/example.com/v1/secrets", false, None),
        ] {
            let read = ResourcePath::parse(&Vec::from_iter(path.split('/'))).unwrap();
            assert_eq!(read.secret_verb(watches), verb, "{path}");
        }
    }

    #[test]
    fn paths_are_read_as_an_api_server_reads_them() {
        for (path, expected) in [
            ("api/v1/pods/", Some(("/api/v1/pods", "", ""))),
            ("api/v1/namespaces/a", Some(("/api/v1/namespaces/a", "", ""))),
            ("api/v1/namespaces/a/finalize", Some(("/api/v1/namespaces/a", "", "finalize"))),
            ("api/v1/namespaces/a/pods/b/proxy/x/y", Some(("/api/v1/namespaces/a/pods/b", "a", "proxy"))),
            ("apis/apps/v1/watch/namespaces/a/deployments", Some(("/apis/apps/v1/namespaces/a/deployments", "a", ""))),
            ("api/v1/nodes/a?b", Some(("/api/v1/nodes/a%3Fb", "", ""))),
            ("api/v1/namespaces//pods", None),
            ("apis/apps/v1", None),
            ("version", None),
        ] {
            let read = ResourcePath::parse(&Vec::from_iter(path.split('/')));
            let read = read.map(|read| (read.whole(), read.namespace, read.subresource));
            assert_eq!(read, expected.map(|(a, b, c)| (a.into(), b.into(), c.into())), "{path}");
        }
    }
}
