//! Unknown commands in the log.

use penstock_tests::Server;
use penstock_tests::polling::wait_until;

/// The `command` field of each log line about an unknown command, once `last_name` has been logged.
fn wait_for_logged_names(server: &Server, last_name: &str) -> Vec<String> {
    let read_names = || {
        let log = server.read_log();
        let lines = log.lines().filter(|line| line.contains("unknown command"));
        let names: Vec<_> = lines
            .filter_map(|line| {
                Some(
                    line.split_once(" command=")?
                        .1
                        .split_once(' ')?
                        .0
                        .to_owned(),
                )
            })
            .collect();
        names.iter().any(|name| name == last_name).then_some(names)
    };
    wait_until(read_names).expect("the log names the command")
}

#[test]
fn each_name_is_logged_once_as_text_and_without_its_arguments() {
    let server = Server::start();
    let mut client = server.connect();
    let long_name = "n".repeat(1000);
    let requests = [
        "SET key secret",
        "set key secret",
        "CLIENT NoSuch secret",
        r#""a b\r\n\x1b[2J\xff""#,
        &long_name,
        r#""""#,
        "LAST",
    ];
    for request in requests {
        client.check(request, "-ERR unknown...");
    }
    let expected = [
        "set",
        "client|nosuch",
        r"a\x20b\r\n\x1b[2j\xff",
        &long_name[..48],
        "(empty)",
        "last",
    ];
    assert_eq!(wait_for_logged_names(&server, "last"), expected);
    assert!(!server.read_log().contains("secret"));
}

#[test]
fn a_client_without_the_password_cannot_write_to_the_log() {
    let server = Server::start_with(&[("--requirepass", "password")]);
    let mut client = server.connect();
    client.check("FIRST", "-ERR unknown...");
    client.run("AUTH password");
    client.check("LAST", "-ERR unknown...");
    assert_eq!(wait_for_logged_names(&server, "last"), ["last"]);
}
