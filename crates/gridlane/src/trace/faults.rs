//! What a fault tells besides its place: an assertion's values, and the name of what was indexed.

use std::sync::Arc;

use gridlane_ir::{self as ir, MAX_FAULT_VALUES};
use gridlane_syntax::{At, Expr, Kind, Local, Message, Piece, Type};

use super::place::Place;
use super::print::{Shown, Spec};
use super::value::Value;
use super::{Flow, Id, Stop, Tracer};

/// Variables for the two sides of an `assert_eq!`, clear of any function's own.
const SIDES: [Local; 2] = [Local::MAX - 1, Local::MAX];

/// A message while its holes are being filled.
#[derive(Default)]
struct Filled {
    row: Vec<Shown>,
    /// The numbers in `row`.
    numbers: Vec<Id>,
}

impl Filled {
    fn text(&mut self, text: &str) {
        self.row.push(Shown::Text(text.to_owned()));
    }
}

impl Tracer {
    pub(super) fn assertion(
        &mut self,
        at: At,
        condition: &Expr,
        compares: bool,
        message: &Message,
    ) -> Flow {
        let (holds, sides) = match compares {
            true => self.compare_sides(condition)?,
            false => (self.number(condition)?, None),
        };
        self.fault_unless(at, holds, "assertion failed: ", message, sides);
        Ok(Value::unit())
    }

    /// A faulted unit still goes on to every barrier, so this leaves no region of the IR.
    pub(super) fn panic_expression(&mut self, at: At, message: &Message) -> Flow {
        let never = self.ir.bool(false);
        self.fault_unless(at, never, "panicked: ", message, None);
        Err(Stop::Diverged)
    }

    /// The check of `unwrap`, or of `expect` with this text, on a `Result` with this error or an `Option`.
    pub(super) fn unwrap_check(
        &mut self,
        present: Id,
        ty: &str,
        text: &Value,
        error: Option<&Value>,
    ) {
        let text = self.referent(text.clone()).unwrap_or(Value::Absent);
        let plain = text.text().map_or_else(
            || format!("`unwrap` was called on an empty or failed `{ty}`"),
            str::to_owned,
        );
        match error.filter(|error| !self.is_constant(error) && self.type_of(error).is_some()) {
            Some(error) if self.ir.as_const(present) != Some(1) => {
                self.assert_showing(present, &plain, &mut |this, filled| {
                    filled.text(&format!("{plain}: "));
                    this.fill_hole(filled, Some(error), "?", "..");
                });
            }
            _ => self.assert(present, &plain),
        }
    }

    /// Evaluates a comparison, and gives its two sides as well, unless the host made it.
    fn compare_sides(&mut self, comparison: &Expr) -> Flow<(Id, Option<[Value; 2]>)> {
        let mut copy = comparison.clone();
        let Kind::Binary { left, right, .. } = &mut *copy.kind else {
            return Ok((self.number(comparison)?, None));
        };
        self.locate(comparison.at);
        let mut places = [None, None];
        for (place, side) in places.iter_mut().zip([&*left, &*right]) {
            if !matches!(
                *side.kind,
                Kind::Literal {
                    ty: Type::Adopted,
                    ..
                }
            ) {
                let found = self.place(side, false)?;
                // Anything larger than a number is borrowed, as in Rust.
                *place = Some(match found.form() {
                    Some(_) => found,
                    None => self.read(&found)?.into(),
                });
            }
        }
        for ((place, side), local) in places.iter().zip([&mut *left, &mut *right]).zip(SIDES) {
            if let Some(place) = place {
                self.bind(local, place.clone());
                *side.kind = Kind::Local { local };
            }
        }
        let (left, right) = (left.clone(), right.clone());
        let holds = self.number(&copy)?;
        let sides = match places.map(|place| place.map(Value::Reference)) {
            [Some(left), Some(right)] => [left, right],
            [Some(left), None] => {
                let left = self.referent(left)?;
                [left.clone(), self.beside(&right, &left)?]
            }
            [None, Some(right)] => {
                let right = self.referent(right)?;
                [self.beside(&left, &right)?, right]
            }
            [None, None] => return self.mismatched(),
        };
        Ok((holds, Some(sides)))
    }

    fn fault_unless(
        &mut self,
        at: At,
        holds: Id,
        prefix: &str,
        message: &Message,
        sides: Option<[Value; 2]>,
    ) {
        let plain = format!("{prefix}{}", message.plain);
        self.locate(at);
        if self.ir.as_const(holds) == Some(1) || (message.pieces.is_empty() && sides.is_none()) {
            return self.assert(holds, &plain);
        }
        self.assert_showing(holds, &plain, &mut |this, filled| {
            filled.text(if message.pieces.is_empty() {
                &plain
            } else {
                prefix
            });
            this.fill_holes(filled, message);
            if let Some([left, right]) = &sides {
                for (label, side) in [(" (left: ", left), (", right: ", right)] {
                    filled.text(label);
                    this.fill_hole(filled, Some(side), "?", "..");
                }
                filled.text(")");
            }
            this.locate(at);
        });
    }

    fn fill_holes(&mut self, filled: &mut Filled, message: &Message) {
        let evaluate = |(_, argument): &(_, Option<Expr>)| {
            let argument = argument.as_ref()?;
            self.if_possible(&mut |this| this.place(argument, false).map(Value::Reference))
        };
        let values: Vec<_> = message.arguments.iter().map(evaluate).collect();
        for piece in &message.pieces {
            match piece {
                Piece::Text { text } => filled.text(text),
                Piece::Argument { index, spec } => {
                    let (written, _) = &message.arguments[*index as usize];
                    self.fill_hole(filled, values[*index as usize].as_ref(), spec, written);
                }
            }
        }
    }

    /// Faults unless `holds`. What `write` evaluates is evaluated only then.
    fn assert_showing(
        &mut self,
        holds: Id,
        plain: &str,
        write: &mut dyn FnMut(&mut Self, &mut Filled),
    ) {
        let mut filled = Filled::default();
        self.ir.begin_assertion(holds);
        self.run_time_regions += 1;
        write(self, &mut filled);
        self.run_time_regions -= 1;

        let reported = self.reported(&filled.numbers);
        let source = |number: &Id| match self.ir.as_const(*number) {
            Some(bits) => Err(bits),
            None => Ok(reported.iter().position(|it| it == number).unwrap_or(0)),
        };
        let sources: Vec<_> = filled.numbers.iter().map(source).collect();
        let row = Shown::Row(filled.row);
        let format = move |values: &[u64]| {
            let bits = sources
                .iter()
                .map(|source| source.map_or_else(|bits| bits, |at| values[at]));
            let mut text = String::new();
            row.write(&Vec::from_iter(bits), &mut text);
            text
        };
        self.ir
            .end_assertion(holds, plain, Arc::new(format), &reported);
    }

    /// Those of the numbers that only the device knows, each once.
    fn reported(&self, numbers: &[Id]) -> Vec<Id> {
        let mut reported = Vec::from_iter(
            numbers
                .iter()
                .copied()
                .filter(|&it| self.ir.as_const(it).is_none()),
        );
        reported.sort_unstable();
        reported.dedup();
        reported
    }

    /// Adds a value to the message, or `instead` if a kernel cannot show it or has no room left.
    fn fill_hole(&mut self, filled: &mut Filled, value: Option<&Value>, spec: &str, instead: &str) {
        let shown = value
            .zip(Spec::parse(spec).or_else(|| Spec::parse("?")))
            .and_then(|(value, spec)| {
                self.if_possible(&mut |this| {
                    let (value, mut numbers) =
                        (this.referent(value.clone())?, filled.numbers.clone());
                    let shown = this.show(&value, spec, true, &mut numbers)?;
                    if this.reported(&numbers).len() > MAX_FAULT_VALUES {
                        return Err(Stop::Failed);
                    }
                    Ok((shown, numbers))
                })
            });
        match shown {
            Some((shown, numbers)) => {
                filled.row.push(shown);
                filled.numbers = numbers;
            }
            None => filled.text(instead),
        }
    }

    /// Traces `body`, and leaves nothing of it if it is refused: no message costs a kernel its launch.
    fn if_possible<T>(&mut self, body: &mut dyn FnMut(&mut Self) -> Flow<T>) -> Option<T> {
        let attempt = self.ir.attempt();
        let (regions, targets, loops) =
            (self.run_time_regions, self.targets.len(), self.loops.len());
        let outcome = body(self).ok().filter(|_| !self.ir.has_failed());
        if outcome.is_none() {
            self.ir.take_back(attempt);
            self.run_time_regions = regions;
            self.targets.truncate(targets);
            self.loops.truncate(loops);
        }
        outcome
    }

    /// Names the array in `place` after this variable, unless it has a name.
    pub(super) fn name_array(&mut self, local: Local, place: &Place) {
        if let Some(memory) = memory_of(place)
            && !self.array_names.contains_key(&memory)
            && let Some(frame) = self.frames.last()
            && let names = &frame.unit.function.names
            && let Ok(at) = names.binary_search_by_key(&local, |(local, _)| *local)
        {
            self.array_names.insert(memory, names[at].1.as_str().into());
        }
    }

    /// Says that the checks from number `first` on are about `sequence`, which the code calls `written`.
    pub(super) fn name_indexed(&mut self, first: usize, sequence: &Place, written: &str) {
        if first == self.ir.check_count() {
            return;
        }
        let own = memory_of(sequence).and_then(|memory| {
            self.ir
                .buffer_name(memory)
                .or_else(|| self.array_names.get(&memory).cloned())
        });
        if let Some(name) = own.or_else(|| (!written.is_empty()).then(|| written.into())) {
            self.ir.name_indexed(first, &name);
        }
    }
}

/// The memory that holds the first number of an array, if it is in one.
fn memory_of(place: &Place) -> Option<ir::Memory> {
    fn first(place: &Place) -> Option<ir::Memory> {
        match place {
            Place::Memory(leaf) => Some(leaf.memory),
            Place::Array(array) => first(&array.first),
            Place::Group(_, parts) => parts.iter().find_map(first),
            _ => None,
        }
    }
    match place {
        Place::Array(array) => first(&array.first),
        Place::Cell(cell) => {
            let cell = cell.borrow();
            memory_of(
                &cell
                    .data()
                    .or_else(|| cell.first_handle().map(Place::from))?,
            )
        }
        Place::Value(value) => match &**value {
            Value::Shared(array) => memory_of(array),
            Value::Stored(array) => first(&array.first),
            _ => None,
        },
        _ => None,
    }
}
