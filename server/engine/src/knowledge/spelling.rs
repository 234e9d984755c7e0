//! Which of the names that exist was meant by one that does not.

/// How two names are alike, most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resemblance {
    /// A slip of one letter, or another case or separator.
    Typo,
    /// `lr` and `learning_rate`.
    Abbreviation,
    /// `val_loss` and `val_total_loss`.
    ExtraWords,
    Loose,
}

/// The candidate that is nearer than all the others.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, Resemblance)> {
    let others = candidates.into_iter().filter(|candidate| *candidate != name);
    let mut alike: Vec<_> = others.filter_map(|candidate| Some((resemblance(name, candidate)?, candidate))).collect();
    alike.sort_unstable();
    alike.dedup();
    match alike[..] {
        [(first, _), (second, _), ..] if first == second => None,
        [(resemblance, candidate), ..] => Some((candidate, resemblance)),
        [] => None,
    }
}

/// The one name of which this is a slip of the fingers: a letter or two off, or other in case, `-` and `_`.
pub fn slip_for<'n>(name: &str, names: impl IntoIterator<Item = &'n str>) -> Option<&'n str> {
    let plain = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let digits = |text: &str| text.matches(char::is_numeric).collect::<String>();
    let wanted = plain(name);
    let allowed = match wanted.len() {
        0..=3 => 0,
        4..=11 => 1,
        _ => 2,
    };
    // `bf16` is no slip for `fp16`, nor a public name for a private one.
    let is_comparable = |other: &&str| {
        *other != name
            && digits(other) == digits(name)
            && other.starts_with('_') == name.starts_with('_')
            && other.len().abs_diff(name.len()) <= 4
    };
    let distances =
        names.into_iter().filter(is_comparable).map(|other| (strsim::osa_distance(&wanted, &plain(other)), other));
    let mut near: Vec<_> = distances.filter(|(distance, _)| *distance <= allowed).collect();
    near.sort_unstable();
    near.dedup();
    match near[..] {
        [(best, _), (second, _), ..] if best == second => None,
        _ => near.first().map(|(_, meant)| *meant),
    }
}

/// The one flag that this one merely lengthens, or is the end of.
pub fn shortened<'n>(name: &str, mut flags: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    let words = |flag: &str| flag.split(['_', '-']).map(str::to_owned).collect::<Vec<_>>();
    let ours = words(name);
    let is_part = |flag: &&str| ours.starts_with(&words(flag)) || words(flag).ends_with(&ours);
    let flag = flags.find(is_part)?;
    flags.find(is_part).is_none().then_some(flag)
}

/// A sentence to add to a cause, or nothing.
pub fn and_nearest(near: Option<(&str, Resemblance)>) -> String {
    near.map(|(near, _)| format!(" The nearest is `{near}`.")).unwrap_or_default()
}

pub fn resemblance(one: &str, other: &str) -> Option<Resemblance> {
    const SHORTEST_WITH_TYPO: usize = 5;
    const LONGEST: usize = 100;
    if one.len().max(other.len()) > LONGEST {
        return None;
    }
    let (mut short, mut long) = (words(one), words(other));
    if short.len() > long.len() {
        std::mem::swap(&mut short, &mut long);
    }
    let (a, b) = (short.concat(), long.concat());
    // `beta1` is no misspelling of `beta2`, nor `size_x` of `size_y`.
    let digits = |name: &str| name.replace(|letter: char| !letter.is_ascii_digit(), "");
    let are_siblings =
        digits(&a) != digits(&b) || short.iter().zip(&long).any(|(a, b)| a != b && a.len() == 1 && b.len() == 1);
    let is_slip = a.len().max(b.len()) >= SHORTEST_WITH_TYPO && strsim::damerau_levenshtein(&a, &b) == 1;
    let initials: String = long.iter().filter_map(|word| word.chars().next()).collect();
    let is_cut_short = short.len() == long.len()
        && short.iter().zip(&long).all(|(a, b)| a.len().min(b.len()) >= 3 && (a.starts_with(b) || b.starts_with(a)));
    if a.is_empty() || are_siblings {
        None
    } else if a == b || is_slip {
        Some(Resemblance::Typo)
    } else if (long.len() > 1 && a == initials) || is_cut_short {
        Some(Resemblance::Abbreviation)
    } else if short.iter().all(|word| long.contains(word)) {
        Some(Resemblance::ExtraWords)
    } else {
        (strsim::normalized_damerau_levenshtein(&a, &b) >= 0.8).then_some(Resemblance::Loose)
    }
}

fn words(name: &str) -> Vec<String> {
    name.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty()).map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_winner_is_named() {
        assert_eq!(nearest("bacth_size", ["batch_size", "size"]), Some(("batch_size", Resemblance::Typo)));
        assert_eq!(nearest("learning_rate", ["lr", "clip"]), Some(("lr", Resemblance::Abbreviation)));
        assert_eq!(nearest("loss", ["train_loss", "val_loss"]), None);
        assert_eq!(nearest("beta1", ["beta2"]), None);
        assert_eq!(nearest("size_x", ["size_y"]), None);
    }
}
