//! Runs the file tests of a pass.

use std::path::Path;

use crate::Kernel;

/// Each file in `folder` has a kernel, a line that says `// becomes`, and the kernel that `run` must
/// make of it. With no such line, it must not change.
///
/// # Panics
/// If one does not, or the folder has no tests.
pub fn check_pass(folder: &Path, run: impl Fn(&mut Kernel)) {
    let (mut files, mut wrong) = (0, String::new());
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let (before, after) = text.split_once("// becomes").unwrap_or((&text, &text));
        let [mut kernel, wanted] = [before, after].map(|text| {
            (text.parse::<Kernel>()).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
        });
        run(&mut kernel);
        kernel.verify().unwrap();
        if kernel.to_string() != wanted.to_string() {
            wrong += &format!("{} became\n{kernel}\n", path.display());
        }
        files += 1;
    }
    assert!(files > 0 && wrong.is_empty(), "{wrong}");
}
