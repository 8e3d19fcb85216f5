//! The entry point, the functions that are inlined into it, and their statements.

use std::sync::Arc;

use gridlane_ir::{
    AtomicOp, Axis, BinaryOp, Builder, Builtin, CompareOp, Depth, Label, Memory, Position,
    SourceLoc, Ty, Value, Variable,
};
use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, AtomicFunction, Binding, Block, BuiltIn, Expression, Function, Handle, Span,
    Statement, SwitchCase, SwitchValue, TypeInner,
};
use rustc_hash::FxHashMap;

use crate::memory::{MOST_UNROLLED, Pointer, Scope};
use crate::shape::{Form, Shape, shapes};
use crate::texture::Texture;
use crate::value::{Term, by, is};
use crate::{Choices, Kind, Resource, Shader};

/// Of blocks and calls together.
pub(crate) const MAX_DEPTH: usize = 1024;
/// Inlining can double the work with each function, even where that makes no instruction.
const MAX_STEPS: u64 = 4_000_000;

/// The builder has the reason.
pub(crate) struct Refused;
pub(crate) type Flow<T> = Result<T, Refused>;

pub(crate) struct Translator<'a> {
    pub(crate) b: Builder,
    pub(crate) shader: &'a Shader,
    pub(crate) choices: Choices,
    pub(crate) tables: FxHashMap<(Ty, Vec<u64>), Memory>,
    pub(crate) globals: FxHashMap<Handle<naga::GlobalVariable>, Term>,
    /// The values of the module's own expressions, as far as they have been needed.
    pub(crate) constants: FxHashMap<Handle<Expression>, Term>,
    /// That of the innermost loop's rounds, or of the whole kernel.
    pub(crate) round: Depth,
    shapes: Vec<Option<Arc<Shape>>>,
    steps: u64,
    depth: usize,
}

/// One call of a function.
pub(crate) struct Frame<'a> {
    pub(crate) function: &'a Function,
    pub(crate) arguments: Vec<Term>,
    pub(crate) locals: Vec<Pointer>,
    pub(crate) terms: FxHashMap<Handle<Expression>, Term>,
    /// The expression that was evaluated last, if no other statement has come since.
    latest: Option<Handle<Expression>>,
    result: Option<Pointer>,
    returns: Label,
    breaks: Option<Label>,
    continues: Option<Label>,
}

pub(crate) fn translate(shader: &Shader, empty: Builder, choices: Choices) -> Builder {
    let mut translator = Translator {
        round: empty.depth(),
        b: empty,
        shader,
        choices,
        tables: FxHashMap::default(),
        globals: FxHashMap::default(),
        constants: FxHashMap::default(),
        shapes: shapes(&shader.module),
        steps: 0,
        depth: 0,
    };
    let _ = translator.entry_point();
    translator.b
}

/// Whether any function computes the index of a component of a vector in workgroup memory.
fn indexes_shared_vectors(shader: &Shader) -> bool {
    let (module, info) = (&shader.module, &shader.info);
    let does = |function: &Function, info: &FunctionInfo| {
        function.expressions.iter().any(|(handle, expression)| {
            let ty = info[handle].ty.inner_with(&module.types);
            matches!(
                (expression, ty),
                (
                    Expression::Access { .. },
                    TypeInner::ValuePointer {
                        size: None,
                        space: AddressSpace::WorkGroup,
                        ..
                    }
                )
            )
        })
    };
    does(&module.entry_points[0].function, info.get_entry_point(0))
        || module
            .functions
            .iter()
            .any(|(handle, it)| does(it, &info[handle]))
}

/// Whether it has a `continue` for the loop around it.
fn continues(statement: &Statement) -> bool {
    match statement {
        Statement::Block(inner) => inner.iter().any(continues),
        Statement::If { accept, reject, .. } => accept.iter().chain(reject.iter()).any(continues),
        Statement::Switch { cases, .. } => cases
            .iter()
            .flat_map(|case| case.body.iter())
            .any(continues),
        other => matches!(other, Statement::Continue),
    }
}

impl<'a> Translator<'a> {
    pub(crate) fn refuse<T>(&mut self, message: impl Into<String>) -> Flow<T> {
        self.b.refuse(message);
        Err(Refused)
    }

    pub(crate) fn step(&mut self, steps: u64) -> Flow<()> {
        self.steps = self.steps.saturating_add(steps);
        match self.steps {
            _ if self.b.has_failed() => Err(Refused),
            ..=MAX_STEPS => Ok(()),
            _ => self.refuse(format!("with its calls inlined, the shader has more than {MAX_STEPS} expressions; call large functions from fewer places")),
        }
    }

    pub(crate) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        if self.depth == MAX_DEPTH {
            return self.refuse(format!(
                "blocks, calls and constants are nested more than {MAX_DEPTH} deep"
            ));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    pub(crate) fn locate(&mut self, span: Span) {
        if let Some(range) = span.to_range() {
            let ([line, column], file) = (
                self.shader.lines.locate(range.start as u32),
                self.shader.file,
            );
            self.b.set_location(SourceLoc { file, line, column });
        }
    }

    pub(crate) fn shape(&mut self, ty: Handle<naga::Type>) -> Flow<Arc<Shape>> {
        match self.shapes[ty.index()].clone() {
            Some(shape) => Ok(shape),
            None => self.refuse("this type is not supported, or is nested more than 64 deep"),
        }
    }

    fn entry_point(&mut self) -> Flow<()> {
        let (shader, module) = (self.shader, &self.shader.module);
        self.b.set_location(SourceLoc {
            file: shader.file,
            line: 1,
            column: 1,
        });
        let used = || {
            module
                .global_variables
                .iter()
                .filter(|&(handle, _)| !shader.info.get_entry_point(0)[handle].is_empty())
        };
        let named: FxHashMap<_, _> = module
            .global_variables
            .iter()
            .map(|(handle, it)| (it.name.as_deref(), handle))
            .collect();
        for resource in shader
            .resources
            .iter()
            .filter(|it| it.is_used && it.kind != Kind::Other)
        {
            let handle = named[&Some(&*resource.name)];
            self.locate(module.global_variables.get_span(handle));
            let term = self.bind(resource, module.global_variables[handle].ty)?;
            self.globals.insert(handle, term);
        }
        let of_cube = Scope::Cube {
            splits_vectors: !indexes_shared_vectors(shader),
        };
        for (handle, variable) in used() {
            let scope = match variable.space {
                AddressSpace::Private => Scope::Unit,
                AddressSpace::WorkGroup => of_cube,
                _ => continue,
            };
            self.locate(module.global_variables.get_span(handle));
            let shape = self.shape(variable.ty)?;
            let pointer =
                self.declare(variable.name.as_deref().unwrap_or_default(), shape, scope)?;
            if let Some(init) = variable.init {
                let value = self.constant(init)?;
                self.store(&pointer, &value)?;
            }
            self.globals.insert(handle, Term::Pointer(pointer));
        }
        if used().any(|(_, it)| it.space == AddressSpace::WorkGroup) {
            self.b.barrier();
        }
        let function = &module.entry_points[0].function;
        let arguments = function
            .arguments
            .iter()
            .map(|it| self.input(it.binding.as_ref(), it.ty));
        let arguments = arguments.collect::<Flow<_>>()?;
        self.inline(function, arguments).map(drop)
    }

    fn bind(&mut self, resource: &Resource, ty: Handle<naga::Type>) -> Flow<Term> {
        if let Some(format) = resource.kind.format() {
            return Ok(Term::Texture(Texture::declare(
                &mut self.b,
                resource,
                format,
            )));
        }
        let shape = self.shape(ty)?;
        if let Some(count) = resource.scalars.filter(|_| self.choices.passes_scalars) {
            let whole = self.declare(&resource.name, shape, Scope::Unit)?;
            for nth in 0..count as u32 {
                let part = if whole.shape.parts().is_some() {
                    self.part(&whole, nth)
                } else {
                    whole.clone()
                };
                let value = self
                    .b
                    .scalar_arg(part.shape.number.expect("it is a number"));
                self.store(&part, &Term::Number(value))?;
            }
            return Ok(Term::Pointer(whole));
        }
        // Such that an array with no fixed length, which can only come last, is a whole number of them.
        let element_bytes = match &shape.form {
            Form::Items {
                len: None, stride, ..
            } => *stride,
            Form::Fields(fields) => fields[fields.len() - 1].1.align,
            _ => shape.align,
        };
        let memory = self.b.buffer_arg(
            &resource.name,
            element_bytes,
            shape.align,
            resource.is_writable,
        );
        let pointer = Pointer::to_buffer(&resource.name, Arc::clone(&shape), memory);
        if resource.kind != Kind::Uniform || shape.has_arrays() {
            return Ok(Term::Pointer(pointer));
        }
        // Each number is then loaded once, ahead of every branch and loop.
        let (value, copy) = (
            self.load(&pointer)?,
            self.declare(&resource.name, shape, Scope::Unit)?,
        );
        self.store(&copy, &value)?;
        Ok(Term::Pointer(copy))
    }

    /// An argument of the entry point.
    fn input(&mut self, binding: Option<&Binding>, ty: Handle<naga::Type>) -> Flow<Term> {
        if let TypeInner::Struct { members, .. } = &self.shader.module.types[ty].inner {
            return members
                .iter()
                .map(|it| self.input(it.binding.as_ref(), it.ty))
                .collect();
        }
        let b = &mut self.b;
        let mut on_axes = |position| {
            Axis::ALL
                .into_iter()
                .map(|axis| b.position(position, Some(axis)))
                .collect()
        };
        let Some(&Binding::BuiltIn(built_in)) = binding else {
            return self.refuse("a compute shader takes only built-in values");
        };
        let term: Term = match built_in {
            BuiltIn::GlobalInvocationId => on_axes(Position::AbsolutePos),
            BuiltIn::LocalInvocationId => on_axes(Position::UnitPos),
            BuiltIn::WorkGroupId => on_axes(Position::CubePos),
            BuiltIn::WorkGroupSize => on_axes(Position::CubeDim),
            BuiltIn::NumWorkGroups => on_axes(Position::CubeCount),
            BuiltIn::LocalInvocationIndex => Term::Number(b.builtin(Builtin::UnitIndex)),
            BuiltIn::SubgroupId => Term::Number(b.builtin(Builtin::PlanePos)),
            BuiltIn::SubgroupSize => Term::Number(b.builtin(Builtin::PlaneDim)),
            BuiltIn::SubgroupInvocationId => Term::Number(b.builtin(Builtin::Lane)),
            BuiltIn::NumSubgroups => {
                let (plane, units) = (
                    b.builtin(Builtin::PlaneDim),
                    b.options().cube_dim.iter().product::<u32>(),
                );
                let rounded = by(b, BinaryOp::Add, plane, units - 1);
                Term::Number(b.binary(BinaryOp::Div, rounded, plane))
            }
            other => return self.refuse(format!("the built-in value {other:?} is not supported")),
        };
        Ok(term.map(&mut |value| b.cast(value, Ty::U32)))
    }

    fn inline(&mut self, function: &'a Function, arguments: Vec<Term>) -> Flow<Option<Term>> {
        let result = match &function.result {
            Some(result) => {
                let shape = self.shape(result.ty)?;
                Some(self.declare("result", shape, Scope::Unit)?)
            }
            None => None,
        };
        let returns = self.b.begin_scope();
        let (locals, terms) = Default::default();
        let mut frame = Frame {
            function,
            arguments,
            locals,
            terms,
            latest: None,
            result,
            returns,
            breaks: None,
            continues: None,
        };
        for (handle, variable) in function.local_variables.iter() {
            self.locate(function.local_variables.get_span(handle));
            let shape = self.shape(variable.ty)?;
            let pointer = self.declare(
                variable.name.as_deref().unwrap_or_default(),
                shape,
                Scope::Unit,
            )?;
            if let Some(init) = variable
                .init
                .filter(|&it| !matches!(function.expressions[it], Expression::ZeroValue(_)))
            {
                let value = self.term(&mut frame, init)?;
                self.store(&pointer, &value)?;
            }
            frame.locals.push(pointer);
        }
        self.block(&mut frame, &function.body)?;
        self.b.end_scope();
        frame
            .result
            .map(|result| self.value_at(&result))
            .transpose()
    }

    fn block(&mut self, frame: &mut Frame<'a>, block: &'a Block) -> Flow<()> {
        self.nested(|this| {
            block
                .span_iter()
                .try_for_each(|(statement, &span)| this.statement(frame, statement, span))
        })?;
        frame.latest = None;
        Ok(())
    }

    fn statement(
        &mut self,
        frame: &mut Frame<'a>,
        statement: &'a Statement,
        span: Span,
    ) -> Flow<()> {
        self.locate(span);
        self.step(1)?;
        let latest = frame.latest.take();
        match *statement {
            Statement::Emit(ref range) => {
                for handle in range.clone() {
                    let term = self.evaluate_in(frame, handle)?;
                    frame.terms.insert(handle, term);
                    frame.latest = Some(handle);
                }
            }
            Statement::Block(ref block) => self.block(frame, block)?,
            Statement::If {
                condition,
                ref accept,
                ref reject,
            } => {
                let condition = self.term(frame, condition)?.number();
                self.b.begin_if(condition);
                self.block(frame, accept)?;
                self.locate(span);
                self.b.begin_else();
                self.block(frame, reject)?;
                self.b.end_if();
            }
            Statement::Switch {
                selector,
                ref cases,
            } => self.switch(frame, selector, cases)?,
            Statement::Loop {
                ref body,
                ref continuing,
                break_if,
            } => self.repeat(frame, body, continuing, break_if)?,
            Statement::Break => self.b.break_to(frame.breaks.expect("it was validated")),
            Statement::Continue => self.b.break_to(frame.continues.expect("it was validated")),
            Statement::Return { value } => {
                if let Some((value, result)) = value.zip(frame.result.clone()) {
                    let value = self.term(frame, value)?;
                    self.store(&result, &value)?;
                }
                self.b.break_to(frame.returns);
            }
            Statement::ControlBarrier(_) | Statement::MemoryBarrier(_) => self.b.barrier(),
            Statement::Store { pointer, value } => {
                let (expressions, target) =
                    (&frame.function.expressions, self.term(frame, pointer)?);
                if let (Expression::LocalVariable(_), Expression::ZeroValue(_)) =
                    (&expressions[pointer], &expressions[value])
                {
                    return self.clear_arrays(target.pointer(), Scope::Unit);
                }
                if let Expression::Load { pointer: source } = expressions[value]
                    && latest == Some(value)
                    && target.pointer().shape.count > MOST_UNROLLED
                {
                    let source = self.term(frame, source)?;
                    return self.copy(target.pointer(), source.pointer());
                }
                let value = self.term(frame, value)?;
                self.locate(span);
                self.store(target.pointer(), &value)?;
            }
            Statement::Atomic {
                pointer,
                fun,
                value,
                result,
            } => {
                let (pointer, value) = (
                    self.term(frame, pointer)?,
                    self.term(frame, value)?.number(),
                );
                let term = self.atomic(frame, pointer.pointer(), fun, value)?;
                frame.terms.extend(result.map(|result| (result, term)));
            }
            Statement::WorkGroupUniformLoad { pointer, result } => {
                let mut pointer = self.term(frame, pointer)?.pointer().clone();
                // No unit can write between the barriers.
                pointer.shape = pointer.shape.without_atomic();
                self.b.barrier();
                frame.terms.insert(result, self.value_at(&pointer)?);
                self.b.barrier();
            }
            Statement::Call {
                function,
                ref arguments,
                result,
            } => {
                let arguments = arguments
                    .iter()
                    .map(|&it| self.term(frame, it))
                    .collect::<Flow<_>>()?;
                self.locate(span);
                self.b.enter_call();
                let term = self.inline(&self.shader.module.functions[function], arguments)?;
                self.b.leave_call();
                frame.terms.extend(result.zip(term));
            }
            Statement::ImageStore {
                image,
                coordinate,
                value,
                ..
            } => {
                let [image, coordinate, value] = self.terms(frame, [image, coordinate, value])?;
                self.store_texel(&image, &coordinate, &value);
            }
            Statement::SubgroupBallot { .. }
            | Statement::SubgroupGather { .. }
            | Statement::SubgroupCollectiveOperation { .. }
            | Statement::SubgroupBallotFindBit { .. } => self.in_subgroup(frame, statement)?,
            Statement::ImageAtomic { .. } => {
                return self.refuse("atomics on textures are not supported; use a storage buffer");
            }
            _ => return self.refuse("this is not part of compute WGSL, and is not supported"),
        }
        Ok(())
    }

    fn atomic(
        &mut self,
        frame: &mut Frame<'a>,
        pointer: &Pointer,
        function: AtomicFunction,
        value: Value,
    ) -> Flow<Term> {
        let op = match function {
            AtomicFunction::Exchange {
                compare: Some(expected),
            } => {
                let expected = self.term(frame, expected)?.number();
                let old = self.update(
                    pointer,
                    AtomicOp::CompareExchange {
                        expected,
                        new: value,
                    },
                );
                return Ok(Term::from_iter([
                    old,
                    self.b.compare(CompareOp::Eq, old, expected),
                ]));
            }
            AtomicFunction::Exchange { compare: None } => {
                return Ok(Term::Number(self.update(pointer, AtomicOp::Swap(value))));
            }
            AtomicFunction::Add => BinaryOp::Add,
            AtomicFunction::Subtract => BinaryOp::Sub,
            AtomicFunction::And => BinaryOp::And,
            AtomicFunction::ExclusiveOr => BinaryOp::Xor,
            AtomicFunction::InclusiveOr => BinaryOp::Or,
            AtomicFunction::Min => BinaryOp::Min,
            AtomicFunction::Max => BinaryOp::Max,
        };
        Ok(Term::Number(
            self.update(pointer, AtomicOp::Update(op, value)),
        ))
    }

    /// Each clause is an `if` that leaves the switch, and the default comes last.
    fn switch(
        &mut self,
        frame: &mut Frame<'a>,
        selector: Handle<Expression>,
        cases: &'a [SwitchCase],
    ) -> Flow<()> {
        let selector = self.term(frame, selector)?.number();
        let (label, mut default) = (self.b.begin_scope(), None);
        let outer = frame.breaks.replace(label);
        // WGSL falls through only from the empty cases that share a clause.
        for clause in cases.split_inclusive(|case| !case.fall_through) {
            let (b, body) = (&mut self.b, &clause[clause.len() - 1].body);
            let matches = clause.iter().try_fold(b.bool(false), |any, case| {
                let is_own = match case.value {
                    SwitchValue::I32(value) => is(b, selector, CompareOp::Eq, value),
                    SwitchValue::U32(value) => is(b, selector, CompareOp::Eq, value),
                    SwitchValue::Default => return None,
                };
                Some(b.binary(BinaryOp::Or, any, is_own))
            });
            let Some(matches) = matches else {
                default = Some(body);
                continue;
            };
            b.begin_if(matches);
            self.block(frame, body)?;
            self.b.break_to(label);
            self.b.end_if();
        }
        default.map_or(Ok(()), |body| self.block(frame, body))?;
        frame.breaks = outer;
        self.b.end_scope();
        Ok(())
    }

    fn repeat(
        &mut self,
        frame: &mut Frame<'a>,
        body: &'a Block,
        continuing: &'a Block,
        break_if: Option<Handle<Expression>>,
    ) -> Flow<()> {
        let (label, depth) = (self.b.begin_loop(), self.b.depth());
        let outer = (
            frame.breaks.replace(label),
            frame.continues.replace(self.b.begin_scope()),
        );
        let outer_round = std::mem::replace(&mut self.round, depth);
        // What the body names before its first `continue` is still seen after that, where its values are not.
        let first_continue = body.iter().position(continues);
        let mut carried = Vec::<(Handle<Expression>, Vec<Variable>)>::new();
        self.nested(|this| {
            body.span_iter()
                .enumerate()
                .try_for_each(|(nth, (statement, &span))| {
                    let is_carried = first_continue.is_some_and(|first| nth < first);
                    this.statement(frame, statement, span)?;
                    for handle in results_of(statement).filter(|it| {
                        is_carried && frame.function.named_expressions.contains_key(it)
                    }) {
                        let mut variables = Vec::new();
                        frame.terms[&handle].map(&mut |value| {
                            variables.push(this.b.variable_at(depth, this.b.ty(value)));
                            this.b.set(variables[variables.len() - 1], value);
                            value
                        });
                        carried.push((handle, variables));
                    }
                    Ok(())
                })
        })?;
        self.b.end_scope();
        // WGSL forbids using the rest, but naga does not. They are evaluated again.
        for handle in body
            .iter()
            .skip(first_continue.unwrap_or(body.len()))
            .flat_map(results_of)
        {
            frame.terms.remove(&handle);
        }
        frame.latest = None;
        for (handle, variables) in carried {
            let mut variables = variables.into_iter();
            let term = frame.terms[&handle]
                .map(&mut |old| variables.next().map_or(old, |it| self.b.get(it)));
            frame.terms.insert(handle, term);
        }
        self.block(frame, continuing)?;
        if let Some(condition) = break_if {
            let condition = self.term(frame, condition)?.number();
            self.b.break_if(condition, label);
        }
        (frame.breaks, frame.continues) = outer;
        self.round = outer_round;
        self.b.end_loop();
        Ok(())
    }
}

/// The expressions to which a statement gives values.
fn results_of(statement: &Statement) -> impl Iterator<Item = Handle<Expression>> {
    let (range, result) = match *statement {
        Statement::Emit(ref range) => (Some(range.clone()), None),
        Statement::Atomic { result, .. } | Statement::Call { result, .. } => (None, result),
        Statement::WorkGroupUniformLoad { result, .. }
        | Statement::SubgroupBallot { result, .. }
        | Statement::SubgroupGather { result, .. }
        | Statement::SubgroupCollectiveOperation { result, .. }
        | Statement::SubgroupBallotFindBit { result, .. } => (None, Some(result)),
        _ => (None, None),
    };
    range.into_iter().flatten().chain(result)
}
