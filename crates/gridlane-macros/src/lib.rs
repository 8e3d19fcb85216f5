//! Gridlane's kernel attributes and derives. Use them through the `gridlane` crate.
//!
//! Each function is kept as the user wrote it, for rustc and editors to check, and gains a *twin*
//! with the same parameters. A twin is never called: the type that it returns leads the tracer to
//! the function's syntax tree and its table of types (see `gridlane-syntax`).

#![forbid(unsafe_code)]

mod audit;
mod builtin;
mod closure;
mod derive;
mod derived;
mod device;
mod kernel;
mod lookup;
mod lower;
mod nesting;
mod prepare;
#[cfg(test)]
mod tests;
mod twin;
mod types;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use syn::visit::Visit;

/// Makes a function a kernel, which runs once for each unit of a grid.
///
/// For `fn name(..)` it adds `name::launch(&client, grid, ..)` and the unsafe
/// `name::launch_unchecked`.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    attribute("kernel", arguments.into(), item.into(), kernel::expand).into()
}

/// Lets kernels call a function, the methods of an `impl` block, or those of a trait. They can
/// still be called from plain Rust.
#[proc_macro_attribute]
pub fn device(arguments: TokenStream, item: TokenStream) -> TokenStream {
    attribute("device", arguments.into(), item.into(), device::expand).into()
}

/// Makes a `DeviceFn` of a closure, to pass to a kernel that takes `impl Fn`.
#[proc_macro]
pub fn device_fn(input: TokenStream) -> TokenStream {
    closure::expand(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Lets kernels use a struct or an enum as a local, an argument or an item of shared memory.
#[proc_macro_derive(DeviceType)]
pub fn derive_device_type(item: TokenStream) -> TokenStream {
    derive(item, derive::device_type)
}

/// Lets a buffer hold a struct of elements that has no padding.
#[proc_macro_derive(Element)]
pub fn derive_element(item: TokenStream) -> TokenStream {
    derive(item, derive::element)
}

/// Derives `PartialEq`, field by field, in a way that kernels can use too.
#[proc_macro_derive(DeviceEq)]
pub fn derive_device_eq(item: TokenStream) -> TokenStream {
    derive(item, derive::device_eq)
}

/// Marks functions that the tracer itself implements.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn builtin(arguments: TokenStream, item: TokenStream) -> TokenStream {
    builtin::expand(!arguments.is_empty(), item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

fn attribute(
    name: &str,
    arguments: Tokens,
    item: Tokens,
    expand: fn(syn::Item) -> syn::Result<Tokens>,
) -> Tokens {
    let mut out = Tokens::new();
    if !arguments.is_empty() {
        let message = format!("this attribute takes no arguments; write `#[{name}]`");
        out.extend(syn::Error::new_spanned(arguments, message).into_compile_error());
    }
    match nesting::parse(item.clone(), |depth, item| depth.visit_item(item)).and_then(expand) {
        Ok(expanded) => out.extend(expanded),
        // An editor still sees half-typed code.
        Err(error) => out.extend([error.into_compile_error(), item]),
    }
    out
}

fn derive(item: TokenStream, expand: fn(&syn::DeriveInput) -> syn::Result<Tokens>) -> TokenStream {
    syn::parse(item)
        .and_then(|item| expand(&item))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
