//! Streamed commands.

use sandyard_protocol::process::{Program, Size, Start};
use sandyard_protocol::user::{Error, Event, Input, Output, UserClient};

use crate::user::{SECRET, binary, eventually, next, read_until, refusal, to_end, workspace};

async fn start(user: &UserClient, program: Program) -> (Input, Output) {
    user.exec_stream(&Start { program, tty: None }).await.unwrap()
}

#[tokio::test]
async fn arguments_folder_and_variables_arrive_as_given() {
    let (_guest, _agent, user) = workspace().await;
    let (_, output) =
        start(&user, Program::argv(["printf", "[%s]", "a b", "$HOME", "'é\"", ""])).await;
    assert_eq!(to_end(output).await, ("[a b][$HOME]['é\"][]".into(), Vec::new(), 0));

    let mut program = Program::shell("echo $PWD $EXTRA $SECRET >&2; exit 9");
    (program.cwd, program.env) = (Some("/tmp".into()), [("EXTRA".into(), "x".into())].into());
    let (_, output) = start(&user, program).await;
    assert_eq!(to_end(output).await, (Vec::new(), format!("/tmp x {SECRET}\n").into(), 9));
}

#[tokio::test]
async fn bytes_pass_unchanged_in_all_three_streams() {
    let (_guest, _agent, user) = workspace().await;
    let sent = binary(3 << 20);
    let (input, output) = start(&user, Program::argv(["tee", "/dev/stderr"])).await;
    let sending = async {
        input.write(&sent).await.unwrap();
        input.eof().await.unwrap();
    };
    let ((), received) = tokio::join!(sending, to_end(output));
    assert!(received == (sent.clone(), sent, 0));
}

#[tokio::test]
async fn exit_codes_are_a_shells() {
    let (_guest, _agent, user) = workspace().await;
    for (program, expected) in [("no-such-program", 127), ("/etc/passwd", 126)] {
        let (_, stderr, code) = to_end(start(&user, Program::argv([program])).await.1).await;
        assert!(String::from_utf8(stderr).unwrap().contains(program));
        assert_eq!(code, expected);
    }
    let (input, output) = start(&user, Program::argv(["sleep", "600"])).await;
    input.signal("INT").await.unwrap();
    assert_eq!(to_end(output).await.2, 130);
}

#[tokio::test]
async fn the_exit_arrives_although_input_is_still_being_sent() {
    let (_guest, _agent, user) = workspace().await;
    let (input, output) = start(&user, Program::argv(["head", "-c", "3"])).await;
    let flood = async { while input.write(&[b'y'; 1 << 16]).await.is_ok() {} };
    let ((), received) = tokio::join!(flood, to_end(output));
    assert_eq!(received, ("yyy".into(), Vec::new(), 0));
}

#[tokio::test]
async fn a_slow_reader_slows_the_process_and_loses_nothing() {
    let (mut guest, _agent, user) = workspace().await;
    let script = "echo $$ >pid; exec head -c 200000000 /dev/zero";
    let (_, mut output) = start(&user, Program::shell(script)).await;
    let mut written = String::new();
    eventually("it stops making progress", async || {
        let (code, now) = guest.exec("grep wchar /proc/$(cat /workspace/pid)/io");
        code == 0 && std::mem::replace(&mut written, now.clone()) == now
    })
    .await;
    let mut total = 0;
    while let Event::Stdout(bytes) = next(&mut output).await.unwrap() {
        total += bytes.len();
    }
    assert_eq!(total, 200_000_000);
    guest.assert_agent_memory_below(10);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_process_group_ends_when_the_client_goes() {
    let (mut guest, agent, user) = workspace().await;
    let script = "trap '' TERM; sleep 600 & echo $! >child; echo up; wait";
    let (input, mut output) = start(&user, Program::shell(script)).await;
    read_until(&mut output, "up").await;
    assert!(agent.is_held().await);
    // More than a pipe holds, so the agent is busy writing when the client goes.
    input.write(&[0; 100_000]).await.unwrap();
    drop((input, output));
    guest.wait_for_end_of("child");
    assert!(!agent.is_held().await);
}

#[tokio::test]
async fn a_terminal_has_a_size_and_takes_control_keys() {
    let (_guest, _agent, user) = workspace().await;
    let program = Program::shell("echo $TERM $(stty size </dev/tty) >&2; cat; stty size; exec cat");
    let tty = Some(Size { cols: 100, rows: 30 });
    let (input, mut output) = user.exec_stream(&Start { program, tty }).await.unwrap();
    read_until(&mut output, "xterm-256color 30 100\r\n").await;
    input.resize(Size { cols: 50, rows: 10 }).await.unwrap();
    input.eof().await.unwrap();
    read_until(&mut output, "10 50\r\n").await;
    input.write(b"ping\n").await.unwrap();
    read_until(&mut output, "ping\r\nping\r\n").await;
    input.write(b"\x03").await.unwrap();
    assert_eq!(to_end(output).await.2, 130);
}

#[tokio::test]
async fn a_terminals_last_output_is_not_lost() {
    let (_guest, _agent, user) = workspace().await;
    let start = Start { program: Program::argv(["seq", "20000"]), tty: Some(Size::default()) };
    let expected: String = (1..=20_000).map(|number| format!("{number}\r\n")).collect();
    for _ in 0..10 {
        let (stdout, ..) = to_end(user.exec_stream(&start).await.unwrap().1).await;
        assert!(stdout == expected.as_bytes(), "{} bytes", stdout.len());
    }
}

#[tokio::test]
async fn bad_requests_get_an_error() {
    let (mut guest, _agent, user) = workspace().await;
    for program in [
        Program::default(),
        Program { command: Some("true".into()), ..Program::argv(["true"]) },
        Program::argv(["echo", "\0"]),
        Program { cwd: Some("/etc/passwd".into()), ..Program::shell("true") },
        Program { env: [("A=B".into(), "c".into())].into(), ..Program::shell("true") },
    ] {
        assert_eq!(refusal(next(&mut start(&user, program).await.1).await), 422);
    }
    let (input, mut output) = start(&user, Program::argv(["cat"])).await;
    input.signal("NONSENSE").await.unwrap();
    assert_eq!(refusal(next(&mut output).await), 422);

    let (_, mut output) = start(&user, Program::shell("#".repeat(32 << 20))).await;
    assert!(matches!(next(&mut output).await, Err(Error::Unreachable(_))));
    guest.assert_agent_memory_below(10);
}
