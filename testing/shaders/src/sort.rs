//! Lampshade's radix sorts and its prefix sum, with the sizes that it gives them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::work::{Cubes, Dispatch, Result, Text, Work};

const UNITS: usize = 256;
const ITEMS_A_UNIT: usize = 8;
const ITEMS_A_CUBE: usize = UNITS * ITEMS_A_UNIT;
/// The first two shaders of all work here.
const SCAN: usize = 0;
const ADD: usize = 1;

/// The folder of its shaders.
pub struct Lampshade(PathBuf);

impl Lampshade {
    pub fn find() -> Result<Self> {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--locked", "--format-version=1"]);
        let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
        let mut packages = metadata["packages"].as_array().into_iter().flatten();
        let manifest = packages
            .find(|it| it["name"] == "lampshade")
            .and_then(|it| it["manifest_path"].as_str());
        Ok(Self(
            Path::new(manifest.ok_or("Cargo does not list lampshade")?).with_file_name("src"),
        ))
    }

    fn text(&self, name: &str, file: &str, entry: &'static str) -> Result<Text> {
        let (item, key) = match file {
            "sort/sort_wide.wgsl" => ("KeyValue", "item.key"),
            _ => ("u32", "item"),
        };
        let fills = [
            ("VT", ITEMS_A_UNIT.to_string()),
            ("BLOCK_SIZE", UNITS.to_string()),
            ("RADIX_BUCKETS", 16.to_string()),
            ("RADIX_BUCKET_GROUPS", 4.to_string()),
            ("LOCAL_HISTOGRAM_SIZE", (4 * UNITS).to_string()),
            ("ITEM_TYPE", item.to_owned()),
            ("KEY_ACCESS", key.to_owned()),
        ];
        let template = fs::read_to_string(self.0.join(file))?;
        let wgsl = fills.iter().fold(template, |text, (gap, fill)| {
            text.replace(&format!("{{{{{gap}}}}}"), fill)
        });
        Ok(Text {
            name: name.to_owned(),
            entry,
            wgsl,
            textures: &[],
        })
    }

    fn with_scans(&self) -> Result<Work> {
        let shaders = vec![
            self.text("scan", "scan/scan.wgsl", "main")?,
            self.text("scan_add", "scan/add.wgsl", "main")?,
        ];
        Ok(Work {
            shaders,
            ..Work::default()
        })
    }

    /// Inclusive sums, which wrap.
    pub fn prefix_sum(&self, numbers: &[u32]) -> Result<Work> {
        let mut work = self.with_scans()?;
        work.output = work.buffer(numbers);
        scan(&mut work, 0, numbers.len());
        Ok(work)
    }

    /// Sorts keys two bits at a time, or pairs of a key and a value four bits at a time.
    pub fn sort(&self, words: &[u32], has_values: bool) -> Result<Work> {
        let (name, file, bits, count) = match has_values {
            true => ("pairs", "sort/sort_wide.wgsl", 4, words.len() / 2),
            false => ("keys", "sort/sort.wgsl", 2, words.len()),
        };
        let mut work = self.with_scans()?;
        work.shaders
            .push(self.text(&format!("{name}_reduce"), file, "main_reduce")?);
        work.shaders
            .push(self.text(&format!("{name}_scatter"), file, "main_scatter")?);
        let cubes = count.div_ceil(ITEMS_A_CUBE);
        let [mut from, mut to] = [work.buffer(words), work.buffer(words)];
        let counts = work.buffer(&vec![0; cubes << bits]);
        for shift in (0..32).step_by(bits) {
            let uniforms = work.buffer(&[shift, count as u32, cubes as u32, 0]);
            let bindings = [from, counts, to, uniforms];
            dispatch(&mut work, 2, cubes, &bindings);
            scan(&mut work, counts, cubes << bits);
            dispatch(&mut work, 3, cubes, &bindings);
            (from, to) = (to, from);
        }
        work.output = from;
        Ok(work)
    }
}

fn scan(work: &mut Work, numbers: usize, len: usize) {
    let cubes = len.div_ceil(ITEMS_A_CUBE);
    let sums = work.buffer(&vec![0; cubes]);
    dispatch(work, SCAN, cubes, &[numbers, sums]);
    if cubes > 1 {
        scan(work, sums, cubes);
        dispatch(work, ADD, cubes, &[numbers, sums]);
    }
}

fn dispatch(work: &mut Work, shader: usize, cubes: usize, bindings: &[usize]) {
    let (cubes, bindings) = (Cubes::Counts([cubes as u32, 1, 1]), bindings.to_vec());
    work.dispatches.push(Dispatch {
        shader,
        cubes,
        bindings,
    });
}

pub fn random_words(count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(2);
    (0..count).map(|_| random.u32(..)).collect()
}
