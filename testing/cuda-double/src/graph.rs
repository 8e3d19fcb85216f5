//! Graphs. A node's rules are checked each time that it is launched, so an old address is found.

#![allow(non_snake_case, reason = "the names are the driver's")]
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each block trusts pointers as the real function does"
)]

use std::sync::Arc;

use crate::block::Shape;
use crate::driver::{Current, give, new_id, require};
use crate::gpu::{Id, Outcome, find};

/// Puts a node's work on a stream.
type Work = Arc<dyn Fn(&mut Current, Id) -> Outcome + Send + Sync>;

/// One chain of nodes.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    nodes: Vec<(Id, Work)>,
    is_executable: bool,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
pub(crate) struct KernelNode {
    function: Id,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    parameters: *const *const u8,
    unused: [usize; 3],
}

/// Half of a `CUDA_MEMCPY3D`.
#[repr(C)]
pub(crate) struct CopyEnd {
    place: [usize; 4],
    memory_type: u32,
    host: usize,
    device: u64,
    array: [usize; 2],
    pitch: usize,
    height: usize,
}

/// `CUDA_MEMCPY3D`.
#[repr(C)]
pub(crate) struct CopyNode {
    ends: [CopyEnd; 2],
    extent: [usize; 3],
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
pub(crate) struct FillNode {
    to: u64,
    pitch: usize,
    value: u32,
    element_bytes: u32,
    extent: [usize; 2],
}

fn graph(current: &mut Current, id: Id, is_executable: bool) -> Outcome<&mut Graph> {
    let graph = find(&mut current.state.graphs, id, "graph")?;
    require(
        graph.is_executable == is_executable,
        "a graph and its instance are different objects",
    )
    .map(|()| graph)
}

fn add(
    current: &mut Current,
    id: Id,
    (after, count): (*const Id, usize),
    work: Work,
) -> Outcome<Id> {
    let (nodes, node) = (&mut graph(current, id, false)?.nodes, new_id());
    let after = (0..count).map(|at| unsafe { after.add(at).read() });
    require(
        after.eq(nodes.last().map(|(last, _)| *last)),
        "nodes run in any order unless each follows the last",
    )?;
    nodes.push((node, work));
    Ok(node)
}

fn keep(current: &mut Current, graph: Graph) -> Id {
    let id = new_id();
    current.state.graphs.insert(id, graph);
    id
}

exports! {
    fn cuGraphCreate(created: *mut Id, flags: u32) enter it {
        require(flags == 0, "cuGraphCreate takes no flags")?;
        give(created, keep(&mut it, Graph::default()))
    }

    fn cuGraphAddKernelNode_v2(added: *mut Id, graph: Id, after: *const Id, count: usize, node: &KernelNode) enter it {
        require(node.unused == [0; 3], "parameters are passed in one way only")?;
        let (function, values) = (node.function, unsafe { it.parameters(node.function, node.parameters) }?);
        let shape = Shape { grid: node.grid, block: node.block, shared_bytes: node.shared_bytes };
        let work: Work = Arc::new(move |it, stream| it.launch(function, shape, values.clone(), stream));
        give(added, add(&mut it, graph, (after, count), work)?)
    }

    fn cuGraphAddMemcpyNode(added: *mut Id, graph: Id, after: *const Id, count: usize, node: &CopyNode, context: usize) enter it {
        let [bytes, rows, layers] = node.extent;
        let is_row = |end: &CopyEnd| (end.place, end.memory_type, end.host, end.array) == ([0; 4], 2, 0, [0; 2]);
        require(node.ends.iter().all(is_row) && [rows, layers] == [1, 1], "the double copies one row of device memory")?;
        let fits = |end: &CopyEnd| (bytes..=i32::MAX as usize).contains(&end.pitch) && end.height >= 1;
        require(node.ends.iter().all(fits), "a pitch holds its row, and is within the device's limit")?;
        require(context == it.index + 1, "a node names its context")?;
        let (from, to) = (node.ends[0].device, node.ends[1].device);
        give(added, add(&mut it, graph, (after, count), Arc::new(move |it, stream| it.copy(to, from, bytes, stream)))?)
    }

    fn cuGraphAddMemsetNode(added: *mut Id, graph: Id, after: *const Id, count: usize, node: &FillNode, context: usize) enter it {
        let FillNode { to, pitch, value, element_bytes, extent: [bytes, rows] } = *node;
        require((element_bytes, rows) == (1, 1) && pitch >= bytes, "the double fills one row of bytes")?;
        require(context == it.index + 1, "a node names its context")?;
        give(added, add(&mut it, graph, (after, count), Arc::new(move |it, stream| it.fill(to, value as u8, bytes, stream)))?)
    }

    fn cuGraphInstantiateWithFlags(instance: *mut Id, template: Id, flags: u64) enter it {
        require(flags == 0, "the double knows no flags of a graph")?;
        let nodes = graph(&mut it, template, false)?.nodes.clone();
        give(instance, keep(&mut it, Graph { nodes, is_executable: true }))
    }

    fn cuGraphLaunch(instance: Id, stream: Id) enter it {
        let nodes = graph(&mut it, instance, true)?.nodes.clone();
        nodes.iter().try_for_each(|(_, work)| work(&mut it, stream))
    }

    fn cuGraphDestroy(template: Id) to_free it {
        graph(&mut it, template, false)?;
        it.state.graphs.remove(&template);
        Ok(())
    }

    fn cuGraphExecDestroy(instance: Id) to_free it {
        graph(&mut it, instance, true)?;
        it.state.graphs.remove(&instance);
        Ok(())
    }
}
