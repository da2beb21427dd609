//! The first document of a YAML text, as a tree that knows where each node is written.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput, StructureStyle, Tag};

use super::UNVERIFIED;
use super::splice::{after, line_end, rest, skip_blank, slice};
use crate::render::overrides::pointer::MAX_DEPTH;

/// The most that aliases may add to a document when expanded, in bytes of text and [`NODE_COST`] a node.
const MAX_EXPANSION: usize = 4 << 20;
const NODE_COST: usize = 16;

pub struct Node {
    /// Its text, from its anchor or tag if it has one.
    pub range: Range<usize>,
    /// Its anchor's number, or 0.
    pub anchor: usize,
    pub tag: Option<String>,
    pub content: Content,
    /// Size and depth with aliases expanded.
    size: usize,
    depth: usize,
}

pub enum Content {
    Scalar { text: String, plain: bool },
    Alias(Rc<Node>),
    Collection(Collection),
}

pub struct Collection {
    pub is_map: bool,
    /// The position after the opening bracket; none in block style.
    pub bracket: Option<usize>,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    /// Where its key or dash begins.
    pub start: usize,
    /// The position after its colon or dash, if it has one.
    pub lead: Option<usize>,
    pub key: Option<Rc<Node>>,
    pub value: Rc<Node>,
}

impl Node {
    /// The node itself, or the one that it is an alias of.
    pub fn resolved(&self) -> &Node {
        if let Content::Alias(target) = &self.content { target } else { self }
    }

    pub fn collection(&self) -> Option<&Collection> {
        if let Content::Collection(collection) = &self.content { Some(collection) } else { None }
    }

    pub fn scalar(&self) -> Option<&str> {
        if let Content::Scalar { text, .. } = &self.resolved().content { Some(text) } else { None }
    }
}

impl Entry {
    pub fn is_named(&self, name: &str) -> bool {
        self.key.as_ref().and_then(|key| key.scalar()) == Some(name)
    }
}

pub struct Document {
    pub root: Rc<Node>,
    /// Every alias, in text order.
    pub aliases: Vec<Rc<Node>>,
}

/// Parses the first document that is not empty. What follows it is not read.
pub fn parse(text: &str) -> Result<Document, String> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let events = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { text, events, anchors: HashMap::new(), aliases: Vec::new(), expansion: 0 };
    loop {
        match reader.next()? {
            (Event::DocumentStart(explicit, _), range) => {
                let first = reader.next()?;
                // An implicit start has the span of the first token, which belongs to the root.
                let root = reader.node(first, if explicit { range.end } else { range.start }, 0)?;
                reader.next()?;
                if !root.range.is_empty() {
                    return Ok(Document { root, aliases: reader.aliases });
                }
            }
            (Event::StreamEnd, _) => return Err("it holds no YAML document".to_owned()),
            _ => {}
        }
    }
}

type Spanned<'a> = (Event<'a>, Range<usize>);

struct Reader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Rc<Node>>,
    aliases: Vec<Rc<Node>>,
    expansion: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Spanned<'a>, String> {
        // The parser's own message may quote the text.
        let (event, span) = self.events.next().ok_or(UNVERIFIED)?.map_err(|error| {
            format!("it is not valid YAML, at line {} column {}", error.marker().line(), error.marker().col() + 1)
        })?;
        Ok((event, span.byte_range().ok_or(UNVERIFIED)?))
    }

    /// Reads the node that `event` opens. The parser's spans leave out anchors, tags, dashes and the headers of
    /// block scalars, so those are found by scanning on `from` where the previous token ended.
    fn node(&mut self, (event, span): Spanned<'a>, from: usize, depth: usize) -> Result<Rc<Node>, String> {
        let too_deep = || format!("it is nested more than {MAX_DEPTH} levels deep");
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let (anchor, tag) = (event.anchor_id().unwrap_or(0), event.tag().map(Tag::original));
        let properties = usize::from(anchor != 0) + usize::from(tag.is_some());
        let body = (0..properties).fold(from, |at, _| self.property_end(at));
        let (content, end) = match event {
            Event::Scalar(text, style, ..) => {
                let end = self.scalar_end(&text, style, body, span);
                (Content::Scalar { text: text.into_owned(), plain: style == ScalarStyle::Plain }, end)
            }
            Event::Alias(id) => {
                let target = self.anchors.get(&id).ok_or("an alias lies inside the value that it names")?;
                self.expansion = self.expansion.saturating_add(target.size);
                if self.expansion > MAX_EXPANSION {
                    return Err(format!("its aliases expand to more than {} MiB", MAX_EXPANSION >> 20));
                }
                (Content::Alias(target.clone()), span.end)
            }
            Event::MappingStart(style, ..) => self.collection(true, style, span.end, body, depth)?,
            Event::SequenceStart(style, ..) => self.collection(false, style, span.end, body, depth)?,
            _ => return Err(UNVERIFIED.to_owned()),
        };
        let (size, height) = measure(&content);
        if depth + height > MAX_DEPTH {
            return Err(too_deep());
        }
        let range = skip_blank(self.text, from).min(end)..end;
        let size = size + tag.as_ref().map_or(0, String::len);
        let node = Rc::new(Node { range, anchor, tag, content, size, depth: height });
        if let Content::Alias(_) = node.content {
            self.aliases.push(node.clone());
        } else if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn property_end(&self, at: usize) -> usize {
        let start = skip_blank(self.text, at);
        let token = rest(self.text, start);
        let verbatim = if token.starts_with("!<") { token.find('>').map(|close| close + 1) } else { None };
        start + verbatim.or_else(|| token.find([' ', '\t', '\r', '\n', ',', ']', '}'])).unwrap_or(token.len())
    }

    fn scalar_end(&self, value: &str, style: ScalarStyle, body: usize, span: Range<usize>) -> usize {
        if !matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) {
            return if span.is_empty() { body } else { span.end };
        }
        // The span runs on through blank lines, which belong to the value only under `|+`.
        let header = skip_blank(self.text, body);
        let written = slice(self.text, header..span.end);
        if slice(self.text, header..line_end(self.text, header)).split(' ').next().is_some_and(|h| h.contains('+'))
            && value.ends_with('\n')
        {
            let lines = written.trim_end_matches(' ');
            let lines = lines.strip_suffix('\n').unwrap_or(written);
            return header + lines.strip_suffix('\r').unwrap_or(lines).len();
        }
        line_end(self.text, header + written.trim_end_matches([' ', '\r', '\n']).len())
    }

    fn collection(
        &mut self,
        is_map: bool,
        style: StructureStyle,
        opened: usize,
        body: usize,
        depth: usize,
    ) -> Result<(Content, usize), String> {
        let text = self.text;
        let bracket = (style == StructureStyle::Flow).then_some(opened);
        let (mut entries, mut end) = (Vec::new(), bracket.unwrap_or(body));
        loop {
            let mut event = self.next()?;
            if let (Event::MappingEnd | Event::SequenceEnd, close) = event {
                let end = if bracket.is_some() && !close.is_empty() { close.end } else { end };
                return Ok((Content::Collection(Collection { is_map, bracket, entries }), end));
            }
            let start = skip_blank(text, bracket.and_then(|_| after(text, end, ',')).unwrap_or(end));
            let (key, lead) = if is_map {
                let explicit = rest(text, start).strip_prefix('?').is_some_and(|s| s.starts_with(char::is_whitespace));
                let key = self.node(event, start + usize::from(explicit), depth + 1)?;
                event = self.next()?;
                let lead = after(text, key.range.end, ':');
                (Some(key), lead)
            } else {
                (None, bracket.is_none().then_some(start + 1))
            };
            let from = lead.or(key.as_ref().map(|key| key.range.end)).unwrap_or(start);
            let value = self.node(event, from, depth + 1)?;
            end = value.range.end;
            entries.push(Entry { start, lead, key, value });
        }
    }
}

fn measure(content: &Content) -> (usize, usize) {
    match content {
        Content::Scalar { text, .. } => (NODE_COST + text.len(), 0),
        Content::Alias(target) => (target.size, target.depth),
        Content::Collection(collection) => {
            let children = collection.entries.iter().flat_map(|entry| entry.key.iter().chain([&entry.value]));
            children.fold((NODE_COST, 0), |(size, depth), child| (size + child.size, depth.max(child.depth + 1)))
        }
    }
}
