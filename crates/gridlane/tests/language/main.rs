//! The language's front end. Each device's own tests are in the conformance suite.

mod closures;
mod comptime;
mod launching;
#[cfg(feature = "cpu")]
mod llvm;
mod methods;
mod programs;
mod references;
mod refusals;
mod rustc;
mod suite;
mod sum_squares;

use gridlane::prelude::*;

fn client() -> Client {
    Client::open("interpreter").unwrap()
}

const INPUTS: [u32; 8] = [0, 1, 2, 3, 7, 100, 1 << 31, u32::MAX];

/// Makes a test of each `#[device] fn(u32, u32) -> u32`: a kernel gives what plain Rust does.
macro_rules! agree_with_rust {
    ($($function:ident),* $(,)?) => {
        mod agrees_with_rust {
            use gridlane::prelude::*;
            $(
                #[test]
                fn $function() {
                    #[kernel]
                    fn pairs(inputs: &[u32], out: &mut [u32]) {
                        out[ABSOLUTE_POS] = super::$function(inputs[CUBE_POS], inputs[UNIT_POS]);
                    }
                    let (client, all) = (crate::client(), crate::INPUTS);
                    let (inputs, mut out) = (client.create(&all).unwrap(), client.empty(64).unwrap());
                    pairs::launch(&client, Grid::new(8, 8), &inputs, &mut out).unwrap();
                    let expected = all.map(|a| all.map(|b| super::$function(a, b)));
                    assert_eq!(client.read(&out).unwrap(), expected.as_flattened());
                }
            )*
        }
    };
}

use agree_with_rust;
