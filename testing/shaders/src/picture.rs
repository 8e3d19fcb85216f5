//! A scene, and the dispatches with which Vello renders it.

use std::collections::HashMap;

use vello::kurbo::{Affine, Circle, CubicBez, Point, Rect, Stroke};
use vello::low_level::vello_encoding::Resolver;
use vello::low_level::{
    Command, FullShaders, Recording, Render, ResourceId, ResourceProxy, ShaderId,
};
use vello::peniko::{Color, Fill, Gradient};
use vello::{AaConfig, RenderParams, Scene};

use crate::work::{Cubes, Dispatch, Memory, Text, Work};

/// Vello's buffers are sized for its largest scenes. Ours need no more than this for each shape.
const BYTES_A_SHAPE: usize = 16 << 10;

/// A square picture of so many random shapes.
pub fn work(side: u32, shapes: usize, antialiasing_method: AaConfig) -> Work {
    let mut work = Work::default();
    let shaders = shaders(&mut work.shaders, antialiasing_method);
    let params = RenderParams {
        base_color: Color::WHITE,
        width: side,
        height: side,
        antialiasing_method,
    };
    let (scene, mut render) = (scene(side.into(), shapes), Render::new());
    let mut recording = render.render_encoding_coarse(
        scene.encoding(),
        &mut Resolver::new(),
        &shaders,
        &mut None,
        &params,
        false,
    );
    let output = render.out_image().id;
    render.record_fine(&shaders, &mut recording);
    work.output = record(&mut work, recording, shapes * BYTES_A_SHAPE)[&output];
    work
}

/// Fills, gradients and strokes, of which some are clipped.
fn scene(side: f64, shapes: usize) -> Scene {
    let (mut scene, mut random, place) =
        (Scene::new(), fastrand::Rng::with_seed(1), Affine::IDENTITY);
    let reach = 2.5 * side / (shapes as f64).sqrt();
    for nth in 0..shapes {
        let centre = Point::new(side * random.f64(), side * random.f64());
        let [a, b, c, d] = [(); 4].map(|()| {
            centre
                + (
                    reach * (2.0 * random.f64() - 1.0),
                    reach * (2.0 * random.f64() - 1.0),
                )
        });
        let [one, other] = [(); 2].map(|()| {
            Color::from_rgba8(
                random.u8(..),
                random.u8(..),
                random.u8(..),
                random.u8(128..),
            )
        });
        let (open, closed) = (
            CubicBez::new(a, b, c, d),
            Circle::new(centre, centre.distance(a) / 2.0),
        );
        match nth % 16 {
            0 => {
                let gradient = Gradient::new_linear(a, b).with_stops([one, other]);
                scene.fill(
                    Fill::NonZero,
                    place,
                    &gradient,
                    None,
                    &Rect::from_points(a, b),
                );
            }
            1 => {
                scene.push_clip_layer(Fill::NonZero, place, &closed);
                scene.fill(
                    Fill::NonZero,
                    place,
                    one,
                    None,
                    &Rect::from_points(centre, b),
                );
                scene.pop_layer();
            }
            2..6 => scene.fill(Fill::NonZero, place, one, None, &closed),
            6..10 => scene.fill(Fill::EvenOdd, place, one, None, &open),
            _ => scene.stroke(&Stroke::new(reach / 12.0), place, one, None, &open),
        }
    }
    scene
}

fn shaders(texts: &mut Vec<Text>, antialiasing: AaConfig) -> FullShaders {
    macro_rules! shader {
        ($name:ident $(, $texture:literal)*) => {{
            texts.push(Text {
                name: stringify!($name).to_owned(),
                entry: "main",
                wgsl: vello_shaders::SHADERS.$name.wgsl.code.to_string(),
                textures: &[$($texture),*],
            });
            ShaderId(texts.len() - 1)
        }};
    }
    FullShaders {
        pathtag_reduce: shader!(pathtag_reduce),
        pathtag_reduce2: shader!(pathtag_reduce2),
        pathtag_scan1: shader!(pathtag_scan1),
        pathtag_scan: shader!(pathtag_scan_small),
        pathtag_scan_large: shader!(pathtag_scan_large),
        bbox_clear: shader!(bbox_clear),
        flatten: shader!(flatten),
        draw_reduce: shader!(draw_reduce),
        draw_leaf: shader!(draw_leaf),
        clip_reduce: shader!(clip_reduce),
        clip_leaf: shader!(clip_leaf),
        binning: shader!(binning),
        tile_alloc: shader!(tile_alloc),
        backdrop: shader!(backdrop_dyn),
        path_count_setup: shader!(path_count_setup),
        path_count: shader!(path_count),
        coarse: shader!(coarse),
        path_tiling_setup: shader!(path_tiling_setup),
        path_tiling: shader!(path_tiling),
        fine_area: (antialiasing == AaConfig::Area)
            .then(|| shader!(fine_area, "gradients", "image_atlas")),
        fine_msaa8: None,
        fine_msaa16: (antialiasing == AaConfig::Msaa16)
            .then(|| shader!(fine_msaa16, "gradients", "image_atlas")),
        pathtag_is_cpu: false,
    }
}

/// Gives the memory of each of Vello's resources.
fn record(work: &mut Work, recording: Recording, most_bytes: usize) -> HashMap<ResourceId, usize> {
    let mut places = HashMap::new();
    let mut place = |work: &mut Work, proxy: ResourceProxy, contents: Option<Vec<u8>>| {
        let (id, len, size) = match proxy {
            ResourceProxy::Image(it) => (
                it.id,
                (4 * it.width * it.height) as usize,
                Some([it.width, it.height]),
            ),
            ResourceProxy::Buffer(it) | ResourceProxy::BufferRange { proxy: it, .. } => {
                (it.id, most_bytes.min(it.size as usize), None)
            }
        };
        *places.entry(id).or_insert_with(|| {
            work.memories.push(Memory {
                bytes: contents.unwrap_or_else(|| vec![0; len]),
                size,
            });
            work.memories.len() - 1
        })
    };
    for command in recording.commands {
        let (shader, cubes, resources) = match command {
            Command::Upload(buffer, bytes) | Command::UploadUniform(buffer, bytes) => {
                place(work, buffer.into(), Some(bytes));
                continue;
            }
            Command::UploadImage(image, bytes) => {
                place(work, image.into(), Some(bytes));
                continue;
            }
            Command::Dispatch(shader, counts, resources) => {
                (shader, Cubes::Counts(counts.into()), resources)
            }
            Command::DispatchIndirect(shader, counts, _, resources) => (
                shader,
                Cubes::Indirect(place(work, counts.into(), None)),
                resources,
            ),
            // Every memory starts as zeros, and is freed at the end.
            _ => continue,
        };
        let bindings = resources
            .into_iter()
            .map(|it| place(work, it, None))
            .collect();
        work.dispatches.push(Dispatch {
            shader: shader.0,
            cubes,
            bindings,
        });
    }
    places
}
