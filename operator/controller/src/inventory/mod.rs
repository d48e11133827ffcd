//! What is at each vendor account, from one paged list and from whatever passes see on their way.
//! It spares settled objects any call of their own. Nothing is adopted or destroyed on its word alone.

mod account;
mod listing;

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use parking_lot::Mutex;
use sandyard_providers::{Error, Role, State, Tags, Vm};

pub use account::{Account, Accounts, Settings};
pub use listing::{keep_listing, list_pages};

/// The object that a VM belongs to. Like a StatefulSet's volume, a VM follows the name, not the UID.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    Workspace,
    Golden,
}

impl Owner {
    pub fn new(role: Role, namespace: &str, name: &str) -> Self {
        let kind = match role {
            Role::Workspace => OwnerKind::Workspace,
            Role::Golden | Role::Trial => OwnerKind::Golden,
        };
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(tags: &Tags) -> Self {
        Self::new(tags.role, &tags.namespace, &tags.name)
    }
}

/// As much of a VM as it takes to tell that nothing has happened to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: String,
    /// What it was created under, where that is not its id.
    pub name: Option<Box<str>>,
    pub role: Role,
    pub number: u32,
    /// Only for a golden or a trial, since there may be thousands of workspaces.
    pub marks: Option<Box<Marks>>,
    pub state: State,
    /// The boot's id or, where a list gives none, the address that changes with it.
    pub boot_or_url: Option<String>,
    pub lease_ends: Option<Timestamp>,
}

/// What a rebuilt cluster knows a golden again by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// For a builder, the fingerprint of its recipe.
    pub origin: Option<String>,
    pub region: Option<String>,
}

impl Entry {
    pub fn new(vm: &Vm, tags: &Tags) -> Self {
        Self {
            id: vm.id.clone(),
            name: vm.name.as_deref().map(Into::into),
            role: tags.role,
            number: tags.number,
            marks: (tags.role != Role::Workspace).then(|| {
                Box::new(Marks { origin: tags.origin.clone(), region: vm.region.clone() })
            }),
            state: vm.state,
            boot_or_url: vm.boot.as_ref().or(vm.url()).cloned(),
            lease_ends: vm.lease_ends,
        }
    }
}

#[derive(Default)]
pub struct Inventory(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// Each entry with the number of the list that last confirmed it.
    vms: HashMap<Owner, Vec<(Entry, u32)>>,
    list_number: u32,
    /// While a list runs, the VMs that passes have seen since it began. Its news of them is older.
    seen_meanwhile: Option<HashSet<String>>,
    spared: HashSet<String>,
    complete: bool,
    trouble: Option<Error>,
}

impl Inventory {
    /// Whether a whole list has ever come in. Until then, nothing is known to be absent.
    pub fn is_complete(&self) -> bool {
        self.0.lock().complete
    }

    /// Why the account cannot be listed, if it cannot.
    pub fn trouble(&self) -> Option<Error> {
        self.0.lock().trouble.clone()
    }

    pub fn owned_by(&self, owner: &Owner) -> Vec<Entry> {
        self.0.lock().vms.get(owner).into_iter().flatten().map(|(entry, _)| entry.clone()).collect()
    }

    /// By its id, or by the name that it was created under.
    pub fn find(&self, owner: &Owner, id: &str) -> Option<Entry> {
        let is_it = |entry: &Entry| entry.id == id || entry.name.as_deref() == Some(id);
        self.owned_by(owner).into_iter().find(is_it)
    }

    pub fn for_each(&self, mut visit: impl FnMut(&Owner, &Entry)) {
        for (owner, entries) in &self.0.lock().vms {
            entries.iter().for_each(|(entry, _)| visit(owner, entry));
        }
    }

    /// Takes the result of a direct read: `None` if the VM is gone.
    pub fn note(&self, owner: &Owner, id: &str, entry: Option<Entry>) {
        let mut contents = self.0.lock();
        contents.seen_meanwhile.as_mut().map(|seen| seen.insert(id.to_owned()));
        match entry {
            Some(entry) => drop(contents.put(owner, entry)),
            None => contents.remove(owner, id),
        }
    }

    /// Remembers a twin that stays, since looking into it again and again would keep it awake.
    pub fn spare(&self, id: String) {
        self.0.lock().spared.insert(id);
    }

    pub fn is_spared(&self, id: &str) -> bool {
        self.0.lock().spared.contains(id)
    }

    fn begin_list(&self) {
        let mut contents = self.0.lock();
        contents.list_number += 1;
        contents.seen_meanwhile = Some(HashSet::new());
    }

    /// Returns the owners for which the page holds news.
    fn merge_page(&self, vms: &[Vm]) -> Vec<Owner> {
        let mut contents = self.0.lock();
        let news = vms.iter().filter_map(|vm| {
            let tags = vm.tags.as_ref()?;
            let outdated =
                contents.seen_meanwhile.as_ref().is_some_and(|seen| seen.contains(&vm.id));
            let owner = Owner::of(tags);
            (!outdated && contents.put(&owner, Entry::new(vm, tags))).then_some(owner)
        });
        news.collect()
    }

    /// Returns the owners of the VMs that the list lacked.
    fn finish_list(&self) -> Vec<Owner> {
        let mut contents = self.0.lock();
        let (latest, mut bereft) = (contents.list_number, Vec::new());
        contents.vms.retain(|owner, entries| {
            bereft.extend(
                entries
                    .extract_if(.., |(_, confirmed)| *confirmed != latest)
                    .map(|_| owner.clone()),
            );
            !entries.is_empty()
        });
        (contents.seen_meanwhile, contents.complete, contents.trouble) = (None, true, None);
        bereft
    }

    fn fail_list(&self, trouble: Option<Error>) {
        let mut contents = self.0.lock();
        contents.seen_meanwhile = None;
        contents.trouble = trouble.or(contents.trouble.take());
    }
}

impl Contents {
    /// Returns whether the entry is news.
    fn put(&mut self, owner: &Owner, entry: Entry) -> bool {
        let entries = self.vms.entry(owner.clone()).or_insert_with(|| Vec::with_capacity(1));
        let Some((held, confirmed)) = entries.iter_mut().find(|(held, _)| held.id == entry.id)
        else {
            entries.push((entry, self.list_number));
            return true;
        };
        *confirmed = self.list_number;
        let news = *held != entry;
        if news {
            *held = entry;
        }
        news
    }

    fn remove(&mut self, owner: &Owner, id: &str) {
        if let Some(entries) = self.vms.get_mut(owner) {
            entries.retain(|(entry, _)| entry.id != id);
            if entries.is_empty() {
                self.vms.remove(owner);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::fixtures::vm;

    fn owner() -> Owner {
        Owner::of(vm(State::Running).tags.as_ref().unwrap())
    }

    fn entry(state: State) -> Entry {
        let vm = vm(state);
        Entry::new(&vm, vm.tags.as_ref().unwrap())
    }

    fn list(inventory: &Inventory, vms: &[Vm], meanwhile: impl FnOnce()) -> Vec<Owner> {
        inventory.begin_list();
        meanwhile();
        [inventory.merge_page(vms), inventory.finish_list()].concat()
    }

    #[test]
    fn a_list_reports_only_news() {
        let inventory = Inventory::default();
        assert_eq!(list(&inventory, &[vm(State::Running)], || ()), [owner()]);
        assert_eq!(list(&inventory, &[vm(State::Running)], || ()), []);
        assert_eq!(list(&inventory, &[vm(State::Stopped)], || ()), [owner()]);
        assert_eq!(list(&inventory, &[], || ()), [owner()]);
        assert_eq!(inventory.owned_by(&owner()), []);
    }

    #[test]
    fn a_list_does_not_undo_what_was_seen_while_it_ran() {
        let (inventory, id) = (Inventory::default(), entry(State::Running).id);
        list(&inventory, &[], || inventory.note(&owner(), &id, Some(entry(State::Running))));
        assert_eq!(inventory.owned_by(&owner()), [entry(State::Running)]);
        list(&inventory, &[vm(State::Running)], || inventory.note(&owner(), &id, None));
        assert_eq!(inventory.owned_by(&owner()), []);
    }

    #[test]
    fn a_failed_list_forgets_nothing() {
        let inventory = Inventory::default();
        inventory.begin_list();
        inventory.merge_page(&[vm(State::Running)]);
        inventory.fail_list(None);
        assert!(!inventory.is_complete());
        assert_eq!(inventory.owned_by(&owner()).len(), 1);
    }
}
