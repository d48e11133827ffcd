//! Plain values for unit tests.

use sandyard_providers::{Role, State, Tags, Vm};

pub fn vm(state: State) -> Vm {
    Vm {
        id: "ws-1".into(),
        tags: Some(Tags {
            installation: "test".into(),
            namespace: "team".into(),
            name: "alice".into(),
            role: Role::Workspace,
            number: 1,
            origin: None,
        }),
        state,
        boot: Some("boot-1".into()),
        routes: [(7373, "https://vm.example".into())].into(),
        ..Vm::default()
    }
}
