//! What is done with a shader's text before naga sees it, and with places in it afterwards.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

/// Parsing takes time and memory in proportion.
const MAX_TEXT_BYTES: usize = 16 << 20;
/// naga limits brackets, but recurses through a chain of operators or of `else if` with no limit. Give it the stack
/// for so many levels.
pub const MAX_CHAIN: usize = 2048;
/// An `else` counts as so many operators, since SPIR-V allows only 1,023 levels of branches.
const ELSE_LINKS: usize = 4;
/// It also recurses through declarations that use each other.
const MAX_DECLARATIONS: usize = 50_000;
/// It copies a constant into each that is made of it, so a few lines can double one until memory runs out.
const MAX_CONSTANT_WORDS: u64 = 1 << 20;

/// Refuses a text that is too large for naga.
///
/// # Errors
/// A message that names the limit.
pub fn check_limits(text: &str) -> Result<(), String> {
    if text.len() > MAX_TEXT_BYTES {
        let bytes = text.len();
        return Err(format!(
            "it has {bytes} bytes of text, and the limit is {MAX_TEXT_BYTES}"
        ));
    }
    match measure(text) {
        (chain, _) if chain > MAX_CHAIN => Err(format!(
            "an expression or a chain of `else if` in it has more than {MAX_CHAIN} operators, \
             counting {ELSE_LINKS} for each `else`; split it"
        )),
        (_, count) if count > MAX_DECLARATIONS => Err(format!(
            "it has {count} declarations, and the limit is {MAX_DECLARATIONS}"
        )),
        _ if largest_constant(text) > MAX_CONSTANT_WORDS => Err(format!(
            "a `const` in it has more than {MAX_CONSTANT_WORDS} words, with those that it is made of written out"
        )),
        _ => Ok(()),
    }
}

/// At least the words of any `const`, if those that it puts in arrays and structs are written out.
fn largest_constant(text: &str) -> u64 {
    let mut rest = text;
    let mut words = std::iter::from_fn(|| {
        let word;
        (word, rest) = token(skip_blanks(rest));
        (!word.is_empty()).then_some(word)
    });
    let (mut types, mut constants) = (
        FxHashSet::from_iter(["array"]),
        FxHashMap::<&str, Vec<Vec<&str>>>::default(),
    );
    while let Some(word) = words.next() {
        if matches!(word, "struct" | "alias") {
            types.extend(words.next());
        } else if let Some(name) = (word == "const").then(|| words.next()).flatten() {
            let own = words
                .by_ref()
                .take_while(|&it| it != ";")
                .filter(|it| it.starts_with(|c: char| c.is_alphanumeric() || c == '_'));
            constants.entry(name).or_default().push(own.collect());
        }
    }
    // Each is visited twice: before those that it names, and after them.
    let (mut sizes, mut left) = (
        FxHashMap::<&str, u64>::default(),
        Vec::from_iter(constants.keys().map(|&name| (name, false))),
    );
    while let Some((name, is_ready)) = left.pop() {
        let size = |own: &Vec<&str>| {
            let parts = own.iter().map(|it| sizes.get(it).copied().unwrap_or(1));
            match own.iter().any(|it| types.contains(it)) {
                true => parts.fold(0, u64::saturating_add),
                false => parts.max().unwrap_or(1),
            }
        };
        if is_ready {
            sizes.insert(name, constants[name].iter().map(size).max().unwrap_or(1));
        } else if !sizes.contains_key(name) {
            sizes.insert(name, 1);
            left.push((name, true));
            left.extend(
                constants[name]
                    .iter()
                    .flatten()
                    .filter(|it| constants.contains_key(*it))
                    .map(|&it| (it, false)),
            );
        }
    }
    sizes.into_values().max().unwrap_or(0)
}

/// Browsers demand `enable subgroups`, which naga refuses. So the word becomes another of the same length.
pub(crate) fn without_subgroups_directive(text: &str) -> Cow<'_, str> {
    let mut rest = skip_blanks(text);
    while ["enable", "requires", "diagnostic"]
        .iter()
        .any(|word| rest.starts_with(word))
    {
        while !rest.is_empty() && !rest.starts_with(';') {
            let (token, after) = token(rest);
            if token == "subgroups" {
                return format!("{}f16      {after}", &text[..text.len() - rest.len()]).into();
            }
            rest = skip_blanks(after);
        }
        rest = skip_blanks(rest.get(1..).unwrap_or_default());
    }
    text.into()
}

/// Turns offsets into lines and columns.
pub(crate) struct Lines {
    starts: Vec<u32>,
    /// The offsets of the bytes that continue a character.
    continuations: Vec<u32>,
}

impl Lines {
    pub(crate) fn of(text: &str) -> Self {
        let offsets = |wanted: fn(u8) -> bool| {
            (0..)
                .zip(text.bytes())
                .filter_map(move |(at, byte)| wanted(byte).then_some(at))
        };
        Self {
            starts: [0]
                .into_iter()
                .chain(offsets(|byte| byte == b'\n').map(|at| at + 1))
                .collect(),
            continuations: offsets(|byte| byte >> 6 == 0b10).collect(),
        }
    }

    pub(crate) fn locate(&self, offset: u32) -> [u32; 2] {
        let line = self.starts.partition_point(|&start| start <= offset);
        let characters = |end: u32| end - self.continuations.partition_point(|&at| at < end) as u32;
        [
            line as u32,
            characters(offset) - characters(self.starts[line - 1]) + 1,
        ]
    }
}

/// The word or the single character that some text starts with, and the rest.
fn token(text: &str) -> (&str, &str) {
    let word = text
        .find(|c: char| !c.is_alphanumeric() && c != '_')
        .unwrap_or(text.len());
    text.split_at(word.max(text.ceil_char_boundary(1)))
}

/// What is being read inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// The operators and links of the current statement or argument.
    links: usize,
    /// The longest chain inside its brackets.
    inner: usize,
    /// The longest chain of those before it.
    longest: usize,
}

impl Level {
    fn end_item(&mut self) -> usize {
        self.longest = self.longest.max(self.links + self.inner);
        (self.links, self.inner) = (0, 0);
        self.longest
    }
}

/// At least the depth that operators and `else` give to the text's syntax tree, and how many declarations it has.
fn measure(text: &str) -> (usize, usize) {
    let (mut level, mut outer, mut declarations) = (Level::default(), Vec::new(), 0);
    let (mut rest, mut after_block) = (skip_blanks(text), false);
    while let Some(first) = rest.chars().next() {
        let (token, after) = token(rest);
        if after_block && token != "else" {
            level.end_item();
        }
        level.links += match token {
            "else" => ELSE_LINKS,
            _ => "+-*/%&|^<>=!~.[".contains(first).into(),
        };
        match first {
            ',' | ';' => _ = level.end_item(),
            // naga gives up long before this, and so never sees the rest.
            '(' | '[' | '{' if outer.len() > MAX_CHAIN => break,
            '(' | '[' | '{' => outer.push(std::mem::take(&mut level)),
            ')' | ']' | '}' => {
                let inside = level.end_item();
                level = outer.pop().unwrap_or_default();
                level.inner = level.inner.max(inside);
            }
            _ => {}
        }
        declarations += usize::from(outer.is_empty() && matches!(first, ';' | '}'));
        (rest, after_block) = (skip_blanks(after), first == '}');
    }
    let longest = outer
        .iter_mut()
        .map(Level::end_item)
        .fold(level.end_item(), usize::max);
    (longest, declarations)
}

/// Skips white space and comments, which nest.
fn skip_blanks(mut text: &str) -> &str {
    let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{200e}' | '\u{200f}');
    let ends_line = |c: char| matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let mut open = 0_usize;
    loop {
        text = text.trim_start_matches(is_blank);
        let skipped = match text.as_bytes() {
            [b'/', b'*', ..] => {
                open += 1;
                2
            }
            [b'*', b'/', ..] if open > 0 => {
                open -= 1;
                2
            }
            [b'/', b'/', ..] if open == 0 => text.find(ends_line).unwrap_or(text.len()),
            [_, ..] if open > 0 => text.ceil_char_boundary(1),
            _ => return text,
        };
        text = &text[skipped..];
    }
}
