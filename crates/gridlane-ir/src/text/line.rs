//! Takes one line of a kernel's text apart.

use alloc::format;
use alloc::string::String;
use alloc::string::ToString;
use core::str::FromStr;

use super::names::Named;
use crate::Ty;

/// A result, or what is wrong with the line.
pub(super) type Parsed<T> = Result<T, String>;

/// What is left of a line.
pub(super) struct Line<'a>(pub(super) &'a str);

impl<'a> Line<'a> {
    fn rest(&mut self) -> &'a str {
        self.0 = Some(self.0.trim_start())
            .filter(|it| !it.starts_with("//"))
            .unwrap_or("");
        self.0
    }

    pub(super) fn is_done(&mut self) -> bool {
        self.rest().is_empty()
    }

    /// The next word or mark, which is empty at the end.
    pub(super) fn peek(&mut self) -> &'a str {
        let rest = self.rest();
        let end = rest.find(|c: char| c.is_whitespace() || ",:;=[]{}\"".contains(c));
        &rest[..end.map_or(rest.len(), |end| end.max(1))]
    }

    pub(super) fn word(&mut self) -> &'a str {
        let word = self.peek();
        self.0 = &self.0[word.len()..];
        word
    }

    pub(super) fn eat(&mut self, word: &str) -> bool {
        self.peek() == word && self.word() == word
    }

    pub(super) fn unexpected<T>(&mut self, wanted: &str) -> Parsed<T> {
        Err(match self.peek() {
            "" => format!("expected {wanted}, but the line ends"),
            found => format!("expected {wanted}, but found `{found}`"),
        })
    }

    /// Takes each of these words and marks.
    pub(super) fn expect(&mut self, words: &[&str]) -> Parsed<()> {
        match words.iter().find(|word| !self.eat(word)) {
            Some(missing) => self.unexpected(&format!("`{missing}`")),
            None => Ok(()),
        }
    }

    /// Takes a word that `read` makes something of.
    pub(super) fn take<T>(
        &mut self,
        wanted: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Parsed<T> {
        let Some(taken) = read(self.peek()) else {
            return self.unexpected(wanted);
        };
        self.word();
        Ok(taken)
    }

    pub(super) fn number<T: FromStr>(&mut self) -> Parsed<T> {
        self.take("a number", |word| word.parse().ok())
    }

    pub(super) fn ty(&mut self) -> Parsed<Ty> {
        self.take("a type", Ty::named)
    }

    /// Takes items with commas between them, or none if `end` or the end of the line comes first.
    pub(super) fn list<T, All: FromIterator<T>>(
        &mut self,
        end: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<All> {
        let mut has_more = !self.is_done() && self.peek() != end;
        let items = core::iter::from_fn(|| {
            let next = has_more.then(|| item(self))?;
            has_more = self.eat(",");
            Some(next)
        });
        items.collect()
    }

    /// Takes text in quotes, with the escapes that `Debug` writes.
    pub(super) fn string(&mut self) -> Parsed<String> {
        self.expect(&["\""])?;
        let (mut text, mut chars) = (String::new(), self.0.chars());
        loop {
            text.push(match chars.next().ok_or("a string has no closing quote")? {
                '"' => break,
                '\\' => match chars.next() {
                    Some(same @ ('\\' | '"' | '\'')) => Some(same),
                    Some('n') => Some('\n'),
                    Some('r') => Some('\r'),
                    Some('t') => Some('\t'),
                    Some('0') => Some('\0'),
                    Some('u') if chars.next() == Some('{') => {
                        let digits: String = chars.by_ref().take_while(|&c| c != '}').collect();
                        u32::from_str_radix(&digits, 16)
                            .ok()
                            .and_then(char::from_u32)
                    }
                    _ => None,
                }
                .ok_or("a string has an unknown escape")?,
                plain => plain,
            });
        }
        self.0 = chars.as_str();
        Ok(text)
    }
}

/// The type and bits of a constant such as `7`, `true`, `-3i8`, `0.5f32` or `nan(0x7e00)f16`.
pub(super) fn constant(word: &str) -> Option<(Ty, u64)> {
    if let Ok(truth) = word.parse::<bool>() {
        return Some((Ty::Bool, truth.into()));
    }
    // From the last, so that `bf16` is not taken for `f16`.
    let mut types = Ty::ALL[1..].iter().rev();
    let typed = types.find_map(|&ty| Some((word.strip_suffix(&ty.to_string())?, ty)));
    let (number, ty) = typed.unwrap_or((word, Ty::Usize));
    let bits = match number.strip_prefix("nan(0x") {
        Some(hex) if ty.is_float() => u64::from_str_radix(hex.strip_suffix(')')?, 16).ok()?,
        _ if ty == Ty::F64 => number.parse::<f64>().ok()?.to_bits(),
        _ if ty.is_float() => ty.encode_float(number.parse::<f32>().ok()?.into()),
        _ if ty.is_signed() => {
            let signed: i64 = number.parse().ok()?;
            (ty.sign_extend(signed as u64) == signed).then_some(signed as u64 & ty.mask())?
        }
        _ => number.parse().ok()?,
    };
    (bits <= ty.mask()).then_some((ty, bits))
}
