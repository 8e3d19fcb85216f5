//! Makes the user's own shader say when lavapipe has ended one of its loops early.
//!
//! All of a unit's loops share one budget of rounds there. So a short loop, run just before the unit
//! returns, shows whether the budget was spent. Its flag is in one more binding, after the user's.

use wgpu::naga::{self, Block, Function, Handle, Span, Statement};

const CHECK: &str = "gridlane_notice_loops_cut_short";

pub(super) fn has_loops(module: &naga::Module) -> bool {
    fn in_block(block: &Block) -> bool {
        block.iter().any(|statement| match statement {
            Statement::Loop { .. } => true,
            Statement::Block(inner) => in_block(inner),
            Statement::If { accept, reject, .. } => in_block(accept) || in_block(reject),
            Statement::Switch { cases, .. } => cases.iter().any(|case| in_block(&case.body)),
            _ => false,
        })
    }
    let entries = module.entry_points.iter().map(|entry| &entry.function);
    let helpers = module.functions.iter().map(|(_, function)| function);
    entries.chain(helpers).any(|it| in_block(&it.body))
}

/// The shader, with the first word of `binding` set to 1 by a unit whose loops were cut short. The
/// binding has two words, which start as zeros.
pub(super) fn with_check(text: &str, entry: &str, binding: usize) -> Option<naga::Module> {
    let text = format!(
        "{text}
@group(0) @binding({binding}) var<storage, read_write> gridlane_flags: array<atomic<u32>, 2>;
fn {CHECK}() {{
    let zero = atomicLoad(&gridlane_flags[1]);
    var rounds = 0u;
    loop {{
        rounds += 1u;
        if rounds > zero + 3u {{ break; }}
    }}
    if rounds < 4u {{ atomicStore(&gridlane_flags[0], 1u); }}
}}"
    );
    let mut module = naga::front::wgsl::parse_str(&text).ok()?;
    let check = (module.functions).fetch_if(|it| it.name.as_deref() == Some(CHECK))?;
    let entry = module.entry_points.iter_mut().find(|it| it.name == entry)?;
    call_before_returns(&mut entry.function.body, check);
    Some(module)
}

/// naga ends every path through a function with a `Return`.
fn call_before_returns(block: &mut Block, function: Handle<Function>) {
    for statement in block.iter_mut() {
        match statement {
            Statement::Return { .. } => {
                let mut both = Block::new();
                let call = Statement::Call {
                    function,
                    arguments: Vec::new(),
                    result: None,
                };
                both.push(call, Span::UNDEFINED);
                both.push(statement.clone(), Span::UNDEFINED);
                *statement = Statement::Block(both);
            }
            Statement::Block(body) | Statement::Loop { body, .. } => {
                call_before_returns(body, function)
            }
            Statement::If { accept, reject, .. } => {
                call_before_returns(accept, function);
                call_before_returns(reject, function);
            }
            Statement::Switch { cases, .. } => {
                (cases.iter_mut()).for_each(|case| call_before_returns(&mut case.body, function));
            }
            _ => {}
        }
    }
}
