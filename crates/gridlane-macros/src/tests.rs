//! The macros give an error or code for any tokens, and never panic.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::quote;

use crate::{attribute, closure, derive, device, kernel};

fn samples() -> Vec<TokenStream> {
    vec![
        quote!(
            pub fn k<'a, F: Float, G, const N: usize>(
                x: &'a [F],
                y: &mut Tensor<Atomic<u32>>,
                (a, mut b): (u8, i8),
                #[comptime] plan: &Plan,
                g: G,
                h: impl Fn(F) -> F,
            ) where
                G: Fn(),
            {
                let mut tile = Shared::<F>::new(comptime!({
                    let n = plan.n;
                    format!("{n}").len() * CUBE_DIM
                }));
                tile[UNIT_POS] += tile[0] * -F::ONE;
                if let Some(limit) = plan.limit
                    && limit == 1
                {
                    return;
                }
                match plan.step {
                    Step::Add(n) if n > 0 => g(),
                    _ => sync_cube(),
                }
            }
        ),
        quote!(
            fn f(a: u32, s: &mut [f32]) -> Option<u32> {
                'outer: for (i, x) in s[1..].iter_mut().enumerate() {
                    #[unroll(a > 1)]
                    for _ in 0..=3 {
                        if *x < 1e3f32 || !true {
                            continue 'outer;
                        }
                    }
                    while let [p, .., q] = s {
                        (a, [b, ..], P { x, .. }) = (b'a' as _, [0; N], P { x, ..p });
                        break;
                    }
                }
                let Some(n @ (1..=5 | -7)) = a.checked_add(u32::from('x'))? else {
                    panic!("{a} {{")
                };
                Some(loop {
                    break match n {
                        A(x) | B(x) => x,
                        ref y if matches!(y, 0 | K) => 0x1,
                        _ => 'l: {
                            2
                        }
                    };
                })
            }
        ),
        quote!(
            impl<F: Float> Shape<F> for Circle {
                const N: usize = 1;
                fn area(&self, mut r#in: &Self) -> F {
                    println!(
                        "{:>4} {r} {0:.1}",
                        self.0,
                        r = <F as Float>::erf(self.r.into())
                    );
                    assert_eq!(mem::swap(&mut a, &mut *b), Default::default(), "no");
                    [None, Some(1)]
                        .map(move |x: _| {
                            const K: u8 = 1;
                            return x;
                        })
                        .map(square)
                }
            }
        ),
        quote!(impl Shape for Circle { fn area(self: &mut Self) -> u32 { self.0 <<= 1; cfg!(unix) as u32 } }),
        quote!(impl core::ops::Add<f32> for &P { type Output = P; fn add(mut self, x: f32) -> P { P(x) } }),
        quote!(
            pub trait Shape<F>: Copy {
                fn area(&self) -> F;
                fn twice(self) -> F {
                    self.area() * Self::TWO
                }
            }
        ),
        quote!(
            #[repr(C)]
            struct P<'a, T: Copy, const N: usize>
            where
                T: Float,
            {
                x: [T; N],
                y: &'a (u8, Shared<T>),
            }
        ),
        quote!(
            enum E<T> {
                A = 1,
                B(T, u8),
                C { x: Option<T> },
            }
        ),
        quote!(|x: f32, (a, b)| if x > limit {
            scale * x
        } else {
            helper(a, b, comptime!(1))
        }),
    ]
}

fn collect(tokens: TokenStream, pool: &mut Vec<TokenTree>) {
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            collect(group.stream(), pool);
        }
        pool.push(token);
    }
}

/// Drops, doubles or replaces one token. A token of the same kind usually keeps the code parsing.
fn mutate(tokens: TokenStream, pool: &[TokenTree], rng: &mut fastrand::Rng) -> TokenStream {
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    let groups = (0..tokens.len()).filter(|&at| matches!(tokens[at], TokenTree::Group(_)));
    let group = rng
        .choice(groups.collect::<Vec<_>>())
        .filter(|_| rng.u8(..4) > 0);
    let Some(at) = group.or_else(|| rng.choice(0..tokens.len())) else {
        return rng.choice(pool).cloned().into_iter().collect();
    };
    let kind = std::mem::discriminant(&tokens[at]);
    match (&tokens[at], rng.u8(..6)) {
        (TokenTree::Group(inner), _) if group.is_some() => {
            tokens[at] = Group::new(inner.delimiter(), mutate(inner.stream(), pool, rng)).into();
        }
        (_, 0) => drop(tokens.remove(at)),
        (token, 1) => tokens.insert(at, token.clone()),
        (_, choice) => {
            let mut others = std::iter::repeat_with(|| &pool[rng.usize(..pool.len())]);
            let other = others.find(|other| choice == 2 || std::mem::discriminant(*other) == kind);
            tokens[at] = other.unwrap().clone();
        }
    }
    tokens.into_iter().collect()
}

/// How many of the macros accept the tokens.
fn accepted(tokens: &TokenStream) -> usize {
    let derives = [derive::device_type, derive::element, derive::device_eq]
        .map(|expand| syn::parse2(tokens.clone()).and_then(|input| expand(&input)));
    let attributes = [kernel::expand, device::expand].map(|expand| {
        Ok(attribute(
            "name",
            TokenStream::new(),
            tokens.clone(),
            expand,
        ))
    });
    let outputs = derives
        .into_iter()
        .chain(attributes)
        .chain([closure::expand(tokens.clone())]);
    let is_error =
        |token: TokenTree| matches!(token, TokenTree::Ident(name) if name == "compile_error");
    outputs
        .flatten()
        .filter(|code| !code.clone().into_iter().any(is_error))
        .count()
}

#[test]
fn damaged_code_is_expanded_or_refused() {
    let (samples, mut pool, mut rng) = (samples(), Vec::new(), fastrand::Rng::with_seed(4));
    for sample in &samples {
        assert!(accepted(sample) > 0, "{sample}");
        collect(sample.clone(), &mut pool);
    }
    let mut expanded = 0;
    for round in 0..2000 {
        let sample = samples[round % samples.len()].clone();
        let damaged = (0..rng.u8(1..4)).fold(sample, |tokens, _| mutate(tokens, &pool, &mut rng));
        let outcome = std::panic::catch_unwind(|| accepted(&damaged));
        expanded += usize::from(outcome.unwrap_or_else(|_| panic!("{damaged}")) > 0);
    }
    assert!((200..1800).contains(&expanded), "{expanded}");
}
