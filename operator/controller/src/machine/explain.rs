//! What a person is told when a VM cannot meet its aim: the cause, then the cure.

use std::time::Duration;

use humantime::format_duration;
use jiff::Timestamp;
use sandyard_api::Reason;
use sandyard_api::conditions::Verdict;
use sandyard_protocol::boot::{Failure, MAX_OUTPUT_BYTES, Stage};
use sandyard_protocol::client;
use sandyard_providers::{Error, ErrorKind, Output};

use super::{Activity, Aim, Fault};

const MAX_CLAUSE_BYTES: usize = 400;

pub fn vendor_trouble(provider: &str, error: &Error) -> Verdict {
    let (reason, cure) = match error.kind {
        ErrorKind::Unauthorized => {
            (Reason::Unauthorized, "Check the key in its Secret, and the account in its spec.")
        }
        ErrorKind::Billing => (Reason::PaymentRequired, "Check the account's plan and credit."),
        ErrorKind::Quota => (Reason::QuotaExceeded, "Delete some VMs, or raise the plan."),
        ErrorKind::RouteTaken => (
            Reason::AgentUnreachable,
            "The VM is restarted once if that lasts, and otherwise that address has to expire.",
        ),
        ErrorKind::Throttled { .. } => {
            (Reason::Throttled, "Waiting as asked; limits.requestsPerMinute can avoid this.")
        }
        ErrorKind::ImagePreparing => (Reason::ImagePreparing, "Waiting for it."),
        ErrorKind::ImageNotFound => {
            (Reason::ImageNotFound, "Push the image, or correct its name or the Provider's images.")
        }
        ErrorKind::SnapshotNotFound => {
            (Reason::SnapshotNotFound, "Annotate the GoldenImage with sandyard.dev/rebuild.")
        }
        ErrorKind::SnapshotFailed => {
            (Reason::SnapshotFailed, "See the vendor's logs if it happens again.")
        }
        ErrorKind::Unsupported => {
            (Reason::Unsupported, "Change the spec to what the vendor allows.")
        }
        ErrorKind::ProgramNotFound => {
            (Reason::AgentFailed, "The agent must be a static binary for the VM's CPU.")
        }
        ErrorKind::Unresumable => {
            return vm_lost(&format!("The VM can no longer start ({error})")).verdict;
        }
        ErrorKind::NameTaken => return name_taken().verdict,
        ErrorKind::Transient
        | ErrorKind::Ambiguous
        | ErrorKind::StateChanged
        | ErrorKind::LeaseCapped => (Reason::ProviderUnavailable, "Trying again."),
    };
    Verdict::new(reason, format!("Provider {provider}: {}. {cure}", clause(&error.message)))
}

pub fn agent_trouble(error: &client::Error) -> Verdict {
    match error {
        client::Error::Status { status, .. } if status.as_u16() == 413 => Verdict::new(
            Reason::InvalidData,
            "The variables and steps are over 8 MiB together. Make them smaller.",
        ),
        client::Error::Insecure(_) => {
            Verdict::new(Reason::Unsupported, format!("Cannot use the VM: {error}."))
        }
        _ => Verdict::new(
            Reason::AgentUnreachable,
            format!("Trying again, as {}.", clause(&error.to_string())),
        ),
    }
}

pub fn agent_failed(output: &Output) -> Fault {
    let said = clause(&output.text);
    let message = format!(
        "The agent exited with status {} at its start: {said}. Check the image.",
        output.exit_code
    );
    Fault::new(Reason::AgentFailed, message)
}

pub fn boot_failed(aim: Aim, failure: &Failure) -> Fault {
    // Whoever works in the VM can choose these words, so their length is not taken on trust.
    let (step, cause) = (clause(&failure.step), clause(&failure.cause));
    let output = &failure.output[failure
        .output
        .ceil_char_boundary(failure.output.len().saturating_sub(MAX_OUTPUT_BYTES))..];
    let last_line = output.lines().map(clause).rfind(|line| !line.is_empty());
    let cause = last_line.map_or(cause.to_owned(), |line| format!("{cause} ({line})"));
    let (reason, message) = match (failure.stage, aim) {
        (Stage::Checkout, _) => (
            Reason::CheckoutFailed,
            format!("The checkout failed: {cause}. Check the repository's url, ref and Secret."),
        ),
        (Stage::Step, Aim::Prove) => {
            (Reason::CheckFailed, format!("Check {step:?} {cause}. Mend the build or the check."))
        }
        (Stage::Step, _) => (
            Reason::StepFailed,
            format!("Step {step:?} {cause}. Mend it, or annotate with sandyard.dev/retry."),
        ),
        (Stage::Scrub, _) => (
            Reason::ScrubFailed,
            format!("The scrub failed: {cause}. Remove that path first, or correct scrub."),
        ),
        (Stage::Seal, _) => (
            Reason::SecretOnDisk,
            format!(
                "The disk cannot be shared: {cause}. Remove the file or list it under scrub, or use a ConfigMap if it is no secret."
            ),
        ),
        (Stage::VerifySeal, _) => {
            (Reason::WrongSnapshot, format!("The trial fork lacks the finished build: {cause}."))
        }
    };
    Fault {
        step: Some(step.to_owned()),
        output: Some(output.to_owned()),
        ..Fault::new(reason, message)
    }
}

pub fn vm_lost(cause: &str) -> Fault {
    let cure = "No empty one is put in its place: delete this Workspace and apply it again to start afresh.";
    Fault::new(Reason::VmLost, format!("{cause}. {cure}"))
}

pub fn forced_expiry(expires: Timestamp) -> Fault {
    let cure = "Raise the plan, or set acceptForcedExpiry on the Provider.";
    let message =
        format!("The plan would delete the VM and its files on {}. {cure}", expires.strftime("%F"));
    Fault::new(Reason::ForcedExpiry, message)
}

pub fn golden_lost() -> Fault {
    Fault::new(Reason::VmLost, "The golden is gone from the vendor.")
}

pub fn golden_woken() -> Fault {
    Fault::new(Reason::VmLost, "The golden was started at the vendor, which replaces its snapshot.")
}

pub fn name_taken() -> Fault {
    let message = "A VM has this one's name but not its tags, and is left alone. Restore its tags, or remove it at the vendor.";
    Fault::new(Reason::NameTaken, message)
}

pub fn interrupted() -> Fault {
    Fault::new(Reason::Interrupted, "The builder was stopped or deleted before it had finished.")
}

pub fn wrong_snapshot(expected: &str) -> Fault {
    let message =
        format!("The vendor did not fork from snapshot {expected}, so the VM is not used.");
    Fault::new(Reason::WrongSnapshot, message)
}

pub fn gate_open() -> Fault {
    Fault::new(
        Reason::CheckFailed,
        "The trial fork let in a caller without a token. Check what listens on the agent's port.",
    )
}

pub fn timed_out(activity: &Activity, limit: Duration) -> Fault {
    let message = format!(
        "{activity} was not done within {}. Make it quicker, or raise a build's timeout.",
        format_duration(limit)
    );
    let step =
        if let Activity::Running(step) = activity { Some(clause(step).to_owned()) } else { None };
    Fault { step, ..Fault::new(Reason::TimedOut, message) }
}

pub fn snapshot_timed_out(limit: Duration) -> Fault {
    let cure = "A large disk may need a longer --snapshot-timeout.";
    Fault::new(
        Reason::SnapshotFailed,
        format!("No stop snapshot appeared within {}. {cure}", format_duration(limit)),
    )
}

/// Outside text, made fit to stand in a sentence.
pub fn clause(text: &str) -> &str {
    let text = text.trim().trim_end_matches('.');
    &text[..text.floor_char_boundary(MAX_CLAUSE_BYTES)]
}
