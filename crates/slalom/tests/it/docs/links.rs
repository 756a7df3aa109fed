//! Every relative link leads to a file, and every anchor to a heading.

use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{CHECKOUT, manual, pages_in, read};

fn targets(page: &str) -> Vec<String> {
    let targets = Parser::new_ext(page, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some(dest_url.into_string())
        }
        _ => None,
    });
    targets.filter(|target| !target.contains("://")).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut text) = (Vec::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                let kept = text.replace(
                    |letter: char| !letter.is_alphanumeric() && !" -_".contains(letter),
                    "",
                );
                anchors.push(kept.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(page: &Path, target: &str) -> bool {
    let (name, anchor) = target.split_once('#').unwrap_or((target, ""));
    let file = if name.is_empty() {
        page.to_owned()
    } else {
        page.with_file_name(name)
    };
    Path::new(CHECKOUT).join(&file).exists()
        && (anchor.is_empty() || anchors(&read(&file)).iter().any(|known| known == anchor))
}

#[test]
fn every_link_resolves() {
    let mut broken = Vec::new();
    for page in [manual(), pages_in("tests/kit"), pages_in("tests/clients")].concat() {
        let dead = targets(&read(&page))
            .into_iter()
            .filter(|target| !resolves(&page, target));
        broken.extend(dead.map(|target| format!("{}: {target}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let linked = targets(&read("README.md".as_ref()));
    for page in manual().iter().filter(|page| !page.ends_with("README.md")) {
        assert!(
            linked.iter().any(|target| Path::new(target) == page),
            "no link to {}",
            page.display()
        );
    }
}
