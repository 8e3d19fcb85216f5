//! JSON as a list of events.
//!
//! `serde_json` would do, but it lets numbers be compared with its values. In every program that
//! used this crate, `assert_eq!(client.read(&empty)?, [])` would then no longer compile.

use json_event_parser::LowLevelJsonParser;

pub(crate) use json_event_parser::{JsonEvent as Event, WriterJsonSerializer as Writer};

/// The text of one whole value, on one line.
pub(crate) fn write<'a>(value: impl IntoIterator<Item = Event<'a>>) -> String {
    let mut writer = Writer::new(Vec::new());
    let written = (value.into_iter()).try_for_each(|event| writer.serialize_event(event));
    let bytes = written.and_then(|()| writer.finish());
    String::from_utf8(bytes.expect("the events are one value")).expect("JSON is UTF-8")
}

/// Text as a JSON string.
pub(crate) fn quoted(text: &str) -> String {
    write([Event::String(text.into())])
}

/// The value that `text` starts with, and the text after it.
pub(crate) fn read(mut text: &str) -> Option<(Vec<Event<'_>>, &str)> {
    let (mut parser, mut events, mut depth) = (LowLevelJsonParser::new(), Vec::new(), 0);
    while events.is_empty() || depth > 0 {
        let next = parser.parse_next(text.as_bytes(), true);
        let event = next.event?.ok()?;
        depth += nesting(&event);
        events.push(event);
        text = text.get(next.consumed_bytes..)?;
    }
    Some((events, text))
}

const fn nesting(event: &Event<'_>) -> isize {
    match event {
        Event::StartArray | Event::StartObject => 1,
        Event::EndArray | Event::EndObject => -1,
        _ => 0,
    }
}

/// The items of an array, or the names and values of an object in turn.
pub(crate) fn parts<'a, 'e>(value: &'a [Event<'e>]) -> impl Iterator<Item = &'a [Event<'e>]> {
    let (inside, mut depth) = (value.get(1..value.len() - 1).unwrap_or(&[]), 0);
    inside.split_inclusive(move |event| {
        depth += nesting(event);
        depth == 0
    })
}

/// The value that an object has for this name.
pub(crate) fn field<'a, 'e>(object: &'a [Event<'e>], name: &str) -> Option<&'a [Event<'e>]> {
    let is_other = |part: &&[Event<'_>]| !matches!(part, [Event::ObjectKey(key)] if key == name);
    parts(object).skip_while(is_other).nth(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_ends_at_its_own_bracket() {
        let (object, rest) = read(r#" {"a": [1, {"b": "}"}], "b": "é\u000a"}{"#).unwrap();
        assert_eq!(rest, "{");
        assert_eq!(
            field(&object, "b"),
            Some(&[Event::String("é\n".into())][..])
        );
        let items = parts(field(&object, "a").unwrap()).map(|it| write(it.to_vec()));
        assert_eq!(Vec::from_iter(items), ["1", r#"{"b":"}"}"#]);
        assert_eq!((field(&object, "c"), read("{\"a\":")), (None, None));
    }
}
