//! `sacctmgr load`: what is new in a file is added and what exists is changed, all at once or not
//! at all.
//!
//! The file is a dump, Slalom's or Slurm's. Since older dumps have no QOS, it may also be the table
//! that `sacctmgr -P show qos` prints.

use std::collections::{BTreeMap, BTreeSet};

use slalom_console::{Failure, output};
use slalom_model::accounting::{
    Association, AssociationKey, Directory, Edit, ListChange, ROOT, Setting, Shares, Subject, Verb,
};
use slalom_options::words::{Word, items, unquoted};
use slalom_protocol::About;

use super::add::user_name;
use super::entity::Entity;
use super::keys::{SettingReader, is_about_user};
use super::session::{Session, edit_each};

/// Turns a file's lines into edits.
struct Loader<'a> {
    directory: &'a Directory,
    about: &'a About,
    setting_reader: SettingReader<'a>,
    /// `Cluster=` has said that the file is meant for this one.
    is_renamed: bool,
    /// What the file leaves out is removed.
    is_clean: bool,
    /// From the latest Parent line.
    parent: String,
    /// These are added first, since any other edit may name them.
    new_qos: Vec<String>,
    edits: Vec<Edit>,
    /// These two come last, since they name accounts. They are by user and by account.
    user_settings: BTreeMap<String, Vec<Setting>>,
    coordinators: BTreeMap<String, BTreeSet<String>>,
    /// The associations in the file.
    seen: BTreeSet<AssociationKey>,
    /// Each QOS that is named, with the number of the first line that does.
    named_qos: BTreeMap<String, usize>,
}

/// Splits at the colons, except those in quotation marks, in a time, or in the name of a resource.
fn pieces(text: &str) -> Result<Vec<String>, String> {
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

/// The settings that make an association as it would be if it were new.
fn reset(association: &Association) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (limit, amounts) in association.limits.iter() {
        let lifted = amounts.iter().map(|(name, _)| (name.to_owned(), None));
        settings.push(Setting::Limit(limit, lifted.collect()));
    }
    settings.extend([
        Setting::Shares(Shares::default()),
        Setting::Priority(None),
        Setting::DefaultQos(None),
        Setting::Comment(String::new()),
    ]);
    if association.parent.is_some() {
        settings.push(Setting::Qos(ListChange::Set, Vec::new()));
    }
    settings
}

fn edit(verb: Verb, subject: Subject, settings: Vec<Setting>) -> Edit {
    Edit {
        verb,
        subject,
        settings,
    }
}

impl<'a> Loader<'a> {
    fn new(directory: &'a Directory, about: &'a About) -> Self {
        Self {
            directory,
            about,
            setting_reader: SettingReader::new(about),
            is_renamed: false,
            is_clean: false,
            parent: ROOT.to_owned(),
            new_qos: Vec::new(),
            edits: Vec::new(),
            user_settings: BTreeMap::new(),
            coordinators: BTreeMap::new(),
            seen: BTreeSet::new(),
            named_qos: BTreeMap::new(),
        }
    }

    fn read(mut self, path: &str, text: &str) -> Result<Vec<Edit>, Failure> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let mut lines = lines
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
            .peekable();
        let titles = lines
            .next_if(|(_, line)| line.starts_with("Name|"))
            .map(|(_, line)| line.split('|').collect::<Vec<_>>());
        let problem = |number: usize, cause: String| {
            Failure::bare(format_args!(" error: Problem with line({number})"))
                .hint(format_args!("{path}:{number}: {cause}"))
        };
        for (number, line) in lines {
            let read = match &titles {
                Some(titles) => self.row(titles, line, number),
                None => self.line(line, number),
            };
            read.map_err(|cause| problem(number, cause))?;
        }
        if let Some((name, number)) = self.named_qos.iter().find(|(name, _)| !self.has_qos(name)) {
            let advice =
                "first load a file with what `sacctmgr -P show qos` prints on the old cluster";
            return Err(problem(
                *number,
                format!("there is no QOS {name}; {advice}"),
            ));
        }
        if self.edits.is_empty() || (self.is_clean && self.seen.is_empty()) {
            return Err(Failure::error(format_args!(
                "{path} has no accounts to load"
            )));
        }
        self.setting_reader.warn();
        Ok(self.finish())
    }

    fn line(&mut self, text: &str, number: usize) -> Result<(), String> {
        let (kind, rest) = text
            .split_once('-')
            .ok_or("a line is KIND - 'NAME', then any number of :KEY=VALUE")?;
        let pieces = pieces(rest)?;
        let name = unquoted(pieces[0].trim());
        let words: Vec<_> = pieces[1..]
            .iter()
            .filter(|piece| !piece.trim().is_empty())
            .map(|piece| Word::of(piece))
            .collect();
        match kind.trim().to_lowercase().as_str() {
            "qos" => self.qos(name, &words, number),
            "cluster" | "machine" => {
                let cluster = &self.about.cluster_name;
                if !self.is_renamed && !name.eq_ignore_ascii_case(cluster) {
                    return Err(format!(
                        "the file is of cluster {name}; add Cluster={cluster} to load it into this one"
                    ));
                }
                let settings = self.settings(Entity::Cluster, &words, number)?;
                self.association(AssociationKey::of_account(ROOT), settings);
                Ok(())
            }
            "parent" => {
                self.parent = name.to_lowercase();
                let key = AssociationKey::of_account(&self.parent);
                if !self.seen.contains(&key) && !self.directory.associations.contains_key(&key) {
                    return Err(format!(
                        "account {name} must be added before it is a parent"
                    ));
                }
                Ok(())
            }
            "account" | "project" => {
                let name = name.to_lowercase();
                let mut settings = self.settings(Entity::Account, &words, number)?;
                if name != ROOT {
                    settings.insert(0, Setting::Parent(self.parent.clone()));
                }
                self.association(AssociationKey::of_account(&name), settings);
                Ok(())
            }
            "user" => self.user(&user_name(name), &words, number),
            kind => Err(format!(
                "{kind:.40?} is not QOS, Cluster, Parent, Account or User"
            )),
        }
    }

    fn settings(
        &mut self,
        entity: Entity,
        words: &[Word],
        number: usize,
    ) -> Result<Vec<Setting>, String> {
        let mut settings = Vec::new();
        for word in words {
            settings.extend(self.setting_reader.read(entity, word)?);
        }
        for setting in &settings {
            let qos_names = match setting {
                Setting::Qos(_, names) | Setting::Preempts(_, names) => names,
                Setting::DefaultQos(name) => name.as_slice(),
                _ => &[],
            };
            for name in qos_names {
                self.named_qos.entry(name.clone()).or_insert(number);
            }
        }
        Ok(settings)
    }

    fn qos(&mut self, name: &str, words: &[Word], number: usize) -> Result<(), String> {
        let name = name.to_lowercase();
        let settings = self.settings(Entity::Qos, words, number)?;
        let subject = Subject::Qos(name.clone());
        if !self.has_qos(&name) {
            self.new_qos.push(name);
        }
        self.edits.push(edit(Verb::Change, subject, settings));
        Ok(())
    }

    fn has_qos(&self, name: &str) -> bool {
        self.directory.qos.contains_key(name) || self.new_qos.iter().any(|new| new == name)
    }

    fn association(&mut self, key: AssociationKey, mut settings: Vec<Setting>) {
        let mut verb = Verb::Change;
        let is_first_mention = self.seen.insert(key.clone());
        if is_first_mention {
            match self.directory.association(&key) {
                None => verb = Verb::Add,
                Some(existing) if self.is_clean => settings = [reset(existing), settings].concat(),
                Some(_) => {}
            }
        }
        self.edits.push(edit(verb, Subject::of(&key), settings));
    }

    fn user(&mut self, name: &str, words: &[Word], number: usize) -> Result<(), String> {
        if name.is_empty() {
            return Err("the user has no name".to_owned());
        }
        let mut partition = "";
        let mut rest = Vec::new();
        for word in words {
            if let Some(named) = word.of_key("Partition", 3) {
                partition = named;
            } else if let Some(accounts) = word.of_key("Coordinator", 3) {
                for account in items(accounts) {
                    let coordinators = self.coordinators.entry(account.to_lowercase());
                    coordinators.or_default().insert(name.to_owned());
                }
            } else {
                rest.push(*word);
            }
        }
        let settings = self.settings(Entity::User, &rest, number)?;
        let (of_user, of_association): (Vec<_>, _) = settings.into_iter().partition(is_about_user);
        self.user_settings
            .entry(name.to_owned())
            .or_default()
            .extend(of_user);
        let key = AssociationKey::of_user(&self.parent, name, partition);
        self.association(key, of_association);
        Ok(())
    }

    /// A row of a table of QOS with these titles.
    fn row(&mut self, titles: &[&str], text: &str, number: usize) -> Result<(), String> {
        let cells: Vec<_> = text.split('|').collect();
        if cells.len() != titles.len() {
            return Err(format!(
                "it has {} columns, and the first line has {}",
                cells.len(),
                titles.len()
            ));
        }
        let mut pairs = Vec::new();
        for (title, cell) in titles.iter().zip(&cells).skip(1) {
            if !cell.is_empty() && *title != "ID" {
                pairs.push(format!("{title}={cell}"));
            }
        }
        let words: Vec<_> = pairs.iter().map(|pair| Word::of(pair)).collect();
        self.qos(cells[0], &words, number)
    }

    /// Whether an existing association stays. With `clean`, only root's own stay unnamed.
    fn keeps(&self, key: &AssociationKey) -> bool {
        let is_roots = key.account == ROOT && (!key.is_user() || key.user == ROOT);
        !self.is_clean || is_roots || self.seen.contains(key)
    }

    /// All the edits, in the order in which they can be made.
    fn finish(self) -> Vec<Edit> {
        let new_qos = self.new_qos.iter().cloned().map(Subject::Qos);
        let mut edits = edit_each(Verb::Add, new_qos, &[]);
        edits.extend_from_slice(&self.edits);
        edits.extend(self.user_and_coordinator_edits());
        // The lowest first.
        for (_, Association { key, .. }) in self.directory.tree().into_iter().rev() {
            if !self.keeps(key) {
                edits.push(edit(Verb::Remove, Subject::of(key), Vec::new()));
            }
        }
        edits.retain(|edit| edit.verb != Verb::Change || !edit.settings.is_empty());
        edits
    }

    /// A dump of one cluster may name accounts that only another has. Those are left out.
    fn user_and_coordinator_edits(&self) -> Vec<Edit> {
        let kept = self
            .directory
            .associations
            .keys()
            .filter(|key| self.keeps(key));
        let memberships: BTreeSet<(&str, &str)> = kept
            .chain(&self.seen)
            .map(|key| (key.account.as_str(), key.user.as_str()))
            .collect();
        let leave_out = |what: String| {
            output::hint(format_args!(
                "{what} is left out: the file has no such association"
            ));
        };

        let mut edits = Vec::new();
        for (name, settings) in &self.user_settings {
            let mut settings = settings.clone();
            settings.dedup();
            let mut usable = Vec::new();
            for setting in settings {
                match &setting {
                    Setting::DefaultAccount(account) if !memberships.contains(&(account, name)) => {
                        leave_out(format!("the DefaultAccount {account} of {name}"));
                    }
                    _ => usable.push(setting),
                }
            }
            edits.push(edit(Verb::Change, Subject::User(name.clone()), usable));
        }
        for (account, names) in &self.coordinators {
            if !memberships.contains(&(account, "")) {
                leave_out(format!("the coordination of {account}"));
                continue;
            }
            let setting = Setting::Coordinators(ListChange::Add, names.iter().cloned().collect());
            edits.push(edit(
                Verb::Change,
                Subject::Account(account.clone()),
                vec![setting],
            ));
        }
        edits
    }
}

/// Lines such as ` Adding 3 account(s)`.
fn summary(edits: &[Edit]) -> Vec<String> {
    let mut subjects: BTreeMap<(&str, &str), BTreeSet<String>> = BTreeMap::new();
    for edit in edits {
        let verb = match edit.verb {
            Verb::Add => "Adding",
            Verb::Change => "Setting",
            Verb::Remove => "Deleting",
        };
        let kind = match edit.subject {
            Subject::Qos(_) => "QOS",
            Subject::Account(_) => "account(s)",
            Subject::Resource(_) => "resource(s)",
            Subject::User(_) => "user(s)",
            Subject::Association(_) => "user association(s)",
        };
        subjects
            .entry((verb, kind))
            .or_default()
            .insert(edit.subject.to_string());
    }
    subjects
        .into_iter()
        .map(|((verb, kind), subjects)| format!(" {verb} {} {kind}", subjects.len()))
        .collect()
}

/// The edits that a dump would make to a new cluster.
pub fn read_into_empty(text: &str) -> Result<Vec<Edit>, Failure> {
    let directory = Directory::default();
    let about = About::default();
    Loader {
        is_renamed: true,
        ..Loader::new(&directory, &about)
    }
    .read("dump", text)
}

pub(super) fn load(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let mut loader = Loader::new(&session.directory, &session.about);
    let mut path = None;
    for word in words {
        let file = word
            .of_key("File", 1)
            .or(word.value.is_none().then_some(word.text));
        if word.is("clean", 5) {
            loader.is_clean = true;
        } else if let Some(name) = word.of_key("Cluster", 2) {
            session.check_cluster(name)?;
            loader.is_renamed = true;
        } else if file.is_some() && path.is_none() {
            path = file;
        } else {
            return Err(
                Failure::bare(format_args!(" Unknown option: {}", word.text))
                    .hint("write `load FILE [Cluster=NAME] [clean]`"),
            );
        }
    }
    let path = path.ok_or_else(|| Failure::bare(" No filename given, specify one with file=''"))?;
    let bytes = std::fs::read(path)
        .map_err(|cause| Failure::bare(format_args!(" Unable to read \"{path}\": {cause}")))?;
    let text = String::from_utf8_lossy(&bytes);
    let edits = loader.read(path, &text)?;
    let summary = summary(&edits);
    session.commit(edits, &summary)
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
