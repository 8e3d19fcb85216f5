//! `gridlane-bindgen MODULE FOLDER NAME` writes `NAME.js` and `NAME_bg.wasm`. The module's `main` is not run.

use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, module, folder, name] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: gridlane-bindgen MODULE FOLDER NAME".into());
    };
    let mut bindgen = Bindgen::new();
    bindgen.input_path(module).out_name(name).web(true)?;
    bindgen.emit_start(false).omit_default_module_path(false);
    Ok(bindgen.generate(folder)?)
}
