//! Moves a collective out from under a rank guard.

use firstfault_python::{Editor, Site, Statement, StatementKind, WithItem};
use firstfault_text::{Because, Withheld, require};

use super::guards;
use super::syntax::{assignment_of, between, distributed, reassigns, receiver_of, simple_statement, standalone};
use crate::evidence::source::facts::{RankGuard, Ranks};

pub const WRAPPER_GATHERS: &str =
    "The wrapper's state_dict() gathers full tensors under clean names. Every rank must call it.";
pub const UNKNOWN_RANKS: &str = "the source does not show that every rank gets here";

/// Puts collective `code` in the place of an expression, or before the guard if only one rank gets there.
pub fn replace_with_collective(
    editor: &mut Editor,
    expression: &Site,
    code: &str,
    ranks: &Ranks,
) -> Result<(), Withheld> {
    match ranks {
        Ranks::One(guard) => hoist(editor, expression, code, guard),
        Ranks::Every => {
            editor.replace(expression, code);
            Ok(())
        }
        Ranks::Others | Ranks::Unknown => Err(Withheld::new(UNKNOWN_RANKS)),
    }
}

/// Evaluates `code` before a guard in the same function, and uses the result in the place of `expression`.
pub fn hoist(editor: &mut Editor, expression: &Site, code: &str, guard: &RankGuard) -> Result<(), Withheld> {
    let block = guard_beside(expression, guard)?;
    let lines = lift(editor, expression, code, &block, guard)?;
    editor.insert_before(&block, &lines)
}

/// Assigns `code` to a new variable before a guard, for use at `user`. Returns the variable.
pub fn evaluate_before_guard(editor: &mut Editor, user: &Site, code: &str, ranks: &Ranks) -> Result<String, Withheld> {
    let name = Editor::fresh_name(user, "state_dict");
    let assignment = format!("{name} = {code}");
    match ranks {
        Ranks::One(guard) => {
            let block = guard_beside(user, guard)?;
            require_movable(user, &receiver_of(user)?, &block, guard)?;
            editor.insert_before(&block, &under(&headers_between(user, &block, guard)?, &assignment))?;
        }
        Ranks::Every => editor.insert_before(&simple_statement(user)?, &assignment)?,
        Ranks::Others | Ranks::Unknown => return Err(Withheld::new(UNKNOWN_RANKS)),
    }
    Ok(name)
}

/// For a function that is called under the guard: every rank now calls it, gathers, and all but rank 0 return.
pub fn move_guard_into_callee(
    editor: &mut Editor,
    gathers: &[&Site],
    caller: &Site,
    guard: &RankGuard,
) -> Result<(), Withheld> {
    require(!guard.test.text().to_lowercase().contains("local"), "one process on each node passes the test")?;
    let mut around = gathers.iter().flat_map(|gather| gather.statements());
    let function = around.find(|it| matches!(it.kind, StatementKind::Definition { .. }));
    let is_code = |statement: &Site| statement.string().is_none();
    let first = function
        .and_then(|function| function.body.into_iter().find(is_code))
        .because("the gather is in no function")?;
    for gather in gathers {
        let lines = lift(editor, gather, gather.text(), &first, guard)?;
        editor.insert_before(&first, &lines)?;
    }
    let dist = distributed(editor, &first);
    editor.insert_before(&first, &format!("if {dist}.get_rank() != 0:\n\treturn"))?;
    move_out_of_guard(editor, caller, guard)
}

/// Lets every rank make a call that begins or ends the guarded block.
pub fn move_out_of_guard(editor: &mut Editor, call: &Site, guard: &RankGuard) -> Result<(), Withheld> {
    let (block, statement) = (guards::statement_of(guard)?, standalone(call)?);
    guards::require_fit_for_every_rank(&statement, &[call])?;
    if block.body == [statement.clone()] {
        return remove_guard(editor, guard);
    }
    let conditions: Vec<String> =
        guards::other_conditions(guard)?.iter().map(|condition| format!("if {condition}:")).collect();
    let moved = under(&conditions, statement.text());
    editor.delete_statement(&statement)?;
    match &block.body[..] {
        [first, ..] if *first == statement => editor.insert_before(&block.site, &moved),
        [.., before, last] if *last == statement && last.range.end == block.site.range.end => {
            let passed = between(guard.test.range.end, last);
            require(!reassigns(&passed, last), "the call uses a value that only the guarded rank has")?;
            guards::require_no_effect_on_weights(&passed)?;
            // After the statement that is now the last, whose indentation is the body's.
            editor.insert_after(&Site::new(&call.module, block.site.range.start..before.range.end), &moved)
        }
        _ => Err(Withheld::new("the call stands in the middle of the guarded block")),
    }
}

/// Lets every rank into the guarded block.
pub fn remove_guard(editor: &mut Editor, guard: &RankGuard) -> Result<(), Withheld> {
    let block = guards::statement_of(guard)?;
    require(
        matches!(block.kind, StatementKind::If { has_else: false, .. }),
        "the other ranks have a branch of their own",
    )?;
    let rest = guards::other_conditions(guard)?;
    if rest.is_empty() {
        return editor.unwrap(&block);
    }
    editor.replace(&guard.test, rest.join(" and "));
    Ok(())
}

fn guard_beside(site: &Site, guard: &RankGuard) -> Result<Site, Withheld> {
    let block = guards::statement_of(guard)?.site;
    require(block.scope() == site.scope(), "the rank is tested in another function")?;
    Ok(block)
}

/// The code from `destination` to `site` neither changes the weights nor sets what `operand` reads.
fn require_movable(site: &Site, operand: &Site, destination: &Site, guard: &RankGuard) -> Result<(), Withheld> {
    let start = if destination.contains(&guard.test) { guard.test.range.end } else { destination.range.start };
    let passed = between(start, site);
    require(!reassigns(&passed, operand), "the gather uses a value that only the guarded rank has")?;
    guards::require_no_effect_on_weights(&passed)
}

/// Takes an expression out of its place, and returns the lines that evaluate `code` for it at `destination`.
fn lift(
    editor: &mut Editor,
    expression: &Site,
    code: &str,
    destination: &Site,
    guard: &RankGuard,
) -> Result<String, Withheld> {
    let headers = headers_between(expression, destination, guard)?;
    simple_statement(expression)?;
    require_movable(expression, expression, destination, guard)?;
    let name = match movable_assignment(expression, destination) {
        Some((name, moved)) => {
            editor.delete_statement(&moved)?;
            name.text().to_owned()
        }
        None => {
            let name =
                Editor::fresh_name(expression, if code.contains("optim") { "optimizer_state" } else { "model_state" });
            editor.replace(expression, &name);
            name
        }
    };
    Ok(under(&headers, &format!("{name} = {code}")))
}

/// The variable, and its assignment with any `with` blocks that hold nothing else. `None` if moving those would empty the
/// guard, or change a variable that the other ranks may still be using.
fn movable_assignment(expression: &Site, destination: &Site) -> Option<(Site, Site)> {
    let (name, mut moved) = assignment_of(expression)?;
    let earlier = between(expression.scope().range.start, destination);
    if reassigns(&earlier, &name) {
        return None;
    }
    for block in expression.statements().into_iter().skip(1) {
        if block.body != [moved.clone()] {
            break;
        }
        let StatementKind::With { .. } = block.kind else { return None };
        moved = block.site;
    }
    Some((name, moved))
}

/// The `if` and `with` lines that stand between a destination and a site, which the moved code needs too.
fn headers_between(site: &Site, destination: &Site, guard: &RankGuard) -> Result<Vec<String>, Withheld> {
    let is_inside_guard = guards::statement_of(guard)?.site.contains(site);
    let conditions = if is_inside_guard { guards::other_conditions(guard)? } else { Vec::new() };
    let mut headers: Vec<String> = conditions.iter().map(|condition| format!("if {condition}:")).collect();
    let around = site.statements().into_iter().skip(1);
    let passed: Vec<Statement> = around.take_while(|block| block.site.range.start >= destination.range.start).collect();
    for block in passed.iter().rev() {
        let require_ready = |part: &Site| {
            require(
                !reassigns(&between(destination.range.start, part), part),
                "a block around the gather uses a value that only the guarded rank has",
            )
        };
        match &block.kind {
            StatementKind::If { test, .. } if *test == guard.test => {}
            StatementKind::If { test, .. } if block.body.iter().any(|statement| statement.contains(site)) => {
                require_ready(test)?;
                guards::require_uniform(test, guard)?;
                headers.push(format!("if {}:", test.as_condition()));
            }
            StatementKind::With { items } => {
                for item in items.iter().filter(|item| !opens_a_file(item)) {
                    require_ready(&item.context)?;
                    headers.push(format!("with {}:", item.site.text()));
                }
            }
            _ => {
                return Err(Withheld::new(
                    "the gather is inside a loop, a `try` or an `else` that only the guarded rank enters",
                ));
            }
        }
    }
    Ok(headers)
}

pub fn opens_a_file(item: &WithItem) -> bool {
    item.context.call().is_some_and(|call| call.name() == "open")
}

fn under(headers: &[String], line: &str) -> String {
    let lines = headers.iter().map(String::as_str).chain([line]).enumerate();
    lines.map(|(depth, line)| format!("{}{line}", "\t".repeat(depth))).collect::<Vec<_>>().join("\n")
}
