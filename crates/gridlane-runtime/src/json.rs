//! Writes JSON.
//!
//! `serde_json` would do, but it lets numbers be compared with its values. In every program that
//! used this crate, `assert_eq!(client.read(&empty)?, [])` would then no longer compile.

use std::fmt::{self, Display, Write};

use serde::{Serialize, ser};

/// Prints text as a JSON string.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        let mut rest = self.0;
        while let Some(at) = (rest.bytes()).position(|it| matches!(it, b'"' | b'\\' | ..b' ')) {
            f.write_str(&rest[..at])?;
            match rest.as_bytes()[at] {
                control @ ..b' ' => write!(f, "\\u{control:04x}")?,
                mark => write!(f, "\\{}", char::from(mark))?,
            }
            rest = &rest[at + 1..];
        }
        f.write_str(rest)?;
        f.write_char('"')
    }
}

/// Splits text after the JSON string that it starts with.
pub(crate) fn split_string(text: &str) -> Option<(&str, &str)> {
    let mut escaped = false;
    let end = text.strip_prefix('"')?.bytes().position(|byte| {
        let ends = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    })?;
    Some(text.split_at(end + 2))
}

/// Writes any value on one line, in the shape that is usual for serde.
pub(crate) fn write(out: &mut dyn Write, value: &(impl Serialize + ?Sized)) -> Result<(), Failure> {
    value.serialize(Writer(out))
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Failure(String);

impl ser::Error for Failure {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

impl From<fmt::Error> for Failure {
    fn from(error: fmt::Error) -> Self {
        Self(error.to_string())
    }
}

type Done = Result<(), Failure>;

struct Writer<'a>(&'a mut dyn Write);

/// An array or object that has been opened.
struct Items<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
    closing: &'static str,
}

impl<'a> Writer<'a> {
    fn show(self, value: impl Display) -> Done {
        Ok(write!(self.0, "{value}")?)
    }

    fn open(self, opening: impl Display, closing: &'static str) -> Result<Items<'a>, Failure> {
        write!(self.0, "{opening}")?;
        Ok(Items {
            out: self.0,
            separator: "",
            closing,
        })
    }
}

impl Items<'_> {
    fn item(&mut self, value: &(impl Serialize + ?Sized)) -> Done {
        (self.out).write_str(std::mem::replace(&mut self.separator, ","))?;
        write(self.out, value)
    }

    fn name(&mut self, name: &str) -> Done {
        self.item(name)?;
        self.separator = ":";
        Ok(())
    }

    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Done {
        self.name(name).and_then(|()| self.item(value))
    }

    fn close(self) -> Done {
        Ok(self.out.write_str(self.closing)?)
    }
}

macro_rules! plain_values {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Done {
            self.show(value)
        }
    )*};
}

type Name = &'static str;

impl<'a> ser::Serializer for Writer<'a> {
    type Ok = ();
    type Error = Failure;
    type SerializeSeq = Items<'a>;
    type SerializeTuple = Items<'a>;
    type SerializeTupleStruct = Items<'a>;
    type SerializeTupleVariant = Items<'a>;
    type SerializeMap = Items<'a>;
    type SerializeStruct = Items<'a>;
    type SerializeStructVariant = Items<'a>;

    plain_values! {
        serialize_bool: bool,
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64,
        serialize_i128: i128, serialize_u128: u128
    }

    fn serialize_f32(self, value: f32) -> Done {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Done {
        if value.is_finite() {
            self.show(format_args!("{value:?}"))
        } else {
            self.show(format_args!("\"{value}\""))
        }
    }

    fn serialize_char(self, value: char) -> Done {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> Done {
        self.show(Quoted(value))
    }

    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.collect_seq(value)
    }

    fn serialize_none(self) -> Done {
        self.show("null")
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Done {
        self.show("null")
    }

    fn serialize_unit_struct(self, name: Name) -> Done {
        self.serialize_str(name)
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Done {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Done {
        let mut object = self.open('{', "}")?;
        object.field(variant, value).and_then(|()| object.close())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a>, Failure> {
        self.open('[', "]")
    }

    fn serialize_tuple(self, _: usize) -> Result<Items<'a>, Failure> {
        self.open('[', "]")
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Items<'a>, Failure> {
        self.open('[', "]")
    }

    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Items<'a>, Failure> {
        self.open(format_args!("{{{}:[", Quoted(variant)), "]}")
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Items<'a>, Failure> {
        self.open('{', "}")
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Items<'a>, Failure> {
        self.open('{', "}")
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Items<'a>, Failure> {
        self.open(format_args!("{{{}:{{", Quoted(variant)), "}}")
    }
}

macro_rules! compounds {
    ($($trait:ident::$method:ident($($name:ident)?) => $with:ident;)*) => {$(
        impl ser::$trait for Items<'_> {
            type Ok = ();
            type Error = Failure;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Done {
                self.$with($($name,)? value)
            }

            fn end(self) -> Done {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() => item;
    SerializeTuple::serialize_element() => item;
    SerializeTupleStruct::serialize_field() => item;
    SerializeTupleVariant::serialize_field() => item;
    SerializeStruct::serialize_field(name) => field;
    SerializeStructVariant::serialize_field(name) => field;
}

impl ser::SerializeMap for Items<'_> {
    type Ok = ();
    type Error = Failure;

    /// A name must be a string, so a key is named by its own JSON.
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        let mut text = String::new();
        write(&mut text, key)?;
        self.name(&text)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.item(value)
    }

    fn end(self) -> Done {
        self.close()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[derive(Serialize)]
    enum Shape {
        Unit,
        One(char),
        Pair(i8, f32),
        Named { sizes: Vec<u128>, last: Option<f64> },
    }

    #[test]
    fn every_shape_of_value_is_written() {
        let named = Shape::Named {
            sizes: vec![1, 2],
            last: Some(f64::NAN),
        };
        let shapes = [Shape::Unit, Shape::One('"'), Shape::Pair(-1, 2.0), named];
        let value = (shapes, BTreeMap::from([((1, true), ()), ((2, false), ())]));
        let mut text = String::new();
        write(&mut text, &value).unwrap();
        let expected = concat!(
            r#"[["Unit",{"One":"\""},{"Pair":[-1,2.0]},{"Named":{"sizes":[1,2],"last":"NaN"}}],"#,
            r#"{"[1,true]":null,"[2,false]":null}]"#
        );
        assert_eq!(text, expected);
    }

    #[test]
    fn a_string_ends_at_its_own_quote() {
        let quoted = Quoted("é\n\"\\").to_string();
        assert_eq!(quoted, r#""é\u000a\"\\""#);
        assert_eq!(
            split_string(&format!("{quoted},\"")),
            Some((&*quoted, ",\""))
        );
        assert_eq!(split_string(r#""open\""#), None);
    }
}
