//! The program as people run it, without a cluster.

#[path = "live/harness/port.rs"]
mod port;

use std::net::TcpListener;
use std::sync::LazyLock;

use assert_cmd::Command;
use port::Port;
use serde_json::Value;
use tempfile::TempDir;

const POLICY: &str = include_str!("../policies/default.yaml");

/// A folder to run in, which is also an empty home.
struct Shell(TempDir);

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Shell {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
        Self(folder)
    }

    fn run(&self, args: &str) -> Ran {
        self.run_with(&[], args)
    }

    fn run_with(&self, variables: &[(&str, &str)], args: &str) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rebalancer"));
        command.current_dir(&self.0).env_clear().env("HOME", self.0.path()).env("KUBECONFIG", "current");
        let output = command.envs(variables.iter().copied()).args(args.split_whitespace()).output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    fn failed(&self, status: i32, words: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (status, ""), "{}", self.stderr);
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "{word} in {}", self.stderr));
    }

    #[track_caller]
    fn output(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }
}

/// A kubeconfig for a loopback port on which nothing listens, and that port's URL.
fn dead_cluster(user: &str) -> (String, String) {
    static UNUSED: LazyLock<Port> = LazyLock::new(Port::reserve);
    let server = format!("http://127.0.0.1:{}", *UNUSED);
    let kubeconfig = format!(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{server: '{server}'}}}}]\nusers: [{{name: u, user: {{{user}}}}}]"
    );
    (kubeconfig, server)
}

#[test]
fn the_demo_shows_moves_counts_holds_and_what_is_fine() {
    let table = Shell::with(&[]).run("plan --demo").output();
    let expected = [
        "3 pods would be evicted",
        "taint retired:NoSchedule",
        "a=2 b=1 c=0 → 1/1/1",
        "replicas share a node",
        "volume pages",
        "evictLocalStoragePods",
        "budget ledger",
        "within maxSkew 2",
    ];
    expected.iter().for_each(|text| assert!(table.contains(text), "{text} in {table}"));
}

#[test]
fn simulate_says_which_loss_hurts_and_fails_a_pipeline_only_if_asked() {
    let shell = Shell::with(&[]);
    let table = shell.run("simulate --demo --each topology.kubernetes.io/zone").output();
    assert!(table.contains("losses would hurt: zone=a"), "{table}");
    let drain = "simulate --demo --drain node/a2 -o json";
    let report: Value = serde_json::from_str(&shell.run(drain).output()).unwrap();
    assert_eq!((&report["formatVersion"], &report["drainFinishes"]), (&1.into(), &"no".into()));
    assert_eq!(report["cases"][0]["drainBlockers"][0]["workload"], "StatefulSet/ledger");
    let status = |harm: &str| shell.run(&format!("{drain} --fail-on {harm}")).status;
    assert_eq!([status("pending"), status("blocked")], [1, 1], "one pod is Pending as it is");
    assert_eq!(status("pending --scale deploy/reports=0"), 0);
    assert_eq!(shell.run("simulate --demo --scale deploy/web=500 --fail-on pending").status, 1);
    assert_eq!(shell.run("simulate --demo --without topology.kubernetes.io/zone=a --fail-on outage").status, 1);
    shell.run("simulate --demo --without node/a22").failed(2, &["there is no node a22", "did you mean `a2`?"]);
    shell.run("simulate --demo").failed(2, &["--without"]);
}

#[test]
fn a_simulated_drain_has_the_plan_and_the_obstacles_of_a_dry_one() {
    let shell = Shell::with(&[]);
    for node in ["a1", "a2", "a3", "b1", "c1"] {
        let dry = shell.run(&format!("drain --demo --dry-run {node} -o json"));
        let simulated = shell.run(&format!("simulate --demo --drain node/{node} -o json")).output();
        let simulated = &serde_json::from_str::<Value>(&simulated).unwrap()["rebalancerDrain"];
        assert_eq!(simulated["plan"], serde_json::from_str::<Value>(&dry.stdout).unwrap(), "{node}");
        assert_eq!(simulated["finishes"], if dry.status == 0 { "likely" } else { "no" }, "{node}");
        for obstacle in simulated["obstacles"].as_array().unwrap() {
            assert!(dry.stderr.contains(obstacle["detail"].as_str().unwrap()), "{obstacle}");
        }
    }
}

#[test]
fn a_dry_drain_says_whether_it_could_finish_and_an_empty_name_chooses_nothing() {
    let shell = Shell::with(&[]);
    for format in ["table", "json", "yaml", "html"] {
        let refused = shell.run(&format!("drain --demo --dry-run node/a2 -o {format}"));
        assert_eq!(refused.status, 1, "{}", refused.stderr);
        assert!(refused.stdout.contains("ledger-0") && refused.stderr.contains("shop/ledger-0 on a2"), "{format}");
    }
    assert!(shell.run("drain --demo --dry-run a2 --pod-selector app=mail").output().contains("mail-84b9f-k2x9p"));
    assert!(shell.run("move --demo --dry-run -n shop web-7d9c6-k2x9p").output().contains("asked to move"));

    shell.run("drain --demo --dry-run a9").failed(2, &["no node a9"]);
    shell.run("drain --demo --dry-run -l pool=none").failed(2, &["no node matches"]);
    shell.run("drain --demo --dry-run a2 --pod-selector app=mial").failed(2, &["no pod in the cluster matches"]);
    shell.run("drain --demo --dry-run --selector=").failed(2, &["empty"]);
    shell.run("drain --demo --dry-run node/").failed(2, &["empty"]);
    shell.run("drain --demo a1").failed(2, &["--dry-run"]);
    shell.run("drain a1").failed(2, &["--context"]);
}

#[test]
fn every_report_names_its_cluster_and_policy() {
    let shell = Shell::with(&[("p.yaml", POLICY.as_bytes())]);
    for command in ["plan", "doctor", "explain node/a1", "simulate --drain node/a1"] {
        let table = shell.run(&format!("{command} --demo --policy-config-file p.yaml")).output();
        assert!(table.ends_with("\nCluster: the demo. Policy: p.yaml.\n"), "{table}");
    }
    assert!(shell.run("plan --demo -o html").output().contains("<dt>Policy</dt><dd>the default one</dd>"));
    shell.run("explain node/a1 --demo -o html").failed(2, &["only plan, doctor, simulate"]);
    shell.run("--policy-config-file p.yaml --kubeconfig none -o html").failed(2, &["only plan, doctor, simulate"]);
}

#[test]
fn a_plan_shows_the_load_and_can_show_one_workload_or_node() {
    let shell = Shell::with(&[]);
    let plan = |flags: &str| -> Value {
        serde_json::from_str(&shell.run(&format!("plan --demo -o json {flags}")).output()).unwrap()
    };
    let whole = plan("");
    let web = plan("--workload deploy/web");
    let node = plan("--node a2");
    let share = |list: &str, field: &str, value: &str| -> Value {
        whole[list].as_array().unwrap().iter().filter(|entry| entry[field] == value).cloned().collect()
    };
    assert_eq!(
        (&web["evictions"], &web["held"]),
        (&share("evictions", "workload", "Deployment/web"), &Value::Array(Vec::new()))
    );
    assert_eq!((&node["evictions"], &node["held"]), (&share("evictions", "node", "a2"), &share("held", "node", "a2")));
    assert!(plan("--node c1")["evictions"].as_array().unwrap().contains(&web["evictions"][0]));
    let table = shell.run("plan --demo --node a2").output();
    assert!(table.contains("Only what concerns Node/a2") && table.contains("Load by zone"), "{table}");
    shell.run("plan --demo --workload deploy/wbe").failed(2, &["did you mean `web`?"]);
}

#[test]
fn a_history_of_the_first_version_is_listed_whole_and_explains_a_pod_that_is_gone() {
    let mut snapshot: Value = serde_json::from_str(include_str!("data/snapshot-v1.json")).unwrap();
    snapshot["history"] = serde_json::from_str(include_str!("data/history-v1.json")).unwrap();
    snapshot["takenAt"] = "2027-01-15T08:00:00Z".into();
    let shell = Shell::with(&[("s.json", snapshot.to_string().as_bytes())]);
    let listing: Value = serde_json::from_str(&shell.run("history --snapshot s.json -o json").output()).unwrap();
    let expected = serde_json::json!({
        "evictedAt": "2027-01-15T07:55:00Z", "namespace": "shop", "workload": "Deployment/web", "pod": "web-9", "node": "a1",
        "profile": "test", "strategy": "RemoveDuplicates", "reason": null, "method": "evict", "replacement": "web-0",
        "landing": "a1", "outcome": "CameBack", "detail": "the replacement of web-9 came back to a1",
    });
    assert_eq!((&listing["formatVersion"], &listing["moves"][1]), (&1.into(), &expected));
    assert_eq!(listing["backOffs"][1]["strategy"], "LowNodeUtilization");
    let table = shell.run("history deploy/web --since 10m --node a1 --snapshot s.json").output();
    assert!(table.starts_with("1 of 2 moves: 1 came back.") && table.contains("until 2027-01-15T08:15:01Z"), "{table}");
    for (since, moves) in [("1d", "2 moves"), ("2027-01-15T07:56:00Z", "1 of 2 moves")] {
        assert!(shell.run(&format!("history --snapshot s.json --since {since}")).output().starts_with(moves));
    }
    assert!(shell.run("explain pod/web-9 --snapshot s.json").output().contains("It is gone."));
    shell.run("history --context other clear deploy/web").failed(2, &["go after `clear`"]);
}

#[test]
fn json_and_yaml_hold_the_same_released_fields() {
    let shell = Shell::with(&[]);
    let json: Value = serde_json::from_str(&shell.run("plan --demo -o json").output()).unwrap();
    assert_eq!(json, serde_yaml::from_str::<Value>(&shell.run("plan --demo -o=yaml").output()).unwrap());
    let keys = |pointer: &str| {
        json.pointer(pointer).unwrap().as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(json["formatVersion"], 1);
    assert_eq!(keys(""), "balance evictions examined fine formatVersion held notes unblocked");
    assert_eq!(
        keys("/evictions/0"),
        "budget dataLoss downtime goal landing lostVolumes method namespace node pod profile reason steering strategy \
         surgeObstacle surgeWouldAvoidDowntime workload"
    );
    assert_eq!(keys("/evictions/0/landing"), "nodeCount nodes outcome");
    assert_eq!(keys("/held/0"), "cause detail goal namespace node pod profile reason setting strategy workload");
    assert_eq!(keys("/balance/0"), "domains namespace topologyKey unchangedDomainsLeftOut workload");
}

#[test]
fn a_policy_reads_the_same_in_any_encoding_with_a_byte_order_mark() {
    let marked = format!("\u{feff}{}", POLICY.replace('\n', "\r\n"));
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = [b"# caf\xe9\n", POLICY.as_bytes()].concat();
    let shell = Shell::with(&[("utf8", marked.as_bytes()), ("utf16", &utf16), ("latin1", &latin1)]);
    for file in ["utf8", "utf16", "latin1"] {
        assert_eq!(
            shell.run(&format!("plan --demo -o json --policy-config-file {file}")).output(),
            shell.run("plan --demo -o json").output()
        );
    }
}

#[test]
fn a_bad_policy_is_exit_2_before_the_cluster_is_contacted() {
    let (kubeconfig, _) = dead_cluster("");
    let typo = format!("maxNoOfPods: 1\n{POLICY}");
    let huge = vec![b'#'; (4 << 20) + 1];
    let shell =
        Shell::with(&[("k", kubeconfig.as_bytes()), ("typo.yaml", typo.as_bytes()), ("empty", b""), ("huge", &huge)]);
    let run = |file: &str| shell.run(&format!("--kubeconfig=k --secure-port=0 --policy-config-file={file}"));
    run("typo.yaml").failed(2, &["typo.yaml:1:1", "unknown key `maxNoOfPods`"]);
    run("empty").failed(2, &["empty:1:1", "is empty"]);
    run("huge").failed(2, &["huge", "4 MiB"]);
    run("absent").failed(2, &["absent"]);
    run("typo.yaml --allow-unknown-policy-keys").failed(1, &["warning: unknown key", "cannot reach"]);
}

#[test]
fn a_pipeline_can_check_a_policy_with_the_flag_that_it_is_deployed_with() {
    let typo = format!("maxNoOfPods: 1\n{POLICY}");
    let shell = Shell::with(&[("typo.yaml", typo.as_bytes()), ("clean.yaml", POLICY.as_bytes())]);
    shell.run("policy validate typo.yaml").failed(2, &["error: unknown key"]);
    shell.run("policy validate --allow-unknown-policy-keys=false typo.yaml").failed(2, &["error: unknown key"]);
    let ran = shell.run("policy validate --allow-unknown-policy-keys typo.yaml");
    assert!(ran.stderr.contains("warning: unknown key `maxNoOfPods`"), "{}", ran.stderr);
    assert!(ran.output().contains("is valid"));
    let converted = shell.run("policy convert typo.yaml --allow-unknown-policy-keys").output();
    assert_eq!(converted, shell.run("policy convert clean.yaml").output());
}

#[test]
fn a_proxy_of_the_environment_is_not_used_for_loopback_whatever_no_proxy_holds() {
    let (kubeconfig, server) = dead_cluster("");
    let shell = Shell::with(&[("current", kubeconfig.as_bytes())]);
    // Using this proxy is an error of its own, with no connection made.
    let proxy = "gopher://127.0.0.1:1";
    let ran = shell.run_with(&[("HTTPS_PROXY", proxy), ("HTTP_PROXY", proxy), ("NO_PROXY", "example.com,")], "plan");
    ran.failed(1, &["cannot reach", &server]);
    assert!(!ran.stderr.to_lowercase().contains("proxy"), "{}", ran.stderr);
}

#[test]
fn a_real_run_needs_a_policy_and_a_chosen_cluster() {
    let (kubeconfig, server) = dead_cluster("");
    let shell = Shell::with(&[("current", kubeconfig.as_bytes()), ("p", POLICY.as_bytes())]);
    shell.run("--context c").failed(2, &["--policy-config-file"]);
    for flags in ["", "--dry-run=false", "--context="] {
        shell.run(&format!("--policy-config-file p {flags}")).failed(2, &["--kubeconfig or --context"]);
    }
    for args in [
        "--policy-config-file p --context c --secure-port 0 --descheduling-interval=1h30m -v=3",
        "--dry-run=true",
        "plan",
        "snapshot",
    ] {
        shell.run(args).failed(1, &["cannot reach", &server]);
    }
}

#[test]
fn no_kubeconfig_is_exit_1_and_a_bad_flag_exit_2() {
    let shell = Shell::with(&[]);
    shell.run("plan").failed(1, &["no cluster", "current"]);
    shell.run("--dry-run --descheduling-interval=5").failed(2, &["1h30m"]);
    shell.run("plan --demo --snapshot x").failed(2, &["--snapshot"]);
    shell.run("--dry-run --eviction-guard=guard").failed(2, &["needs --descheduling-interval"]);
    shell.run("--dry-run --eviction-guard-max-delay=2h").failed(2, &["from 1s to 60m"]);
}

#[test]
fn a_broken_credential_is_not_printed() {
    let exec = |script: &str| {
        format!("exec: {{apiVersion: client.authentication.k8s.io/v1, command: /bin/sh, args: [-c, '{script}']}}")
    };
    for user in [
        "token: [s3cret".to_owned(),
        r#"token: "s3cret\nmore""#.to_owned(),
        exec("echo s3cret; exit 3"),
        exec("echo s3cret"),
    ] {
        let ran = Shell::with(&[("current", dead_cluster(&user).0.as_bytes())]).run("plan -v=9");
        ran.failed(1, &["kubeconfig"]);
        assert!(!ran.stderr.contains("s3cret"), "{}", ran.stderr);
    }
}

#[test]
fn a_snapshot_of_the_first_format_still_opens() {
    let shell = Shell::with(&[("v1.json", include_bytes!("data/snapshot-v1.json"))]);
    let plan: Value = serde_json::from_str(&shell.run("plan --snapshot v1.json -o json").output()).unwrap();
    assert_eq!(plan["evictions"].as_array().unwrap().len(), 1);
    assert_eq!(plan["evictions"][0]["landing"]["nodes"][0], "a1");
    assert!(!plan["notes"].to_string().contains("could not be read"));
}

#[test]
fn text_from_files_cannot_steer_the_terminal() {
    let snapshot = include_str!("data/snapshot-v1.json").replace("web", r"w\u001b[2J\neb");
    let shell = Shell::with(&[("s", snapshot.as_bytes()), ("p", format!("{POLICY}\"\\e[2J\": 1").as_bytes())]);
    let plan = shell.run("plan --snapshot s").output();
    let refusal = shell.run("plan --demo --policy-config-file p").stderr;
    assert!(plan.contains(r"w\u{1b}[2J\neb") && refusal.contains(r"\u{1b}[2J"));
    assert!(!plan.contains('\x1b') && !refusal.contains('\x1b'));
}

/// Upstream's flags that work here, each with a value as its chart would write one.
const WORKING_FLAGS: &str = "
    --bind-address=127.0.0.1 --client-connection-burst=100 --client-connection-kubeconfig=current
    --client-connection-qps=50.5 --descheduling-interval=1h30m --disable-metrics=true --dry-run=false
    --feature-gates=EvictionsInBackground=true,AllBeta=false --kubeconfig=current --leader-elect=true
    --leader-elect-lease-duration=15s --leader-elect-renew-deadline=10s --leader-elect-resource-lock=leases
    --leader-elect-resource-name=descheduler --leader-elect-resource-namespace=kube-system
    --leader-elect-retry-period=2s --logging-format=text --otel-collector-endpoint= --otel-fallback-no-op-on-error
    --otel-sample-rate=0.5 --otel-service-name=a --otel-trace-namespace=b --otel-transport-ca-cert=
    --policy-config-file=p --secure-port=0 --tls-cert-file= --tls-cipher-suites=TLS_AES_128_GCM_SHA256
    --tls-curve-preferences=23,29 --tls-min-version=VersionTLS12 --tls-private-key-file= --v=3 --v 3 -v 3";
const IGNORED_FLAGS: &str = "
    --cert-dir=absent --disable-http2-serving --enable-http2=true --http2-max-streams-per-connection=9
    --log-flush-frequency=5s --log-json-info-buffer-size=1Ki --log-json-split-stream --log-text-info-buffer-size=0
    --log-text-split-stream=false --permit-address-sharing --permit-port-sharing --vmodule=evictions=4";

fn with_dead_cluster() -> Shell {
    Shell::with(&[("current", dead_cluster("").0.as_bytes()), ("p", POLICY.as_bytes())])
}

#[test]
fn upstreams_flags_are_accepted_and_one_line_names_those_without_effect() {
    let shell = with_dead_cluster();
    let quiet = shell.run(WORKING_FLAGS);
    quiet.failed(1, &["cannot reach"]);
    assert_eq!(quiet.stderr.lines().count(), 1, "{}", quiet.stderr);

    let ran = shell.run(&format!("{WORKING_FLAGS} {IGNORED_FLAGS}"));
    ran.failed(1, &["cannot reach"]);
    let [warning, _] = ran.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{}", ran.stderr) };
    for flag in IGNORED_FLAGS.split_whitespace() {
        assert!(warning.contains(flag.split('=').next().unwrap()), "{flag} in {warning}");
    }
}

#[test]
fn flags_that_cannot_be_honoured_are_exit_2() {
    let shell = with_dead_cluster();
    let pairs = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    std::fs::write(shell.0.path().join("crt"), pairs[0].cert.pem()).unwrap();
    std::fs::write(shell.0.path().join("other"), pairs[1].signing_key.serialize_pem()).unwrap();
    let free = Port::reserve();
    let cases = [
        ("--tls-sni-cert-key=a.crt,a.key", "--tls-sni-cert-key"),
        ("--tls-cert-file=crt", "together"),
        ("--tls-cert-file=absent --tls-private-key-file=other", "cannot read absent"),
        ("--tls-cert-file=p --tls-private-key-file=other", "p holds no certificate"),
        ("--tls-cert-file=crt --tls-private-key-file=crt", "private key"),
        ("--tls-cert-file=crt --tls-private-key-file=other", "with the key other"),
        ("--tls-min-version=VersionTLS14", "--tls-min-version"),
        ("--tls-cipher-suites=strong", "`strong`"),
        ("--tls-curve-preferences=4588", "no supported curve"),
        ("--feature-gates=Evictions=true", "`Evictions` is unknown"),
        ("--feature-gates=EvictionsInBackground", "EvictionsInBackground=true"),
        ("--descheduling-interval=0", "needs --descheduling-interval"),
        ("--leader-elect-resource-lock=configmaps", "leases"),
        ("--leader-elect-resource-name=", "empty"),
        ("--leader-elect-renew-deadline=15s", "two could lead"),
        ("--leader-elect-retry-period=9s", "1.2 times"),
        ("--leader-elect-retry-period=0", "above 0"),
        ("--client-connection-qps=NaN", "finite"),
        ("--logging-format=xml", "--logging-format"),
        ("--kubeconfig=", "--kubeconfig or --context"),
    ];
    // A list that is given twice is joined.
    let working = WORKING_FLAGS.replace("23,29", "");
    for (flags, message) in cases {
        let ran = shell.run(&format!("{working} --secure-port={} {flags}", free));
        assert_eq!(ran.status, 2, "{flags}: {}", ran.stderr);
        ran.failed(2, &[message]);
    }
}

#[test]
fn unusable_trace_settings_are_exit_2_unless_the_fallback_is_on() {
    let shell = with_dead_cluster();
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = collector.local_addr().unwrap();
    for flags in [format!("{address} --otel-transport-ca-cert=p"), format!("https://{address}")] {
        let command = format!("--dry-run --otel-collector-endpoint={flags}");
        shell.run(&command).failed(2, &["cannot set up traces"]);
        shell.run(&format!("{command} --otel-fallback-no-op-on-error")).failed(1, &["without traces", "cannot reach"]);
    }
}

#[test]
fn with_json_logging_every_line_is_json() {
    let shell = Shell::with(&[("typo", format!("maxNoOfPods: 1\n{POLICY}").as_bytes())]);
    let ran = shell.run("--logging-format=json --enable-http2 --policy-config-file=typo");
    ran.failed(2, &["unknown key `maxNoOfPods`"]);
    let lines: Vec<Value> = ran.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["ts"].is_number() && line["msg"].is_string()));
    assert_eq!([&lines[0]["level"], &lines.last().unwrap()["level"]], ["warn", "error"]);
}

#[test]
fn version_is_a_command_too() {
    assert_eq!(Shell::with(&[]).run("version").output(), concat!("rebalancer ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
fn the_starter_validates_and_a_bad_policy_gets_all_its_errors() {
    let starter = Shell::with(&[]).run("policy init").output();
    let bad = starter.replace("minReplicas", "minReplica").replace("Total: 20", "Total: lots");
    let shell = Shell::with(&[("good", starter.as_bytes()), ("bad", bad.as_bytes())]);
    let good = shell.run("policy validate good");
    assert_eq!(good.stderr, "");
    assert!(good.output().starts_with("good is valid, and enables RemovePodsViolatingTopologySpreadConstraint"));
    for command in ["validate", "convert"] {
        shell.run(&format!("policy {command} bad")).failed(2, &["did you mean `minReplicas`", "Total: lots"]);
    }
}

#[test]
fn only_validate_gives_advice() {
    let shell = Shell::with(&[("p", format!("{POLICY}evictionBurst: 1").as_bytes())]);
    assert!(shell.run("policy validate p").stderr.contains("upstream would ignore `evictionBurst`"));
    assert_eq!(shell.run("plan --demo --policy-config-file p").stderr, "");
}

#[test]
fn a_policy_from_stdin_converts_like_one_from_a_file() {
    let from_file = Shell::with(&[("p", POLICY.as_bytes())]).run("policy convert p").output();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rebalancer"));
    command.args(["policy", "convert", "-"]).write_stdin(POLICY).assert().success().stdout(from_file);
}

#[test]
fn the_schema_and_the_completions_are_printed() {
    let shell = Shell::with(&[]);
    assert_eq!(shell.run("policy schema").output(), include_str!("../policies/schema.json"));
    for name in ["bash", "zsh", "fish"] {
        assert!(shell.run(&format!("completion {name}")).output().contains("policy-config-file"), "{name}");
    }
}

#[test]
fn explain_answers_for_a_workload_a_pod_and_a_node() {
    let shell = Shell::with(&[]);
    let cases = [
        ("explain --demo deploy/web", &["The plan evicts 1 of its 3 pods", "skew 2 → 0", "2 ██", "Burstable"][..]),
        (
            "explain --demo -n shop pod ledger-0",
            &["budget ledger allows no disruption", "untolerated taint retired: a2"],
        ),
        ("explain --demo no/a2", &["retired:NoSchedule", "shop/ledger-0"]),
        ("explain --demo deploy/search -o yaml", &["formatVersion: 1", "within maxSkew 2"]),
    ];
    for (args, words) in cases {
        let text = shell.run(args).output();
        words.iter().for_each(|word| assert!(text.contains(word), "{word} in {text}"));
    }
    shell.run("explain --demo deploy/serach").failed(1, &["did you mean `search`?"]);
    shell.run("explain --demo web").failed(2, &["KIND/NAME"]);
}

#[test]
fn a_run_that_fails_ends_with_a_summary_and_a_dead_gateway_is_a_warning() {
    let (kubeconfig, server) = dead_cluster("token: t");
    let shell = Shell::with(&[("config", kubeconfig.as_bytes())]);
    let ran = shell.run(&format!("--dry-run --kubeconfig config --pushgateway-url {server}"));
    ran.failed(1, &["metrics were not pushed", "summary: the run failed"]);
}

#[test]
fn unusable_gateway_flags_are_refused_without_quoting_a_password() {
    for (flags, words) in [
        ("--pushgateway-url http://me:hunter2@127.0.0.1:1", "REBALANCER_PUSHGATEWAY_PASSWORD"),
        ("--pushgateway-url 127.0.0.1:1", "no gateway's address"),
        ("--pushgateway-url http://127.0.0.1:1/metrics/job/x", "no gateway's address"),
        ("--pushgateway-url http://127.0.0.1:1 --descheduling-interval 1m", "single run"),
        ("--pushgateway-job a/b", "letters and digits"),
    ] {
        let ran = Shell::with(&[]).run(&format!("--dry-run {flags}"));
        ran.failed(2, &[words]);
        assert!(!ran.stderr.contains("hunter2"));
    }
}

#[test]
fn the_doctor_opens_with_a_picture_and_finds_each_family_in_the_demo() {
    let shell = Shell::with(&[]);
    let table = shell.run("doctor --demo --show-pods").output();
    let (picture, findings) = table.split_once("Topology-aware routing").unwrap();
    assert!(["ZONE", "GROUP", "█", "0.4 management CPUs"].iter().all(|text| picture.contains(text)), "{picture}");
    assert!(findings.contains("platform/probe-0") && findings.contains("CPU SHARES"), "{findings}");

    let report: Value = serde_json::from_str(&shell.run("doctor --demo -o json").output()).unwrap();
    let findings = report["findings"].as_array().unwrap();
    for family in ["hints-", "service-", "node-group", "role-", "partition-", "spread-", "budget-"] {
        assert!(findings.iter().any(|finding| finding["id"].as_str().unwrap().starts_with(family)), "{family}");
    }
    for finding in findings {
        assert!(
            finding["objects"][0].is_object() && finding["figures"].is_object() && finding["fix"] != "",
            "{finding}"
        );
    }
}

#[test]
fn the_demo_has_a_node_to_empty_and_a_pod_to_make_room_for() {
    let shell = Shell::with(&[
        ("cost", include_bytes!("../policies/cut-cost.yaml")),
        ("room", include_bytes!("../policies/gpu-defragmentation.yaml")),
    ]);
    let cases = [
        (
            "plan --demo --policy-config-file cost",
            &["to be emptied  a3", "1 node, 4 cores, 16 GiB", "local storage"][..],
        ),
        ("plan --demo --policy-config-file room", &["in the way of the pending pod shop/reports-6b5d4-k2x9p"]),
        ("explain --demo deploy/reports", &["would fit on b1 after 1 move", "b2  lacks 450m cpu"]),
        ("doctor --demo", &["[room-scattered]", "[nodes-could-be-emptied] Node/a3"]),
    ];
    for (command, texts) in cases {
        let page = shell.run(command).output();
        texts.iter().for_each(|text| assert!(page.contains(text), "`{text}` in {page}"));
    }
}

#[test]
fn findings_change_the_exit_status_only_on_request() {
    let shell = Shell::with(&[]);
    let failed = shell.run("doctor --demo --fail-on warning");
    assert_eq!((failed.status, failed.stdout), (1, shell.run("doctor --demo --fail-on=error").output()));
}

#[test]
fn the_doctor_takes_the_autoscalers_flags_over_the_policys_keys() {
    let lenient = format!("{POLICY}nodeGroups: {{memoryDifferenceRatio: 0.03}}");
    let shell = Shell::with(&[("p", lenient.as_bytes())]);
    let finds = |flags: &str, id: &str| shell.run(&format!("doctor --demo {flags}")).output().contains(id);
    let cases = [
        ("", true),
        ("--memory-difference-ratio=0.021", false),
        ("--policy-config-file p", false),
        ("--policy-config-file p --memory-difference-ratio 0.01", true),
        ("--node-group-label absent", false),
    ];
    cases.iter().for_each(|(flags, found)| assert_eq!(finds(flags, "near-miss"), *found, "{flags}"));
    assert!(!finds("--allow-best-effort=other,platform", "partition-best-effort"));
    shell.run("doctor --demo --balancing-label a --balancing-ignore-label b").failed(2, &["cannot be used with"]);
    shell.run("doctor --demo --max-free-difference-ratio 5").failed(2, &["0.05 for 5 %"]);
}

#[test]
fn each_snapshot_flag_counts_and_a_dump_of_a_few_namespaces_gets_a_warning() {
    let nodes = br#"{"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": {"name": "a1"}}]}"#;
    let pods =
        br#"{"kind": "PodList", "apiVersion": "v1", "items": [{"metadata": {"name": "p", "namespace": "shop"}}]}"#;
    let shell = Shell::with(&[("nodes.json", nodes), ("pods.json", pods), ("notes.yaml", b"a: [")]);
    let files = shell.run("plan --snapshot nodes.json --snapshot pods.json");
    let folder = shell.run("plan --snapshot .");
    assert!(files.stdout.contains("only some namespaces, and has pods of shop"), "{}", files.stdout);
    assert!(folder.stderr.contains("left out: ./notes.yaml"), "{}", folder.stderr);
    assert!(files.stdout.contains("which evictions a budget would refuse"), "{}", files.stdout);
    assert_eq!(files.output().replace("nodes.json, pods.json", "."), folder.output());
    shell.run("plan --snapshot nodes.json").failed(2, &["nodes.json", "no pods"]);
    shell.run("plan --snapshot nodes.json --snapshot notes.yaml").failed(2, &["cannot read notes.yaml", "line 1"]);
}

#[test]
fn a_large_file_gives_the_same_plan_and_the_same_first_error_on_any_number_of_threads() {
    let node = r#"{"kind":"Node","metadata":{"name":"a1"}}"#;
    let pod = |index: usize| {
        let metadata = r#""namespace":"shop""#;
        let spec = r#""nodeName":"a1","containers":[{"name":"app"}]"#;
        format!(r#"{{"kind":"Pod","metadata":{{"name":"p{index}",{metadata}}},"spec":{{{spec}}}}}"#)
    };
    let good = format!("[{node},\n{}]", (0..10_000).map(pod).collect::<Vec<_>>().join(",\n"));
    let bad = good.replace(r#""p6000""#, "p6000").replace(r#""p9000""#, "p9000");
    let shell = Shell::with(&[("good.json", good.as_bytes()), ("bad.json", bad.as_bytes())]);
    let plans = ["1", "2", "7"].map(|threads| {
        let run = |file: &str| shell.run_with(&[("RAYON_NUM_THREADS", threads)], &format!("plan --snapshot {file}"));
        run("bad.json").failed(2, &["cannot read bad.json: expected value at line 6002 column 34"]);
        run("good.json").output()
    });
    assert!(plans[0].contains("examined 10000 pods") && plans.iter().all(|plan| *plan == plans[0]), "{}", plans[0]);
}

#[test]
fn yaml_quotes_names_that_older_readers_take_for_something_else() {
    for name in ["no", "on", "y", "010", "1e3", "2026-01-01", "1:30", "1_000"] {
        let shell = Shell::with(&[("p", POLICY.replace("name: default", &format!("name: '{name}'")).as_bytes())]);
        let yaml = shell.run("plan --demo --policy-config-file p -o yaml").output().replace('\'', "\"");
        assert!(yaml.contains(&format!("profile: \"{name}\"\n")), "{name} in {yaml}");
    }
}

#[test]
fn only_the_logs_flags_may_stand_before_a_command() {
    let shell = Shell::with(&[]);
    for args in ["-v 4 --logging-format json plan", "--logging-format=json -v=4 policy validate absent"] {
        let line: Value = serde_json::from_str(&shell.run(args).stderr).unwrap();
        assert_eq!(line["level"], "error");
    }
    shell.run("--context production plan --demo").failed(2, &["--context", "after it"]);
    shell.run("-v 4 --dry-run policy init").failed(2, &["--dry-run", "after it"]);
}

#[test]
fn values_without_strategies_are_valid_and_planned_but_evict_nothing() {
    let (kubeconfig, _) = dead_cluster("");
    let shell = Shell::with(&[("k", kubeconfig.as_bytes()), ("values.yaml", b"schedule: '0 * * * *'")]);
    assert!(shell.run("policy validate values.yaml").output().contains("RemoveDuplicates"));
    let run = |flags: &str| shell.run(&format!("--kubeconfig k --policy-config-file values.yaml {flags}"));
    run("").failed(2, &["chart's default profiles", "policy convert"]);
    run("--dry-run").failed(1, &["cannot reach"]);
}

#[test]
fn flags_narrow_a_plan_and_an_empty_one_is_refused() {
    let shell = Shell::with(&[("p", POLICY.as_bytes())]);
    let workloads = |flags: &str| -> Vec<Value> {
        let plan: Value = serde_json::from_str(&shell.run(&format!("plan --demo -o json {flags}")).output()).unwrap();
        plan["evictions"].as_array().unwrap().iter().map(|each| each["workload"].clone()).collect()
    };
    assert!(workloads("-n shop").iter().any(|workload| workload != "Deployment/web"));
    assert_eq!(workloads("-n other,shop -l app=web --selector app!=none"), ["Deployment/web"]);
    let slip = shell.run("plan --demo -n shpo").output();
    assert!(slip.starts_with("Warnings\n  No namespace matches `shpo`") && slip.contains("nothing would be"), "{slip}");
    for command in ["plan --demo", "--policy-config-file p --kubeconfig none"] {
        shell.run(&format!("{command} --namespace=")).failed(2, &["it is empty"]);
        shell.run(&format!("{command} --selector=")).failed(2, &["it is empty"]);
        shell.run(&format!("{command} -l app:web")).failed(2, &["not a label key"]);
    }
}

#[test]
fn a_saved_plan_is_checked_before_any_cluster_is_asked() {
    let system = r#"{"kind":"Namespace","metadata":{"name":"kube-system","uid":"6f1c2a"}},"#;
    let anonymous = include_str!("data/snapshot-v1.json").replace("kube-system", "other");
    let snapshot = anonymous.replacen(r#""items":["#, &format!(r#""items":[{system}"#), 1);
    let provider = "metricsProviders: [{source: Prometheus, prometheus: {url: 'https://ann:secret@prometheus'}}]";
    let (kubeconfig, server) = dead_cluster("token: t");
    let shell = Shell::with(&[
        ("anonymous.json", anonymous.as_bytes()),
        ("cluster.json", snapshot.as_bytes()),
        ("password.yaml", format!("{POLICY}\n{provider}").as_bytes()),
        ("dead", kubeconfig.as_bytes()),
    ]);
    shell.run("plan --snapshot anonymous.json --out plan.json").failed(2, &["kube-system was not read"]);
    shell.run("plan --snapshot cluster.json --out plan.json --node a1").failed(2, &["cannot be used with"]);
    shell
        .run("plan --snapshot cluster.json --out plan.json --policy-config-file password.yaml")
        .failed(2, &["password"]);
    let path = shell.0.path().join("plan.json");
    assert!(!path.exists());
    shell.run("plan --snapshot cluster.json --out plan.json").output();
    let saved = std::fs::read_to_string(&path).unwrap();

    let apply = "apply plan.json --kubeconfig dead --max-age 876000h";
    shell.run("apply plan.json --kubeconfig dead --max-age 1s").failed(2, &["2026-12-25T15:36:02Z", "--max-age"]);
    shell.run("apply plan.json --max-age 876000h").failed(2, &["needs --kubeconfig or --context"]);
    shell.run(&format!("{apply} --scheduler-config any")).failed(2, &["made without --scheduler-config"]);
    std::fs::write(&path, saved.replace("6f1c2a", "6f1c2b")).unwrap();
    shell.run(apply).failed(2, &["plan.json was refused, and nothing was touched", "checksum"]);
    std::fs::write(&path, format!("\u{feff}{}", saved.replace('\n', "\r\n"))).unwrap();
    shell.run(apply).failed(1, &[&server]);
}

#[test]
fn rightsize_answers_in_each_format_and_refuses_a_bad_file_of_types() {
    let types = include_str!("../examples/node-types.yaml");
    let saved_on_windows = format!("\u{feff}{}", types.replace('\n', "\r\n"));
    let bad = types.replace("price: 19", "price: cheap");
    let shell = Shell::with(&[("types.yaml", saved_on_windows.as_bytes()), ("bad.yaml", bad.as_bytes())]);
    let run = |flags: &str| shell.run(&format!("rightsize --demo --node-types types.yaml {flags}")).output();
    let json: Value = serde_json::from_str(&run("-o json")).unwrap();
    let answer = json["answer"].as_str().unwrap();
    assert!(json["saving"].as_f64() > Some(0.0) && json["lowerBound"].as_f64() <= json["proposed"]["price"].as_f64());
    assert!(run("").starts_with(answer) && run("-o html").contains(&format!("<h1>{answer}</h1>")));

    shell.run("rightsize --demo --node-types bad.yaml").failed(2, &["bad.yaml:11:", "price", "write a number"]);
    shell.run("rightsize --demo --max-utilization 0.9").failed(2, &["90 for nine tenths"]);
    assert_eq!(shell.run("rightsize --schema").output(), include_str!("../examples/node-types.schema.json"));
    assert!(
        shell.run("simulate --demo --node-types types.yaml --add 2:large@a").output().contains("like large in zone a")
    );
}
