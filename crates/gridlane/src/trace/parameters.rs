//! Declares a kernel's parameters, in the order in which `launch` binds them.

use std::rc::Rc;

use gridlane_ir::{self as ir, Builder};

use super::builder::Built;
use super::ty::Ty;
use super::value::{Fixed, Form, Value};
use super::{Flow, Tracer};
use crate::language::device_fn::Body;
use crate::support::{Code, Entry, Io};
use crate::{DeviceType, Element};

/// A kernel whose parameters are being declared.
pub struct Parameters {
    tracer: Tracer,
    values: Vec<Flow>,
}

impl Parameters {
    pub(super) fn new(tracer: Tracer) -> Self {
        Self {
            tracer,
            values: Vec::new(),
        }
    }

    pub(super) fn into_builder(self) -> Builder {
        self.tracer.ir
    }

    pub(super) fn call(&mut self, kernel: Entry) {
        // A failure is already in the builder, and a kernel that diverges is complete.
        if let Ok(arguments) = self.values.drain(..).collect() {
            let _ = self.tracer.call(kernel.0, "", arguments);
        }
    }

    pub fn slice<T: Element + DeviceType>(&mut self, name: &str, writable: bool) {
        let slice = (self.tracer).slice_parameter(name, &T::__type(), align_of::<T>(), writable);
        self.values.push(slice);
    }

    pub fn tensor<T: Element + DeviceType>(&mut self, name: &str, writable: bool, rank: usize) {
        let data = (self.tracer).slice_parameter(name, &T::__type(), align_of::<T>(), writable);
        let tensor = data.map(|data| self.tracer.tensor_parameter(data, rank));
        self.values.push(tensor);
    }

    pub fn value<T: DeviceType>(&mut self, borrowed: bool) {
        let value = self.scalars(&T::__type());
        self.push(value, borrowed);
    }

    pub fn comptime(&mut self, borrowed: bool, output: &dyn Fn(&mut Io)) {
        let value = self.tracer.run_host(
            &|io| {
                output(io);
                true
            },
            Vec::new(),
        );
        self.push(value, borrowed);
    }

    pub fn closure(&mut self, code: &Code) {
        let captures = self.scalars(&(code.captures)());
        let closure = captures.and_then(|captures| self.tracer.host_closure(code, captures));
        self.values.push(closure);
    }

    fn push(&mut self, value: Flow, borrowed: bool) {
        self.values.push(match value {
            Ok(value) if borrowed => self.tracer.borrow(value.into(), false),
            other => other,
        });
    }

    fn scalars(&mut self, ty: &Ty) -> Flow {
        self.tracer.assemble(ty, &mut Builder::scalar_arg)
    }
}

impl Tracer {
    /// Declares the next buffer, and gives a reference to its elements.
    pub(super) fn slice_parameter(
        &mut self,
        name: &str,
        item: &Ty,
        align: usize,
        writable: bool,
    ) -> Flow {
        let Ok(bytes) = u32::try_from(item.bytes) else {
            return self.refuse(format!(
                "an element of `{name}` is 4 GiB or more; use a buffer of its parts"
            ));
        };
        let memory = self.ir.buffer_arg(name, bytes, align as u32, writable);
        self.buffer(memory, item).map(Value::Reference)
    }

    /// Declares the shape and the strides of the buffer `data`, and gives a reference to the tensor.
    pub(super) fn tensor_parameter(&mut self, data: Value, rank: usize) -> Value {
        let mut numbers =
            || Value::array((0..rank).map(|_| Value::Scalar(self.ir.scalar_arg(ir::Ty::Usize))));
        let (shape, strides) = (numbers(), numbers());
        Value::Group(Form::Tensor, [data, shape, strides].into()).borrowed()
    }

    /// The closure of a `device_fn!`, given what it captured as nested pairs.
    pub(super) fn host_closure(&mut self, code: &Code, mut rest: Value) -> Flow {
        let entry = match code.body {
            Body::Rust(entry) => entry,
            Body::Built(writer) => {
                let captured = (rest, (code.captures)());
                return Ok(Value::Fixed(Rc::new(Fixed::Built(Built {
                    writer,
                    captured,
                }))));
            }
        };
        let mut captures = Vec::new();
        while let Value::Group(_, pair) = rest
            && let [first, next] = &*pair
        {
            captures.push(first.clone());
            rest = next.clone();
        }
        self.call(entry().0, "", captures)
    }
}
