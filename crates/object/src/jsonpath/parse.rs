//! The syntax of a template.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::{Node, Operand, Path, Step};

const DEPTH_LIMIT: usize = 32;
const TESTS: [(&str, &[Ordering]); 6] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

type Parsed<T> = Result<T, String>;

pub(super) fn template(text: &str) -> Parsed<Vec<Node>> {
    Reader(text).nodes(0)
}

/// What is left to read.
struct Reader<'a>(&'a str);

impl Reader<'_> {
    /// Up to the end of the text or, within a range, its `{end}`.
    fn nodes(&mut self, depth: usize) -> Parsed<Vec<Node>> {
        let mut nodes = Vec::new();
        loop {
            let (text, rest) = self.0.split_at(self.0.find('{').unwrap_or(self.0.len()));
            nodes.extend((!text.is_empty()).then(|| Node::Text(text.into())));
            self.0 = rest;
            if !self.token("{") {
                return if depth == 0 { Ok(nodes) } else { Err("a {range} lacks its {end}".into()) };
            } else if self.token("end") {
                self.expect("}")?;
                return if depth > 0 { Ok(nodes) } else { Err("an {end} has no {range}".into()) };
            } else if self.token("range") {
                let path = self.path(depth)?;
                self.expect("}")?;
                nodes.push(Node::Range(path, self.nodes(depth + 1)?));
            } else {
                nodes.push(if let Some(text) = self.quoted()? {
                    Node::Text(text)
                } else {
                    Node::Path(self.path(depth)?)
                });
                self.expect("}")?;
            }
        }
    }

    fn path(&mut self, depth: usize) -> Parsed<Path> {
        if depth > DEPTH_LIMIT {
            return Err(format!("it nests more than {DEPTH_LIMIT} deep"));
        }
        let from_root = self.token("$");
        self.token("@");
        let mut steps = Vec::new();
        loop {
            if self.eat("[") {
                steps.push(self.bracket(depth)?);
                self.expect("]")?;
            } else if self.eat(".") {
                steps.extend(self.eat(".").then_some(Step::Descendants));
                steps.extend(if self.eat("*") { Some(Step::Children) } else { self.name().map(Step::Field) });
            } else {
                return Ok(Path { from_root, steps });
            }
        }
    }

    fn bracket(&mut self, depth: usize) -> Parsed<Step> {
        if self.token("*") {
            return Ok(Step::Children);
        } else if self.token("?") {
            self.expect("(")?;
            let path = self.path(depth + 1)?;
            let passing = TESTS.into_iter().find(|(sign, _)| self.token(sign));
            let test = passing.map(|(_, passing)| self.operand(depth).map(|it| (passing, it))).transpose()?;
            self.expect(")")?;
            return Ok(Step::Filter(path, test));
        }
        let mut steps = Vec::new();
        loop {
            steps.push(if let Some(name) = self.quoted()? { Step::Field(name) } else { self.positions()? });
            if !self.token(",") {
                return Ok(Step::Union(steps));
            }
        }
    }

    /// An index or a slice. Empty brackets are the first item.
    fn positions(&mut self) -> Parsed<Step> {
        let start = self.integer()?;
        if !self.token(":") {
            return Ok(Step::Index(start.unwrap_or(0)));
        }
        let end = self.integer()?;
        let stride = if self.token(":") { self.integer()? } else { None };
        let stride = usize::try_from(stride.unwrap_or(1)).ok().filter(|stride| *stride > 0);
        Ok(Step::Slice(start, end, stride.ok_or("the step of a slice must be 1 or more")?))
    }

    fn operand(&mut self, depth: usize) -> Parsed<Operand> {
        if let Some(text) = self.quoted()? {
            return Ok(Operand::Literal(text.into()));
        } else if self.0.starts_with(['@', '$']) {
            return self.path(depth + 1).map(Operand::Path);
        }
        let word = self.span(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        serde_json::from_str(word).map(Operand::Literal).map_err(|_| format!("put {word:?} in quotes"))
    }

    fn integer(&mut self) -> Parsed<Option<i64>> {
        self.0 = self.0.trim_start();
        match self.span(|c| c.is_ascii_digit() || c == '-') {
            "" => Ok(None),
            digits => digits.parse().map(Some).map_err(|_| format!("{digits} is not an index")),
        }
    }

    /// A backslash lets a dot, or any other sign, be part of a name.
    fn name(&mut self) -> Option<String> {
        let mut name = String::new();
        loop {
            name += self.span(|c| !c.is_whitespace() && !"\\.,[]{}()=!<>".contains(c));
            if !self.eat("\\") {
                return Some(name).filter(|name| !name.is_empty());
            }
            name.extend(self.any());
        }
    }

    fn quoted(&mut self) -> Parsed<Option<String>> {
        let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.token(quote)) else { return Ok(None) };
        let mut text = String::new();
        while !self.eat(quote) {
            let is_escaped = self.eat("\\");
            text.push(match self.any().ok_or("a quotation is not closed")? {
                'n' if is_escaped => '\n',
                't' if is_escaped => '\t',
                'r' if is_escaped => '\r',
                other => other,
            });
        }
        Ok(Some(text))
    }

    fn expect(&mut self, sign: &str) -> Parsed<()> {
        match self.token(sign) {
            true => Ok(()),
            false if self.0.is_empty() => Err(format!("it ends where {sign} is expected")),
            false => Err(format!("{sign} is expected before {:?}", self.0.chars().take(20).collect::<String>())),
        }
    }

    /// As [`Self::eat`], after any spaces.
    fn token(&mut self, sign: &str) -> bool {
        self.0 = self.0.trim_start();
        self.eat(sign)
    }

    fn eat(&mut self, sign: &str) -> bool {
        self.0.strip_prefix(sign).map(|rest| self.0 = rest).is_some()
    }

    fn any(&mut self) -> Option<char> {
        let mut rest = self.0.chars();
        rest.next().inspect(|_| self.0 = rest.as_str())
    }

    fn span(&mut self, belongs: impl Fn(char) -> bool) -> &str {
        let (span, rest) = self.0.split_at(self.0.find(|c| !belongs(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        span
    }
}
