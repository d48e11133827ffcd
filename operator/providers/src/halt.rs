//! The first half of a stop, at a vendor that can only pause.

use crate::text::quote;
use crate::{Command, Error, ErrorKind, Provider, Result, Vm};

/// Ends all that was started in a running VM, so that its next wake is as good as a boot. It needs
/// no agent, which may be missing or hung.
pub(crate) async fn end_processes(provider: &dyn Provider, vm: &Vm) -> Result<()> {
    let args = vec!["-c".to_owned(), include_str!("halt.sh").to_owned()];
    let command = Command { program: "/bin/sh".into(), args, as_root: false };
    let output = provider.run(vm, &command).await?;
    if output.exit_code != 0 {
        let message = format!("cannot end the VM's processes: {}", quote(&output.text));
        return Err(Error::new(ErrorKind::Transient, message));
    }
    Ok(())
}
