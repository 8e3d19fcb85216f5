//! Graphs, built node by node. Capturing a stream would forbid other threads many calls meanwhile.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::{Bound, Function, Geometry, Graph, Handle, Outcome, Stream, Template, check, sys};

/// The largest pitch that a node's copy may have.
pub(crate) const MAX_NODE_BYTES: u64 = i32::MAX as u64;

/// A graph in the making, in which each node follows the one before.
pub(crate) struct Chain<'a> {
    bound: &'a Bound<'a>,
    template: Template,
    last: Option<sys::Object>,
}

impl Bound<'_> {
    pub(crate) fn chain(&self) -> Outcome<Chain<'_>> {
        let template = Template {
            // SAFETY: it writes one handle.
            raw: Handle(unsafe { call!(cuGraphCreate(out, 0)) }?),
            context: self.owner(),
        };
        Ok(Chain {
            bound: self,
            template,
            last: None,
        })
    }

    /// # Safety
    /// As for the calls that its nodes stand for.
    pub(crate) unsafe fn launch_graph(&self, graph: &Graph, stream: &Stream) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { call!(cuGraphLaunch(graph.raw.0, stream.raw.0)) }
    }
}

impl Chain<'_> {
    /// The graph, and the list of nodes that the next one follows.
    fn end(&self) -> (sys::Object, *const sys::Object, usize) {
        let last = self.last.as_ref();
        let list = last.map_or(std::ptr::null(), std::ptr::from_ref);
        (self.template.raw.0, list, last.iter().len())
    }

    /// # Safety
    /// There is a pointer to the value of each of the function's parameters.
    pub(crate) unsafe fn launch(
        &mut self,
        function: Function,
        shape: Geometry,
        parameters: &mut [*mut c_void],
    ) -> Outcome {
        let node = sys::KernelNode {
            function: function.0.0,
            grid: shape.grid,
            block: shape.block,
            shared_bytes: shape.shared_bytes,
            parameters: super::list_of(parameters),
            unused: [null_mut(); 3],
        };
        let (graph, after, count) = self.end();
        // SAFETY: the caller's promise. The driver copies the values before it returns.
        let added = unsafe {
            call!(cuGraphAddKernelNode_v2(
                out,
                graph,
                after,
                count,
                &raw const node
            ))
        };
        added.map(|node| self.last = Some(node))
    }

    pub(crate) fn copy(&mut self, from: u64, to: u64, bytes: usize) -> Outcome {
        let node = sys::CopyNode {
            from: sys::CopySide::row(from, bytes),
            to: sys::CopySide::row(to, bytes),
            extent: [bytes, 1, 1],
        };
        let ((graph, after, count), context) = (self.end(), self.bound.context.raw.0);
        // SAFETY: the node is only described here.
        let added = unsafe {
            call!(cuGraphAddMemcpyNode(
                out,
                graph,
                after,
                count,
                &raw const node,
                context
            ))
        };
        added.map(|node| self.last = Some(node))
    }

    pub(crate) fn zero(&mut self, at: u64, bytes: usize) -> Outcome {
        let node = sys::FillNode {
            address: at,
            pitch: bytes,
            value: 0,
            element_bytes: 1,
            width: bytes,
            height: 1,
        };
        let ((graph, after, count), context) = (self.end(), self.bound.context.raw.0);
        // SAFETY: the node is only described here.
        let added = unsafe {
            call!(cuGraphAddMemsetNode(
                out,
                graph,
                after,
                count,
                &raw const node,
                context
            ))
        };
        added.map(|node| self.last = Some(node))
    }

    pub(crate) fn finish(self) -> Outcome<Graph> {
        // SAFETY: the template is alive, and the result does not depend on it.
        let raw = unsafe { call!(cuGraphInstantiateWithFlags(out, self.template.raw.0, 0)) }?;
        Ok(Graph {
            raw: Handle(raw),
            context: self.bound.owner(),
        })
    }
}
