//! `counters`, and the readings that it saves.

use serde_json::json;

use super::*;

#[test]
fn shows_what_has_moved_by_kind() {
    let node = healthy();
    let now = on(&node, "counters", &["mlx5_1"]).exits(0).stdout;
    let reading = save(&node);
    count(&node, "mlx5_1", &["symbol_error=2", "port_rcv_data=1500", "link_downed=0"]);
    let since = on(&node, "counters", &["mlx5_1", "--since", &reading]).exits(0).stdout;
    insta::assert_snapshot!(now + "\n" + &since);

    let json =
        on(&node, "counters", &["mlx5_1", "--since", &reading, "--format", "json"]).exits(0).json();
    let wanted =
        json!({"kind": "error", "value": 2, "saturated": false, "rise": 2, "may_be_more": null});
    assert_eq!(json["ports"][0]["counters"]["symbol_error"], wanted);
    assert_mentions(&on(&node, "counters", &["--all"]).stdout, "out_of_sequence");
}

#[test]
fn prometheus_gets_bytes_and_each_sample_once() {
    let node = healthy();
    count(&node, "mlx5_1", &["symbol_error=65535"]);
    let text = on(&node, "counters", &["--format", "prometheus"]).exits(0).stdout;
    let own = text.lines().filter(|line| line.contains("device=\"mlx5_1\""));
    let samples: Vec<_> = own
        .map(|line| {
            line.replace(&line[line.find("host=").unwrap()..line.find("device=").unwrap()], "")
        })
        .collect();
    for wanted in [
        "rdmactl_port_received_bytes_total{device=\"mlx5_1\",port=\"1\"} 4000",
        "rdmactl_port_rate_bytes_per_second{device=\"mlx5_1\",port=\"1\"} 50000000000",
        "rdmactl_port_saturated{device=\"mlx5_1\",port=\"1\",counter=\"symbol_error\"} 1",
        "rdmactl_port_events_total{device=\"mlx5_1\",port=\"1\",counter=\"np_cnp_sent\",kind=\"congestion\"} 7",
    ] {
        assert_eq!(
            samples.iter().filter(|own| *own == wanted).count(),
            1,
            "{wanted} in {samples:#?}"
        );
    }
    assert_eq!(text.matches("rdmactl_port_saturated{").count(), 1);
    on(&node, "counters", &["--format", "prometheus", "--interval", "1s"]).exits(64);
}

#[test]
fn a_reading_follows_a_renamed_device_and_does_not_vouch_for_another() {
    let node = healthy();
    count(&node, "mlx5_1", &["symbol_error=9"]);
    let path = format!("{}/reading.json", node.root());
    on(&node, "counters", &["mlx5_1", "--save", &path]).exits(0);
    node.rename_device("mlx5_1", "rail1");
    let check = |name: &str| {
        let config = format!("devices: {{{name}: {{expect: {{errors: none}}}}}}");
        run_on("check", node.root(), &config, &["--since", &path])
    };
    check("rail1").exits(0);
    assert_mentions(&lines(&check("mlx5_2").exits(1))[0], "the saved reading does not hold it");
}

#[test]
fn a_missing_damaged_or_foreign_reading_is_an_error_for_each_command() {
    let node = healthy();
    let path = save(&node);
    let whole = std::fs::read_to_string(&path).unwrap();
    let refused = |cause: &str| {
        let check = run_on(
            "check",
            node.root(),
            "devices: {mlx5_0: {}}",
            &["--since", &path, "--format", "brief"],
        );
        assert!(check.stdout.starts_with("reading-unusable: "), "{check}");
        for run in [
            check,
            on(&node, "doctor", &["--since", &path]),
            on(&node, "counters", &["--since", &path]),
        ] {
            assert_mentions(&run.exits(1).stderr, cause);
        }
    };
    for (text, cause) in [
        (String::new(), "it is damaged"),
        (whole[..whole.len() / 2].to_owned(), "it is damaged"),
        (on(&node, "snapshot", &[]).stdout, "is not a file that `counters --save` wrote"),
        (whole.replace("\"format\":1", "\"format\":2"), "it has format 2"),
        (whole.replace("first", "zeroth"), "it is from another boot"),
        (
            whole.replace("first", "zeroth").replace("\"hostname\":\"", "\"hostname\":\"x"),
            "it is of another host",
        ),
    ] {
        std::fs::write(&path, text).unwrap();
        refused(cause);
    }
    std::fs::remove_file(&path).unwrap();
    refused("No such file");
    assert_mentions(
        &on(&node, "counters", &["--save", "/nonexistent/x"]).exits(1).stderr,
        "reading-unwritable",
    );
}

#[test]
fn a_reading_of_format_1_is_still_read() {
    let node = healthy();
    let since = ["--since", "testdata/formats/counters-1.json"];
    assert_healthy(&node, &since);
    count(&node, "mlx5_3", &["link_downed=2"]);
    assert_problems(&node, &since, &["link-flapped device/mlx5_3"]);
}
