//! kubectl's JSONPath templates.
//!
//! The crates for JSONPath follow RFC 9535. This dialect is older: it has text around its paths, `range`, and names
//! with hyphens and escaped dots, and an index beyond a list is an error. Karmada's state preservation uses it too.

mod parse;

use std::cmp::Ordering;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Template(Vec<Node>);

/// Why a template does not fit a value.
#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("the template indexes what is not a list")]
    NotAList,
    #[error("the template asks for [{index}] of {length} items")]
    NoSuchItem { index: i64, length: usize },
}

type Result<T, E = Misfit> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
enum Node {
    Text(String),
    Path(Path),
    Range(Path, Vec<Node>),
}

#[derive(Clone, Debug)]
struct Path {
    /// It starts with `$`, which within a `range` is not the current item.
    from_root: bool,
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Step {
    Field(String),
    Children,
    /// A value and all that it holds.
    Descendants,
    Index(i64),
    Slice(Option<i64>, Option<i64>, usize),
    Union(Vec<Step>),
    /// The items for which the path gives something or, with a test, something that meets it.
    Filter(Path, Option<(&'static [Ordering], Operand)>),
}

#[derive(Clone, Debug)]
enum Operand {
    Literal(Value),
    Path(Path),
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, String> {
        parse::template(text).map(Self)
    }

    /// One path, which may lack its braces and its first dot.
    pub fn field(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
        let dot = if bare.starts_with(['.', '$', '[']) { "" } else { "." };
        match Self::parse(&format!("{{{dot}{bare}}}"))? {
            template if !bare.is_empty() && template.0.len() == 1 => Ok(template),
            _ => Err("it must be one path, such as .metadata.name".into()),
        }
    }

    /// A field that is missing prints as nothing, and several results have spaces between them.
    pub fn render(&self, root: &Value) -> Result<String> {
        let mut text = String::new();
        walk(&self.0, root, root, &mut |piece| match piece {
            Piece::Text(literal) => text += literal,
            Piece::Values(values) => text += &values.into_iter().map(text_of).collect::<Vec<_>>().join(" "),
        })?;
        Ok(text)
    }

    /// Whether each of its paths finds something.
    pub fn finds_all(&self, root: &Value) -> bool {
        let mut all = true;
        walk(&self.0, root, root, &mut |piece| all &= !matches!(piece, Piece::Values(values) if values.is_empty()))
            .is_ok()
            && all
    }

    pub fn has_range(&self) -> bool {
        self.0.iter().any(|node| matches!(node, Node::Range(..)))
    }

    pub fn values<'a>(&self, root: &'a Value) -> Result<Vec<&'a Value>> {
        let mut all = Vec::new();
        walk(&self.0, root, root, &mut |piece| {
            if let Piece::Values(values) = piece {
                all.extend(values);
            }
        })?;
        Ok(all)
    }
}

/// A string without its quotes, and anything else as JSON.
pub fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

enum Piece<'t, 'v> {
    Text(&'t str),
    Values(Vec<&'v Value>),
}

fn walk<'t, 'v>(nodes: &'t [Node], root: &'v Value, at: &'v Value, out: &mut dyn FnMut(Piece<'t, 'v>)) -> Result<()> {
    for node in nodes {
        match node {
            Node::Text(text) => out(Piece::Text(text)),
            Node::Path(path) => out(Piece::Values(path.follow(root, at)?)),
            Node::Range(path, body) => {
                path.follow(root, at)?.into_iter().try_for_each(|item| walk(body, root, item, out))?;
            }
        }
    }
    Ok(())
}

impl Path {
    fn follow<'v>(&self, root: &'v Value, at: &'v Value) -> Result<Vec<&'v Value>> {
        let mut values = vec![if self.from_root { root } else { at }];
        for step in &self.steps {
            let mut next = Vec::new();
            values.into_iter().try_for_each(|value| step.take(root, value, &mut next))?;
            values = next;
        }
        Ok(values)
    }
}

impl Step {
    fn take<'v>(&self, root: &'v Value, value: &'v Value, next: &mut Vec<&'v Value>) -> Result<()> {
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        let children = || items.iter().chain(value.as_object().into_iter().flat_map(|map| map.values()));
        let place = |index: i64| if index < 0 { index + items.len() as i64 } else { index };
        match self {
            Self::Field(name) => next.extend(value.get(name)),
            Self::Children => next.extend(children()),
            Self::Descendants => {
                next.push(value);
                children().try_for_each(|child| self.take(root, child, next))?;
            }
            Self::Index(_) if value.is_null() => {}
            Self::Index(_) if !value.is_array() => return Err(Misfit::NotAList),
            Self::Index(index) => {
                let item = usize::try_from(place(*index)).ok().and_then(|index| items.get(index));
                next.push(item.ok_or(Misfit::NoSuchItem { index: *index, length: items.len() })?);
            }
            Self::Slice(start, end, stride) => {
                let bound = |index: &Option<i64>, usual| index.map_or(usual, |it| place(it).max(0) as usize);
                next.extend(items.iter().take(bound(end, items.len())).skip(bound(start, 0)).step_by(*stride));
            }
            Self::Union(steps) => steps.iter().try_for_each(|step| step.take(root, value, next))?,
            Self::Filter(path, test) => next.extend(items.iter().filter(|item| {
                let first = |path: &Path| path.follow(root, item).ok()?.first().copied();
                let (Some(left), Some((passing, operand))) = (first(path), test) else { return first(path).is_some() };
                let right = match operand {
                    Operand::Literal(literal) => Some(literal),
                    Operand::Path(path) => first(path),
                };
                // Values of different types are unequal, and no more than that.
                let is_inequality = *passing == [Ordering::Less, Ordering::Greater];
                right.is_some_and(|right| compare(left, right).map_or(is_inequality, |it| passing.contains(&it)))
            })),
        }
        Ok(())
    }
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ if left == right => Some(Ordering::Equal),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn templates_print_as_in_kubectl() {
        let list = json!({"kind": "List", "items": [
            {"name": "a", "n": 1, "labels": {"x.io/y": "é"}, "on": true, "ports": [80, 443]},
            {"name": "b", "n": 20, "ports": []},
            {"name": "c}", "n": 3, "on": false},
        ]});
        for (template, expected) in [
            ("kind: {.kind}!", "kind: List!"),
            ("{ .items[*].name }", "a b c}"),
            ("{$.items[-1].n}{.items[0].ports}", "3[80,443]"),
            ("{.items[1:].n} {.items[:-1].n} {.items[::2].n} {.items[0,2].n}", "20 3 1 20 1 3 1 3"),
            (r"{.items[0].labels.x\.io/y}{.items[0].labels['x\.io/y']}", "éé"),
            ("{.items[0]['name', 'n']}", "a 1"),
            ("{..n}{.missing.too}", "1 20 3"),
            ("{.items[0].labels.*}{.items[].name}", "éa"),
            (r#"{.items[?(@.name=="c}")].n} {.items[?(@.name != 'a')].n}"#, "3 20 3"),
            ("{.items[?(@.n>=3)].n} {.items[?(@.on==true)].n} {.items[?(@.labels)].n}", "20 3 1 1"),
            (
                r#"{range .items[*]}{.name}{"\t"}{range .ports[*]}{@},{end}{$.kind}{'\n'}{end}"#,
                "a\t80,443,List\nb\tList\nc}\tList\n",
            ),
        ] {
            assert_eq!(Template::parse(template).unwrap().render(&list).unwrap(), expected, "{template}");
        }
        assert!(Template::parse("{.items[3]}").unwrap().render(&list).is_err());
        for field in ["kind", ".kind", "{.kind}", "{kind}"] {
            assert_eq!(Template::field(field).unwrap().render(&list).unwrap(), "List");
        }
    }

    #[test]
    fn a_malformed_template_is_refused() {
        let deep = ["{range .a}".repeat(5000), format!("{{{}", "[?(@".repeat(5000))];
        let bad =
            ["{.a", "{.a[}", "{end}", "{range .a}", "{\"a}", "{.a[::0]}", "{.a[?(@.b=~/c/)]}", "{name}", "{.a b}"];
        for template in bad.into_iter().chain(deep.iter().map(String::as_str)) {
            assert!(Template::parse(template).is_err(), "{template}");
        }
    }
}
