//! Gives a tuner's key the shape that it has in stored results.
//!
//! That is serde's usual shape for JSON, but no two keys may share one and none may be refused. So a
//! number that is not finite is a string, a unit struct is its name, and a map's key is its own JSON.

use std::fmt::Display;
use std::io::{Cursor, Write};

use serde::{Serialize, ser};

use crate::json::{self, Event};

type Sink<'a> = &'a mut dyn FnMut(Event<'_>);
type Done = Result<(), Failure>;
type Name = &'static str;

/// Shows `sink` each event of a value. It allocates only for the keys of maps.
pub(super) fn describe(value: &(impl Serialize + ?Sized), sink: Sink<'_>) -> Done {
    value.serialize(Shaper(sink))
}

pub(super) fn text(value: &(impl Serialize + ?Sized)) -> Result<String, Failure> {
    let (mut writer, mut outcome) = (json::Writer::new(Vec::new()), Ok(()));
    describe(value, &mut |event| {
        if outcome.is_ok() {
            outcome = writer.serialize_event(event);
        }
    })?;
    let bytes = outcome.and_then(|()| writer.finish());
    String::from_utf8(bytes.map_err(ser::Error::custom)?).map_err(ser::Error::custom)
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Failure(String);

impl ser::Error for Failure {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

struct Shaper<'a>(Sink<'a>);

/// An array or object that has been opened, perhaps inside the object that names its variant.
struct Open<'a> {
    sink: Sink<'a>,
    end: Event<'static>,
    is_variant: bool,
}

impl<'a> Shaper<'a> {
    fn one(self, event: Event<'_>) -> Done {
        self.0(event);
        Ok(())
    }

    fn number(self, number: std::fmt::Arguments<'_>) -> Done {
        let mut digits = Cursor::new([0; 48]);
        digits.write_fmt(number).map_err(ser::Error::custom)?;
        let digits = &digits.get_ref()[..digits.position() as usize];
        self.one(Event::Number(String::from_utf8_lossy(digits)))
    }

    fn open(self, variant: Option<Name>, is_object: bool) -> Result<Open<'a>, Failure> {
        if let Some(name) = variant {
            self.0(Event::StartObject);
            self.0(Event::ObjectKey(name.into()));
        }
        let (start, end) = match is_object {
            true => (Event::StartObject, Event::EndObject),
            false => (Event::StartArray, Event::EndArray),
        };
        self.0(start);
        Ok(Open {
            sink: self.0,
            end,
            is_variant: variant.is_some(),
        })
    }
}

impl Open<'_> {
    fn item(&mut self, value: &(impl Serialize + ?Sized)) -> Done {
        describe(value, self.sink)
    }

    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Done {
        (self.sink)(Event::ObjectKey(name.into()));
        self.item(value)
    }

    fn close(self) -> Done {
        (self.sink)(self.end);
        if self.is_variant {
            (self.sink)(Event::EndObject);
        }
        Ok(())
    }
}

macro_rules! integers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Done {
            self.number(format_args!("{value}"))
        }
    )*};
}

impl<'a> ser::Serializer for Shaper<'a> {
    type Ok = ();
    type Error = Failure;
    type SerializeSeq = Open<'a>;
    type SerializeTuple = Open<'a>;
    type SerializeTupleStruct = Open<'a>;
    type SerializeTupleVariant = Open<'a>;
    type SerializeMap = Open<'a>;
    type SerializeStruct = Open<'a>;
    type SerializeStructVariant = Open<'a>;

    integers! {
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64,
        serialize_i128: i128, serialize_u128: u128
    }

    fn serialize_bool(self, value: bool) -> Done {
        self.one(Event::Boolean(value))
    }

    fn serialize_f32(self, value: f32) -> Done {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Done {
        if value.is_finite() {
            self.number(format_args!("{value:?}"))
        } else {
            self.collect_str(&value)
        }
    }

    fn serialize_char(self, value: char) -> Done {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> Done {
        self.one(Event::String(value.into()))
    }

    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.collect_seq(value)
    }

    fn serialize_none(self) -> Done {
        self.one(Event::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Done {
        self.one(Event::Null)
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
        let mut object = self.open(None, true)?;
        object.field(variant, value).and_then(|()| object.close())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Open<'a>, Failure> {
        self.open(None, false)
    }

    fn serialize_tuple(self, _: usize) -> Result<Open<'a>, Failure> {
        self.open(None, false)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Open<'a>, Failure> {
        self.open(None, false)
    }

    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Open<'a>, Failure> {
        self.open(Some(variant), false)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Open<'a>, Failure> {
        self.open(None, true)
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Open<'a>, Failure> {
        self.open(None, true)
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Open<'a>, Failure> {
        self.open(Some(variant), true)
    }
}

macro_rules! compounds {
    ($($trait:ident::$method:ident($($name:ident)?) => $with:ident;)*) => {$(
        impl ser::$trait for Open<'_> {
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

impl ser::SerializeMap for Open<'_> {
    type Ok = ();
    type Error = Failure;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        (self.sink)(Event::ObjectKey(text(key)?.into()));
        Ok(())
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
        let expected = concat!(
            r#"[["Unit",{"One":"\""},{"Pair":[-1,2.0]},{"Named":{"sizes":[1,2],"last":"NaN"}}],"#,
            r#"{"[1,true]":null,"[2,false]":null}]"#
        );
        assert_eq!(text(&value).unwrap(), expected);
    }
}
