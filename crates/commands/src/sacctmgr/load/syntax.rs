//! Cuts up the lines of a dump, and those of a table of QOS.

use slalom_options::words::unquoted;

/// Splits at the colons, except those in quotation marks, in a time, or in the name of a resource.
pub(super) fn pieces(text: &str) -> Result<Vec<String>, String> {
    let mut pieces: Vec<String> = Vec::new();
    for part in text.split(':') {
        match pieces.last_mut() {
            Some(last) if is_continued(last, part) => last.extend([":", part]),
            _ => pieces.push(part.to_owned()),
        }
    }
    if pieces.last().is_some_and(|last| has_open_quotation(last)) {
        return Err("a quotation is not closed".to_owned());
    }
    Ok(pieces)
}

fn has_open_quotation(piece: &str) -> bool {
    let value = piece
        .split_once('=')
        .map_or(piece, |(_, value)| value)
        .trim();
    value.starts_with(['\'', '"']) && unquoted(value) == value
}

/// Whether the colon between `piece` and `next` is part of a value.
fn is_continued(piece: &str, next: &str) -> bool {
    let value = piece.split_once('=').map_or("", |(_, value)| value);
    let last_item = value.rsplit(',').next().unwrap_or_default();
    let is_in_resource_name = last_item.starts_with("gres/") && !last_item.contains('=');
    let is_in_time = !last_item.is_empty()
        && !next.is_empty()
        && next.trim().bytes().all(|byte| byte.is_ascii_digit());
    has_open_quotation(piece) || is_in_resource_name || is_in_time
}

/// The titles of a table of QOS, if the line is that and not the first of a dump.
pub(super) fn titles(line: &str) -> Option<Vec<&str>> {
    let titles: Vec<&str> = line.split('|').collect();
    let is_word = |title: &&str| title.chars().all(char::is_alphanumeric);
    (titles.contains(&"Name") && titles.iter().all(is_word)).then_some(titles)
}

/// One cell for each title. Any `|` too many is taken to be part of the description.
pub(super) fn cells(titles: &[&str], line: &str) -> Result<Vec<String>, String> {
    let mut cells: Vec<String> = line.split('|').map(str::to_owned).collect();
    if let Some(extra) = cells.len().checked_sub(titles.len())
        && let Some(start) = titles.iter().position(|title| *title == "Descr")
    {
        let description = cells[start..=start + extra].join("|");
        cells.splice(start..=start + extra, [description]);
    }
    if cells.len() != titles.len() {
        return Err(format!(
            "it has {} columns, and the first line has {}",
            cells.len(),
            titles.len()
        ));
    }
    Ok(cells)
}

#[cfg(test)]
mod tests {
    use super::pieces;

    #[test]
    fn colons_in_quotations_times_and_resources_do_not_end_a_value() {
        let line = " 'a':Description='it's 1:2: so':MaxWall=1:30:00:GrpTRES=cpu=1,gres/gpu:a100=2:Fairshare=3";
        let expected = [
            " 'a'",
            "Description='it's 1:2: so'",
            "MaxWall=1:30:00",
            "GrpTRES=cpu=1,gres/gpu:a100=2",
            "Fairshare=3",
        ];
        assert_eq!(pieces(line).unwrap(), expected);
        assert!(pieces("'a':Description='open:Fairshare=1").is_err());
    }
}
