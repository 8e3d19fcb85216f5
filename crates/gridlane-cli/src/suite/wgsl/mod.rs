//! The ten kernels as WGSL. Each has its Rust form's parameters as its bindings, in the same order.

use gridlane::{Buffer, Element, ShaderLaunch};

/// That of the kernel with this name, if it has one.
pub fn text(name: &str) -> Option<&'static str> {
    macro_rules! texts {
        ($($name:literal)*) => {
            match name {
                $($name => Some(include_str!(concat!($name, ".wgsl"))),)*
                _ => None,
            }
        };
    }
    texts!("saxpy" "gelu" "reduce" "matmul" "mandelbrot" "stencil" "histogram" "softmax" "nbody" "transpose")
}

/// An argument of a Rust form.
pub trait Argument<'a> {
    fn bind(self, launch: ShaderLaunch<'a>, binding: u32) -> ShaderLaunch<'a>;
}

impl<'a, T: Element> Argument<'a> for &'a Buffer<T> {
    fn bind(self, launch: ShaderLaunch<'a>, binding: u32) -> ShaderLaunch<'a> {
        launch.buffer((0, binding), self)
    }
}

impl<'a, T: Element> Argument<'a> for &'a mut Buffer<T> {
    fn bind(self, launch: ShaderLaunch<'a>, binding: u32) -> ShaderLaunch<'a> {
        launch.buffer_mut((0, binding), self)
    }
}

impl<'a> Argument<'a> for f32 {
    fn bind(self, launch: ShaderLaunch<'a>, binding: u32) -> ShaderLaunch<'a> {
        launch.value((0, binding), self)
    }
}

impl<'a> Argument<'a> for usize {
    fn bind(self, launch: ShaderLaunch<'a>, binding: u32) -> ShaderLaunch<'a> {
        launch.value((0, binding), self as u32)
    }
}
