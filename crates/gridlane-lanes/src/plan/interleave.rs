//! Finds stores that together fill a run of memory, as the fields of a struct or `x[2 * i]` and
//! `x[2 * i + 1]` do. Alone each is a scatter; interleaved together they are one vector store.

use gridlane_ir::{BinaryOp, Expr, Inst, Memory, Op, Region, Space, Value};
use rustc_hash::FxHashMap;

use super::{Facts, Shape};

const MOST_INTERLEAVED: i64 = 16;

pub(crate) enum GroupedStore {
    /// A later store does this one's work.
    Deferred,
    /// The last of its group: the lowest index, and the values in memory's order.
    Last(Value, Vec<Value>),
}

/// The part that each interleaved store plays.
#[derive(Default)]
pub(crate) struct StoreGroups<'k>(
    FxHashMap<*const Inst, GroupedStore>,
    std::marker::PhantomData<&'k Inst>,
);

struct Member<'k> {
    inst: &'k Inst,
    root: Value,
    offset: i64,
    index: Value,
    value: Value,
}

impl<'k> StoreGroups<'k> {
    pub(crate) fn of(facts: &Facts<'k>) -> Self {
        let (mut store_groups, body) = (Self::default(), &facts.kernel.body);
        for region in body.walk().flat_map(|inst| inst.op.regions()).chain([body]) {
            store_groups.scan(facts, region);
        }
        store_groups
    }

    pub(crate) fn role(&self, inst: &Inst) -> Option<&GroupedStore> {
        self.0.get(&std::ptr::from_ref(inst))
    }

    /// A store may wait past a check, since a fault loses the outputs anyway, but not past
    /// anything that could see its memory or change the mask.
    fn scan(&mut self, facts: &Facts<'k>, region: &'k Region) {
        let mut open = FxHashMap::<Memory, Vec<Member<'k>>>::default();
        for inst in &region.insts {
            if inst.op.label().is_some() || inst.op.is_barrier() {
                open.clear();
            }
            let Some((memory, index, _)) = inst.op.access() else {
                continue;
            };
            let group = open.entry(memory).or_default();
            let own = matches!(facts.kernel[memory].space, Space::Local { .. });
            let (
                &Op::Store { value, .. },
                Shape::Linear {
                    stride: stride @ 2..=MOST_INTERLEAVED,
                    ..
                },
                false,
            ) = (&inst.op, facts.shape(index), own)
            else {
                group.clear();
                continue;
            };
            let (root, offset) = root_and_offset(facts, index);
            let fits = |other: &Member<'_>| {
                let same_type = facts.kernel.ty(other.value) == facts.kernel.ty(value);
                other.root == root
                    && same_type
                    && (1..stride as u64).contains(&other.offset.abs_diff(offset))
            };
            if !group.iter().all(fits) {
                group.clear();
            }
            group.push(Member {
                inst,
                root,
                offset,
                index,
                value,
            });
            if group.len() == stride as usize {
                group.sort_by_key(|member| member.offset);
                let last = GroupedStore::Last(
                    group[0].index,
                    group.iter().map(|member| member.value).collect(),
                );
                self.0.extend(
                    group
                        .drain(..)
                        .map(|member| (std::ptr::from_ref(member.inst), GroupedStore::Deferred)),
                );
                self.0.insert(inst, last);
            }
        }
    }
}

fn root_and_offset(facts: &Facts<'_>, index: Value) -> (Value, i64) {
    let Some(Expr::Binary(BinaryOp::Add, root, offset)) = facts.definition(index) else {
        return (index, 0);
    };
    facts
        .kernel
        .as_const(offset)
        .map_or((index, 0), |offset| (root, offset as i64))
}
