//! Turns the text of a dump, or of a table of QOS, into edits. It reads and prints nothing.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::accounting::{
    Association, AssociationKey, DEFAULT_QOS, DEFAULTED_WCKEY_MARK, Directory, Edit, ListChange,
    ROOT, Setting, Shares, Subject, Verb,
};
use slalom_options::words::{Word, items, unquoted};
use slalom_protocol::About;

use super::syntax::{cells, pieces, titles};
use crate::sacctmgr::add::{take_wckeys, user_name};
use crate::sacctmgr::entity::Entity;
use crate::sacctmgr::keys::is_about_user;
use crate::sacctmgr::session::edit_each;
use crate::sacctmgr::setting_reader::{SettingReader, qos_named_by};

#[derive(Clone, Copy, Default)]
pub struct LoadOptions {
    /// A dump of a cluster with another name is meant for this one.
    pub is_renamed: bool,
    /// The associations that the text leaves out are removed, and the settings of the others too.
    pub is_clean: bool,
    /// The QOS that it leaves out are removed.
    pub removes_other_qos: bool,
}

pub struct Loaded {
    /// In the order in which they can be made.
    pub edits: Vec<Edit>,
    /// Each names something in the text that has no effect.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub enum LoadError {
    /// Lines count from 1.
    BadLine { number: usize, cause: String },
    /// The text has nothing to load.
    Empty,
}

/// The edits that bring the text into the directory: what is new is added, and what exists is changed.
///
/// Of `about`, it reads the cluster's name and the resources that are tracked.
pub fn edits_from_text(
    text: &str,
    directory: &Directory,
    about: &About,
    options: LoadOptions,
) -> Result<Loaded, LoadError> {
    Loader::new(directory, about, options).read(text)
}

/// The same for `slalom migrate import`, whose entries may have several lines. A key that cannot be
/// used draws only a warning, since an export cannot be edited. A failure has its entry's position.
pub fn edits_from_entries(
    entries: &[String],
    directory: &Directory,
    about: &About,
) -> Result<Loaded, (usize, String)> {
    let options = LoadOptions {
        is_renamed: true,
        ..LoadOptions::default()
    };
    let mut loader = Loader::new(directory, about, options);
    let mut left_out = Vec::new();
    for (position, entry) in entries.iter().enumerate() {
        loader.unusable_keys = Some(Vec::new());
        loader
            .line(entry, position)
            .map_err(|cause| (position, cause))?;
        let (subject, _) = entry.split_once("':").unwrap_or_default();
        for cause in loader.unusable_keys.take().unwrap_or_default() {
            left_out.push(format!("{subject}': {cause}"));
        }
    }
    let mut loaded = loader.finish();
    loaded.warnings.extend(left_out);
    Ok(loaded)
}

/// Turns a file's lines into edits.
struct Loader<'a> {
    directory: &'a Directory,
    about: &'a About,
    setting_reader: SettingReader<'a>,
    options: LoadOptions,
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
    /// The QOS that have a line of their own.
    seen_qos: BTreeSet<String>,
    /// Each QOS that is named, with the number of the first line that does.
    named_qos: BTreeMap<String, usize>,
    /// If this is set, a key that cannot be used is noted here, and does not refuse its line.
    unusable_keys: Option<Vec<String>>,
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
    fn new(directory: &'a Directory, about: &'a About, options: LoadOptions) -> Self {
        Self {
            directory,
            about,
            setting_reader: SettingReader::new(about),
            options,
            parent: ROOT.to_owned(),
            new_qos: Vec::new(),
            edits: Vec::new(),
            user_settings: BTreeMap::new(),
            coordinators: BTreeMap::new(),
            seen: BTreeSet::new(),
            seen_qos: BTreeSet::new(),
            named_qos: BTreeMap::new(),
            unusable_keys: None,
        }
    }

    fn read(mut self, text: &str) -> Result<Loaded, LoadError> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let mut lines = lines
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
            .peekable();
        let titles = lines.peek().and_then(|(_, line)| titles(line));
        if titles.is_some() {
            lines.next();
        }
        let problem = |number, cause| LoadError::BadLine { number, cause };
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
        if self.edits.is_empty() || (self.options.is_clean && self.seen.is_empty()) {
            return Err(LoadError::Empty);
        }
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
                if !self.options.is_renamed && !name.eq_ignore_ascii_case(cluster) {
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
            match (
                self.setting_reader.read(entity, word),
                &mut self.unusable_keys,
            ) {
                (Ok(read), _) => settings.extend(read),
                (Err(bad), Some(unusable)) => unusable.push(bad.cause),
                (Err(bad), None) => return Err(bad.cause),
            }
        }
        for name in settings.iter().flat_map(qos_named_by) {
            self.named_qos.entry(name.clone()).or_insert(number);
        }
        Ok(settings)
    }

    fn qos(&mut self, name: &str, words: &[Word], number: usize) -> Result<(), String> {
        let name = name.to_lowercase();
        let mut settings = self.settings(Entity::Qos, words, number)?;
        // In a dump, unlike on the command line, a bare PreemptExemptTime is seconds.
        let exempt_time = words
            .iter()
            .rev()
            .find_map(|word| word.of_key("PreemptExemptTime", 8));
        if let Some(seconds) = exempt_time.and_then(|text| text.parse().ok()) {
            settings.push(Setting::PreemptExemptSeconds(Some(seconds)));
        }
        // The description of `normal` is the one text that is not in lower case.
        if let Some(existing) = self.directory.qos.get(&name) {
            let unchanged = Setting::Description(existing.description.to_lowercase());
            settings.retain(|setting| *setting != unchanged);
        }
        let subject = Subject::Qos(name.clone());
        if !self.has_qos(&name) {
            self.new_qos.push(name.clone());
        }
        self.seen_qos.insert(name);
        self.edits.push(edit(Verb::Change, subject, settings));
        Ok(())
    }

    fn has_qos(&self, name: &str) -> bool {
        self.directory.qos.contains_key(name) || self.seen_qos.contains(name)
    }

    fn association(&mut self, key: AssociationKey, mut settings: Vec<Setting>) {
        let mut verb = Verb::Change;
        let is_first_mention = self.seen.insert(key.clone());
        if is_first_mention {
            match self.directory.association(&key) {
                None => verb = Verb::Add,
                Some(existing) if self.options.is_clean => {
                    settings = [reset(existing), settings].concat()
                }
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
        // Each of a user's lines repeats these.
        let known = self.user_settings.entry(name.to_owned()).or_default();
        if !known.ends_with(&of_user) {
            known.extend(of_user);
        }
        let key = AssociationKey::of_user(&self.parent, name, partition);
        self.association(key, of_association);
        Ok(())
    }

    /// A row of a table of QOS with these titles.
    fn row(&mut self, titles: &[&str], text: &str, number: usize) -> Result<(), String> {
        let mut name = String::new();
        let mut pairs = Vec::new();
        for (title, cell) in titles.iter().zip(cells(titles, text)?) {
            if *title == "Name" {
                name = cell;
            } else if !cell.is_empty() && *title != "ID" {
                pairs.push(format!("{title}={cell}"));
            }
        }
        let words: Vec<_> = pairs.iter().map(|pair| Word::of(pair)).collect();
        self.qos(&name, &words, number)
    }

    /// Whether an existing association stays. With `clean`, only root's own stay unnamed.
    fn keeps(&self, key: &AssociationKey) -> bool {
        let is_roots = key.account == ROOT && (!key.is_user() || key.user == ROOT);
        !self.options.is_clean || is_roots || self.seen.contains(key)
    }

    /// All the edits, in the order in which they can be made.
    fn finish(self) -> Loaded {
        let mut warnings = Vec::from_iter(self.setting_reader.warnings.iter().cloned());
        let new_qos = self.new_qos.iter().cloned().map(Subject::Qos);
        let mut edits = edit_each(Verb::Add, new_qos, &[]);
        edits.extend_from_slice(&self.edits);
        edits.extend(self.user_and_coordinator_edits(&mut warnings));
        // The lowest first.
        for (_, Association { key, .. }) in self.directory.tree().into_iter().rev() {
            if !self.keeps(key) {
                edits.push(edit(Verb::Remove, Subject::of(key), Vec::new()));
            }
        }
        if self.options.removes_other_qos {
            let is_named =
                |name: &String| self.seen_qos.contains(name) || self.named_qos.contains_key(name);
            let others = self
                .directory
                .qos
                .keys()
                .filter(|name| *name != DEFAULT_QOS && !is_named(name));
            edits.extend(edit_each(
                Verb::Remove,
                others.cloned().map(Subject::Qos),
                &[],
            ));
        }
        edits.retain(|edit| edit.verb != Verb::Change || !edit.settings.is_empty());
        Loaded { edits, warnings }
    }

    /// A dump of one cluster may name accounts that only another has. Those are left out.
    fn user_and_coordinator_edits(&self, warnings: &mut Vec<String>) -> Vec<Edit> {
        let kept = self
            .directory
            .associations
            .keys()
            .filter(|key| self.keeps(key));
        let memberships: BTreeSet<(&str, &str)> = kept
            .chain(&self.seen)
            .map(|key| (key.account.as_str(), key.user.as_str()))
            .collect();
        let mut leave_out = |what: String| {
            warnings.push(format!(
                "{what} is left out: the file has no such association"
            ));
        };

        let mut edits = Vec::new();
        for (name, settings) in &self.user_settings {
            let (mut wckeys, settings) = take_wckeys(settings.clone());
            // Slurm also lists the marked wckeys that jobs were recorded under.
            wckeys.retain(|wckey| !wckey.starts_with(DEFAULTED_WCKEY_MARK));
            let mut usable = Vec::new();
            if !wckeys.is_empty() {
                // The first would become the default, which is for the file to say.
                let default = self
                    .directory
                    .users
                    .get(name)
                    .and_then(|user| user.default_wckey.clone());
                usable.extend([
                    Setting::Wckeys(ListChange::Add, wckeys),
                    Setting::DefaultWckey(default),
                ]);
            }
            for setting in settings {
                match &setting {
                    Setting::DefaultWckey(Some(wckey))
                        if wckey.starts_with(DEFAULTED_WCKEY_MARK) => {}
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
