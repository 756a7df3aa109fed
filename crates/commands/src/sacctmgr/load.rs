//! `sacctmgr load`: a dump, ours or Slurm's, or the table that `sacctmgr -P show qos` prints, since older dumps have
//! no QOS. What is new is added and what exists is changed, all at once or not at all.

use std::collections::{BTreeMap, BTreeSet};

use slalom_console::{Failure, output};
use slalom_model::accounting::{
    Association, AssociationKey, Directory, Edit, ListChange, ROOT, Setting, Shares, Subject, Verb,
};
use slalom_options::words::{Word, items, unquoted};
use slalom_protocol::About;

use super::Session;
use super::add::user_name;
use super::entity::Entity;
use super::keys::{SettingReader, is_about_user};

struct Loader<'a> {
    directory: &'a Directory,
    about: &'a About,
    setting_reader: SettingReader<'a>,
    /// `Cluster=` has said that the file is meant for this one.
    is_renamed: bool,
    /// What the file leaves out is removed.
    is_clean: bool,
    parent: String,
    /// The QOS come first and the users last, since they name each other.
    new_qos: Vec<Edit>,
    edits: Vec<Edit>,
    users: BTreeMap<String, Vec<Setting>>,
    coordinators: BTreeMap<String, BTreeSet<String>>,
    seen: BTreeSet<AssociationKey>,
    /// Each QOS that is named, with the first line that does.
    needed: BTreeMap<String, usize>,
}

/// At the colons, except those in quotation marks, in a time, or in the name of a resource.
fn pieces(text: &str) -> Result<Vec<String>, String> {
    let mut pieces: Vec<String> = Vec::new();
    let is_open = |piece: &str| {
        let value = piece
            .split_once('=')
            .map_or(piece, |(_, value)| value)
            .trim();
        value.starts_with(['\'', '"']) && unquoted(value) == value
    };
    for part in text.split(':') {
        let goes_on = |last: &&mut String| {
            let item = last
                .split_once('=')
                .and_then(|(_, value)| value.rsplit(',').next())
                .unwrap_or_default();
            is_open(last)
                || (item.starts_with("gres/") && !item.contains('='))
                || (!item.is_empty()
                    && !part.is_empty()
                    && part.trim().bytes().all(|byte| byte.is_ascii_digit()))
        };
        match pieces.last_mut().filter(goes_on) {
            Some(last) => last.extend([":", part]),
            None => pieces.push(part.to_owned()),
        }
    }
    match pieces.last().is_some_and(|last| is_open(last)) {
        true => Err("a quotation is not closed".to_owned()),
        false => Ok(pieces),
    }
}

/// What brings an association back to how it would be if it were new.
fn cleared(own: &Association) -> Vec<Setting> {
    let lifted = |amounts: &slalom_model::accounting::Amounts| {
        amounts
            .iter()
            .map(|(name, _)| (name.to_owned(), None))
            .collect()
    };
    let rest = [
        Setting::Shares(Shares::default()),
        Setting::Priority(None),
        Setting::DefaultQos(None),
        Setting::Comment(String::new()),
    ];
    let qos = own
        .parent
        .as_ref()
        .map(|_| Setting::Qos(ListChange::Set, Vec::new()));
    own.limits
        .iter()
        .map(|(limit, amounts)| Setting::Limit(limit, lifted(amounts)))
        .chain(rest)
        .chain(qos)
        .collect()
}

impl<'a> Loader<'a> {
    fn new(directory: &'a Directory, about: &'a About) -> Self {
        let (new_qos, edits, users, coordinators, seen, needed) = Default::default();
        let (setting_reader, parent) = (SettingReader::new(about), ROOT.to_owned());
        Self {
            directory,
            about,
            setting_reader,
            is_renamed: false,
            is_clean: false,
            parent,
            new_qos,
            edits,
            users,
            coordinators,
            seen,
            needed,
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
        if let Some((name, number)) = self.needed.iter().find(|(name, _)| !self.has_qos(name)) {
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
                let own = &self.about.cluster_name;
                if !self.is_renamed && !name.eq_ignore_ascii_case(own) {
                    return Err(format!(
                        "the file is of cluster {name}; add Cluster={own} to load it into this one"
                    ));
                }
                let settings = self.settings(Entity::Cluster, &words, number)?;
                self.association(AssociationKey::of_account(ROOT), settings);
                Ok(())
            }
            "parent" => {
                self.parent = name.to_lowercase();
                let key = AssociationKey::of_account(&self.parent);
                let exists =
                    self.seen.contains(&key) || self.directory.associations.contains_key(&key);
                exists
                    .then_some(())
                    .ok_or_else(|| format!("account {name} must be added before it is a parent"))
            }
            "account" | "project" => {
                let name = name.to_lowercase();
                let parent = (name != ROOT).then(|| Setting::Parent(self.parent.clone()));
                let settings = parent
                    .into_iter()
                    .chain(self.settings(Entity::Account, &words, number)?)
                    .collect();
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
        let settings = words
            .iter()
            .map(|word| self.setting_reader.read(entity, word))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        for setting in &settings {
            let names = match setting {
                Setting::Qos(_, names) | Setting::Preempts(_, names) => names,
                Setting::DefaultQos(name) => name.as_slice(),
                _ => &[],
            };
            names
                .iter()
                .for_each(|name| _ = self.needed.entry(name.clone()).or_insert(number));
        }
        Ok(settings)
    }

    fn qos(&mut self, name: &str, words: &[Word], number: usize) -> Result<(), String> {
        let (name, settings) = (
            name.to_lowercase(),
            self.settings(Entity::Qos, words, number)?,
        );
        let subject = Subject::Qos(name.clone());
        if !self.has_qos(&name) {
            self.new_qos.push(Edit {
                verb: Verb::Add,
                subject: subject.clone(),
                settings: Vec::new(),
            });
        }
        self.edits.push(Edit {
            verb: Verb::Change,
            subject,
            settings,
        });
        Ok(())
    }

    fn has_qos(&self, name: &str) -> bool {
        self.directory.qos.contains_key(name)
            || self
                .new_qos
                .iter()
                .any(|edit| matches!(&edit.subject, Subject::Qos(own) if own == name))
    }

    fn association(&mut self, key: AssociationKey, settings: Vec<Setting>) {
        let (known, is_first) = (
            self.directory.associations.get(&key),
            self.seen.insert(key.clone()),
        );
        let verb = if known.is_none() && is_first {
            Verb::Add
        } else {
            Verb::Change
        };
        let reset = known
            .filter(|_| self.is_clean && is_first)
            .map(|own| cleared(own))
            .unwrap_or_default();
        self.edits.push(Edit {
            verb,
            subject: Subject::of(&key),
            settings: [reset, settings].concat(),
        });
    }

    fn user(&mut self, name: &str, words: &[Word], number: usize) -> Result<(), String> {
        if name.is_empty() {
            return Err("the user has no name".to_owned());
        }
        let (mut partition, mut rest) = ("", Vec::new());
        for word in words {
            match (word.of_key("Partition", 3), word.of_key("Coordinator", 3)) {
                (Some(own), _) => partition = own,
                (_, Some(accounts)) => {
                    items(accounts).for_each(|own| {
                        _ = self
                            .coordinators
                            .entry(own.to_lowercase())
                            .or_default()
                            .insert(name.to_owned())
                    });
                }
                _ => rest.push(*word),
            }
        }
        let (of_user, settings): (Vec<_>, _) = self
            .settings(Entity::User, &rest, number)?
            .into_iter()
            .partition(is_about_user);
        self.users
            .entry(name.to_owned())
            .or_default()
            .extend(of_user);
        self.association(
            AssociationKey::of_user(&self.parent, name, partition),
            settings,
        );
        Ok(())
    }

    /// A row of a table with these titles.
    fn row(&mut self, titles: &[&str], text: &str, number: usize) -> Result<(), String> {
        let cells: Vec<_> = text.split('|').collect();
        if cells.len() != titles.len() {
            return Err(format!(
                "it has {} columns, and the first line has {}",
                cells.len(),
                titles.len()
            ));
        }
        let pairs = titles
            .iter()
            .zip(&cells)
            .skip(1)
            .filter(|(title, cell)| !cell.is_empty() && **title != "ID");
        let pairs: Vec<_> = pairs
            .map(|(title, cell)| format!("{title}={cell}"))
            .collect();
        self.qos(
            cells[0],
            &Vec::from_iter(pairs.iter().map(|pair| Word::of(pair))),
            number,
        )
    }

    /// A dump of one cluster may name accounts that only another has.
    fn finish(self) -> Vec<Edit> {
        let directory = self.directory;
        let is_kept = |key: &&AssociationKey| {
            !self.is_clean
                || self.seen.contains(key)
                || (key.account == ROOT && ["", ROOT].contains(&key.user.as_str()))
        };
        let all = || {
            self.seen
                .iter()
                .chain(directory.associations.keys().filter(is_kept))
        };
        let memberships: BTreeSet<_> = all()
            .map(|key| (key.account.as_str(), key.user.as_str()))
            .collect();
        let exists = |account: &str, user: &str, role: String| {
            let exists = memberships.contains(&(account, user));
            (!exists).then(|| {
                output::hint(format_args!(
                    "{role} is left out: the file has no such association"
                ))
            });
            exists
        };
        let mut edits = [self.new_qos.clone(), self.edits.clone()].concat();
        for (name, settings) in &self.users {
            let mut settings = settings.clone();
            settings.dedup();
            settings.retain(|own| match own {
                Setting::DefaultAccount(account) => exists(
                    account,
                    name,
                    format!("the DefaultAccount {account} of {name}"),
                ),
                _ => true,
            });
            edits.push(Edit {
                verb: Verb::Change,
                subject: Subject::User(name.clone()),
                settings,
            });
        }
        for (account, names) in self
            .coordinators
            .iter()
            .filter(|(own, _)| exists(own, "", format!("the coordination of {own}")))
        {
            let settings = vec![Setting::Coordinators(
                ListChange::Add,
                names.iter().cloned().collect(),
            )];
            edits.push(Edit {
                verb: Verb::Change,
                subject: Subject::Account(account.clone()),
                settings,
            });
        }
        let gone = directory
            .tree()
            .into_iter()
            .rev()
            .map(|(_, own)| &own.key)
            .filter(|key| !is_kept(key));
        edits.extend(gone.map(|key| Edit {
            verb: Verb::Remove,
            subject: Subject::of(key),
            settings: Vec::new(),
        }));
        edits.retain(|edit| edit.verb != Verb::Change || !edit.settings.is_empty());
        edits
    }
}

fn summary(edits: &[Edit]) -> Vec<String> {
    let mut counts = BTreeMap::new();
    for edit in edits {
        let verb = [
            (Verb::Add, "Adding"),
            (Verb::Change, "Setting"),
            (Verb::Remove, "Deleting"),
        ]
        .into_iter()
        .find(|own| own.0 == edit.verb);
        let kind = match edit.subject {
            Subject::Qos(_) => "QOS",
            Subject::Account(_) => "account(s)",
            Subject::User(_) => "user(s)",
            Subject::Association(_) => "user association(s)",
        };
        counts
            .entry((verb.map_or("", |own| own.1), kind))
            .or_insert_with(BTreeSet::new)
            .insert(edit.subject.to_string());
    }
    counts
        .into_iter()
        .map(|((verb, kind), subjects)| format!(" {verb} {} {kind}", subjects.len()))
        .collect()
}

/// The edits that a dump would make to a new cluster.
pub fn read_into_empty(text: &str) -> Result<Vec<Edit>, Failure> {
    let (directory, about) = Default::default();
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
        match (
            word.of_key("Cluster", 2),
            word.of_key("File", 1)
                .or(word.value.is_none().then_some(word.text)),
        ) {
            _ if word.is("clean", 5) => loader.is_clean = true,
            (Some(name), _) => loader.is_renamed = session.check_cluster(name).map(|()| true)?,
            (_, Some(file)) if path.is_none() => path = Some(file),
            _ => {
                return Err(
                    Failure::bare(format_args!(" Unknown option: {}", word.text))
                        .hint("write `load FILE [Cluster=NAME] [clean]`"),
                );
            }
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
