//! Reads a kernel from its text.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::str::FromStr;

use crate::maps::FxHashMap;

use super::line::{Line, Parsed, constant};
use super::names::Named;
use crate::{
    AtomicOp, BinaryOp, Exit, Expr, FaultKind, FaultValues, FormatId, FragmentType, Inst, Kernel,
    KernelError, Label, Loc, MAX_DEPTH, MAX_INSTRUCTIONS, Memory, Op, Options, PlaneOp, Reduction,
    Region, Role, Site, SourceLoc, Space, Ty, Value, Values,
};

/// The file of each place in a kernel that was read from text.
const FILE: &str = "<text>";

/// Reads what `Display` writes. The kernel is verified, and goes through no pass.
#[doc(hidden)]
impl FromStr for Kernel {
    type Err = KernelError;

    fn from_str(text: &str) -> Result<Self, KernelError> {
        let options = Options {
            cube_dim: [1; 3],
            checked: true,
            fuse: false,
        };
        let mut parser = Parser {
            kernel: Kernel::empty("".into(), options),
            stage: Stage::Title,
            open: Vec::new(),
            values: FxHashMap::default(),
            labels: FxHashMap::default(),
            memories: FxHashMap::default(),
            loc: Loc::UNKNOWN,
        };
        let refuse = |location, message| KernelError::Refused { location, message };
        let mut location = SourceLoc::UNKNOWN;
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            location = SourceLoc {
                file: FILE,
                line,
                column: 1,
            };
            (parser.line(&mut Line(text), location))
                .map_err(|message| refuse(location, message))?;
        }
        if parser.stage != Stage::Done {
            return Err(refuse(
                location,
                "the text ends before the kernel's last `}`".into(),
            ));
        }
        parser.kernel.record_accesses();
        match parser.kernel.verify() {
            Err(KernelError::Malformed { location, message }) => Err(refuse(location, message)),
            verified => verified.map(|()| parser.kernel),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Title,
    Declarations,
    Code,
    Done,
}

/// A region that is being read.
#[derive(Default)]
struct Open {
    region: Region,
    has_exit: bool,
    /// Its place among the regions of the last instruction around it.
    nth: usize,
}

struct Parser<'a> {
    kernel: Kernel,
    stage: Stage,
    /// Outermost first.
    open: Vec<Open>,
    values: FxHashMap<&'a str, Value>,
    labels: FxHashMap<&'a str, Label>,
    memories: FxHashMap<&'a str, Memory>,
    loc: Loc,
}

/// Takes a name that starts with `sigil`, and gives it a meaning.
fn define<'a, T: Copy>(
    line: &mut Line<'a>,
    sigil: char,
    names: &mut FxHashMap<&'a str, T>,
    meaning: impl FnOnce(&mut Line<'a>) -> Parsed<T>,
) -> Parsed<T> {
    let wanted = format!("a new name that starts with `{sigil}`");
    let is_new = |word: &&str| word.starts_with(sigil) && !names.contains_key(word);
    let name = line.take(&wanted, |word| Some(word).filter(is_new))?;
    Ok(*names.entry(name).or_insert(meaning(line)?))
}

impl<'a> Parser<'a> {
    fn line(&mut self, line: &mut Line<'a>, location: SourceLoc) -> Parsed<()> {
        if line.is_done() {
            return Ok(());
        }
        if self.kernel.locations.len() > MAX_INSTRUCTIONS {
            return Err(format!("a kernel has at most {MAX_INSTRUCTIONS} lines"));
        }
        self.loc.place = self.kernel.locations.len() as u32;
        self.kernel.locations.push(location);
        match self.stage {
            Stage::Title => self.title(line)?,
            Stage::Declarations if line.eat("{") => {
                (self.stage, self.open) = (Stage::Code, vec![Open::default()]);
            }
            Stage::Declarations => self.declaration(line)?,
            Stage::Code if line.eat("}") => self.close(line)?,
            Stage::Code => self.statement(line)?,
            Stage::Done => return line.unexpected("nothing after the kernel"),
        }
        if line.is_done() {
            Ok(())
        } else {
            line.unexpected("the end of the line")
        }
    }

    fn title(&mut self, line: &mut Line<'a>) -> Parsed<()> {
        line.expect(&["kernel"])?;
        self.kernel.name = line.string()?.into();
        line.expect(&[",", "cube"])?;
        let cube_dim = line.take("three sizes, such as `8x8x1`", |word| {
            let sizes = word
                .split('x')
                .map(|it| it.parse().ok().filter(|&size| size > 0));
            sizes.collect::<Option<Vec<u32>>>()?.try_into().ok()
        })?;
        let mut switch = |on: &str| {
            line.expect(&[","])?;
            line.take(&format!("`{on}` or `un{on}`"), |word| {
                match word.strip_suffix(on)? {
                    "" => Some(true),
                    prefix => (prefix == "un").then_some(false),
                }
            })
        };
        let (checked, fuse) = (switch("checked")?, switch("fused")?);
        self.kernel.options = Options {
            cube_dim,
            checked,
            fuse,
        };
        self.stage = Stage::Declarations;
        Ok(())
    }

    fn declaration(&mut self, line: &mut Line<'a>) -> Parsed<()> {
        let kernel = &mut self.kernel;
        if line.eat("scalar") {
            line.expect(&[&kernel.scalars.len().to_string(), ":"])?;
            kernel.scalars.push(line.ty()?);
            return Ok(());
        }
        let memory = |line: &mut Line<'a>| {
            let name = line.string()?;
            line.expect(&[":"])?;
            let (space, contents) = space(line, kernel.buffers().count() as u32)?;
            let memory = kernel.new_memory(&name, space);
            kernel.memories[memory.index()].contents = contents;
            Ok(memory)
        };
        define(line, 'm', &mut self.memories, memory).map(drop)
    }

    fn close(&mut self, line: &mut Line<'a>) -> Parsed<()> {
        let Open { region, nth, .. } = self.open.pop().unwrap_or_default();
        let Some(owner) = self
            .open
            .last_mut()
            .and_then(|it| it.region.insts.last_mut())
        else {
            (self.kernel.body, self.stage) = (region, Stage::Done);
            return Ok(());
        };
        let mut regions = owner.op.regions_mut().skip(nth);
        if let Some(place) = regions.next() {
            *place = region;
        }
        if regions.next().is_some() && line.eat("else") {
            drop(regions);
            return self.begin(line, nth + 1);
        }
        Ok(())
    }

    fn begin(&mut self, line: &mut Line<'a>, nth: usize) -> Parsed<()> {
        if self.open.len() > MAX_DEPTH {
            return Err(format!(
                "a kernel has at most {MAX_DEPTH} levels of nesting"
            ));
        }
        self.open.push(Open {
            nth,
            ..Open::default()
        });
        line.expect(&["{"])
    }

    fn statement(&mut self, line: &mut Line<'a>) -> Parsed<()> {
        let at = self.open.len() - 1;
        if self.open[at].has_exit {
            return line.unexpected("`}` after the region's exit");
        }
        if let Some(exit) = self.exit(line)? {
            (self.open[at].region.exit, self.open[at].has_exit) = (exit, true);
            return Ok(());
        }
        let mut results = Values::new();
        if line.peek().starts_with('%') {
            results = self.definitions(line)?;
            line.expect(&["="])?;
        }
        let op = self.op(line, results.first().map(|&it| self.kernel.ty(it)))?;
        let (has_regions, loc) = (op.label().is_some(), self.loc);
        self.open[at].region.insts.push(Inst { op, results, loc });
        if has_regions {
            self.begin(line, 0)
        } else {
            Ok(())
        }
    }

    fn exit(&mut self, line: &mut Line<'a>) -> Parsed<Option<Exit>> {
        Ok(Some(if line.eat("yield") {
            Exit::Yield(self.values(line)?)
        } else if line.eat("break") {
            let label = line.take("a label", |word| self.labels.get(word).copied())?;
            Exit::Break(label, self.values(line)?)
        } else if line.eat("unreachable") {
            Exit::Unreachable
        } else {
            return Ok(None);
        }))
    }

    fn definitions(&mut self, line: &mut Line<'a>) -> Parsed<Values> {
        line.list("{", |line| {
            define(line, '%', &mut self.values, |line| {
                line.expect(&[":"])?;
                Ok(self.kernel.new_value(line.ty()?))
            })
        })
    }

    fn value(&mut self, line: &mut Line<'a>) -> Parsed<Value> {
        line.take("a constant, or a value that has been defined", |word| {
            let known = self.values.get(word).copied();
            known.or_else(|| constant(word).map(|(ty, bits)| self.kernel.constant(ty, bits)))
        })
    }

    fn values(&mut self, line: &mut Line<'a>) -> Parsed<Values> {
        line.list("{", |line| self.value(line))
    }

    fn memory(&self, line: &mut Line<'a>) -> Parsed<Memory> {
        line.take("a memory that has been declared", |word| {
            self.memories.get(word).copied()
        })
    }

    fn label(&mut self, line: &mut Line<'a>) -> Parsed<Label> {
        define(line, '@', &mut self.labels, |_| Ok(self.kernel.new_label()))
    }

    fn op(&mut self, line: &mut Line<'a>, result: Option<Ty>) -> Parsed<Op> {
        let (name, body) = (line.word(), Box::<Region>::default);
        let op = match name {
            "if" => Some(Op::If {
                label: self.kernel.new_label(),
                cond: self.value(line)?,
                then: body(),
                otherwise: body(),
            }),
            "scope" => Some(Op::Scope {
                label: self.label(line)?,
                body: body(),
            }),
            "loop" => {
                let (label, params) = (self.label(line)?, self.definitions(line)?);
                line.expect(if params.is_empty() { &[] } else { &["from"] })?;
                Some(Op::Loop {
                    label,
                    params,
                    inits: self.values(line)?,
                    body: body(),
                })
            }
            "scalar" => Some(Op::Pure(Expr::Scalar(line.number()?))),
            "len" => Some(Op::Pure(Expr::BufferLen(self.memory(line)?))),
            "declare" => Some(Op::Declare(self.memory(line)?)),
            _ if name.starts_with("fragment.") || name.starts_with("copy.") => {
                let mut memories = Vec::new();
                while line.peek().starts_with('m') {
                    memories.push(self.memory(line)?);
                }
                super::matrix::named(name, &memories, &self.values(line)?)
            }
            _ if name.contains('#') => self.numbered(name, line)?,
            _ if line.peek().starts_with('m') => {
                let memory = self.memory(line)?;
                line.expect(&["["])?;
                let index = self.value(line)?;
                line.expect(&["]"])?;
                line.eat(",");
                access(name, memory, index, &self.values(line)?)
            }
            _ => computation(name, &self.values(line)?, result),
        };
        op.ok_or_else(|| format!("there is no instruction `{name}` with these operands"))
    }

    /// A check or a print, whose name ends in its place in one of the kernel's tables.
    fn numbered(&mut self, name: &str, line: &mut Line<'a>) -> Parsed<Option<Op>> {
        let (name, number) = name.split_once('#').unwrap_or_default();
        let number = number
            .parse::<u32>()
            .ok()
            .filter(|&it| it as usize <= MAX_INSTRUCTIONS);
        let number = number.ok_or(format!("`{name}#` takes a number up to {MAX_INSTRUCTIONS}"))?;
        if name == "print" {
            while self.kernel.formats.len() <= number as usize {
                self.kernel
                    .formats
                    .push(Arc::new(|bits| format!("{bits:?}\n")));
            }
            let (format, args) = (FormatId(number), self.values(line)?);
            return Ok(Some(Op::Print { format, args }));
        }
        let kind = if name == "require" {
            fault_kind(line)?
        } else {
            FaultKind::IndexOutOfRange
        };
        while self.kernel.sites.len() <= number as usize {
            self.kernel
                .new_site_at(FaultKind::IndexOutOfRange, Loc::UNKNOWN);
        }
        let (site, location) = (Site(number), self.kernel[self.loc]);
        self.kernel.sites[site.index()] = crate::SiteInfo { kind, location };
        Ok(match (name, &*self.values(line)?) {
            ("check", &[index, len]) => Some(Op::CheckIndex { site, index, len }),
            ("require", &[cond, a, b, ref values @ ..]) => Some(Op::Require {
                site,
                cond,
                details: [a, b],
                values: FaultValues(values.into()),
            }),
            _ => None,
        })
    }
}

/// A memory's space, and its contents if it is a table. If it is a buffer, it has this binding.
fn space(line: &mut Line<'_>, binding: u32) -> Parsed<(Space, Vec<u64>)> {
    if line.eat("table") {
        line.expect(&["of"])?;
        let ty = line.ty()?;
        line.expect(&["["])?;
        let bits = |word| {
            u64::from_str_radix(word, 16)
                .ok()
                .filter(|&it| it <= ty.mask())
        };
        let contents: Vec<u64> =
            line.list("]", |line| line.take("an element's bits, in hex", bits))?;
        let len = contents.len() as u32;
        return line
            .expect(&["]"])
            .map(|()| (Space::Table { ty, len }, contents));
    }
    let space = if line.eat("fragment") {
        let role = line.take("a role", Role::named)?;
        line.expect(&["["])?;
        let ty = line.ty()?;
        line.expect(&[";"])?;
        let rows = line.number()?;
        line.expect(&[","])?;
        let columns = line.number()?;
        line.expect(&["]"])?;
        Space::Fragment(FragmentType {
            role,
            ty,
            rows,
            columns,
        })
    } else if let "shared" | "local" = line.peek() {
        let is_shared = line.word() == "shared";
        line.expect(&["["])?;
        let ty = line.ty()?;
        line.expect(&[";"])?;
        let len = line.number()?;
        line.expect(&["]"])?;
        if is_shared {
            Space::Shared { ty, len }
        } else {
            Space::Local { ty, len }
        }
    } else {
        let writable = line.eat("mut");
        line.expect(&["buffer", &binding.to_string(), ",", "size"])?;
        let element_bytes = line.number()?;
        line.expect(&[",", "align"])?;
        Space::Buffer {
            binding,
            element_bytes,
            align: line.number()?,
            writable,
        }
    };
    Ok((space, Vec::new()))
}

fn fault_kind(line: &mut Line<'_>) -> Parsed<FaultKind> {
    use FaultKind::{
        DivisionByZero, DivisionOverflow, IndexOutOfRange, LoopCutShort, RangeEndOutOfRange,
        RangeStartAfterEnd,
    };
    if line.eat("Assertion(") {
        let message = line.string()?;
        return line
            .expect(&[")"])
            .map(|()| FaultKind::Assertion(message.into()));
    }
    let kinds = [
        IndexOutOfRange,
        RangeEndOutOfRange,
        RangeStartAfterEnd,
        DivisionByZero,
        DivisionOverflow,
        LoopCutShort,
    ];
    line.take("a kind of fault", |word| {
        kinds.into_iter().find(|kind| format!("{kind:?}") == word)
    })
}

fn access(name: &str, memory: Memory, index: Value, operands: &[Value]) -> Option<Op> {
    let op = match (name, operands) {
        ("load", []) => return Some(Op::Load { memory, index }),
        ("store", &[value]) => {
            return Some(Op::Store {
                memory,
                index,
                value,
            });
        }
        ("cube.load" | "cube.atomic.load", []) => {
            let atomic = name != "cube.load";
            return Some(Op::CubeLoad {
                memory,
                index,
                atomic,
            });
        }
        ("atomic.load", []) => AtomicOp::Load,
        ("atomic.store", &[value]) => AtomicOp::Store(value),
        ("atomic.swap", &[value]) => AtomicOp::Swap(value),
        ("atomic.compare_exchange", &[expected, new]) => {
            AtomicOp::CompareExchange { expected, new }
        }
        (_, &[value]) => AtomicOp::Update(BinaryOp::named(name.strip_prefix("atomic.")?)?, value),
        _ => return None,
    };
    Some(Op::Atomic { memory, index, op })
}

fn computation(name: &str, operands: &[Value], result: Option<Ty>) -> Option<Op> {
    if let Some(name) = name.strip_prefix("plane.") {
        return exchange(name, operands).map(Op::Plane);
    }
    let expr = match (name, operands) {
        ("barrier", []) => return Some(Op::Barrier),
        (_, []) => Expr::Builtin(Named::named(name)?),
        ("cast", &[a]) => Expr::Cast(a),
        ("bitcast", &[a]) => Expr::Bitcast(a),
        (_, &[a]) => (Named::named(name).map(|op| Expr::Unary(op, a)))
            .or_else(|| Some(Expr::Math(Named::named(name)?, a)))?,
        // Integers and floats each have a `rem`.
        ("rem", &[a, b]) if result.is_some_and(Ty::is_float) => {
            Expr::Math2(Named::named(name)?, a, b)
        }
        (_, &[a, b]) => (Named::named(name).map(|op| Expr::Binary(op, a, b)))
            .or_else(|| Some(Expr::Compare(Named::named(name)?, a, b)))
            .or_else(|| Some(Expr::Math2(Named::named(name)?, a, b)))?,
        ("select", &[cond, a, b]) => Expr::Select(cond, a, b),
        ("fma", &[a, b, c]) => Expr::Fma(a, b, c),
        ("dot", &[a, b, c]) => Expr::Dot(a, b, c),
        _ => return None,
    };
    Some(Op::Pure(expr))
}

fn exchange(name: &str, operands: &[Value]) -> Option<PlaneOp> {
    Some(match (name.split_once('_'), operands) {
        (None, &[value, lane]) if name == "shuffle" => PlaneOp::Shuffle { value, lane },
        (None, &[value]) if name == "ballot" => PlaneOp::Ballot(value),
        (None, &[value]) => PlaneOp::Reduce(Reduction::named(name)?, value),
        (Some(("inclusive", how)), &[value]) => {
            PlaneOp::InclusiveScan(Reduction::named(how)?, value)
        }
        (Some(("exclusive", how)), &[value]) => {
            PlaneOp::ExclusiveScan(Reduction::named(how)?, value)
        }
        _ => return None,
    })
}
